"""The lines about circuits in the summary of a training command."""

from collections.abc import Iterable

from ddenn.circuits.network import Circuit
from ddenn.circuits.settings import ROUND_SIZES
from ddenn.circuits.stored import best_first, circuits_of
from ddenn.cli.objective_summary import wrapped
from ddenn.columns import Columns
from ddenn.engine.store.results import Results

_NAMED_COLUMNS = 12


def _cells(values: Iterable[str], heads: Iterable[str]) -> str:
    return "".join(value.rjust(len(head) + 2) for value, head in zip(values, heads, strict=True))


def _percent(share: float) -> str:
    return f"{100 * share:.1f}" if share >= 0 else "-"


def circuit_lines(results: Results, runs: Columns) -> list[tuple[str, str]]:
    """For each budget, the circuit that `--max-luts` would take, with the tree that fits it."""
    config, facts = results.config, results.facts
    front = {name.removeprefix("front_"): column.ravel() for name, column in runs.items() if name.startswith("front_")}
    alarms, tree = config["false_alarms"] is not None, facts.get("tree_front")
    names = ["merit", "test_recall", "test_false_alarms"] if alarms else ["merit", "test_accuracy"]
    heads = [
        "LUTs",
        *(["validation recall %", "test recall %", "false alarms %"] if alarms else ["validation %", "test %"]),
    ]
    lines = [("budget in LUTs", _cells(heads, heads) + "   decision tree: LUTs  test %" * bool(tree))]
    for size in facts["sizes"]:
        if size not in (*ROUND_SIZES, config["max_luts"]):
            continue  # it only leaves room for a pipeline
        best = best_first(front["merit"], front["luts"], size)[0]
        text = _cells([f"{front['luts'][best]:,}", *(_percent(front[name][best]) for name in names)], heads)
        if tree:
            place = max(place for place, luts in enumerate(tree["luts"]) if luts <= size)
            text += f"{tree['luts'][place]:22,}{_percent(tree['test_accuracy'][place]):>8}"
        lines.append((f"  within {size:,}", text))
    if alarms:
        found = results.model["encoder"]["classes"][facts["positive"]]
        rate = f"{100 * config['false_alarms']:g}%"
        lines.append(("recall", f"the share of {found!r} that is found, at up to {rate} false alarms in validation"))
    elif config["class_weight"]:
        lines.append(("validation %", "is weighted by class, and test % is not"))
    circuits = [circuit for circuit, _ in circuits_of(results, runs)]
    ranked = [circuits[place] for place in best_first(front["merit"], front["luts"])]
    chosen = f"{ranked[0].luts:,} LUT{'s' * (ranked[0].luts != 1)}, the best on {facts['validation_rows']:,}"
    return [
        *lines,
        *wrapped("sizes", _counting(ranked)),
        ("chosen circuit", f"{chosen} validation rows from among the training rows"),
        *wrapped("it reads", _columns(ranked[0])),
    ]


def _counting(ranked: list[Circuit]) -> str:
    circuit = ranked[0]
    kind = f"LUTs of {circuit.lut_inputs} inputs"
    if not circuit.counted:
        return f"{kind}, by an estimate that errs high; install yosys for counts"
    both = (one for one in ranked if one.xilinx_luts is not None)
    xilinx = next((f"; synth_xilinx counts {one.xilinx_luts:,} where that gives {one.luts:,}" for one in both), "")
    return f"{kind}, counted by yosys {circuit.yosys}".rstrip() + xilinx


def _columns(circuit: Circuit) -> str:
    read = [circuit.ports[place].name for place in circuit.columns_read]
    shown = [name if name.isprintable() else ascii(name) for name in read[:_NAMED_COLUMNS]]
    more = f" and {len(read) - len(shown):,} more, which `ddenn rules` names" * (len(read) > len(shown))
    return f"{len(read):,} of {circuit.inputs:,} columns" + f": {', '.join(shown)}{more}" * bool(read)
