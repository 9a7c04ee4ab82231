"""Cooperative particle swarm optimisation (CPSO), as plain numpy that asks for scores and is told them."""

from ddenn.optimisers.pso.cooperative import CooperativePSO

__all__ = ["CooperativePSO"]
