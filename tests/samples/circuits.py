"""Random circuits with every kind of port and unit, and rows for them."""

import numpy as np

from ddenn.circuits.network import NO_WEIGHTS, AtLeast, Circuit, Equals, Factor, Missing, PairAtLeast, Rule
from ddenn.circuits.ports import Port
from ddenn.data.encoder import CategoryColumn, Encoder, NumberColumn
from ddenn.model import Model

PORTS = (
    Port("count", 4),
    Port("heat", 11, signed=True, decimals=1, fill=215, flags_missing=True, level_shift=6, level_base=-4),
    Port("colour", 2, fill=3, categories=(0, 1, 2)),
    Port("income", 20, fill=900, level_shift=7, level_base=4),
    Port("tilt", 7, signed=True, decimals=2, level_shift=3, level_base=-8),
    Port("switch", 1),
)
NUMBERS = 0, 1, 3, 4, 5


def random_rows(rows, seed=0):
    """As a raw encoder gives them, with gaps and with values beyond the ports' ranges."""
    rng = np.random.default_rng(seed)
    heat = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(20, 45, rows).round(2))
    income, tilt = rng.lognormal(7, 2.5, rows).round(), rng.normal(0, 0.3, rows)
    counts, colours, switches = rng.integers(0, 16, rows), rng.integers(-1, 3, rows), rng.integers(0, 2, rows)
    return np.column_stack([counts, heat, colours, income, tilt, switches])


def random_circuit(voting, classes=3, rules=12, seed=0):
    rng, x = np.random.default_rng(seed), random_rows(200)

    def unit():
        kind, (column, other) = rng.random(), map(int, rng.choice(NUMBERS, 2, replace=False))
        row = rng.integers(len(x))
        code, other_code = (PORTS[c].codes(x[:, c])[row] for c in (column, other))
        if kind < 0.15:
            return Missing(1) if kind < 0.05 else Equals(2, int(rng.integers(4)))
        if kind < 0.55:
            return AtLeast(column, int(code))
        drop, other_drop, sign = int(rng.integers(3)), int(rng.integers(3)), int(rng.choice([-1, 1]))
        total = (PORTS[column].levels(code) >> drop) + sign * (PORTS[other].levels(other_code) >> other_drop)
        return PairAtLeast(column, drop, sign, other, other_drop, int(total))

    def product():
        return tuple(Factor(unit(), bool(rng.integers(2))) for _ in range(rng.integers(2, 6)))

    def rule():
        vote = int(rng.choice([-1, 1])) if voting else 1
        return Rule(int(rng.integers(classes)), vote, tuple(product() for _ in range(rng.integers(1, 4))))

    return Circuit(PORTS, voting, tuple(rng.integers(0, 2, classes).tolist()), tuple(rule() for _ in range(rules)))


def random_model(voting, classes=3, rules=12, seed=0):
    columns = tuple(
        CategoryColumn(port.name, ("blue", "green", "red"))
        if port.categories
        else NumberColumn(port.name, *(float(port.value(code)) for code in (port.low, port.high, port.fill)))
        for port in PORTS
    )
    encoder = Encoder("grade", tuple(f"grade {label}" for label in range(classes)), None, columns, raw=True)
    return Model(random_circuit(voting, classes, rules, seed), NO_WEIGHTS, encoder)
