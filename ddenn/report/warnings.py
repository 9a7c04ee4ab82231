"""Warnings that a classifier's figures are not what they seem. They change no result and steer no choice."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

# These two are in standard errors. A model that has learnt nothing leads by more than the first on one test in twenty.
_LEAD_Z = 1.645
_GAP_Z = 3  # wider than usual, since a choice made on the validation rows flatters their figure
_REFIT_GAIN = 0.02  # the accuracy that training on the validation rows as well may add


def warnings_for(results: "Results", advise: bool = True) -> list[str]:
    """Gives the warnings about a classifier's finished runs, on average. `advise` adds the flags that may help."""
    config, facts, runs = results.config, results.facts, results.runs
    if not facts.get("classes") or not len(runs.get("test_confusion", ())):
        return []

    warnings = []
    if majority := majority_warning(runs["test_confusion"].mean(axis=0), facts["majority_accuracy"], config):
        warnings.append(majority)
    if gap := _gap_warning(results):
        warnings.append(f"{gap}. {_gap_advice(config)}" if advise else gap)
    return warnings


def majority_warning(counts: np.ndarray, majority: float, config: Mapping[str, Any], held_out: bool = True) -> str:
    """Warns if a confusion matrix is no better than the majority class, whose accuracy is `majority`.

    On rows that were `held_out`, a lead must be more than luck would give. With no warning, the text is empty.
    """
    sizes = counts.sum(axis=1)
    if config.get("class_weight") or config.get("false_alarms") is not None:  # these give up accuracy on purpose
        recalls = np.diag(counts)[sizes > 0] / sizes[sizes > 0]
        measure, score = "mean recall", recalls.mean()
        majority = 1 / len(recalls)
        rows = len(recalls) ** 2 / np.sum(1 / sizes[sizes > 0])  # equal classes of this many rows are as uncertain
    else:
        measure, score = "accuracy", np.trace(counts) / sizes.sum()
        rows = sizes.sum()

    luck = _LEAD_Z * _standard_error(majority, rows) if held_out else 0
    if score > majority + luck:
        return ""

    margin = " by more than chance" if score > majority else ""
    return (
        f"the model does not beat the majority class{margin}: its {measure} "
        f"on {sizes.sum():,.0f} {'test' if held_out else 'training'} rows is {score:.1%}, and always naming the "
        f"commonest training class gives {majority:.1%}"
    )


def _gap_warning(results: "Results") -> str:
    config, facts, runs = results.config, results.facts, results.runs
    if not (config["holdout"] or config["test"] or config["validation"]):
        return ""

    if "validation_accuracy" in runs:
        validation, rows = runs["validation_accuracy"].mean(), facts["validation_rows"]
        expected_gain = _REFIT_GAIN
    elif "fold_accuracy" in facts:
        validation, rows = facts["fold_accuracy"], facts["fold_rows"]
        expected_gain = math.inf  # the folds train briefly on a sample, so the test may be better by any amount
    else:
        return ""

    test, test_rows = runs["test_accuracy"].mean(), facts["test_rows"]
    if not (rows and differ_beyond_chance(validation, rows, test, test_rows)) or 0 < test - validation <= expected_gain:
        return ""
    return (
        f"validation and test differ by more than chance: the accuracy is {validation:.1%} on {rows:,} validation "
        f"rows and {test:.1%} on {test_rows:,} test rows, so validation may have made a poor choice"
    )


def _gap_advice(config: Mapping[str, Any]) -> str:
    if config.get("groups"):
        return "The groups differ widely, so both figures are rough; more groups would steady them"
    if config.get("time_order"):
        return "The rows change over time, so expect the accuracy to go on changing"
    return "If rows share a source, such as a speaker, give --groups; if they follow in time, give --time-order"


def differ_beyond_chance(first: float, first_rows: int, second: float, second_rows: int) -> bool:
    """Applies the z-test of two proportions, with Yates's correction for few rows."""
    pooled = (first * first_rows + second * second_rows) / (first_rows + second_rows)
    rows = 1 / (1 / first_rows + 1 / second_rows)
    return abs(first - second) - 0.5 / rows > _GAP_Z * _standard_error(pooled, rows)


def _standard_error(share: float, rows: float) -> float:
    return math.sqrt(share * (1 - share) / rows)
