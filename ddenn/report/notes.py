"""The notes under a table of results: what the labels leave unsaid, what the data were, and which runs are lacking."""

from collections.abc import Sequence

from ddenn.report.cells import counted
from ddenn.report.groups import Group, partition
from ddenn.report.labels import OBJECTIVE, PRESET_WORDS, distinctions, ranges, spell


def context_notes(groups: Sequence[Group]) -> list[str]:
    notes = []
    for alike in partition(groups, lambda group: group.preset):
        first = alike[0]
        whose = " ".join(
            first.name.words[key] for key in PRESET_WORDS if all(key in group.name.words for group in alike)
        )
        notes.append(f"Settings that a label{f' with {whose}' if whose else ''} does not name: {first.name.unspoken}.")
    notes += map(_data_note, partition(groups, lambda group: group.data))
    notes += [_unfinished_note(group) for group in groups if len(group.finished) < group.planned_runs]
    if any(group.may_stop_early and len(group.under_way) and len(group.finished) for group in groups):
        notes.append("Only finished runs count, and the quickest to solve finish first, so expect the figures to move.")
    return notes


def slice_notes(groups: Sequence[Group]) -> list[str]:
    sizes = sorted({group.config.get("train_rows") for group in groups} - {None}, key=str)
    if not sizes:
        return []
    return [f"Not the paper's experiment: train-rows={' or '.join(map(str, sizes))}. The paper trains on all 60,000."]


def _data_note(rivals: list[Group]) -> str:
    facts, note = rivals[0].facts, distinctions([group.name for group in rivals])[0] + ": "
    if rivals[0].family == OBJECTIVE:
        sizes = sorted({group.facts.get("variables", 0) for group in rivals})
        return note + f"{' or '.join(map(str, sizes))} variable{'s' * (sizes != [1])}."
    note += f"{facts.get('train_rows')} training rows, {facts.get('test_rows')} test rows"
    note += f" ({spell(facts['test_origin'])})" if "test_origin" in facts else ""
    if facts.get("splits", 1) > 1:
        note += f", in each of {facts['splits']} splits"
    if facts.get("majority_accuracy") is not None:
        note += f"; always naming the commonest class scores {facts['majority_accuracy']:.1%}"
    return note + "."


def _unfinished_note(group: Group) -> str:
    parts = []
    for state, runs in {"under way": group.under_way.tolist(), "missing": group.missing.tolist()}.items():
        if runs:  # a pool's own numbers would mean nothing to the reader
            numbers = "" if group.pooled else f" (number{'s' * (len(runs) > 1)} {ranges(runs)})"
            parts.append(f"{counted(len(runs), 'run')} {state}{numbers}")
    return f"{group.label} is unfinished: {' and '.join(parts)}."
