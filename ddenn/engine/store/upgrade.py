"""Brings what an earlier release stored up to date, as the file is read. No other code needs to know a version.

An upgrade may leave three facts, which are stored from then on and are passed to the experiment's further shards.

- `other_method`: a second name by which a request means this file's method.
- `preset_chose`: for a file that does not say which settings were given, those in which its preset may differ from
  today's. They keep their stored values.
- `table_rules`: the release by whose rules its table is read.

A fourth, `plain_path`, belongs to one file. It says that the checkpoint is of DDE's plain path, whatever the kernels
cover today.
"""

from typing import TYPE_CHECKING

import numpy as np

from ddenn.columns import merge, take
from ddenn.engine.config import settings_of, with_defaults
from ddenn.methods import AUTO, METHODS

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

INHERITED_FACTS = ("other_method", "table_rules")

_CPSO_OF_0_1 = {
    "paper": ["context_update", "output", "target_range"],
    "tuned": ["move", "grouping", "max_velocity"],
}
# The tuned presets of 0.2.0 sized these for a search's first budget.
_SIZED_IN_0_2 = {
    "dde": ["population", "final_population"],
    "cpso": ["particles", "inertia", "topology", "rotated_share"],
}


def upgrade(results: "Results") -> None:
    """Changes `results` in place. Upgrading them again changes nothing."""
    config = results.config
    if config.get("method") not in list(METHODS):  # whoever uses the file says so
        return

    # Release 0.3.0 marked the further shards of an experiment that an earlier release had begun.
    version = results.versions.get("ddenn")
    is_further_shard = results.facts.pop("as_released", False)
    dialect = results.model.get("encoder", {}).get("dialect")
    if "kind" in config:
        _upgrade_objective(results, version == "0.2.0" or is_further_shard)
    elif config["method"] != "circuit" and (version == "0.1.0" or is_further_shard):
        _upgrade_network_of_0_1(results)
    elif dialect and "rules" not in dialect:
        results.facts["table_rules"] = "0.3"  # 0.2.0 and 0.3.0 stored how a table was written, but not their rules

    results.config = with_defaults(results.config)
    if _began_topology_on_plain_path(results):
        results.facts["plain_path"] = True


def _began_topology_on_plain_path(results: "Results") -> bool:
    """Until release 0.3.0, DDE's kernels knew only the ring."""
    return "each_members" in results.checkpoint and results.config.get("migration") not in ("ring", "none")


def _upgrade_network_of_0_1(results: "Results") -> None:
    results.facts["table_rules"] = "0.1"
    if results.config["method"] == "cpso":
        results.facts["preset_chose"] = _CPSO_OF_0_1[results.config["preset"]]


def _upgrade_objective(results: "Results", is_of_0_2: bool) -> None:
    config, facts = results.config, results.facts
    if is_of_0_2:
        facts["preset_chose"] = ["count_repeats", "iterations"]
    if is_of_0_2 and config["preset"] == "tuned":
        facts["preset_chose"] += _SIZED_IN_0_2[config["method"]]
        if config["method"] == "dde":  # it was the default of `minimize`
            facts["other_method"] = AUTO

    # In 0.3.0, the default search was "dde" with the setting `hybrid`, and `count_repeats` could be given.
    if config.pop("hybrid", False):
        facts["other_method"] = "dde"
        kept = ("problem", "preset", "kind", *settings_of(AUTO, config["kind"]))
        results.config = {"method": AUTO} | {name: config[name] for name in kept if name in config}
        if _has_constraints_or_residuals(results):
            results.config["sprint"] = False
    elif config["method"] == "dde":
        config.pop("parallel", None)
        config.pop("asynchronous", None)
        if config["preset"] == "tuned" and facts.get("variables", 0) > 100_000:  # it stood in for the default search
            facts["other_method"] = AUTO
    if "given" in facts:
        facts["given"] = [name for name in facts["given"] if name not in ("hybrid", "count_repeats")]
    facts.pop("first_limits", None)
    _record_restarts(results)


def _has_constraints_or_residuals(results: "Results") -> bool:
    goals = results.model.get("goals")
    return bool(
        goals and len(goals["objectives"]) < 2 and (goals["on_outputs"] or goals["known"] or goals["residuals"])
    )


def _record_restarts(results: "Results") -> None:
    """Release 0.3.0 kept the point from which a run is replayed in its state. Now the record has it."""
    for states in (results.checkpoint, results.last_states):
        if "first_evaluation" not in states:
            continue

        restarts = {
            "run": states["run"],
            "evaluation": states.pop("first_evaluation"),
            "iteration": states.pop("first_iteration"),
            "noise": np.zeros(len(states["run"])),
            "noisy": np.zeros(len(states["run"]), np.uint8),
        }
        restarts = take(restarts, restarts["evaluation"] > 0)
        if len(restarts["run"]):
            results.record["restarts"] = merge([results.record.get("restarts", {}), restarts])
