"""Types of the arguments and results of queries, and conversions to them."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, TypedDict, TypeGuard

import numpy as np

from wordvane.errors import FormatError
from wordvane.search.top_k import Array
from wordvane.storage.embedding_data import Key

# A query term is a vocabulary key or a raw vector.
type Term = Key | Array | Sequence[float]
# The value of `within` or `exclude`. For `within`, an integer is a number of leading rows.
type KeyFilter = Key | Iterable[Key] | None
# (key, score) pairs by descending score.
type Neighbours = list[tuple[Any, float]]


class FilterOptions(TypedDict, total=False):
    """The keywords that restrict which keys a query may return."""

    within: KeyFilter
    exclude: KeyFilter


class SimilarityOptions(FilterOptions, total=False):
    """The keyword-only parameters of `Vectors.most_similar`."""

    method: str


class RecommendOptions(FilterOptions, total=False):
    """The keyword-only parameters of `recommend` and `recommend_batch`."""

    recency: float | None


def is_key(value: object) -> TypeGuard[Key]:
    """Return whether `value` is a string or an integer, including NumPy's scalar types."""
    return isinstance(value, (str, numbers.Integral))


def to_builtin_key(key: object) -> Key:
    """Convert a key, which may be a NumPy scalar, to a built-in `str` or `int`."""
    if not is_key(key):
        raise FormatError(f"A word must be a string or an integer, not {key!r:.60}.")
    return str(key) if isinstance(key, str) else int(key)


def to_term_list(terms: object, only_keys: bool = False) -> list[Any]:
    """Convert None, a single term or an iterable of terms to a list of terms.

    A sequence of floats is one raw vector, unless `only_keys` is true.
    """
    if terms is None:
        return []
    if isinstance(terms, str) or not isinstance(terms, Iterable):
        return [terms]
    elements = list(terms)
    if only_keys or not elements:
        return elements
    is_vector = all(isinstance(element, float | np.floating) for element in elements)
    return [terms] if is_vector else elements
