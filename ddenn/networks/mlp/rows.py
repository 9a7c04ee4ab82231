"""What an MLP gives on a set of rows: by the fast scorer if it has one hidden layer, and by plain numpy if more."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ddenn.networks.mlp.activations import function_of
from ddenn.networks.mlp.blocks import LANES, Source, pack
from ddenn.networks.mlp.layers import Net
from ddenn.networks.mlp.network import MLP
from ddenn.networks.mlp.scorer import Memo, forget, memo_for, refresh, weight_vectors

_HISTOGRAM_ROWS = 10_000
_CELLS_AT_ONCE = 2**17  # of float64, which stay in cache


class ScoredRows(Protocol):
    network: MLP

    def errors(self, candidates: np.ndarray) -> np.ndarray:
        """The error of each row of weights, without weight decay."""

    def output_sums(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For some rows at a time: their sums, with the axes (output, row), and their labels."""

    def hidden_outputs(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """Those of all units on a sample of the rows, some at a time."""


class PackedRows:
    def __init__(self, network: MLP, net: Net, source: Source, order: np.ndarray, y: np.ndarray) -> None:
        self.network, self.net, self._y = network, net, y[order]
        self.blocks = pack(source, order, np.full(len(order), 1 / max(len(order), 1)))

    def errors(self, candidates: np.ndarray) -> np.ndarray:
        picks, errors = np.arange(len(self.blocks.shares)), np.empty(len(candidates))
        memo, vector = memo_for(self.net, len(picks), keep_hidden=False), weight_vectors(self.net)
        for row, vector[: self.network.size] in enumerate(candidates):
            forget(memo)
            errors[row] = refresh(self.net, self.blocks, picks, memo, vector)
        return errors

    def _memos(self, weights: np.ndarray, blocks: np.ndarray, hidden: bool) -> Iterator[tuple[np.ndarray, Memo]]:
        vector = weight_vectors(self.net)
        vector[: len(weights)] = weights
        step = max(1, _CELLS_AT_ONCE // (LANES * (self.net.hidden if hidden else self.net.outputs)))
        for start in range(0, len(blocks), step):
            picks = blocks[start : start + step].copy()
            memo = memo_for(self.net, len(picks), keep_hidden=hidden)
            refresh(self.net, self.blocks, picks, memo, vector)
            yield picks, memo

    def output_sums(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        biases = self.network.layers(weights)[1][:, -1:].astype(np.float64)
        for picks, memo in self._memos(weights, np.arange(len(self.blocks.shares)), hidden=False):
            y = self._y[picks[0] * LANES : (picks[-1] + 1) * LANES]
            yield memo.sums[:, : len(biases)].swapaxes(0, 1).reshape(len(biases), -1)[:, : len(y)] + biases, y

    def hidden_outputs(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        shares = self.blocks.shares
        for picks, memo in self._memos(weights, np.arange(0, len(shares), -(-shares.size // _HISTOGRAM_ROWS)), True):
            yield memo.hidden.swapaxes(1, 2)[shares[picks] > 0].ravel()


class PlainRows:
    def __init__(self, network: MLP, x: np.ndarray, y: np.ndarray, hinge: bool) -> None:
        self.network, self.x, self.y, self._hinge = network, x, y, hinge
        self._step = max(LANES, _CELLS_AT_ONCE // max(network.widths))

    def _chunks(self, every: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        x, y = self.x[::every], self.y[::every]
        return (
            (x[start : start + self._step], y[start : start + self._step]) for start in range(0, len(y), self._step)
        )

    def errors(self, candidates: np.ndarray) -> np.ndarray:
        """In float32, as the fast scorer does."""
        network, errors = self.network, np.zeros(len(candidates))
        with np.errstate(over="ignore", invalid="ignore"):  # a particle that diverges gets an infinite error
            for x, y in self._chunks():
                inputs = network.scaled(x).T.astype(np.float32)
                together = max(1, _CELLS_AT_ONCE // (len(y) * max(network.widths[1:])))
                for first in range(0, len(candidates), together):
                    *hidden, last = network.layers(candidates[first : first + together].astype(np.float32))
                    values = inputs
                    for layer in hidden:
                        values = function_of(network.activation)(layer[..., :-1] @ values + layer[..., -1:])
                    misses = network.misses(last[..., :-1] @ values + last[..., -1:], y, self._hinge)
                    errors[first : first + together] += np.einsum("cor,cor->c", misses, misses)
        return errors / (len(self.y) * network.outputs)

    def output_sums(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((self.network.output_sums(weights, x).T, y) for x, y in self._chunks())

    def hidden_outputs(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        for x, _ in self._chunks(every=-(-len(self.y) // _HISTOGRAM_ROWS)):
            yield from (outputs.ravel() for outputs in self.network.hidden_layers(weights, x))
