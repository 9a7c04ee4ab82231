"""A measure is a result that each finished run has, such as its test accuracy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ddenn.report.groups import Group


class Statistics(NamedTuple):
    """A sample's figures. NaN stands for one that there are too few runs to give."""

    mean: float
    sd: float
    min: float
    max: float


@dataclass(frozen=True)
class Measure:
    column: str
    title: str  # a share that is shown in percent ends with " %"
    higher_is_better: bool = False
    logarithmic: bool = False  # it spans orders of magnitude
    by_median: bool = False  # a few runs may be far off, so the median stands for a group
    spoken: str = ""  # its name in a sentence, if the title is a symbol

    @property
    def name(self) -> str:
        return self.title.removesuffix(" %")

    @property
    def in_percent(self) -> bool:
        return self.title.endswith(" %")

    def values(self, group: Group) -> np.ndarray:
        """Gives a value for each finished run, in the file's unit. It is empty if the group lacks this measure."""
        return group.runs.get(self.column, np.empty(0)).astype(np.float64)

    def scale(self, group: Group) -> float:
        """Gives the factor from the file's unit to the one that is shown."""
        return 100 if self.in_percent else 1

    def statistics(self, group: Group) -> Statistics:
        """Sums up the group's runs, in the unit that is shown."""
        return statistics_of(self.scale(group) * self.values(group))

    def noun(self, group: Group) -> str:
        return self.spoken or self.name

    def figure(self, group: Group) -> str:
        """Writes the one number that stands for the group."""
        if self.by_median:
            return f"{self.scale(group) * median(self.values(group)):.6g}"
        mean = self.statistics(group).mean
        return f"{mean:.1f}%" if self.in_percent else f"{mean:.4g}"

    def phrase(self, group: Group) -> str:
        phrase = f"a {self.noun(group)} of {self.figure(group)}"
        if len(group.finished) == 1:
            return phrase
        return f"{phrase} (the {'median' if self.by_median else 'mean'} of {len(group.finished):,} runs)"


EVALUATIONS = Measure("evaluations", "evaluations", logarithmic=True)


def statistics_of(sample: np.ndarray) -> Statistics:
    if not len(sample):
        return Statistics(np.nan, np.nan, np.nan, np.nan)

    with np.errstate(all="ignore"):  # a swarm may diverge to infinity
        sd = sample.std(ddof=1) if len(sample) > 1 else np.nan
        return Statistics(sample.mean(), sd, sample.min(), sample.max())


def quantiles(sample: np.ndarray, *percents: float) -> np.ndarray:
    """Takes quantiles along the first axis. Unlike numpy's, they stay infinite next to an infinite value."""
    with np.errstate(invalid="ignore"):
        between = np.percentile(sample, percents, axis=0)
    return np.where(np.isnan(between), np.percentile(sample, percents, axis=0, method="higher"), between)


def median(sample: np.ndarray) -> float:
    return float(quantiles(sample, 50)[0])
