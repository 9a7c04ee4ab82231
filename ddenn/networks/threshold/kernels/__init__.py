"""Compiled differential evolution of threshold networks, and the code that drives it across ranks.

`ring.py` plans the epochs on the leader, `islands.py` carries them out on each rank, and `generations.py` has the
compiled loop. The kernels share these terms:

- A *slot* is the place of a run in flight in the arrays of `Islands`.
- `k` is the index of a run in the arrays of an epoch, and a *step* is a generation counted from the epoch's start.
- A *flat island* is `slot * hosted + island`, where `hosted` is the number of a run's islands on this rank.
- A *coin* is the random bit that says whether an island sends a migrant after a generation.
"""
