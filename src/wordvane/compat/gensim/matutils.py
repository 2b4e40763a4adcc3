"""The two functions of gensim.matutils that programs use with word vectors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wordvane.compat.gensim._internal.errors import ArgumentError
from wordvane.runtime.array_types import AnyArray
from wordvane.runtime.option_syntax import format_option


def unitvec(vec: AnyArray, norm: str = "l2", return_norm: bool = False) -> Any:
    """Scale a dense vector to unit length. A zero vector stays zero.

    Args:
        vec: A NumPy array.
        norm: "l1" or "l2".
        return_norm: Whether to return (unit vector, original norm) instead of only the vector.

    Raises:
        OptionError: `vec` is not an array, or `norm` is not supported.
    """
    if not isinstance(vec, np.ndarray):
        raise ArgumentError(f"vec must be a NumPy array, not a {type(vec).__name__}.")
    if norm not in ("l1", "l2"):
        raise ArgumentError(f"{format_option('norm', norm)} is not supported. Use 'l1' or 'l2'.")
    length = float(np.linalg.norm(vec.ravel(), 1 if norm == "l1" else 2)) or 1.0
    return (vec / length, length) if return_norm else vec / length


def argsort(x: ArrayLike, topn: int | None = None, reverse: bool = False) -> AnyArray:
    """Return the indices of the `topn` smallest values in order, or with `reverse` the largest."""
    values = np.asarray(x)
    order = np.argsort(-values if reverse else values, kind="stable")
    return order if topn is None else order[: max(0, topn)]
