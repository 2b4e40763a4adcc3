"""Resolution of a query's filters, `within` and `exclude`, to the rows that it may return."""

import os
import warnings
from typing import NamedTuple

import numpy as np

from wordvane.errors import QueryError, WordvaneWarning
from wordvane.options.value_types import UNLIMITED, make_integer_type
from wordvane.runtime.option_syntax import format_option
from wordvane.search.lookup import VectorLookup
from wordvane.search.query_types import KeyFilter, is_key, to_term_list
from wordvane.search.top_k import Array
from wordvane.tokenization.key_resolver import parse_key

_ROW_LIMIT_TYPE = make_integer_type(1, UNLIMITED)
_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep


class CandidateFilter(NamedTuple):
    """The rows that a query may return, in a form that is cheap to build for a single query."""

    row_limit: int  # Only rows below this index are candidates.
    included_rows: Array | None  # Sorted. None includes every row below `row_limit`.
    excluded_rows: set[int]  # A subset of the included rows.

    def list_rows(self) -> Array:
        """Return the indices of the candidate rows in ascending order."""
        rows = np.arange(self.row_limit) if self.included_rows is None else self.included_rows
        return rows[~np.isin(rows, list(self.excluded_rows))] if self.excluded_rows else rows


def resolve_candidates(
    vectors: VectorLookup, within: KeyFilter, exclude: KeyFilter
) -> CandidateFilter:
    """Resolve the `within` and `exclude` parameters of a query to row indices.

    Unknown keys are ignored, because a product catalogue may list items that have no vector yet.
    """
    row_limit = len(vectors)
    if within is None and isinstance(exclude, tuple) and not exclude:
        return CandidateFilter(row_limit, None, set())
    excluded_rows = _find_known_rows(vectors, "exclude", exclude)
    if within is None or isinstance(within, int | np.integer):
        if within is not None:
            _ROW_LIMIT_TYPE.validate_value("within", within)
            row_limit = min(row_limit, int(within))
        included_rows = None
        excluded_rows = {row for row in excluded_rows if row < row_limit}
        candidate_count = row_limit - len(excluded_rows)
    else:
        remaining_rows = _find_known_rows(vectors, "within", within) - excluded_rows
        included_rows = np.array(sorted(remaining_rows), np.int64)
        excluded_rows = set()
        candidate_count = len(included_rows)
    if not candidate_count:
        raise QueryError(
            f"{format_option('within')} and {format_option('exclude')} leave no known key to "
            "return. Check that their keys are in the vocabulary, and that not all are excluded."
        )
    return CandidateFilter(row_limit, included_rows, excluded_rows)


def select_candidate_rows(vectors: VectorLookup, within: KeyFilter, exclude: KeyFilter) -> Array:
    """Return the sorted indices of the rows that `within` and `exclude` allow."""
    return resolve_candidates(vectors, within, exclude).list_rows()


def find_item_row(vectors: VectorLookup, item: object) -> int | None:
    """Return the row of `item`, or None if it is unknown.

    Unlike `vectors.find`, this treats 22075 and "22075" as the same key, because only some file
    formats can store integer keys.
    """
    row = vectors.find(item)
    if row is None and is_key(item):
        row = vectors.find(parse_key(item, True) if isinstance(item, str) else str(item))
    return row


def _find_known_rows(vectors: VectorLookup, parameter_name: str, value: KeyFilter) -> set[int]:
    """Return the rows of the keys in `value` that are in the vocabulary."""
    # Iterating over a data frame would yield its column names. It is wrapped in a list instead, so
    # that the loop below rejects it as an invalid key.
    keys = [value] if hasattr(value, "columns") else to_term_list(value, only_keys=True)
    for key in keys:
        if not is_key(key):
            raise QueryError(
                f"{format_option(parameter_name)} must be a flat list of strings or integers, but "
                f"it contains a {type(key).__name__}: {key!r:.60}. Pass a single column, and "
                "convert its values with astype."
            )
    rows = {row for key in keys if (row := find_item_row(vectors, key)) is not None}
    if keys and not rows and parameter_name == "exclude":
        warnings.warn(
            f"None of the keys in {format_option('exclude')}, such as {keys[0]!r:.60}, is in the "
            "vocabulary, so nothing is excluded.",
            WordvaneWarning,
            skip_file_prefixes=(_PACKAGE_DIRECTORY,),
            stacklevel=2,
        )
    return rows
