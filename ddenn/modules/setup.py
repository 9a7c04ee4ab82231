"""From a call of `ddenn.train` to its whole settings, and to what tells its experiment from any other."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor, nn

from ddenn.data.options import DataOptions
from ddenn.engine.config import Config
from ddenn.engine.request import Request
from ddenn.engine.setup import Conductor, Setup
from ddenn.engine.workers import RankGroup
from ddenn.errors import InputError
from ddenn.module_state import assign, digest_of, fixed_tensors, flatten, shapes_of, trained_tensors
from ddenn.modules.context import Context, Loss
from ddenn.modules.rows import Rows, rows_of
from ddenn.modules.settings import SHARD_ROWS, settings_for
from ddenn.modules.survey import sample_of, subswarms_of
from ddenn.modules.trainer import ModuleTrainer
from ddenn.modules.worker import Job, ModuleWorker
from ddenn.user_code import Digest, name_of

if TYPE_CHECKING:
    from ddenn.engine.experiment.running import Experiment
    from ddenn.engine.store.results import Results

_SAMPLE_ROWS = 16
_TRIAL_SHARDS = 16  # that must all show no change of loss before a module is refused
_CHANGES = {
    "module": "the module has changed",
    "first_weights": "the module's first weights have changed (call torch.manual_seed before you build it)",
    "loss": "the loss has changed",
    "data": "the data have changed",
}


@dataclass(frozen=True, eq=False)
class Task:
    """What one rank's call of `ddenn.train` was given."""

    name: str
    module: nn.Module
    loss: Loss
    data: Any
    test: Any

    def describe(self) -> Any:
        """Gives what all ranks must agree on. They take their data and their first weights from rank 0."""
        return shapes_of(trained_tensors(self.module)), shapes_of(fixed_tensors(self.module))

    @cached_property
    def rows(self) -> tuple[Rows, Rows | None]:
        train = rows_of(self.data, "data")
        test = None if self.test is None else rows_of(self.test, "test")
        if test and [array.shape[1:] for array in train] != [array.shape[1:] for array in test]:
            shapes = [" and ".join(str(array.shape[1:]) for array in rows) for rows in (train, test)]
            raise InputError(f"a row's input and target have the shapes {shapes[0]} in data, but {shapes[1]} in test")
        return train, test


class ModuleSetup(Setup):
    def conductor(self) -> Conductor:
        return _conduct

    def continuing(self, path: Path, head: "Results", request: Request) -> Setup:
        stored = head.facts["digests"]
        changes = [text for part, text in _CHANGES.items() if stored[part] != self.facts["digests"][part]]
        if not changes and not _alike(head.facts["sample_losses"], self.facts["sample_losses"]):
            changes = ["the module or the loss has changed, since the same rows now give other losses"]

        if changes:
            raise InputError(
                f"{path} holds another experiment: {'; '.join(changes)}. It is left as it is; write elsewhere, or "
                "replace it with --overwrite"
            )
        return self


def setup_for(request: Request) -> Setup:
    task = request.call.problem
    if not isinstance(task, Task):
        raise InputError("the method train takes a module, a loss and data; call ddenn.train")

    train, test = task.rows
    settings = settings_for(len(train.y), request.chosen)

    context = Context(task.module, task.loss)
    fixed = fixed_tensors(context.module)
    first_weights, fixed_values = flatten(context.trained.values()), flatten(fixed.values())
    digests = {
        "module": _digest_of_module(context.module),
        "first_weights": digest_of(context.trained | fixed),
        "loss": _digest_of_loss(task.loss),
        "data": _digest([rows and rows.digest() for rows in (train, test)]),
    }

    subswarms = subswarms_of(context, train)
    job = Job(settings, train, test, first_weights, fixed_values, _has_classes(context, train))
    _require_a_change(ModuleWorker(job, context, subswarms, RankGroup()))

    facts = {
        "train_rows": len(train.y),
        "test_rows": len(test.y) if test else 0,
        "trained_weights": len(first_weights),
        "digests": digests,
        "sample_losses": _sample_losses(context, train),
    }
    description = {
        "tensors": shapes_of(context.trained | fixed),
        "subswarms": [[subswarm.name, subswarm.way] for subswarm in subswarms],
    }
    return ModuleSetup(
        Config(request.method, task.name, request.preset, settings, DataOptions()),
        _digest(digests),
        lambda settings: ModuleTrainer(job._replace(settings=settings), {"module": description}),
        facts,
        notices=_notices(context.module),
    )


