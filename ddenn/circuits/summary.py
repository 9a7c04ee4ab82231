"""What a command prints when it has searched for circuits. The front is the report's table."""

from ddenn.circuits.front import front_table
from ddenn.circuits.network import Circuit
from ddenn.circuits.stored import best_first, circuits_of
from ddenn.engine.store.results import Results
from ddenn.report.groups import Group
from ddenn.report.spelling import counted, spell
from ddenn.report.summary import Lines, on_labelled_rows, tabulated, wrapped

_NAMED_COLUMNS = 12


def summary_lines(results: Results, group: Group) -> Lines:
    config, facts, runs = group.config, group.facts, group.runs
    lines = tabulated(front_table(group, over_all_runs=True), "budget in LUTs", "within ")
    if config["false_alarms"] is not None:
        found = group.classes[facts["positive"]]
        rate = f"{100 * config['false_alarms']:g}%"
        lines.append(("recall", f"the share of {found!r} that is found, at up to {rate} false alarms in validation"))
    elif config["class_weight"]:
        lines.append(("validation %", "is weighted by class, and test % is not"))

    chosen, _ = circuits_of(results, runs)[best_first(runs["front_merit"], runs["front_luts"])[0]]
    validation = f"{facts['validation_rows']:,} validation rows from among the training rows"

    lines += wrapped("sizes", _counting(chosen))
    lines.append(("chosen circuit", f"{counted(chosen.luts or 0, 'LUT')}, the best on {validation}"))
    lines += wrapped("it reads", _columns(chosen))
    return on_labelled_rows(group, lines)


def _counting(circuit: Circuit) -> str:
    """Says how the LUTs were counted."""
    kind = f"LUTs of {circuit.lut_inputs} inputs"
    if not circuit.counted:
        return f"{kind}, counted by ddenn; with yosys installed, a little more logic may fit"
    return f"{kind}, counted by yosys {circuit.yosys}".rstrip()


def _columns(circuit: Circuit) -> str:
    names = [spell(circuit.ports[place].name) for place in circuit.columns_read]
    text = f"{len(names):,} of {circuit.inputs:,} columns"
    if names:
        text += f": {', '.join(names[:_NAMED_COLUMNS])}"
    if len(names) > _NAMED_COLUMNS:
        text += f" and {len(names) - _NAMED_COLUMNS:,} more, which `ddenn rules` names"
    return text
