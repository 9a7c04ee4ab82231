"""Takes the records of hard rows from the ranks that probed them to the ranks whose centres they pull."""

from itertools import accumulate

import numpy as np

from ddenn.engine.workers import RankGroup
from ddenn.kernels.vectors import aligned, padded
from ddenn.networks.integer.kernels.products import SQUARE, TILE
from ddenn.portions import portion


class Records:
    """The records that this rank has `written` for its own rows, and what it has `received` of all ranks' rows.

    `probe_rows` says what a record holds. A rank receives only the tiles of it that its own centres need.
    """

    def __init__(self, tiles: list[int], most_rows: int, group: RankGroup) -> None:
        """`tiles` counts those of each layer's units."""
        self._group = group
        parts = [_parts_for(tiles, rank, group.size) for rank in range(group.size)]
        self._tiles_for = [np.array([tile for part in own for tile in part]) for own in parts]

        starts = [TILE * start for start in accumulate(map(len, parts[group.rank]), initial=0)]
        hidden = len(tiles) - 1
        self.outputs_at, self.gains_at = starts[:hidden], starts[hidden:]  # of each layer, in `received`

        self.received = aligned((padded(most_rows, SQUARE), starts[-1]), np.int16)
        self.written = self.received
        if group.size > 1:
            length = TILE * (sum(tiles[:-1]) + sum(tiles) + 1)
            self.written = aligned((-(-most_rows // group.size), length), np.int16)

    def trade(self, written: int) -> np.ndarray:
        """Fills `received`, if this rank has `written` so many. Gives the place in the batch of each row there."""
        rows = written
        if self._group.size > 1:
            by_tile = self.written.reshape(len(self.written), -1, TILE)[:written]
            rows = self._group.deal_rows([by_tile.take(tiles, axis=1) for tiles in self._tiles_for], self.received)

        return self.received[:rows, -1].astype(np.int64)


def _parts_for(tiles: list[int], rank: int, ranks: int) -> list[range]:
    """Lists the tiles that a rank needs of each part of a record: the outputs, the gains, and the row's place."""
    *hidden, outputs = tiles
    counts = [*hidden, *hidden, outputs, 1]
    parts = [range(start, start + count) for start, count in zip(accumulate(counts, initial=0), counts, strict=False)]

    # Its own units' outputs of the last hidden layer are enough, and its own units' gains in every hidden layer.
    for place in range(len(hidden) - 1, 2 * len(hidden)):
        parts[place] = parts[place][portion(counts[place], rank, ranks)]
    return parts
