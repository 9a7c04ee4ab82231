"""Warnings that a classifier's figures are not what they seem. They change no result and steer no choice."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

_LEAD_ERRORS = 1.645  # standard errors; a model that has learnt nothing leads by more on one test in twenty
_GAP_ERRORS = 3  # wider than usual, since a choice made on the validation rows flatters their figure
_REFIT_GAIN = 0.02  # of accuracy, which training on the validation rows as well may add


def doubts_about(results: "Results") -> list[str]:
    """The warnings about the finished runs, on average. Only a classifier of labelled rows has any."""
    config, facts, runs = results.config, results.facts, results.runs
    if not facts.get("classes") or not len(runs.get("test_confusion", ())):
        return []
    counts = runs["test_confusion"].mean(axis=0)
    found = majority_warning(counts, facts["majority_accuracy"], config), _gap_warning(results)
    return [warning for warning in found if warning]


def majority_warning(counts: np.ndarray, majority: float, config: Mapping[str, Any], held_out: bool = True) -> str:
    """From rows counted by true and by predicted class, of which the majority class gets the share `majority` right.

    On rows that were `held_out`, a lead must be more than luck would give. With no warning, the text is empty.
    """
    sizes = counts.sum(axis=1)
    measure, rows, score = "accuracy", sizes.sum(), np.trace(counts) / sizes.sum()
    if config.get("class_weight") or config.get("false_alarms") is not None:  # these give up accuracy on purpose
        recalls = np.diag(counts)[sizes > 0] / sizes[sizes > 0]
        measure, score, majority = "mean recall", recalls.mean(), 1 / len(recalls)
        rows = len(recalls) ** 2 / np.sum(1 / sizes[sizes > 0])  # equal classes of this many rows are as uncertain
    luck = _LEAD_ERRORS * _standard_error(majority, rows) if held_out else 0
    if score > majority + luck:
        return ""
    return (
        f"the model does not beat the majority class{' by more than chance' * bool(score > majority)}: its {measure} "
        f"on {sizes.sum():,.0f} {'test' if held_out else 'training'} rows is {score:.1%}, and always naming the "
        f"commonest training class gives {majority:.1%}"
    )


def _gap_warning(results: "Results") -> str:
    config, facts, runs = results.config, results.facts, results.runs
    if not (config["holdout"] or config["test"] or config["validation"]):
        return ""
    if "validation_accuracy" in runs:
        validation, rows, gain = runs["validation_accuracy"].mean(), facts["validation_rows"], _REFIT_GAIN
    elif "fold_accuracy" in facts:  # the folds train briefly on a sample, so the test may be better by any amount
        validation, rows, gain = facts["fold_accuracy"], facts["fold_rows"], math.inf
    else:
        return ""
    test, test_rows = runs["test_accuracy"].mean(), facts["test_rows"]
    if not (rows and differ_beyond_chance(validation, rows, test, test_rows)) or 0 < test - validation <= gain:
        return ""
    if config.get("groups"):
        advice = "The groups differ widely, so both figures are rough; more groups would steady them"
    elif config.get("time_order"):
        advice = "The rows change over time, so expect the accuracy to go on changing"
    else:
        advice = "If rows share a source, such as a speaker, give --groups; if they follow in time, give --time-order"
    return (
        f"validation and test differ by more than chance: the accuracy is {validation:.1%} on {rows:,} validation "
        f"rows and {test:.1%} on {test_rows:,} test rows, so validation may have made a poor choice. {advice}"
    )


def differ_beyond_chance(first: float, first_rows: int, second: float, second_rows: int) -> bool:
    """The z-test of two proportions, with Yates's correction for few rows."""
    pooled = (first * first_rows + second * second_rows) / (first_rows + second_rows)
    rows = 1 / (1 / first_rows + 1 / second_rows)
    return abs(first - second) - 0.5 / rows > _GAP_ERRORS * _standard_error(pooled, rows)


def _standard_error(share: float, rows: float) -> float:
    return math.sqrt(share * (1 - share) / rows)
