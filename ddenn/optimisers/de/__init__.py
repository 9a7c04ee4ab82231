"""Differential evolution on islands (Epitropakis, Plagianakos and Vrahatis 2006).

`evolution.py` has the algorithm. Mutations, rules at the bounds, schemes of adaptation and migration topologies each
have a table in a file of their own.
"""
