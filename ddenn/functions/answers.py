"""Checks what a user's function returns, and gives an `Answer` for each point that it was called on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.goals import Goals

LAYOUT = "a vectorised objective gets a row for each point, which is the transpose of SciPy's layout"
_MOST_OUTPUTS = 1000
_MOST_LISTED = 20

# One evaluation's answer: a number, residuals, or outputs by name, each of which is a number or a vector.
Answer = float | np.ndarray | dict[str, Any]


def checked_answers(returned: Any, count: int, goals: Goals, vectorized: bool) -> list[Answer]:
    """Splits what one call on `count` points has returned. `count` is 1 unless the function is vectorised."""
    if goals.objectives or isinstance(returned, dict):
        return list(_outputs(returned, count, goals, vectorized))
    if goals.residuals:
        return list(_residuals(returned, count, vectorized))
    if isinstance(returned, float) and not vectorized:
        return [returned]

    floats = _as_floats(returned)
    if floats is None or not _is_one_each(floats, count):
        raise _refusal("objective", "one number", returned, count, vectorized)
    return floats.reshape(count).tolist()


def output_column(answers: Sequence[Any], name: str, goals: Goals) -> np.ndarray:
    """Gives one output of these answers as a column of the record, with NaN for a failure and after a short vector."""
    cells = [(answer or {}).get(name, math.nan) for answer in answers]

    # Since NaN is the padding, a vector that spoils its evaluation becomes one NaN.
    if name in goals.needed:
        is_fitted = goals.residuals and name == goals.objectives[0].name
        cells = [math.nan if _is_spoilt(cell, is_fitted) else cell for cell in cells]

    lengths = [len(cell) for cell in cells if isinstance(cell, np.ndarray)]
    if not lengths:
        return np.array(cells)

    column = np.full((len(cells), max(lengths)), np.nan)
    for row, cell in zip(column, cells, strict=True):
        row[: np.size(cell)] = cell
    return column


def _is_spoilt(cell: Any, is_fitted: bool) -> bool:
    return isinstance(cell, np.ndarray) and bool((~np.isfinite(cell) if is_fitted else np.isnan(cell)).any())


def fitted_length(answers: Sequence[Any], goals: Goals, so_far: int) -> int:
    """Gives the number of residuals, which must be the same at every point. It is 0 until one has been scored."""
    vectors = [(answer or {}).get(goals.objectives[0].name) for answer in answers] if goals.objectives else answers
    seen = {np.size(vector) for vector in vectors if vector is not None and np.isfinite(vector).all()}

    lengths = sorted(seen | {so_far} - {0})
    if len(lengths) > 1:
        raise InputError(f"the objective gave {lengths[0]:,} residuals at one point and {lengths[1]:,} at another")
    return lengths[0] if lengths else 0


def _outputs(returned: Any, count: int, goals: Goals, vectorized: bool) -> list[dict[str, Any]]:
    if not hasattr(returned, "keys"):
        floats = _as_floats(returned)
        if floats is not None and not np.isfinite(floats).any():
            return [dict.fromkeys(goals.needed, math.nan)] * count
        keyword = "residuals" if goals.residuals else "objective"
        raise InputError(f"{keyword} names an output, so the function must give a dict, but it gave {returned!r:.80}")

    names = list(returned.keys())
    if not goals.objectives:
        listed = ", ".join(map(str, names[:_MOST_LISTED])) or "none"
        wanted = "residuals must say which to fit" if goals.residuals else "objective must say which to minimise"
        raise InputError(f"the function gives outputs by name ({listed}), so {wanted}")
    if len(names) > _MOST_OUTPUTS:
        raise InputError(f"the function gave {len(names):,} outputs, and the limit is {_MOST_OUTPUTS:,}")

    numbers_only = [] if goals.residuals else [objective.name for objective in goals.objectives]
    columns = {str(name): _column(name, returned[name], count, vectorized, name not in numbers_only) for name in names}

    return [{name: column[row] for name, column in columns.items()} for row in range(count)]


def _column(name: Any, returned: Any, count: int, vectorized: bool, may_be_vector: bool) -> Any:
    """Gives one output's number or vector for each point."""
    floats = _as_floats(returned)
    if returned is None or (floats is not None and not floats.size and may_be_vector):
        return [math.nan] * count
    if floats is not None and _is_one_each(floats, count):
        return floats.reshape(count).tolist()
    if floats is not None and may_be_vector and _is_a_vector_each(floats, count, vectorized):
        return floats.reshape(count, -1)

    wanted = "one number or one vector" if may_be_vector else "one number"
    raise _refusal(f"output {name!r}", wanted, returned, count, vectorized)


def _residuals(returned: Any, count: int, vectorized: bool) -> np.ndarray:
    floats = _as_floats(returned)
    if floats is None or not _is_a_vector_each(floats, count, vectorized):
        raise _refusal("objective", "an array of residuals", returned, count, vectorized)
    return floats.reshape(count, -1)


def _is_one_each(floats: np.ndarray, count: int) -> bool:
    return floats.size == count == max(floats.shape, default=1)


def _is_a_vector_each(floats: np.ndarray, count: int, vectorized: bool) -> bool:
    return floats.size > 0 and (not vectorized or (floats.ndim > 1 and len(floats) == count))


def _refusal(culprit: str, wanted: str, returned: Any, count: int, vectorized: bool) -> InputError:
    floats = _as_floats(returned)
    gave = f"an array of shape {floats.shape}" if floats is not None and floats.ndim else repr(returned)[:80]
    if vectorized:
        return InputError(f"the {culprit} must give {wanted} for each of its {count} rows, but gave {gave}; {LAYOUT}")
    return InputError(f"the {culprit} must give {wanted}, but gave {gave}")


def _as_floats(returned: Any) -> np.ndarray | None:
    """Gives a copy with NaN for what is masked, or None if these are not real numbers."""
    try:
        numbers = np.asanyarray(returned)
    except ValueError:  # a ragged sequence
        return None

    if numbers.dtype.kind == "O" and hasattr(returned, "__float__") and not hasattr(returned, "__len__"):
        return np.asarray(float(returned))  # such as a Fraction
    if numbers.dtype.kind not in "fiub":
        return None

    floats = numbers.astype(np.float64)
    return np.asarray(floats.filled(np.nan) if hasattr(floats, "filled") else floats)
