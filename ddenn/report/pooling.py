"""Joins groups that differ in their seed alone, though each seed may have split the rows in its own way."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from ddenn.columns import Columns
from ddenn.errors import InputError
from ddenn.report.groups import Group, Warn, partition, settings_key
from ddenn.report.labels import named
from ddenn.report.reading import common_columns

_AVERAGED_FACTS = ("majority_accuracy", "baseline_error")


def pool_seeds(groups: Sequence[Group], warn: Warn) -> list[Group]:
    pools = named([_pool(parts) for parts in partition(groups, _apart_from_seed)])
    for rivals in partition(pools, lambda pool: (pool.family, pool.config["problem"])):
        if len({pool.config["seed"] for pool in rivals}) > 1 and len({pool.data for pool in rivals}) > 1:
            warn(f"groups on {rivals[0].name.words['problem']} have different seeds; only equal splits are compared")
    return pools


def _seed_picks_rows(config: dict[str, Any]) -> bool:
    held_out = config.get("target") and config.get("holdout") and not config.get("test")
    return bool(held_out or config.get("validation") or config.get("train_rows"))


def _apart_from_seed(group: Group) -> Hashable:
    sizes = group.facts.get("train_rows", 0) + group.facts.get("test_rows", 0), tuple(group.classes)
    return settings_key(group.config, "seed"), sizes if _seed_picks_rows(group.config) else group.data_digest


def _pool(parts: list[Group]) -> Group:
    parts = sorted(parts, key=lambda part: part.config["seed"])
    first = parts[0]
    seeds = tuple(part.config["seed"] for part in parts)
    if len(set(seeds)) < len(seeds):
        raise InputError(f"--pool-seeds: {first.label} has one seed on different data; pick one with --only data=...")
    if len(parts) == 1:
        return first

    *starts, planned_runs = accumulate((part.planned_runs for part in parts), initial=0)
    digests = list(dict.fromkeys(part.data_digest for part in parts))
    return replace(
        first,
        config=first.config | {"seed": seeds},
        data_digest=digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest(),
        facts=_pooled_facts(parts) | {"splits": len(digests)},
        planned_runs=planned_runs,
        runs=_renumbered([part.runs for part in parts], starts),
        trace=_renumbered([part.trace for part in parts], starts),
        paths=[path for part in parts for path in part.paths],
        pooled=parts,
    )


def _renumbered(tables: list[Columns], starts: list[int]) -> Columns:
    """Stacks the tables, with the runs of each numbered from its start."""
    filled = [(table, start) for table, start in zip(tables, starts, strict=True) if table]
    return common_columns([table | {"run": table["run"].astype(np.int64) + start} for table, start in filled])


def _pooled_facts(parts: list[Group]) -> dict[str, Any]:
    """Keeps the facts that hold for every seed, with the first seed's sizes and the means of the baselines."""
    first = parts[0].facts
    facts = {name: fact for name, fact in first.items() if all(part.facts.get(name) == fact for part in parts)}
    facts |= {name: first[name] for name in ("train_rows", "test_rows") if name in first}
    facts |= {name: float(np.mean([part.facts[name] for part in parts])) for name in _AVERAGED_FACTS if name in first}

    if all("given" in part.facts for part in parts):
        facts["given"] = sorted({name for part in parts for name in part.facts["given"]})
    return facts
