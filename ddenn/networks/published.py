"""The two papers' tables, and the rule for which experiments they describe.

Epitropakis, Plagianakos and Vrahatis 2006, Table 1; Rakitianskaia and Engelbrecht 2014, Tables II and III.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from ddenn.methods import METHODS
from ddenn.optimisers.pso.settings import paper_settings


class DDERow(NamedTuple):
    """Test accuracy in percent, over 1000 runs."""

    minimum: float
    maximum: float
    mean: float
    sd: float


class CPSOCell(NamedTuple):
    """Mean and standard deviation over 30 runs, and the ranks among the paper's 12 cells."""

    train_error: tuple[float, float]
    test_error: tuple[float, float]
    diversity: tuple[float, float]
    train_rank: float
    test_rank: float


# By problem and strategy.
DDE_TABLE = {
    ("monk1", "dde1"): DDERow(81, 100, 94.5, 3.2),
    ("monk1", "dde2"): DDERow(81, 100, 94.6, 3.2),
    ("monk2", "dde1"): DDERow(89, 100, 96.4, 1.7),
    ("monk2", "dde2"): DDERow(87, 100, 96.0, 2.0),
    ("monk3", "dde1"): DDERow(79, 99, 92.2, 2.8),
    ("monk3", "dde2"): DDERow(76, 99, 91.3, 3.5),
}

# By activation and bound, on MNIST.
CPSO_TABLE: dict[tuple[str, float | None], CPSOCell] = {
    ("sigmoid", None): CPSOCell((0.157141, 0.202442), (0.157744, 0.202563), (1249.55, 1655.11), 5, 5),
    ("sigmoid", 2.0): CPSOCell((0.181511, 0.116224), (0.18225, 0.115888), (7.41944, 4.5701), 6.5, 6.5),
    ("sigmoid", 1.0): CPSOCell((0.117036, 0.034167), (0.117101, 0.034353), (5.67141, 2.33124), 3.5, 3.5),
    ("sigmoid", 0.5): CPSOCell((0.055927, 0.001802), (0.055874, 0.001981), (2.99356, 0.847664), 1, 1),
    ("tanh", None): CPSOCell((0.842769, 1.15126), (0.543946, 0.667151), (139.408, 42.9574), 11, 10.5),
    ("tanh", 2.0): CPSOCell((0.212523, 0.074053), (0.213253, 0.072649), (5.87239, 1.14979), 6.5, 6.5),
    ("tanh", 1.0): CPSOCell((0.104675, 0.024872), (0.104977, 0.025771), (3.11595, 0.44452), 3.5, 3.5),
    ("tanh", 0.5): CPSOCell((0.085831, 0.028571), (0.08595, 0.028338), (1.9375, 1.50791), 2, 2),
    ("elliott", None): CPSOCell((0.893402, 0.716636), (0.896516, 0.719555), (644.303, 615.979), 11, 10.5),
    ("elliott", 2.0): CPSOCell((0.827706, 0.585609), (0.830121, 0.585241), (8.66452, 5.02397), 11, 10.5),
    ("elliott", 1.0): CPSOCell((0.39684, 0.105096), (0.397196, 0.105313), (4.11974, 2.50938), 9, 10.5),
    ("elliott", 0.5): CPSOCell((0.254966, 0.013528), (0.255185, 0.013892), (2.83175, 1.25224), 8, 8),
}

_SWEPT = {"dde": ("strategy",), "cpso": ("activation", "bound")}
_WHOLE_DATA = {"train_rows": None, "validation": None, "test": None, "image_size": 14}


def departures(config: Mapping[str, Any]) -> list[str]:
    """The names of the settings in `config` that are not its paper's, apart from those that the paper sweeps."""
    method = config["method"]
    defaults = {entry.name: entry.default for entry in fields(METHODS[method].settings)} | _WHOLE_DATA
    paper = defaults | (paper_settings(config) if method == "cpso" else {})
    stored = defaults | {name: tuple(value) if isinstance(value, list) else value for name, value in config.items()}
    return [name for name, value in paper.items() if name not in ("seed", *_SWEPT[method]) and stored[name] != value]


def dde_row(config: Mapping[str, Any], *, exact: bool = True) -> DDERow | None:
    """The row of Table 1 for `config`. With `exact` off, problem and strategy alone must match."""
    if config["method"] != "dde" or (exact and departures(config)):
        return None
    return DDE_TABLE.get((config["problem"], config["strategy"]))


def cpso_cell(config: Mapping[str, Any], *, exact: bool = True) -> CPSOCell | None:
    """The cell of Tables II and III for `config`. With `exact` off, problem, activation and bound alone must match."""
    if config["method"] != "cpso" or config["problem"] != "mnist" or (exact and departures(config)):
        return None
    return CPSO_TABLE.get((config["activation"], config["bound"]))
