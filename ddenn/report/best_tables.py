"""The best run on a user's problem, as tables in the user's names: its point or its front, and its failures."""

import numpy as np

from ddenn.functions.description import Answer, commonest_failures, own_evaluations
from ddenn.report.best_run import BestRun
from ddenn.report.cells import BLANK, Row, TextTable, counted, number, table_of
from ddenn.report.labels import spell

_MOST_VARIABLES, _MOST_OUTPUTS, _MOST_CAUSES = 30, 30, 8  # as rows
_MOST_COLUMNS = 10  # of variables
_POINTS_OF_A_FRONT = 7
_NARROW = 100  # a range is narrow if its ends are this many times its width


def best_tables(best: BestRun) -> list[TextTable]:
    answer, tables = best.answer, []
    if best.has_front:
        tables.append(_front(best))
    elif answer and (answer.fun < np.inf or answer.missed):
        if best.group.config["kind"] != "network":  # whose weights mean nothing one by one
            tables.append(_point(best, answer))
        if answer.outputs or best.description.goals.constraints:
            tables.append(_outputs(best, answer))
    if failures := commonest_failures(best.record):
        tables.append(_failures(best, failures))
    for table in tables:
        table.leads = True
    if answer and answer.correlation is not None:
        known = np.flatnonzero(np.isfinite(answer.correlation.diagonal()))
        if 1 < len(known) <= _MOST_COLUMNS:
            tables.append(_correlations(best, known.tolist(), answer.correlation[np.ix_(known, known)]))
    return tables


def _cell(value: object, form: str) -> str:
    return (
        format(value, form) if isinstance(value, float) else str(value) if isinstance(value, int) else spell(str(value))
    )


def _point(best: BestRun, answer: Answer) -> TextTable:
    variables, rows = best.description.variables, []
    named = variables.named(answer.values)
    remarks = dict.fromkeys(answer.undetermined, "not determined")
    remarks |= {name: f"on its {side} bound" for name, side in answer.on_bounds.items()}
    # Where there are too many variables to list, those with a remark come first.
    places = sorted(range(variables.size), key=lambda place: variables.name(place) not in remarks)
    for place in sorted(places[:_MOST_VARIABLES]):
        name, kind, low, high, options = variables[place]
        narrow = max(abs(low), abs(high)) > _NARROW * (high - low)  # so that all digits are needed
        row = {"variable": spell(name), "value": _cell(named[name], "" if narrow else ".8g")}
        row["standard error"] = BLANK if answer.stderr is None else number(answer.stderr[place], ".4g")
        row["range"] = f"one of {len(options)}" if options else f"{low:.15g} to {high:.15g}" + ", log" * (kind == "log")
        rows.append(row | {"remark": remarks.get(name, BLANK)})
    notes = []
    if variables.size > _MOST_VARIABLES:
        notes.append(f"These are {_MOST_VARIABLES} of {variables.size:,} variables; ddenn.load gives the whole point.")
    if answer.on_bounds:
        voided = ", and its standard error does not hold" * (answer.stderr is not None)
        notes.append(f"Where a variable is on a bound, a wider range may give a better result{voided}.")
    if answer.undetermined:
        notes.append("A variable that is not determined can change, alone or with others, and fit the data as well.")
    which = "the least infeasible point" if answer.missed else "the best point"
    return table_of(f"{best.title}: {which}{'' if best.group.runs else ' so far'}", rows, notes)


def _outputs(best: BestRun, answer: Answer) -> TextTable:
    goals = best.description.goals
    wishes = [(name, "minimise" if sign > 0 else "maximise", BLANK) for name, sign in goals.objectives]
    for constraint in goals.constraints if best.group.runs else goals.on_outputs:
        met = "active" if constraint in answer.active else "met"
        state = f"missed by {answer.missed[constraint]:.4g}" if constraint in answer.missed else met
        wishes.append((constraint.name, str(constraint).removeprefix(f"{constraint.name} "), state))
    others = [name for name in answer.outputs if name not in goals.needed]
    rows = [
        {"output": spell(name), "value": number(answer.outputs.get(name), ".8g"), "goal": goal, "state": state}
        for name, goal, state in wishes + [(name, BLANK, BLANK) for name in others[:_MOST_OUTPUTS]]
    ]
    notes = ["An active constraint is met with almost no room to spare, so it probably limits the result."] * bool(
        answer.active
    )
    if len(others) > _MOST_OUTPUTS:
        notes.append(f"ddenn.evaluations gives {counted(len(others) - _MOST_OUTPUTS, 'more output')}.")
    return table_of(f"{best.title}: {'outputs' if answer.outputs else 'constraints'} at that point", rows, notes)


def _front(best: BestRun) -> TextTable:
    description, front = best.description, best.description.front(best.record)
    places = np.unique(np.linspace(0, len(front) - 1, _POINTS_OF_A_FRONT).round().astype(int))
    variables = list(front.columns[: description.variables.size])
    needed = list(front.columns[len(variables) :][: len(description.goals.needed)])
    shown = front.iloc[places][needed + variables[:_MOST_COLUMNS]]
    rows = [{spell(name): _cell(value, ".6g") for name, value in row.items()} for row in shown.to_dict("records")]
    notes = ["The front is the feasible evaluations that no other beats in one objective without losing in another."]
    if len(variables) > _MOST_COLUMNS:
        notes.append(f"These are {_MOST_COLUMNS} of {len(variables):,} variables; ddenn.evaluations gives them all.")
    return table_of(f"{best.title}: points along the front", rows, notes, text_columns=0)


def _failures(best: BestRun, causes: list[tuple[str, int]]) -> TextTable:
    rows: list[Row] = [{"cause": spell(cause), "count": f"{count:,}"} for cause, count in causes[:_MOST_CAUSES]]
    if rest := causes[_MOST_CAUSES:]:
        rows.append({"cause": counted(len(rest), "other cause"), "count": f"{sum(count for _, count in rest):,}"})
    statuses = own_evaluations(best.record)["status"]
    kinds, counts = np.unique(statuses[statuses != b"ok"], return_counts=True)
    by_kind = ", ".join(f"{kind.decode()} {count:,}" for kind, count in zip(kinds, counts, strict=True))
    notes = [f"By status: {by_kind}."] * (len(kinds) > 1) + ["ddenn.evaluations gives the point of each."]
    return table_of(f"{best.title}: {counted(int(counts.sum()), 'failed evaluation')}", rows, notes)


def _correlations(best: BestRun, places: list[int], matrix: np.ndarray) -> TextTable:
    names = [spell(best.description.variables.name(place)) for place in places]
    rows = [[name, *(number(value, ".3f") for value in row)] for name, row in zip(names, matrix, strict=True)]
    note = "Near 1 or -1, a change in one variable can be made up for by the other, so the data fix neither well."
    return TextTable(f"{best.title}: correlations of the fitted variables", ["variable", *names], rows, [note])
