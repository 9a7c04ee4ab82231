"""How raw values become a network's inputs. It is fitted on training rows and stored with the model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ddenn.data.options import LEVELS

# A number far outside the training range stops here, so that float32 sums stay finite.
FARTHEST = 1000.0
TABLE_RULES = "0.4"  # the last release that changed what a table's cells mean
_IMAGES_AT_ONCE = 1024
_MOST_DECIMALS = 15
_UNUSED = (("knots", ()), ("decimals", None), ("raw", False), ("dialect", None))
_CROWD_SHARE = 0.75  # a column is crowded if this share of its rows lies within one even step


def level_step(levels: int) -> int:
    """Gives the distance between levels. They lie evenly about zero, so an even number of them are the odd integers."""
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


def is_crowded(values: np.ndarray, levels: int | None) -> bool:
    """Says whether even steps would give most of a column's different values one level or two, as far outliers do.

    The commonest value does not count, since nothing is lost where many rows share one value, such as 0.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 3:
        return False

    counts[counts.argmax()] = 0
    width = (distinct[-1] - distinct[0]) / (max(levels or 0, LEVELS) - 1)
    starts, ends = np.arange(len(distinct)), np.searchsorted(distinct, distinct + width, "right")
    below = np.concatenate([[0], np.cumsum(counts)])
    return bool(np.any((ends - starts > 1) & (below[ends] - below[starts] >= _CROWD_SHARE * below[-1])))


