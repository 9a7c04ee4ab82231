"""An MLP's forward pass on a set of rows: by the fast scorer where the kernels cover it, and else by plain numpy."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ddenn.networks.mlp.activations import function_of
from ddenn.networks.mlp.blocks import LANES, Source, pack
from ddenn.networks.mlp.layers import Net
from ddenn.networks.mlp.network import MLP
from ddenn.networks.mlp.scorer import Memo, forget, memo_for, refresh, weight_vectors

_HISTOGRAM_ROWS = 10_000  # hidden outputs are measured on a sample of about so many rows at most
_CELLS_AT_ONCE = 2**17  # so many float64 stay in cache


class ScoredRows(Protocol):
    """A network and the rows on which its weights are scored."""

    network: MLP

    def errors(self, candidates: np.ndarray) -> np.ndarray:
        """Gives the error of each row of weights, without weight decay."""

    def output_sums(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the output sums of some rows at a time, with the axes (output, row), and their labels."""

    def hidden_outputs(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the outputs of all hidden units on a sample of the rows, some at a time."""


class PackedRows:
    """Rows that are packed into blocks in the given `order`, and scored by the kernels."""

    def __init__(self, network: MLP, net: Net, source: Source, order: np.ndarray, y: np.ndarray) -> None:
        self.network = network
        self.net = net
        self._y = y[order]

        equal_shares = np.full(len(order), 1 / max(len(order), 1))
        self.blocks = pack(source, order, equal_shares)

    def errors(self, candidates: np.ndarray) -> np.ndarray:
        picks = np.arange(len(self.blocks.shares))
        memo = memo_for(self.net, len(picks), keep_hidden=False)
        vector = weight_vectors(self.net)

        errors = np.empty(len(candidates))
        for row, weights in enumerate(candidates):
            vector[: self.network.size] = weights
            forget(memo)
            errors[row] = refresh(self.net, self.blocks, picks, memo, vector)
        return errors

    def _memos(self, weights: np.ndarray, blocks: np.ndarray, hidden: bool) -> Iterator[tuple[np.ndarray, Memo]]:
        """Yields some of the `blocks` at a time and their forward pass, with the `hidden` outputs if asked."""
        vector = weight_vectors(self.net)
        vector[: len(weights)] = weights

        cells_per_block = LANES * (self.net.hidden if hidden else self.net.outputs)
        step = max(1, _CELLS_AT_ONCE // cells_per_block)
        for start in range(0, len(blocks), step):
            picks = blocks[start : start + step].copy()
            memo = memo_for(self.net, len(picks), keep_hidden=hidden)
            refresh(self.net, self.blocks, picks, memo, vector)
            yield picks, memo

    def output_sums(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        outputs = self.network.outputs
        _, output_layer = self.network.layers(weights)
        biases = output_layer[:, -1:].astype(np.float64)

        for picks, memo in self._memos(weights, np.arange(len(self.blocks.shares)), hidden=False):
            y = self._y[picks[0] * LANES : (picks[-1] + 1) * LANES]
            sums = memo.sums[:, :outputs].swapaxes(0, 1).reshape(outputs, -1)
            yield sums[:, : len(y)] + biases, y

    def hidden_outputs(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        shares = self.blocks.shares
        sampled_blocks = np.arange(0, len(shares), math.ceil(shares.size / _HISTOGRAM_ROWS))
        for picks, memo in self._memos(weights, sampled_blocks, hidden=True):
            filled_lanes = shares[picks] > 0
            yield memo.hidden.swapaxes(1, 2)[filled_lanes].ravel()


class PlainRows:
    """Rows that are scored by numpy, for any number of layers and any activation."""

    def __init__(self, network: MLP, x: np.ndarray, y: np.ndarray, hinge: bool) -> None:
        self.network = network
        self.x, self.y = x, y
        self._hinge = hinge
        self._chunk_rows = max(LANES, _CELLS_AT_ONCE // max(network.widths))

    def _chunks(self, every: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the features and labels of one row in `every`, in chunks that stay in cache."""
        x, y = self.x[::every], self.y[::every]
        for start in range(0, len(y), self._chunk_rows):
            chunk = slice(start, start + self._chunk_rows)
            yield x[chunk], y[chunk]

    def errors(self, candidates: np.ndarray) -> np.ndarray:
        """Computes the errors in float32, as the fast scorer does."""
        network = self.network
        errors = np.zeros(len(candidates))
        with np.errstate(over="ignore", invalid="ignore"):  # a particle that diverges gets an infinite error
            for x, y in self._chunks():
                inputs = network.scaled(x).T.astype(np.float32)
                at_once = max(1, _CELLS_AT_ONCE // (len(y) * max(network.widths[1:])))

                for first in range(0, len(candidates), at_once):
                    group = slice(first, first + at_once)
                    *hidden_layers, output_layer = network.layers(candidates[group].astype(np.float32))

                    values = inputs
                    for layer in hidden_layers:
                        values = function_of(network.activation)(layer[..., :-1] @ values + layer[..., -1:])
                    sums = output_layer[..., :-1] @ values + output_layer[..., -1:]

                    misses = network.misses(sums, y, self._hinge)
                    errors[group] += np.einsum("cor,cor->c", misses, misses)  # candidate, output, row
        return errors / (len(self.y) * network.outputs)

    def output_sums(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for x, y in self._chunks():
            yield self.network.output_sums(weights, x).T, y

    def hidden_outputs(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        for x, _ in self._chunks(every=math.ceil(len(self.y) / _HISTOGRAM_ROWS)):
            for outputs in self.network.hidden_layers(weights, x):
                yield outputs.ravel()
