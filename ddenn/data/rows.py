"""Labelled rows, as trainers take them."""

from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class HeldOutRows(Rows):
    """Test rows that know which of them are training rows too, as judged before any rounding."""

    seen: np.ndarray | None = None
