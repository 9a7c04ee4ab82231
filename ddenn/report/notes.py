"""The words around a table of results: what the labels leave unsaid, what the data were, and which runs are lacking."""

from collections.abc import Sequence

from ddenn.report.groups import Group, by_problem, partition
from ddenn.report.labels import PRESET_WORDS, distinctions
from ddenn.report.spelling import counted, ranges


def heading(group: Group, topic: str) -> str:
    """Begins a title with that of the group's family."""
    return f"{group.family.title} {topic}".strip()


def context_notes(groups: Sequence[Group]) -> list[str]:
    """Gives the notes under the table of one family's results."""
    notes = list(map(_unspoken_note, partition(groups, lambda group: group.name.preset)))
    notes += map(_data_note, by_problem(groups))
    notes += [_unfinished_note(group) for group in groups if len(group.finished) < group.planned_runs]

    if any(group.may_stop_early and len(group.under_way) and len(group.finished) for group in groups):
        notes.append("Only finished runs count, and the quickest to solve finish first, so expect the figures to move.")
    return notes


def _unspoken_note(alike: list[Group]) -> str:
    name = alike[0].name
    words = [name.words[key] for key in PRESET_WORDS if all(key in group.name.words for group in alike)]
    label = f"a label with {' '.join(words)}" if words else "a label"
    return f"Settings that {label} does not name: {name.unspoken}."


def _data_note(rivals: list[Group]) -> str:
    problem, _ = distinctions([group.name for group in rivals])
    return f"{problem}: {rivals[0].family.describe_data(rivals)}."


def _unfinished_note(group: Group) -> str:
    parts = []
    for state, runs in {"under way": group.under_way.tolist(), "missing": group.missing.tolist()}.items():
        if not runs:
            continue
        part = f"{counted(len(runs), 'run')} {state}"
        if not group.pooled:  # a pool's own numbers would mean nothing to the reader
            part += f" ({'number' if len(runs) == 1 else 'numbers'} {ranges(runs)})"
        parts.append(part)
    return f"{group.label} is unfinished: {' and '.join(parts)}."
