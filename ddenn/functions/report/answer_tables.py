"""The answer of a search as tables in the user's names. A command's summary and the report both show these."""

import numpy as np

from ddenn.functions.description import Answer, Description, commonest_failures, own_evaluations
from ddenn.functions.record import Tables
from ddenn.functions.variables import Variable
from ddenn.optimisers.protocol import NO_BOUND
from ddenn.report.cells import BLANK, Row, TextTable, number, table_of
from ddenn.report.spelling import counted, spell

_MOST_VARIABLES, _MOST_OUTPUTS = 1000, 30  # as rows
_MOST_COLUMNS = 10  # of variables
_NARROW = 100  # a range is narrow if its ends are this many times its width


def point_table(
    description: Description, answer: Answer, shares: np.ndarray | None = None, most: int = _MOST_VARIABLES
) -> TextTable:
    """Lists the variables, with their `shares` of importance. Past `most`, those with a remark are kept first."""
    variables = description.variables
    values = variables.named(answer.values)
    remarks = dict.fromkeys(answer.undetermined, "not determined")
    remarks |= {name: f"on its {side} bound" for name, side in answer.on_bounds.items()}
    places = sorted(range(variables.size), key=lambda place: variables.name(place) not in remarks)

    rows = []
    for place in sorted(places[:most]):
        variable = variables[place]
        rows.append(
            {
                "variable": spell(variable.name),
                "value": _cell(values[variable.name], _form_of(variable)),
                "standard error": BLANK if answer.stderr is None else number(answer.stderr[place], ".4g"),
                "importance %": BLANK if shares is None else number(100 * shares[place], ".1f"),
                "range": _range_of(variable),
                "remark": remarks.get(variable.name, BLANK),
            }
        )

    title = "the least infeasible point" if answer.missed else "the best point"
    table = table_of(title, rows, _point_notes(answer))
    if shares is not None:
        table.notes.append("Importance is a variable's share of the objective's change near the best point.")
    if variables.size > most:
        table.notes.append(f"These are {most:,} of {variables.size:,} variables.")
        table.hints.append("ddenn export --to csv writes the whole point.")
    return table


def _form_of(variable: Variable) -> str:
    """Gives eight digits, or all of them where a range is narrow beside its size."""
    narrow = max(abs(variable.low), abs(variable.high)) > _NARROW * (variable.high - variable.low)
    return "" if narrow else ".8g"


def _range_of(variable: Variable) -> str:
    if variable.options:
        return f"one of {len(variable.options)}"
    if variable.high >= NO_BOUND and variable.low <= -NO_BOUND:
        return BLANK
    ends = f"{variable.low:.15g} to {variable.high:.15g}"
    return f"{ends}, log" if variable.kind == "log" else ends


def _point_notes(answer: Answer) -> list[str]:
    notes = []
    if answer.on_bounds:
        voided = "" if answer.stderr is None else ", and its standard error does not hold"
        notes.append(f"Where a variable is on a bound, a wider range may give a better result{voided}.")
    if answer.undetermined:
        notes.append("A variable that is not determined can change, alone or with others, and fit the data as well.")
    return notes


def outputs_table(description: Description, answer: Answer, digits: int = 8) -> TextTable:
    """Lists the objectives, then the constraints, and then the other outputs at the answer's point."""
    goals = description.goals
    outputs = answer.outputs | answer.vectors

    def row(name: str, goal: str = BLANK, state: str = BLANK) -> Row:
        value = _cell(outputs[name], f".{digits}g") if name in outputs else BLANK
        return {"output": spell(name), "value": value, "goal": goal, "state": state}

    aims = {1: "fit" if goals.residuals else "minimise", -1: "maximise"}
    rows = [row(name, aims[sign]) for name, sign in goals.objectives]
    for constraint in goals.constraints:
        state = "active" if constraint in answer.active else "met"
        if constraint in answer.missed:
            state = f"missed by {answer.missed[constraint]:.4g}"
        rows.append(row(constraint.name, str(constraint).removeprefix(f"{constraint.name} "), state))

    others = sorted(outputs.keys() - {*goals.needed})
    rows += map(row, others[:_MOST_OUTPUTS])

    table = table_of(f"{'outputs' if outputs else 'constraints'} at that point", rows, [])
    if answer.active:
        table.notes.append("An active constraint is met with almost no room to spare, so it may limit the result.")
    if len(others) > _MOST_OUTPUTS:
        table.hints.append(f"ddenn.evaluations gives {counted(len(others) - _MOST_OUTPUTS, 'more output')}.")
    return table


def correlation_tables(description: Description, answer: Answer) -> list[TextTable]:
    """Tabulates the correlations of a fit's variables, unless they are too many to read."""
    if answer.correlation is None:
        return []
    known = np.flatnonzero(np.isfinite(answer.correlation.diagonal()))
    if not 1 < len(known) <= _MOST_COLUMNS:
        return []

    names = [spell(description.variables.name(place)) for place in known.tolist()]
    matrix = answer.correlation[np.ix_(known, known)]
    rows = [[name, *(number(value, ".3f") for value in row)] for name, row in zip(names, matrix, strict=True)]
    note = "Near 1 or -1, a change in one variable can be made up for by the other, so the data fix neither well."
    return [TextTable("correlations of the fitted variables", ["variable", *names], rows, [note])]


def front_table(description: Description, record: Tables, points: int) -> tuple[TextTable, int]:
    """Lists some `points` along the front, with the outputs before the variables. Also gives the front's size."""
    front = description.front(record)
    count = description.variables.size
    variables = list(front.columns[:count])
    outputs = list(front.columns[count : count + len(description.goals.needed)])

    places = np.unique(np.linspace(0, len(front) - 1, points).round().astype(int))
    shown = front.iloc[places][outputs + variables[:_MOST_COLUMNS]].to_dict("records")
    rows = [{spell(name): _cell(value, ".6g") for name, value in point.items()} for point in shown]

    note = "The front is the feasible evaluations that no other beats in one objective without losing in another."
    table = table_of("points along the front", rows, [note], text_columns=0)
    if count > _MOST_COLUMNS:
        table.notes.append(f"These are {_MOST_COLUMNS} of {count:,} variables.")
        table.hints.append("ddenn.evaluations gives them all.")
    return table, len(front)


def failure_tables(record: Tables, most_causes: int) -> list[TextTable]:
    """Counts the failed evaluations by their cause, if there are any."""
    causes = commonest_failures(record)
    if not causes:
        return []

    listed, rest = causes[:most_causes], causes[most_causes:]
    if rest:
        listed.append((counted(len(rest), "other cause"), sum(count for _, count in rest)))
    rows = [{"cause": spell(cause), "count": f"{count:,}"} for cause, count in listed]

    statuses = own_evaluations(record)["status"]
    kinds, counts = np.unique(statuses[statuses != b"ok"], return_counts=True)
    by_status = ", ".join(f"{kind.decode()} {count:,}" for kind, count in zip(kinds, counts, strict=True))
    notes = [f"By status: {by_status}."] if len(kinds) > 1 else []

    title = counted(int(counts.sum()), "failed evaluation")
    return [table_of(title, rows, notes, ["ddenn.evaluations gives the point of each."])]


def _cell(value: object, form: str) -> str:
    if isinstance(value, np.ndarray):
        return f"{counted(value.size, 'value')} from {value.min():.6g} to {value.max():.6g}"
    return format(value, form) if isinstance(value, float) else spell(str(value))
