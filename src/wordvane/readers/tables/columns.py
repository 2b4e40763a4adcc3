"""Selection of the columns to read from a table, and inference of the format of their cells."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from wordvane.errors import CorpusError
from wordvane.options.declarations import ORIGIN_CHOSEN, Options
from wordvane.readers.layout import Layout, ReadReport, TableReader
from wordvane.readers.missing_values import MISSING_VALUE_MARKERS
from wordvane.runtime.option_syntax import format_option

# With these values of the `cells` option, a document is a whole row instead of one cell:
# "row" reads all of its cells as items, and "rest" reads those after the first column.
WHOLE_ROW_FORMATS = ("row", "rest")

# A column is text if more than this fraction of its values are words or lists.
_MIN_TEXT_FRACTION = 0.5
# A column of string lists is read as lists of sentences, instead of lists of tokens, if more than
# this fraction of the strings look like sentences (for example, they contain whitespace).
_MIN_SENTENCE_FRACTION = 0.5
# A column may be the item column of an event log (a table with one item per row) if its number of
# distinct values divided by its number of values is below this fraction.
_MAX_EVENT_DISTINCT_FRACTION = 0.9
# Cells are comma-separated items if at least this fraction of them contain a comma.
_MIN_COMMA_FRACTION = 0.3
# In a table that looks like an event log (one item per row), item names may contain commas, so
# cells are comma-separated items only if at least this fraction of them contain a comma.
_MIN_EVENT_COMMA_FRACTION = 0.6
_MAX_LISTED_COLUMNS = 50  # An error message lists at most this many column names.

_LETTER_PATTERN = re.compile(r"[^\W\d_]")
# This matches values that contain letters but are not text: missing values, booleans, numbers in
# scientific notation, and timestamps.
_NON_TEXT_PATTERN = re.compile(
    "|".join(map(re.escape, sorted(MISSING_VALUE_MARKERS)))
    + r"|true|false|[-+]?[\d.,]+e[-+]?\d+|[\d\s:./+-]+(t[\d:.+-]+)?\s*(z|utc|[ap]m)?",
    re.IGNORECASE,
)
# Unlike a token, a sentence has whitespace, Chinese punctuation, or 7 consecutive CJK characters.
_SENTENCE_PATTERN = re.compile(r"\s|\w[，。！？、]|[^\0-\u2fff]{7}")
_LIST_LITERAL_PATTERN = re.compile(r"\s*(\[.*\]|\{.*\})\s*", re.DOTALL)
_ID_LIST_PATTERN = re.compile(r"\W*\d+(?:[ ,;|'\"]+\d+){2,}\W*")  # This matches 3 or more numbers.


class ColumnSelection(NamedTuple):
    """A table's parsing settings (`layout`), and the indices of the columns to read.

    The text or item column is first, then any columns that group rows into sequences, and then any
    that sort them.
    """

    layout: Layout
    column_indices: list[int]


def is_same_column_name(name: str, other_name: str) -> bool:
    """Compare two column names, ignoring letter case and the amount of whitespace."""
    return name.casefold().split() == other_name.casefold().split()


def _to_name_list(option_value: object) -> list[str]:
    if isinstance(option_value, list | tuple):
        return list(map(str, option_value))
    return [] if option_value is None else [str(option_value)]


def get_requested_columns(options: Options) -> list[str]:
    """Return the column names and numbers in the options `column`, `group` and `order`.

    These options select the text or item column, the columns that group rows into sequences, and
    the column that sorts each sequence.
    """
    option_values = (options.column, options.group, options.order)
    return [name for value in option_values for name in _to_name_list(value)]


def is_text_column(values: Sequence[object]) -> bool:
    """Return whether most values are words or lists, not numbers, dates or missing values."""
    return sum(map(_is_text_value, values)) > _MIN_TEXT_FRACTION * len(values)


def _is_text_value(value: object) -> bool:
    if isinstance(value, str):
        return bool(_LETTER_PATTERN.search(value)) and not _NON_TEXT_PATTERN.fullmatch(
            value.strip()
        )
    return isinstance(value, list)


def select_document_columns(
    table: TableReader, options: Options, report: ReadReport
) -> ColumnSelection:
    """Select the columns to read from a corpus table, and add its parsing settings to `report`."""
    if options.document == "file":
        raise CorpusError(
            f"{format_option('document', 'file')} is not supported, because {table.source_name} "
            f"is a table. Remove it, or set {format_option('group')} to the column that "
            "identifies a document."
        )
    if not table.sample_rows and (len(table.column_names) == 1 or options.column is None):
        # The table has no rows, so the column cannot be inferred, and the choice has no effect.
        options = options.replace_values(ORIGIN_CHOSEN, {"column": "1"})
    selection = select_columns(table, options)
    report.add_layout(selection.layout.to_record())
    return selection


def select_columns(
    table: TableReader, options: Options, excluded_index: int | None = None
) -> ColumnSelection:
    """Find the columns that `options` names and infer the others. Raise CorpusError if ambiguous.

    The column at `excluded_index` is never inferred to be the text.
    """
    if table.layout.cells in WHOLE_ROW_FORMATS:
        return ColumnSelection(table.layout, [])
    if options.cells in WHOLE_ROW_FORMATS:
        all_indices = list(range(len(table.column_names)))
        return ColumnSelection(replace(table.layout, cells=options.cells), all_indices)
    group_indices = [
        index
        for name in _to_name_list(options.group)
        for index in _find_column_indices(table, name)
    ]
    order_indices = [
        find_column_index(table, name, "order") for name in _to_name_list(options.order)
    ]
    if options.column is not None:
        column_index = find_column_index(table, str(options.column), "column")
    elif group_indices:
        column_index = _infer_item_column(table, group_indices + order_indices)
    else:
        column_index = _infer_text_column(table, options.has_item_tokens, excluded_index)
    inferred_format = "item" if group_indices else infer_cell_format(table, column_index, options)
    layout = replace(
        table.layout,
        column=_get_column_label(table, column_index),
        cells=options.cells or inferred_format,
        group=",".join(_get_column_label(table, index) for index in group_indices) or None,
        order=",".join(_get_column_label(table, index) for index in order_indices) or None,
    )
    return ColumnSelection(layout, [column_index, *group_indices, *order_indices])


def _get_column_label(table: TableReader, index: int) -> str:
    """Return the column's name or, if the name is blank, its number from 1."""
    return table.column_names[index].strip() or str(index + 1)


