"""Ranks, groups, signals and aborts. The only user of mpi4py."""