def _conduct(experiment: "Experiment", trainer: ModuleTrainer) -> None:
    """Gives the trainer this rank's own module and loss, with the weights of rank 0."""
    task: Task = experiment.call.problem
    context = trainer.context = Context(task.module, task.loss)
    assign(context.trained.values(), trainer.job.first_weights)
    assign(fixed_tensors(context.module).values(), trainer.job.fixed_values)
    trainer.subswarms = subswarms_of(context, trainer.job.train)

    first, *others = experiment.cluster.all_gather(_sample_losses(context, trainer.job.train))
    if not all(_alike(first, other) for other in others):
        raise InputError(
            "the ranks' modules give different losses with the same weights; call torch.manual_seed before you build "
            "the module, or register its random tensors as buffers"
        )
    experiment.search(trainer)


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _digest_of_module(module: nn.Module) -> str:
    """Covers the user's code, each part's class and plain attributes, and which parameters are trained."""
    parts = list(module.named_modules())
    attributes = [
        (name, type(part).__name__, sorted((key, repr(value)) for key, value in vars(part).items() if _is_plain(value)))
        for name, part in parts
    ]
    functions = [value for _, part in parts for value in (type(part), *vars(part).values()) if callable(value)]
    names = list(map(name_of, functions))  # a built-in function has no code
    return _digest([attributes, names, Digest(functions).code, shapes_of(trained_tensors(module))])


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, int | float | str)


def _digest_of_loss(loss: Loss) -> str:
    digest = Digest(loss)
    return _digest([digest.code, digest.values])


def _sample_losses(context: Context, rows: Rows) -> list[float]:
    """Scores a few rows. That shows changes which no digest covers, such as that of a global constant."""
    inputs, targets = sample_of(rows, _SAMPLE_ROWS, context.like)
    first = context.losses(context.outputs(inputs), targets)
    with context.other_weights():
        other = context.losses(context.outputs(inputs), targets)
    return [*first.nan_to_num(0, 0, 0).tolist(), *other.nan_to_num(0, 0, 0).tolist()]


def _alike(first: list[float], second: list[float]) -> bool:
    """Another kind of processor may round otherwise."""
    return np.allclose(first, second, rtol=1e-4, atol=1e-6 * np.abs(first).max())


def _has_classes(context: Context, rows: Rows) -> bool:
    """Says whether the targets are class numbers and the outputs a score for each class, so that accuracy has sense."""
    outputs = context.outputs(sample_of(rows, _SAMPLE_ROWS, context.like)[0])
    if not isinstance(outputs, Tensor) or outputs.ndim != 2 or rows.y.ndim != 1 or rows.y.dtype.kind != "i":
        return False
    return len(outputs) == _SAMPLE_ROWS and outputs.shape[1] > max(1, rows.y.max())


def _require_a_change(worker: ModuleWorker) -> None:
    rng = np.random.default_rng(0)
    rows = len(worker.job.train.y)
    for _ in range(_TRIAL_SHARDS):
        if worker.probe_shard(rng.integers(rows, size=SHARD_ROWS), rng).squares.any():
            return
    raise InputError(
        "the loss never changes when the module's parameters do, even by many times their size; check that the loss "
        "uses the outputs, and that the outputs depend on the parameters"
    )


def _notices(module: nn.Module) -> tuple[str, ...]:
    kinds = " ".join(type(part).__name__ for part in module.modules())
    effects = {"Dropout": "dropout is off", "BatchNorm": "batch normalisation keeps the statistics that it has now"}
    found = [effect for kind, effect in effects.items() if kind in kinds]
    return (f"the module is trained in evaluation mode, so {' and '.join(found)}",) if found else ()
