"""The report's tables as plain text cells, for any of the renderers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ddenn.published import dde_row
from ddenn.report import measures
from ddenn.report.comparisons import Comparison, paper_cell
from ddenn.report.groups import Group, partition
from ddenn.report.labels import distinctions, ranges, spell
from ddenn.report.measures import Measure, Summary, summarise, values
from ddenn.report.statistics import ALPHA, FEWEST_RUNS, smallest_p

BLANK = "-"
# Pairs grow with the square of the groups, so more than these are listed only on request.
_MOST_PAIRS = 10


@dataclass
class Table:
    title: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)  # none where the notes are all that can be said
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1  # the rest are numbers


def build_tables(groups: Sequence[Group], comparisons: Sequence[Comparison], all_pairs: bool) -> list[Table]:
    tables = []
    for peers in partition(groups, lambda group: group.method):
        method = peers[0].method
        tables += [_dde_table(peers)] if method == "dde" else [_cpso_table(peers), *_beside_table_two(peers)]
        for comparison in comparisons:
            if comparison.groups[0].method == method:
                tables += _comparison_tables(comparison, all_pairs)
    return tables


def _table(title: str, rows: list[dict[str, str]], notes: list[str], text_columns: int = 1) -> Table:
    header = list(dict.fromkeys(name for row in rows for name in row))
    return Table(title, header, [[row.get(name, BLANK) for name in header] for row in rows], notes, text_columns)


def _summary(group: Group, measure: Measure) -> Summary:
    return summarise(values(group, measure) * measure.scale)


def _number(value: float | None, form: str) -> str:
    return BLANK if value is None or math.isnan(value) else format(value, form)


def _spread(figures: Sequence[float], form: str) -> str:
    mean, sd, *_ = figures
    return _number(mean, form) if math.isnan(sd) else f"{mean:{form}} ± {sd:{form}}"


def _significant(figures: Sequence[float]) -> str:
    """Mean and sd to the same decimal place, that of the mean's fourth digit."""
    mean = abs(figures[0])
    if not 1e-4 <= mean < 1e6:
        return _spread(figures, ".3g")
    return _spread(figures, f".{max(0, 3 - math.floor(math.log10(mean)))}f")


def _run_count(group: Group) -> str:
    finished = len(group.finished)
    return str(finished) if finished >= group.planned_runs else f"{finished} of {group.planned_runs}"


def _dde_table(groups: list[Group]) -> Table:
    rows = []
    for group in groups:
        accuracy = _summary(group, measures.TEST_ACCURACY)
        row = {"group": group.label, "runs": _run_count(group)}
        row |= {name: _number(getattr(accuracy, name), ".1f") for name in ("min", "max", "mean", "sd")}
        row["unseen"] = _number(_summary(group, measures.UNSEEN_ACCURACY).mean, ".1f")
        row["solved %"] = _number(_summary(group, measures.SOLVED).mean, ".1f")
        row["evaluations to solve"] = _number(_summary(group, measures.TO_SOLVE).mean, ",.0f")
        row["generations"] = _number(_summary(group, measures.GENERATIONS).mean, ",.0f")
        if paper := dde_row(group.config):
            row["paper min-max"] = f"{paper.minimum}-{paper.maximum}"
            row["paper mean"] = _spread((paper.mean, paper.sd), ".1f")
        rows.append(row)
    notes = [
        "Unseen is the mean accuracy on test rows that are not training rows. Evaluations to solve is the mean of the "
        "solved runs, and generations that of all finished runs."
    ]
    for group in groups:
        automatic = [name for name in ("penalty", "margin") if group.config.get(name) == "auto" and name in group.facts]
        if automatic:
            chosen = " and ".join(f"{name} {group.facts[name]:g}" for name in automatic)
            notes.append(f"{group.label}: cross-validation chose {chosen}.")
    return _table("DDE: test accuracy in percent (as in Table 1 of the 2006 paper)", rows, notes + _context(groups))


def _cpso_table(groups: list[Group]) -> Table:
    rows = [
        {
            "group": group.label,
            "runs": _run_count(group),
            "E_T": _significant(_summary(group, measures.E_T)),
            "E_G": _significant(_summary(group, measures.E_G)),
            "constant": _number(group.facts.get("baseline_error"), ".4g"),
            "D_S": _significant(_summary(group, measures.D_S)),
            "accuracy %": _spread(_summary(group, measures.TEST_ACCURACY), ".1f"),
            "strict %": _number(_summary(group, measures.STRICT_ACCURACY).mean, ".1f"),
            "saturation": _number(_summary(group, measures.SATURATION).mean, ".3f"),
        }
        for group in groups
    ]
    notes = [
        "E_T and E_G are the training and test errors, and constant is the E_T of the best constant output. D_S is "
        "swarm diversity. On the test rows, accuracy takes the largest output; strict needs every output within 0.2 of "
        "its target. Saturation is 0.5 for uniform hidden outputs and 1 for saturated ones; for ReLU it is the share "
        "of zeros."
    ]
    if any("majority_accuracy" not in group.facts for group in groups):
        notes.append("In regression, accuracy is the strict one.")
    return _table("CPSO: mean ± sd over runs (as in Table II of the 2014 paper)", rows, notes + _context(groups))


