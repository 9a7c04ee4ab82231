"""What the reports of all models of labelled rows share, whichever subject trained them."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from ddenn.engine.store.results import Results
from ddenn.report.families import Family
from ddenn.report.groups import Group
from ddenn.report.measures import EVALUATIONS, Measure
from ddenn.report.spelling import spell
from ddenn.report.warnings import warnings_for

TEST_ACCURACY = Measure("test_accuracy", "test accuracy %", higher_is_better=True)
TRAIN_ACCURACY = Measure("train_accuracy", "training accuracy %", higher_is_better=True)


class RowsFamily(Family):
    error = "train_error"
    needed: ClassVar[Mapping[str, set[str]]] = {
        "runs": {"train_error", "test_error", "test_accuracy"},
        "trace": {"train_error", "test_error"},
    }
    csv_facts: ClassVar[Mapping[str, str]] = {
        "train_rows": "training_set_rows",
        "test_rows": "test_set_rows",
        "majority_accuracy": "majority_accuracy",
        "baseline_error": "baseline_error",
        "penalty": "penalty_used",
        "margin": "margin_used",
    }

    def describe_data(self, rivals: Sequence[Group]) -> str:
        facts = rivals[0].facts
        text = f"{facts.get('train_rows')} training rows, {facts.get('test_rows')} test rows"
        if "test_origin" in facts:
            text += f" ({spell(facts['test_origin'])})"
        if facts.get("splits", 1) > 1:
            text += f", in each of {facts['splits']} splits"
        if facts.get("majority_accuracy") is not None:
            text += f"; always naming the commonest class scores {facts['majority_accuracy']:.1%}"
        return text

    def csv_measures(self, group: Group) -> Sequence[Measure]:
        return *self.shown, EVALUATIONS, TRAIN_ACCURACY

    def cautions(self, rivals: Sequence[Group]) -> list[str]:
        splits = rivals[0].facts.get("splits", 1)
        if splits > 1:
            return [f"The tests say which group is better on these {splits} splits, which share rows."]
        if len({f"{group.facts.get('baseline_error', 0):.3g}" for group in rivals}) > 1:
            return ["These groups' errors are on different scales (see constant); their accuracies are on one."]
        return []

    def main_measure(self, group: Group) -> Measure:
        return TEST_ACCURACY

    def context(self, group: Group) -> list[str]:
        sentences = []
        if group.config.get("validation"):
            sentences.append("The test rows here are validation rows: a share of the training rows that was set aside.")
        elif group.config.get("holdout") == 0:
            sentences.append("No rows were held out, so the test rows are the training rows.")
        sentences += self.yardstick(group)

        if not group.pooled:  # each seed has validation rows of its own
            results = Results(group.config, group.data_digest, group.planned_runs, {}, group.facts, {}, runs=group.runs)
            sentences += [f"Warning: {warning}." for warning in warnings_for(results, advise=False)]
        return sentences

    def yardstick(self, group: Group) -> list[str]:
        """Says what a model that has learnt nothing would score."""
        majority, constant = group.facts.get("majority_accuracy"), group.facts.get("baseline_error")
        if group.config.get("false_alarms") is not None:  # accuracy is then not the aim
            return []
        if majority is not None:
            return [f"Always naming the commonest class scores {majority:.1%}."]
        if constant is not None:
            return [f"The best constant output has a training error of {constant:.4g}."]
        return []
