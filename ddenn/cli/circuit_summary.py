"""The lines about circuits in the summary of a training command."""

from collections.abc import Iterable

from ddenn.circuits.stored import best_first
from ddenn.columns import Columns
from ddenn.store.results import Results

_WIDTHS = 6, 14, 8


def _cells(values: Iterable[str]) -> str:
    return "".join(value.rjust(width) for value, width in zip(values, (*_WIDTHS, 16), strict=False))


def _percent(share: float) -> str:
    return f"{100 * share:.1f}" if share >= 0 else "-"


def circuit_lines(results: Results, runs: Columns) -> list[tuple[str, str]]:
    """For each budget, the circuit that `--max-luts` would take, with the tree that fits it."""
    config, facts = results.config, results.facts
    front = {name.removeprefix("front_"): column.ravel() for name, column in runs.items() if name.startswith("front_")}
    alarms, tree = config["false_alarms"] is not None, facts.get("tree_front")
    names = ["merit", "test_recall", "test_false_alarms"] if alarms else ["merit", "test_accuracy"]
    heads = ["LUTs", "validation %", "test %", *["false alarms %"] * alarms]
    lines = [("circuits", _cells(heads) + "   decision tree: LUTs  test %" * bool(tree))]
    for size in facts["sizes"]:
        best = best_first(front["merit"], front["luts"], size)[0]
        text = _cells([f"{front['luts'][best]:,}", *(_percent(front[name][best]) for name in names)])
        if tree:
            place = max(place for place, luts in enumerate(tree["luts"]) if luts <= size)
            text += f"{tree['luts'][place]:22,}{_percent(tree['test_accuracy'][place]):>8}"
        lines.append((f"  within {size:,}", text))
    if alarms:
        found = results.model["encoder"]["classes"][facts["positive"]]
        goal = f"recall of {found!r}, with at most {100 * config['false_alarms']:g}% false alarms on validation rows"
    else:
        goal = "accuracy" + ", weighted by class on the validation rows" * bool(config["class_weight"])
    counted = "counted by yosys" if runs["luts_counted"].all() else "estimates that err high; install yosys for counts"
    return [
        *lines,
        ("figures", goal),
        ("chosen on", f"{facts['validation_rows']:,} validation rows, taken from the training rows"),
        ("sizes", counted),
    ]
