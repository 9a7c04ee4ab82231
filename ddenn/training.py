"""`ddenn.train`, which trains a user's own PyTorch module."""

import math
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ddenn.calling import search
from ddenn.errors import InputError
from ddenn.methods import TRAIN
from ddenn.module_copy import copy_of
from ddenn.module_state import require_trainable
from ddenn.modules.models import stored_models
from ddenn.modules.settings import TrainSettings
from ddenn.options import in_keywords, parse_options

if TYPE_CHECKING:
    from torch.nn import Module

_LAUNCH_KEYWORDS = ("overwrite", "checkpoint_every", "ranks_per_run", "comm", "progress")


@dataclass(frozen=True)
class TrainResult:
    """What `ddenn.train` gives. Its docstring says what each field holds."""

    model: "Module" = field(repr=False)
    loss: float
    accuracy: float | None
    test_loss: float | None
    test_accuracy: float | None
    passes: int
    subswarms: list[tuple[str, str]] = field(repr=False)
    trace: dict[str, Any] = field(repr=False)


@in_keywords
def train(
    module: "Module",
    loss: Callable[[Any, Any], Any],
    data: Any,
    *,
    test: Any = None,
    out: str | os.PathLike[str] | None = None,
    name: str | None = None,
    **settings: Any,
) -> TrainResult:
    """Trains a copy of a PyTorch module without gradients, so neither it nor the loss needs a slope.

    Under mpirun or srun every rank makes the same call, the ranks share each batch, and each gets the result. The
    result is the same on any number of ranks.

    Parameters
    ----------
    module : torch.nn.Module
        It is called with a batch of inputs, in evaluation mode, and is left unchanged. Parameters with
        ``requires_grad=False`` keep their values.
    loss : callable
        ``loss(outputs, targets)`` gives one value for each row, as PyTorch's losses do with ``reduction="none"``.
    data : (inputs, targets) or torch.utils.data.Dataset
        Tensors or arrays with a row for each example, or a dataset of pairs, which is read into memory once.
    test : (inputs, targets) or torch.utils.data.Dataset, optional
        Rows that are only measured. They steer nothing.
    out : path, optional
        An HDF5 file for the weights, the trace and the checkpoint. The same call continues it, and more epochs take it
        further. Without it, nothing is saved.
    name : str, optional
        What reports call the problem. The default is the name of the module's class.
    **settings
        ``epochs`` or ``iterations``, ``batch_size``, ``learning_rate``, ``sigma``, ``probes``, ``inertia`` and
        ``seed``; and ``progress``, ``overwrite``, ``checkpoint_every``, ``ranks_per_run`` and ``comm``, as in `run`.

    Returns
    -------
    TrainResult
        ``model`` is the trained copy, in evaluation mode. ``loss`` and ``test_loss`` are means over the rows.
        ``accuracy`` and ``test_accuracy`` are None unless the targets are class numbers and the module gives a score
        for each class. ``passes`` counts the rows scored, ``subswarms`` says how each part of the module was probed,
        and ``trace`` has the columns of the file's trace.

    Examples
    --------
    >>> import ddenn, torch
    >>> _ = torch.manual_seed(0)
    >>> x = torch.randn(200, 2)
    >>> def mistakes(outputs, targets):
    ...     return outputs.argmax(dim=1) != targets
    >>> ddenn.train(torch.nn.Linear(2, 2), mistakes, (x, (x[:, 0] > x[:, 1]).long()), epochs=10).accuracy > 0.95
    True
    """
    require_trainable(module)
    if isinstance(loss, type):
        raise InputError(f'the loss is a class; make one of it, as in {loss.__name__}(reduction="none")')
    if not callable(loss):
        raise InputError(f"the loss must be a function of outputs and targets, not {type(loss).__name__}")
    parse_options({key: value for key, value in settings.items() if key not in _LAUNCH_KEYWORDS}, TrainSettings)

    from ddenn.modules.context import repeatable  # these import PyTorch, which is optional
    from ddenn.modules.setup import Task

    task = Task(str(name or type(module).__name__), module, loss, data, test)
    with repeatable():
        results, _ = search(TRAIN, task, {}, None, out=out, **settings)

    measured = {column: values[0].item() for column, values in results.runs.items() if values.ndim == 1}
    if not math.isfinite(measured["train_error"]):
        warnings.warn("the loss is not finite in some training rows, and nothing is learnt from those", stacklevel=3)

    return TrainResult(
        model=stored_models(results, None, None)[0].fill(copy_of(module)),
        loss=measured["train_error"],
        accuracy=measured.get("train_accuracy"),
        test_loss=measured.get("test_error"),
        test_accuracy=measured.get("test_accuracy"),
        passes=measured["evaluations"],
        subswarms=[(part, way) for part, way in results.model["module"]["subswarms"]],
        trace=results.trace,
    )
