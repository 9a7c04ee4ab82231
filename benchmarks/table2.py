"""How near a job's results come to Table II of the 2014 paper, as the median factor over the table's twelve cells.

A cell's factor is the larger of our mean and the paper's, divided by the smaller, so 1 is a perfect match. The job is
jobs/cpso-table2.toml, jobs/cpso-table2-laptop.toml or jobs/cpso-readings.toml, and each of its variants gets a line.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from ddenn.engine.config import Config, spell
from ddenn.engine.experiment.jobs import read_job, stem_of
from ddenn.networks.published import CPSO_TABLE
from ddenn.optimisers.pso.settings import CPSOSettings, paper_settings
from ddenn.optimisers.settings import settle
from ddenn.options import flag
from ddenn.report.groups import Group
from ddenn.report.reading import read_groups

MEASURES = {"E_T": "train_error", "E_G": "test_error", "D_S": "diversity"}
NOT_OF_A_VARIANT = ("activation", "bound", "iterations")


def factors(group: Group) -> list[float]:
    paper = CPSO_TABLE[group.config["activation"], group.config["bound"]]
    ratios = [group.runs[name].mean() / getattr(paper, name)[0] for name in MEASURES.values()]
    return [max(ratio, 1 / ratio) for ratio in ratios]


def groups_by_variant(job: Path, folder: Path) -> dict[str, list[Group]]:
    by_stem = {stem_of(group.paths[0].name): group for group in read_groups([folder], print) if group.runs}
    variants = defaultdict(list)
    for cell in read_job(job):
        given = cell.request.given
        settings = settle(CPSOSettings, paper_settings(given), given)
        stem = Config("cpso", "mnist", "paper", settings, cell.request.options).stem
        if stem not in by_stem:
            sys.exit(f"{folder} has no finished run of the cell {cell.label}")
        flags = [f"{flag(name)}={spell(value)}" for name, value in given.items() if name not in NOT_OF_A_VARIANT]
        variants[" ".join(flags) or "--preset paper"].append(by_stem[stem])
    return variants


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path)
    parser.add_argument("folder", type=Path, help="the job's --out-dir")
    arguments = parser.parse_args()
    variants = groups_by_variant(arguments.job, arguments.folder)
    print(f"| Reading | Cells | Fewest runs | Median factor: {' | '.join(MEASURES)} |\n|---|{'--:|' * 5}")
    for flags, groups in variants.items():
        medians = " | ".join(f"{median:.2f}" for median in np.median(list(map(factors, groups)), axis=0))
        print(f"| `{flags}` | {len(groups)} | {min(len(group.finished) for group in groups)} | {medians} |")


if __name__ == "__main__":
    main()
