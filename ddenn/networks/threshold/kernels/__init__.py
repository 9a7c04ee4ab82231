"""Differential evolution of threshold networks on rows."""