def _quantiles(values: np.ndarray, count: int) -> tuple[float, ...]:
    """Picks at most `count` of the values, from the least to the greatest, with about as many rows between each two."""
    distinct, counts = np.unique(values, return_counts=True)
    counts[counts.argmax()] = min(counts.max(), max(1, len(values) // count))  # or it would take most of the places
    chosen = np.quantile(np.repeat(distinct, counts), np.linspace(0, 1, count), method="nearest")
    return tuple((np.unique(chosen) + 0.0).tolist())


def _decimals(values: np.ndarray) -> int:
    fractions = values[values != np.rint(values)]
    exact = (places for places in range(_MOST_DECIMALS) if np.array_equal(fractions.round(places), fractions))
    return next(exact, _MOST_DECIMALS)


@dataclass(frozen=True)
class NumberColumn:
    """One input. A missing value counts as `fill`, the training median.

    The range from `low` to `high` is scaled evenly, unless there are `knots`. These rise from `low` to `high`, and
    are mapped to evenly spaced inputs, with straight lines between them. A value beyond them counts as the last.
    """

    name: str
    low: float
    high: float
    fill: float
    knots: tuple[float, ...] = ()
    decimals: int | None = field(default=None, compare=False)  # that the training values need; 0.1 stored none

    @classmethod
    def fit(cls, name: str, values: np.ndarray, levels: int | None = None, uneven: bool = False) -> "NumberColumn":
        """Fits the training values. With `uneven`, a column that even steps would crowd gets knots at its quantiles."""
        known = values[~np.isnan(values)]
        low, high, fill = (known.min(), known.max(), np.median(known)) if len(known) else (0, 0, 0)
        knots = _quantiles(known, max(levels or 0, LEVELS)) if uneven and is_crowded(known, levels) else ()
        # Adding 0.0 clears the sign of -0.0.
        return cls(name, float(low) + 0.0, float(high) + 0.0, float(fill) + 0.0, knots, _decimals(known))

    @property
    def width(self) -> int:
        return 1

    def cuts(self, levels: int) -> np.ndarray:
        """Gives, for a column with knots, the least value of each level but the first."""
        return np.interp(np.arange(levels - 1) + 0.5, np.linspace(0, levels - 1, len(self.knots)), self.knots)

    def encode(self, values: np.ndarray, levels: int | None) -> np.ndarray:
        values = np.where(np.isnan(values), self.fill, values)[:, None]
        if not self.knots:
            return scale_numbers(values, self.low, self.high, levels)
        if levels is None:
            return np.interp(values, self.knots, np.linspace(-1, 1, len(self.knots))).astype(np.float32)
        level = np.searchsorted(self.cuts(levels), values, "right")
        return (level * level_step(levels) - top_level(levels)).astype(np.int8)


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


class InputForm(NamedTuple):
    """What a method wants of the encoder that is to be fitted."""

    levels: int | None
    raw: bool = False
    uneven: bool = False


@dataclass(frozen=True)
class Dialect:
    """How the training table was written, which settles what a later table leaves open."""

    separator: str | None = None
    decimal: str | None = None
    unnamed_columns: int = 0  # how many columns it had, if it had no header
    spellings: tuple[str, ...] = ()  # of each input column's name, which is otherwise matched in lower case
    target: str = ""  # the spelling of the target's name; version 0.2 stored none
    rules: str = "0.3"  # the TABLE_RULES by which it was read; versions 0.2 and 0.3 stored none

    def __post_init__(self) -> None:
        object.__setattr__(self, "spellings", tuple(self.spellings))  # JSON gives a list


@dataclass(frozen=True)
class Encoder:
    """Describes either `columns` or an `image`. `levels` is None unless the inputs are integers.

    A `raw` encoder scales nothing. It gives one float64 for each column: a number as it is, with NaN for missing, or
    a category's place, with -1 for missing. For an image it gives the mean of each square, rounded down.
    """

    target: str
    classes: tuple[str, ...]
    levels: int | None
    columns: tuple[Column, ...] = ()
    image: Image | None = None
    target_range: tuple[float, ...] = ()  # for regression, the training targets' least and greatest
    missing: tuple[str, ...] = ()  # the cells of --missing, which mark a gap in later tables too
    raw: bool = False
    dialect: Dialect | None = None  # version 0.1 stored none
    left_out: tuple[str, ...] = field(default=(), compare=False)  # columns that were empty in training; not stored

    @property
    def inputs(self) -> int:
        if self.image:
            return self.image.inputs
        return len(self.columns) if self.raw else sum(column.width for column in self.columns)

    @property
    def names(self) -> list[str]:
        """The names of the columns, as the user spelt them, or of the pixels."""
        if self.image:
            return [f"pixel_{place}" for place in range(self.inputs)]
        return list((self.dialect and self.dialect.spellings) or (column.name for column in self.columns))

    @property
    def target_name(self) -> str:
        return (self.dialect and self.dialect.target) or self.target

    @property
    def table_rules(self) -> str:
        """The release by whose rules this model reads a table."""
        return self.dialect.rules if self.dialect else "0.1"

    def input_limits(self) -> np.ndarray:
        """Gives the largest magnitude of each integer input."""
        top = top_level(self.levels or 2)
        if self.image:
            return np.full(self.inputs, top)
        tops = [top if isinstance(column, NumberColumn) else 1 for column in self.columns]
        return np.repeat(tops, [column.width for column in self.columns])

    def encode(self, values: Mapping[str, np.ndarray] | np.ndarray) -> np.ndarray:
        """Takes for each column either numbers, with NaN for missing, or places among the categories.

        The columns come by name, or in order as those of a two-dimensional array.
        """
        if not isinstance(values, Mapping):
            values = dict(zip((column.name for column in self.columns), np.asarray(values, float).T, strict=True))
        if self.raw:
            return np.stack([values[column.name] for column in self.columns], axis=1, dtype=float)

        x = self._empty(len(values[self.columns[0].name]))
        start = 0
        for column in self.columns:
            x[:, start : start + column.width] = column.encode(values[column.name], self.levels)
            start += column.width
        return x

    def encode_images(self, images: np.ndarray) -> np.ndarray:
        assert self.image
        pool, brightest = self.image.pool, self.image.brightest
        every_sum = np.arange(brightest + 1.0)
        input_of_sum = every_sum // pool**2 if self.raw else scale_numbers(every_sum, 0.0, brightest, self.levels)

        x = self._empty(len(images))
        for start in range(0, len(images), _IMAGES_AT_ONCE):  # in blocks, so that no wide copy of them all is made
            block = images[start : start + _IMAGES_AT_ONCE].astype(np.uint16)
            sums = np.add.reduce([block[:, down::pool, along::pool] for down in range(pool) for along in range(pool)])
            x[start : start + len(block)] = input_of_sum[sums.reshape(len(block), -1)]
        return x

    def encode_targets(self, values: np.ndarray) -> np.ndarray:
        low, high = self.target_range
        with np.errstate(over="ignore"):
            return (values - low) * 2 / (high - low) - 1

    def decode_targets(self, encoded: np.ndarray) -> np.ndarray:
        low, high = self.target_range
        return low + (encoded + 1) / 2 * (high - low)

    def describe(self) -> dict[str, Any]:
        return _with_lists({name: value for name, value in asdict(self).items() if name != "left_out"})

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Encoder":
        columns = tuple(
            CategoryColumn(column["name"], tuple(column["categories"]))
            if "categories" in column
            else NumberColumn(**{**column, "knots": tuple(column.get("knots", ()))})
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
            raw=description.get("raw", False),
            dialect=Dialect(**description["dialect"]) if "dialect" in description else None,
        )

    def _empty(self, rows: int) -> np.ndarray:
        return np.empty((rows, self.inputs), float if self.raw else np.float32 if self.levels is None else np.int8)


def _with_lists(value: Any) -> Any:
    """Gives `value` as it comes back from JSON, so that a fresh description equals a stored one.

    Fields that version 0.1 lacked are left out unless they are in use, so that its digests stay valid.
    """
    if isinstance(value, dict):
        return {name: _with_lists(item) for name, item in value.items() if (name, item) not in _UNUSED}
    return [_with_lists(item) for item in value] if isinstance(value, tuple) else value


class NumberEncoder:
    """The `encoder_` in an estimator that version 0.1 pickled. Loading the estimator replaces it by an Encoder."""

    low: np.ndarray
    high: np.ndarray
    levels: int | None
