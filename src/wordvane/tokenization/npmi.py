"""Normalized pointwise mutual information, which scores how strongly two tokens co-occur."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wordvane.runtime.array_types import Float64Array


def compute_npmi[T: (float, Float64Array)](
    pair_probability: T,
    first_probability: T,
    second_probability: T,
    log: Callable[[Any], Any] = np.log,
) -> T:
    """Return the normalized pointwise mutual information (Bouma 2009), from -1 to 1.

    It is undefined for a `pair_probability` of 0 or 1. For scalars, `log=math.log` is faster.
    """
    ratio = pair_probability / (first_probability * second_probability)
    return log(ratio) / -log(pair_probability)
