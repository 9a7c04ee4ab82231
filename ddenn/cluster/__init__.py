"""Ranks, teams, signals and aborts. The only user of mpi4py."""
