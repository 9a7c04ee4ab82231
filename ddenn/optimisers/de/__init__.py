"""Differential evolution on islands (Epitropakis, Plagianakos and Vrahatis 2006)."""
