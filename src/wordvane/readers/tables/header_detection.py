"""Detection of titles, headers and basket rows in a CSV file or a worksheet.

A basket row is a list of items with one item in each cell, so that its columns have no meaning.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from wordvane.options.declarations import Options
from wordvane.readers.layout import Layout, TableReader, get_nonempty_cells, make_ambiguity_error
from wordvane.readers.tables.columns import (
    WHOLE_ROW_FORMATS,
    get_requested_columns,
    is_same_column_name,
    is_text_column,
)
from wordvane.runtime.option_syntax import format_option

type Grid = Sequence[list[str]]

# A header must be within this many rows of the first non-empty row.
MAX_HEADER_SEARCH_ROWS = 50
# At most this many rows above basket rows (one item per cell) are skipped as titles or headers.
_MAX_PREAMBLE_ROWS = 3
# In a file of item lists, a leading row 0, 1, 2, ... is pandas' default header if it has at least
# this many cells.
_MIN_NUMBERED_HEADER_WIDTH = 3
# Rows count as variable-length if at most this fraction of them have the most common length.
_MAX_COMMON_LENGTH_FRACTION = 0.8
# Variable-length rows are baskets (one item per cell) if at least this fraction of the values in
# the first column also occur in other columns.
_MIN_RECURRING_FIRST_CELL_FRACTION = 0.3
# If a file's rows have at least this many different cell counts, assume that they are lists of
# varying length, and not table rows that were padded with empty cells to a fixed width.
_MIN_UNPADDED_WIDTH_COUNT = 3
# In a sample of fewer rows than this, rows of varying cell counts are baskets (one item per cell)
# even if no value of the first column occurs in another column.
_SMALL_SAMPLE_ROW_COUNT = 10
# Equal-length rows are baskets (one item per cell) only if at least this fraction of their cells
# have a value that occurs in several columns.
_MIN_SHARED_CELL_FRACTION = 0.7
# Equal-length rows are baskets (one item per cell) only if the numbers of distinct values in
# their columns differ by at most this factor.
_MAX_DISTINCT_COUNT_RATIO = 2
# Space-separated lines are an event log only with at least this many rows, and at most this width.
_MIN_LOG_ROW_COUNT = 10
_MAX_LOG_COLUMN_COUNT = 8

# These common column names, in English and Chinese, identify a header where cell types do not.
_COLUMN_NAME_PATTERN = re.compile(
    r"(?i)(?:(?:review|comment|text|content|sentence|document|body|message|tweet|post|title|item|"
    r"product|basket|transaction|order|user|session)(?:s|\(s\))?[ _-]?(?:text|id|\d*)|id|"
    r"內容|内容|評論|评论|文本|句子|正文|留言|標題|标题|(?:商品|品項)\d*)"
)


class _HeaderInfo(NamedTuple):
    skip_rows: int  # This counts the rows above the header, or above the data if there is none.
    has_header: bool
    has_basket_rows: bool = False


def create_table_reader(rows: Grid, name: str, layout: Layout, options: Options) -> TableReader:
    """Return a reader for the table that starts with `rows`. The caller sets `read_columns`."""
    skip_rows, has_header, has_basket_rows = _detect_header(rows, name, options)
    data_rows = [row for row in rows[skip_rows + has_header :] if get_nonempty_cells(row)]
    if has_header:
        column_names = list(rows[skip_rows])
    else:
        column_names = [str(index + 1) for index in range(_infer_column_count(data_rows))]
    cell_format = (options.cells or "row") if has_basket_rows else None
    layout = replace(layout, skip_rows=skip_rows, header=has_header, cells=cell_format)
    return TableReader(name, layout, column_names, data_rows, lambda _: iter(()))


def _infer_column_count(rows: Grid) -> int:
    """Return the most common length of the non-empty rows, and the greatest one in a tie."""
    width_counts = Counter(len(row) for row in rows if get_nonempty_cells(row))
    return max(width_counts, key=lambda width: (width_counts[width], width), default=1)


def _get_column_values(rows: Grid, column_index: int) -> list[str]:
    return get_nonempty_cells(row[column_index] for row in rows if column_index < len(row))


def _is_numbered_header(cells: list[str]) -> bool:
    """Return whether `cells` are 0, 1, 2, ..., as pandas names columns by default."""
    return cells == list(map(str, range(len(cells))))


def _detect_header(rows: Grid, name: str, options: Options) -> _HeaderInfo:
    """Find the first row of the table, and whether it is a header. The options take precedence."""
    start = options.skip_rows or 0
    while start < len(rows) and not get_nonempty_cells(rows[start]):
        start += 1
    if start >= len(rows):
        return _HeaderInfo(start, False)
    may_skip_rows = options.skip_rows is None
    requested_columns = get_requested_columns(options)
    may_infer_baskets = options.has_item_tokens and not (options.cells or requested_columns)
    if options.cells in WHOLE_ROW_FORMATS or (may_infer_baskets and _has_basket_rows(rows[start:])):
        if may_skip_rows and options.header is None:
            start += _count_preamble_rows(rows[start:])
        return _HeaderInfo(start, bool(options.header), has_basket_rows=True)
    if options.header is False:
        return _HeaderInfo(start, False)

    if requested_names := [column for column in requested_columns if not column.isdecimal()]:
        search_rows = rows[start : start + (MAX_HEADER_SEARCH_ROWS if may_skip_rows else 1)]
        if (offset := _find_row_with_names(search_rows, requested_names)) is not None:
            return _HeaderInfo(start + offset, True)
    max_cell_count = max(len(get_nonempty_cells(row)) for row in rows[start:])
    if max_cell_count == 1 and _infer_column_count(rows[start:]) == 1:
        # In a single-column table, the first cell may be a column name or a short document. It is a
        # header only if `options.header` is true or it is a common column name, such as "text".
        is_known_name = bool(_COLUMN_NAME_PATTERN.fullmatch(get_nonempty_cells(rows[start])[0]))
        return _HeaderInfo(start, options.header or is_known_name)
    return _detect_header_from_values(rows, start, name, options)


def _find_row_with_names(rows: Grid, names: list[str]) -> int | None:
    """Return the index of the first row that has all `names`, which may be comma-separated."""

    def has_name(row: list[str], name: str) -> bool:
        return any(is_same_column_name(cell, name) for cell in row)

    def has_all_names(row: list[str]) -> bool:
        return all(
            has_name(row, name) or all(has_name(row, part) for part in name.split(","))
            for name in names
        )

    indices = [index for index, row in enumerate(rows) if has_all_names(row)]
    # Prefer a row with several cells, because a title may be equal to a column name.
    multi_cell_indices = [index for index in indices if len(get_nonempty_cells(rows[index])) > 1]
    return next(iter(multi_cell_indices or indices), None)


def _detect_header_from_values(rows: Grid, start: int, name: str, options: Options) -> _HeaderInfo:
    """Detect a header by comparing the first row below any titles with the later rows.

    Raise CorpusError if it is ambiguous whether the first row is a title, a header or data.
    """
    first_table_row = start
    if options.skip_rows is None:
        # Skip the title rows above the table, in which only the first cell is non-empty. A row such
        # as ",text" is not a title: it is a header whose first cell is pandas' unnamed index.
        indices = range(start, len(rows))
        first_table_row = next(
            (index for index in indices if get_nonempty_cells(rows[index][1:])), start
        )
    table_rows = rows[first_table_row:]
    header_votes = {
        _infer_header_from_column(table_rows, index) for index in range(len(rows[first_table_row]))
    }
    header_votes.discard(None)
    has_known_names = all(
        map(_COLUMN_NAME_PATTERN.fullmatch, get_nonempty_cells(rows[first_table_row]))
    )
    is_header = (
        options.header or header_votes == {True} or (has_known_names and False not in header_votes)
    )
    if is_header and first_table_row - start < MAX_HEADER_SEARCH_ROWS:
        return _HeaderInfo(first_table_row, True)
    if header_votes == {False}:
        has_titles = (
            any(len(row) == 1 for row in rows[start:first_table_row])
            and len(rows[first_table_row]) > 1
        )
        if not has_titles:
            return _HeaderInfo(start, False)
        remedy = f"Set {format_option('skip_rows')} to {first_table_row} if so, or else to 0."
        raise make_ambiguity_error(name, "its first row may be a title", rows[start:], remedy)
    requested_columns = get_requested_columns(options)
    has_unmatched_name = not all(map(str.isdecimal, requested_columns))
    if has_unmatched_name or (not requested_columns and _has_multiple_text_columns(table_rows)):
        # Assume that the row is a header. Selecting the text column then raises an error that lists
        # the row's cells as column names, which is more useful than an error about the header.
        return _HeaderInfo(first_table_row, True)
    remedy = (
        f"Pass {format_option('header', True)} if so, or else {format_option('header', False)}."
    )
    raise make_ambiguity_error(name, "its first row may be a header", rows[start:], remedy)


def _has_multiple_text_columns(rows: Grid) -> bool:
    """Return whether several columns could contain the documents, with `rows[0]` as the header.

    A column counts if its header cell is not blank, and its cells in the later rows are mostly text
    or all empty.
    """
    columns = [
        _get_column_values(rows[1:], index) for index, name in enumerate(rows[0]) if name.strip()
    ]
    return sum(not values or is_text_column(values) for values in columns) > 1


def _infer_header_from_column(rows: Grid, column_index: int) -> bool | None:
    """Infer from the column at `column_index` whether `rows[0]` is a header row.

    If the column's later rows hold numbers or dates, return True if its first cell is text, and
    False if that cell is also a number or a date. Return None if the column is inconclusive, as a
    text column is.
    """
    first_cell = rows[0][column_index].strip()
    values = _get_column_values(rows[1:], column_index)
    if is_text_column(values):
        return None
    if first_cell and not is_text_column([first_cell]):
        return None if _is_numbered_header(get_nonempty_cells(rows[0])) else False
    is_unnamed_index = column_index == 0 and values[:1] == ["0"]  # pandas writes such a column.
    return True if values and (first_cell or is_unnamed_index) else None


def _has_basket_rows(rows: Grid) -> bool:
    """Return whether each row is a basket: a list of items, with one item per cell.

    Rows are baskets if their lengths vary, or if their columns share values.
    """
    rows = [row for row in rows if get_nonempty_cells(row)]
    rows = rows[_count_preamble_rows(rows) :]
    baskets = list(map(get_nonempty_cells, rows))
    for row, basket in zip(rows, baskets, strict=True):
        if not all(map(str.strip, row[: len(basket)])):
            return False  # A basket has no empty cell before its last item.
    length_counts = Counter(map(len, baskets))
    columns = [set(_get_column_values(baskets, index)) for index in range(max(length_counts))]
    column_counts = Counter(item for column in columns for item in column)

    if max(length_counts.values()) <= _MAX_COMMON_LENGTH_FRACTION * len(baskets):
        # An ordinary table can also have empty cells at the end of its rows, but the values of
        # its first column, such as ids, do not occur in its other columns.
        recurring_fraction = sum(column_counts[basket[0]] > 1 for basket in baskets) / len(baskets)
        if recurring_fraction >= _MIN_RECURRING_FIRST_CELL_FRACTION:
            return True
        return (
            len(set(map(len, rows))) >= _MIN_UNPADDED_WIDTH_COUNT
            and is_text_column(list(columns[0]))
            and (recurring_fraction > 0 or len(rows) < _SMALL_SAMPLE_ROW_COUNT)
        )

    if len(columns) <= 2 and not is_text_column(baskets[0]):
        return False  # Two columns of numeric ids, such as users and films, may overlap by chance.
    items = [item for basket in baskets for item in basket]
    shared_fraction = sum(column_counts[item] > 1 for item in items) / len(items)
    distinct_counts = list(map(len, columns[: _infer_column_count(baskets)]))
    has_similar_columns = max(distinct_counts) <= _MAX_DISTINCT_COUNT_RATIO * min(distinct_counts)
    return shared_fraction >= _MIN_SHARED_CELL_FRACTION and has_similar_columns


def is_space_delimited_log(rows: Grid) -> bool:
    """Return whether space-separated `rows` look like an event log (one event per row).

    Such a log has only a few columns, of which at least one is not text, such as ids or timestamps.
    """
    rows = [row for row in rows if row]
    if len(rows) < _MIN_LOG_ROW_COUNT or len(set(map(len, rows))) > 1:
        return False
    if not 1 < len(rows[0]) <= _MAX_LOG_COLUMN_COUNT:
        return False
    return not all(map(is_text_column, zip(*rows, strict=True))) and not _has_basket_rows(rows)


def _count_preamble_rows(rows: Grid) -> int:
    """Count the title and header rows at the start of a table whose rows are lists of items.

    A leading row is counted if none of its values occurs in another row, and either it consists of
    common column names, or it is text and the later rows (ignoring the next one) each share a value
    with another row. The default pandas header 0, 1, 2, ... is counted too.
    """
    baskets = list(map(get_nonempty_cells, rows))
    row_counts = Counter(item for basket in baskets for item in set(basket))
    is_isolated = [all(row_counts[item] == 1 for item in basket) for basket in baskets]
    nonempty_is_isolated = list(compress(is_isolated, baskets))
    max_count = max(0, min(_MAX_PREAMBLE_ROWS, len(rows) - 1))
    for index, cells in enumerate(baskets[:max_count]):
        later_is_isolated = nonempty_is_isolated[index + 2 :]
        has_known_names = all(map(_COLUMN_NAME_PATTERN.fullmatch, cells))
        is_title = later_is_isolated and not any(later_is_isolated) and is_text_column(cells)
        is_numbered_header = (
            len(cells) >= _MIN_NUMBERED_HEADER_WIDTH
            and _is_numbered_header(cells)
            and is_text_column(baskets[index + 1])
        )
        if not (is_numbered_header or (is_isolated[index] and (has_known_names or is_title))):
            return index
    return max_count