def _format_column_choices(table: TableReader) -> str:
    """Return "one of <column names>" for an error message about an option that selects a column."""
    indices = range(min(_MAX_LISTED_COLUMNS, len(table.column_names)))
    labels = ", ".join(f"{_get_column_label(table, index)!r:.40}" for index in indices)
    if not table.layout.header:
        return f"one of {labels}"
    no_header = format_option("header", False)
    return f"one of {labels} (if that row is data, pass {no_header} and a column number from 1)"


def _find_column_indices(table: TableReader, names: str) -> list[int]:
    """Look up comma-separated column names, unless `names` as a whole is the name of a column."""
    if any(is_same_column_name(name, names) for name in table.column_names):
        return [find_column_index(table, names, "group")]
    return [find_column_index(table, name, "group") for name in names.split(",")]


def find_column_index(table: TableReader, requested_name: str, option_name: str) -> int:
    """Look up a column by exact name, then by name in any letter case, then by number from 1."""
    columns = list(enumerate(table.column_names))
    indices = [index for index, name in columns if name == requested_name]
    if not indices:
        indices = [index for index, name in columns if is_same_column_name(name, requested_name)]
    if len(indices) > 1:
        numbers = " or ".join(str(index + 1) for index in indices)
        raise table.make_ambiguity_error(
            f"it has {len(indices)} columns named {requested_name!r}",
            f"Pass the column's number instead: {numbers}.",
        )
    if indices:
        return indices[0]
    if requested_name.isdecimal() and 0 < int(requested_name) <= len(columns):
        return int(requested_name) - 1
    if requested_name.isdecimal():
        choices = f"a column's name, or its number from 1 to {len(columns)}"
    else:
        choices = _format_column_choices(table)
    raise table.make_ambiguity_error(
        f"it has no column {requested_name!r}", f"Set {format_option(option_name)} to {choices}."
    )


def _infer_item_column(table: TableReader, used_indices: list[int]) -> int:
    """Return the index of the only column that is not in `used_indices`."""
    candidates = [index for index in range(len(table.column_names)) if index not in used_indices]
    if len(candidates) != 1:
        raise table.make_ambiguity_error(
            "it is ambiguous which column contains the items",
            f"Set {format_option('column')} to {_format_column_choices(table)}.",
        )
    return candidates[0]