def _beside_table_two(groups: list[Group]) -> list[Table]:
    rows, matched = [], [(group, cell) for group in groups if (cell := paper_cell(group))]
    for group, cell in matched:
        row = {"group": group.label}
        for measure in (measures.E_T, measures.E_G, measures.D_S):
            row[measure.title] = _significant(_summary(group, measure))
            row[f"paper {measure.title}"] = _significant(getattr(cell, measure.column))
            if measure == measures.E_G:
                row["constant"] = _number(group.facts.get("baseline_error"), ".4g")
        rows.append(row)
    notes = ["The paper's figures are over 30 runs.", *_slice_notes([group for group, _ in matched])]
    return [_table("CPSO beside Table II of the 2014 paper", rows, notes)] if rows else []


def _slice_notes(groups: list[Group]) -> list[str]:
    sizes = sorted({group.config.get("train_rows") for group in groups} - {None}, key=str)
    if not sizes:
        return []
    return [f"Not the paper's experiment: train-rows={' or '.join(map(str, sizes))}. The paper trains on all 60,000."]


def _context(groups: list[Group]) -> list[str]:
    """What the labels leave unsaid, what the data were, and which runs the figures lack."""
    notes = []
    for first, *_ in partition(groups, lambda group: group.config.get("preset")):
        preset = f" of preset {first.name.words['preset']}" if "preset" in first.name.words else ""
        unspoken = f"{first.name.unspoken}, and otherwise " if first.name.unspoken else ""
        notes.append(f"Settings that a label{preset} does not name: {unspoken}the paper's.")
    for rivals in partition(groups, lambda group: group.rows):
        facts = rivals[0].facts
        note = f"{distinctions([group.name for group in rivals])[0]}: {facts.get('train_rows')} training rows, "
        note += f"{facts.get('test_rows')} test rows ({spell(facts.get('test_origin'))})"
        if facts.get("majority_accuracy") is not None:
            note += f"; always naming the commonest class scores {facts['majority_accuracy']:.1%}"
        notes.append(note + ".")
    for group in groups:
        absent = {"under way": group.under_way.tolist(), "missing": group.missing.tolist()}
        if listed := "; ".join(f"runs {state}: {ranges(runs)}" for state, runs in absent.items() if runs):
            notes.append(f"{group.label} is unfinished; {listed}.")
    if any(group.may_stop_early and len(group.under_way) and len(group.finished) for group in groups):
        notes.append("Only finished runs count, and the quickest to solve finish first, so expect the figures to move.")
    return notes


def _comparison_tables(comparison: Comparison, all_pairs: bool) -> list[Table]:
    shared, rests = distinctions([group.name for group in comparison.groups])
    labels = dict(zip(comparison.groups, rests, strict=True))
    subject = f"{comparison.groups[0].method.upper()} {shared}".strip()
    tested = comparison.tested
    if not tested:
        return [Table(f"{subject}: ranks", notes=[f"Too few runs to test: two groups need {FEWEST_RUNS} each."])]

    rows, cells = [], [cell for group in tested if (cell := paper_cell(group))]
    for index, group in enumerate(tested):
        row = {"group": labels[group], "runs": _run_count(group)}
        row |= {
            measure.title.removesuffix(" %"): f"{ranking.ranks[index]:g}"
            for measure, ranking in comparison.rankings.items()
        }
        if len(cells) == len(tested):  # among other rivals, the paper's ranks would mislead
            row |= {"paper E_T": f"{cells[index].train_rank:g}", "paper E_G": f"{cells[index].test_rank:g}"}
        rows.append(row)
    ranks = _table(f"{subject}: ranks (as in Table III of the 2014 paper)", rows, _rank_notes(comparison, labels))

    pairs = math.comb(len(tested), 2)
    if pairs > _MOST_PAIRS and not all_pairs:
        ranks.notes.append(f"--pairs lists the p-values and effect sizes of all {pairs} pairs.")
        return [ranks]
    return [ranks, _pair_table(subject, comparison, [labels[group] for group in tested])]


def _rank_notes(comparison: Comparison, labels: dict[Group, str]) -> list[str]:
    tested = comparison.tested
    correction = "with Holm's correction" if comparison.holm else "with no correction for the number of tests"
    notes = [
        f"1 is best. Neighbours by mean share a rank unless a two-tailed Mann-Whitney U test gives p < {ALPHA}, "
        f"{correction}."
    ]
    if untested := [label for group, label in labels.items() if group not in tested]:
        notes.append(f"Too few runs to test (under {FEWEST_RUNS}): {'; '.join(untested)}.")
    most_runs = sorted(len(group.finished) for group in tested)[-2:]
    if comparison.holm and smallest_p(*most_runs) * math.comb(len(tested), 2) >= ALPHA:
        notes.append("Too few runs for Holm's correction over this many pairs: a shared rank says nothing here.")
    if len({f"{group.facts.get('baseline_error', 0):.3g}" for group in tested}) > 1:
        notes.append("These groups' errors are on different scales (see constant); their accuracies are on one.")
    if all(map(paper_cell, tested)):
        notes += ["The paper's ranks are among its 12 cells.", *_slice_notes(tested)]
    return notes


def _pair_table(subject: str, comparison: Comparison, labels: list[str]) -> Table:
    rows: dict[tuple[int, int], dict[str, str]] = {}
    for measure, ranking in comparison.rankings.items():
        title = measure.title.removesuffix(" %")
        for (first, second), pair in ranking.pairs.items():
            row = rows.setdefault((first, second), {"first": labels[first], "second": labels[second]})
            row[f"{title} p"] = f"{pair.p:.3g}" if pair.p > 1e-300 else "<1e-300"
            row[f"{title} A"] = f"{pair.effect:.2f}"
    note = "A is the chance that a run of the first group beats a run of the second, a tie counting half."
    title = f"{subject}: pairwise tests" + (", with Holm's correction" if comparison.holm else "")
    return _table(title, list(rows.values()), [note], text_columns=2)
