"""How raw values become a network's inputs. It is fitted on training rows and stored with the model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ddenn.data.options import LEVELS

# A number far outside the training range stops here, so that float32 sums stay finite.
FARTHEST = 1000.0
_IMAGES_AT_ONCE = 1024


def level_step(levels: int) -> int:
    """Levels lie evenly about zero, so an even number of them takes the odd integers."""
    return 2 - levels % 2


def top_level(levels: int) -> int:
    return (levels - 1) * level_step(levels) // 2


def scale_numbers(values: np.ndarray, low: Any, high: Any, levels: int | None) -> np.ndarray:
    """Maps low..high to -1..1 as float32, or to the nearest of `levels` int8 values. Where low is high, gives 0.

    The exported C does these steps in this order, so that both round alike.
    """
    varies = np.greater(high, low)
    span = np.where(varies, high - low, 1.0)
    with np.errstate(over="ignore"):
        if levels is None:
            return (varies * np.clip((values - low) * 2 / span - 1, -FARTHEST, FARTHEST)).astype(np.float32, order="C")
        level = np.floor(np.clip((values - low) * (levels - 1) / span + 0.5, 0, levels - 1))
    return (varies * (level * level_step(levels) - top_level(levels))).astype(np.int8, order="C")


@dataclass(frozen=True)
class NumberColumn:
    """One input. A missing value counts as `fill`, the training median."""

    name: str
    low: float
    high: float
    fill: float

    @classmethod
    def fit(cls, name: str, values: np.ndarray) -> "NumberColumn":
        known = values[~np.isnan(values)]
        low, high, fill = (known.min(), known.max(), np.median(known)) if len(known) else (0, 0, 0)
        return cls(name, float(low) + 0.0, float(high) + 0.0, float(fill) + 0.0)  # adding 0.0 clears the sign of -0.0

    @property
    def width(self) -> int:
        return 1

    def encode(self, values: np.ndarray, levels: int | None) -> np.ndarray:
        return scale_numbers(np.where(np.isnan(values), self.fill, values), self.low, self.high, levels)[:, None]


@dataclass(frozen=True)
class CategoryColumn:
    """An input a category: +1 for the row's own, -1 for the others. A missing or unseen value is -1 in all."""

    name: str
    categories: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.categories)

    def encode(self, values: np.ndarray, levels: int | None) -> np.ndarray:
        """`values` are places in `categories`, or -1."""
        return np.where(values[:, None] == np.arange(self.width), np.int8(1), np.int8(-1))


Column = NumberColumn | CategoryColumn


@dataclass(frozen=True)
class Image:
    """Bytes of grey, row by row. An input is the mean of a square of `pool` by `pool` pixels."""

    height: int
    width: int
    pool: int

    @property
    def inputs(self) -> int:
        return self.height * self.width // self.pool**2

    @property
    def brightest(self) -> int:
        """The largest sum of a square."""
        return 255 * self.pool**2


@dataclass(frozen=True)
class Encoder:
    """Describes either `columns` or an `image`. `levels` is None unless the inputs are integers."""

    target: str
    classes: tuple[str, ...]
    levels: int | None
    columns: tuple[Column, ...] = ()
    image: Image | None = None
    target_range: tuple[float, ...] = ()  # for regression, the training targets' least and greatest
    missing: tuple[str, ...] = ()  # the cells of --missing, which mark a gap in later tables too

    @property
    def inputs(self) -> int:
        return self.image.inputs if self.image else sum(column.width for column in self.columns)

    def input_limits(self) -> np.ndarray:
        """The largest magnitude of each integer input."""
        top = top_level(self.levels or 2)
        if self.image:
            return np.full(self.inputs, top)
        tops = [top if isinstance(column, NumberColumn) else 1 for column in self.columns]
        return np.repeat(tops, [column.width for column in self.columns])

    def encode(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Takes by column name either numbers, with NaN for missing, or places among the categories."""
        x = self._empty(len(values[self.columns[0].name]))
        start = 0
        for column in self.columns:
            x[:, start : start + column.width] = column.encode(values[column.name], self.levels)
            start += column.width
        return x

    def encode_images(self, images: np.ndarray) -> np.ndarray:
        assert self.image
        pool, brightest = self.image.pool, self.image.brightest
        input_of_sum = scale_numbers(np.arange(brightest + 1.0), 0.0, float(brightest), self.levels)
        x = self._empty(len(images))
        for start in range(0, len(images), _IMAGES_AT_ONCE):  # in blocks, so that no wide copy of them all is made
            block = images[start : start + _IMAGES_AT_ONCE].astype(np.uint16)
            sums = np.add.reduce([block[:, down::pool, along::pool] for down in range(pool) for along in range(pool)])
            x[start : start + len(block)] = input_of_sum[sums.reshape(len(block), -1)]
        return x

    def encode_targets(self, values: np.ndarray) -> np.ndarray:
        low, high = self.target_range
        return (values - low) * 2 / (high - low) - 1

    def decode_targets(self, encoded: np.ndarray) -> np.ndarray:
        low, high = self.target_range
        return low + (encoded + 1) / 2 * (high - low)

    def describe(self) -> dict[str, Any]:
        return _with_lists(asdict(self))

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Encoder":
        columns = tuple(
            CategoryColumn(column["name"], tuple(column["categories"]))
            if "categories" in column
            else NumberColumn(**column)
            for column in description["columns"]
        )
        return cls(
            target=description["target"],
            classes=tuple(description["classes"]),
            levels=description["levels"],
            columns=columns,
            image=Image(**description["image"]) if description["image"] else None,
            target_range=tuple(description["target_range"]),
            missing=tuple(description.get("missing", ())),
        )

    def _empty(self, rows: int) -> np.ndarray:
        return np.empty((rows, self.inputs), np.float32 if self.levels is None else np.int8)


def _with_lists(value: Any) -> Any:
    """`value` as it comes back from JSON, so that a fresh description equals a stored one."""
    if isinstance(value, dict):
        return {name: _with_lists(item) for name, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, tuple) else value


@dataclass(frozen=True, eq=False)
class NumberEncoder:
    """The scaling of a table's number columns, for a plain array with no missing values."""

    low: np.ndarray
    high: np.ndarray
    levels: int | None

    def encode(self, x: np.ndarray) -> np.ndarray:
        return scale_numbers(np.asarray(x, np.float64), self.low, self.high, self.levels)


def fit_numbers(x: np.ndarray, integer: bool, levels: int = LEVELS) -> NumberEncoder:
    return NumberEncoder(x.min(axis=0).astype(float), x.max(axis=0).astype(float), levels if integer else None)