def _infer_text_column(
    table: TableReader, has_item_tokens: bool, excluded_index: int | None
) -> int:
    """Return the index of the only column that can contain the documents."""
    candidates = [index for index in range(len(table.column_names)) if index != excluded_index]
    if len(candidates) == 1:
        return candidates[0]
    text_indices = []
    has_empty_candidate = False
    for index in candidates:
        values = table.get_sample_values(index)
        if is_text_column(values) or (has_item_tokens and _has_id_lists(values)):
            text_indices.append(index)
        # A column that is empty in the sampled rows may have text in later rows, so it may still be
        # the text column, unless the table has a header and the column's name is blank.
        if not values and (table.column_names[index].strip() or table.layout.header is False):
            has_empty_candidate = True
    if len(text_indices) == 1 and not has_empty_candidate:
        return text_indices[0]
    if has_item_tokens:
        raise _make_event_log_ambiguity_error(table)
    remedy = f"Set {format_option('column')} to {_format_column_choices(table)}."
    if table.layout.separator:
        remedy += f" If each line is one text, pass {format_option('separator', 'none')}."
    raise table.make_ambiguity_error("it is ambiguous which column contains the text", remedy)


def _has_id_lists(values: list[object]) -> bool:
    """Return whether any value is a string of three or more numeric ids, such as "12 7 93"."""
    return any(isinstance(value, str) and _ID_LIST_PATTERN.fullmatch(value) for value in values)


def infer_cell_format(table: TableReader, column_index: int, options: Options) -> str:
    """Return how to parse a column's cells: the `cells` option, or else an inferred format.

    The inferred format is "text" (text to tokenize), "commas" (comma-separated items) or "list" (a
    list or a list literal).
    """
    if options.cells:
        return options.cells
    values = table.get_sample_values(column_index)
    if lists := [value for value in values if isinstance(value, list)]:
        strings = [element for value in lists for element in value if isinstance(element, str)]
        sentence_count = sum(bool(_SENTENCE_PATTERN.search(string)) for string in strings)
        has_sentences = sentence_count > _MIN_SENTENCE_FRACTION * len(strings)
        return "text" if has_sentences and not options.has_item_tokens else "list"
    if not options.has_item_tokens or not values:
        return "text"
    return _infer_item_format(table, column_index, list(map(str, values)))


def _infer_item_format(table: TableReader, column_index: int, cells: list[str]) -> str:
    """Return how `cells` separate items: "list" (list literals), "commas" or "text" (spaces).

    Raise CorpusError if the table may instead be an event log, which has one item per row.
    """
    if all(map(_LIST_LITERAL_PATTERN.fullmatch, cells)):
        return "list"
    other_columns = [
        list(map(str, table.get_sample_values(index)))
        for index in range(len(table.column_names))
        if index != column_index
    ]
    # In an event log, both the items and the values of the group column repeat.
    has_repeated_items = len(set(cells)) < _MAX_EVENT_DISTINCT_FRACTION * len(cells)
    has_repeated_groups = any(len(set(column)) < len(column) for column in other_columns)
    resembles_log = has_repeated_items and has_repeated_groups
    comma_fraction = sum("," in cell for cell in cells) / len(cells)
    if comma_fraction >= (_MIN_EVENT_COMMA_FRACTION if resembles_log else _MIN_COMMA_FRACTION):
        return "commas"
    # Cells that hold item sequences vary in their number of space-separated tokens. If all have the
    # same number, each is probably a single item or a fixed set of numeric fields instead.
    has_equal_lengths = len({len(cell.split()) for cell in cells}) == 1
    has_fixed_fields = has_equal_lengths and (" " not in cells[0] or not is_text_column(cells))
    if other_columns and (resembles_log or has_fixed_fields or comma_fraction > 0):
        raise _make_event_log_ambiguity_error(table)
    return "text"


def _make_event_log_ambiguity_error(table: TableReader) -> CorpusError:
    """Return the error for a table whose rows may be single events or whole item sequences."""
    column, group, cells = map(format_option, ("column", "group", "cells"))
    return table.make_ambiguity_error(
        "it is ambiguous whether each row is one event or one sequence",
        f"For events, set {group} to the column that identifies a sequence, and {column} to the "
        f"column of the items: each is {_format_column_choices(table)}. If each cell of a row is "
        f"an item, set {cells} to row, or to rest if the first cell is an id. If one column "
        f"contains whole sequences, set {column} to it, and {cells} to text (for spaces), commas "
        "or list.",
    )
