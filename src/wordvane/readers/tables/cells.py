"""Conversion of a table's cells to documents, by parsing them as text or as lists of items."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from wordvane.errors import CorpusError
from wordvane.options.declarations import Options
from wordvane.readers.layout import (
    Column,
    Layout,
    ReadReport,
    TableReader,
    get_nonempty_cells,
    restore_integer,
    to_cell_list,
)
from wordvane.readers.missing_values import MISSING_VALUE_MARKERS
from wordvane.readers.python_objects import Fragment, read_documents
from wordvane.readers.tables.columns import (
    WHOLE_ROW_FORMATS,
    infer_cell_format,
    select_document_columns,
)
from wordvane.runtime.option_syntax import format_option
from wordvane.tokenization.document_types import is_list_type, is_missing, to_token_array

# The three groups match an item in single quotes, in double quotes, and without quotes.
_LIST_ITEM_PATTERN = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^\s,'"][^,]*)""")


def read_table_documents(
    table: TableReader, options: Options, report: ReadReport
) -> Iterator[Fragment]:
    """Yield the documents of a table in which each row is one document."""
    layout, column_indices = select_document_columns(table, options, report)
    for columns in table.read_columns(column_indices):
        reads_whole_rows = layout.cells in WHOLE_ROW_FORMATS and column_indices
        cells = transpose_columns(columns) if reads_whole_rows else columns[0]
        yield from read_cells(cells, layout, table.source_name)


def read_cells(column: Column, layout: Layout, source_name: str) -> Iterator[Fragment]:
    """Yield the documents in `column`, parsing each value in the cell format `layout.cells`.

    The formats are "text" (text to tokenize), "list" (a list or a list literal) and "commas"
    (comma-separated items). With "row" and "rest", each value is a whole table row: "row" takes all
    of its cells as items, and "rest" takes those after the first column.
    """
    if isinstance(column, pa.Array) and is_list_type(column.type) and layout.cells == "list":
        yield column
        return
    cells = to_cell_list(column)
    if layout.cells == "text":
        yield from read_documents(
            text for cell in cells for text in _extract_cell_texts(cell, source_name)
        )
    elif cells and layout.cells in WHOLE_ROW_FORMATS:
        first_item_index = 1 if layout.cells == "rest" else 0
        yield to_token_array([get_nonempty_cells(row[first_item_index:]) for row in cells])
    elif cells:
        yield to_token_array([_parse_items(cell, layout.cells) for cell in cells])


def join_sentence_cells(table: TableReader, options: Options) -> TableReader:
    """Return a reader that joins each list of sentences into one space-separated string.

    Only the first requested column is converted, and only if its cells are read as text.
    """

    def read_columns(column_indices: list[int]) -> Iterator[list[Column]]:
        chunks = table.read_columns(column_indices)
        sample = table.get_sample_values(column_indices[0]) if column_indices else []
        has_lists = any(isinstance(cell, list) for cell in sample)
        if not has_lists or infer_cell_format(table, column_indices[0], options) != "text":
            return chunks
        return ([_join_list_cells(cells), *other_columns] for cells, *other_columns in chunks)

    return replace(table, read_columns=read_columns)


def _join_list_cells(column: Column) -> list[object]:
    cells = to_cell_list(column)
    return [" ".join(map(str, cell)) if isinstance(cell, list) else cell for cell in cells]


def transpose_columns(columns: list[Column]) -> list[list[str]]:
    """Return the rows of `columns` as strings. A missing cell becomes an empty string."""
    return [
        ["" if is_missing(cell) else str(restore_integer(cell)) for cell in row]
        for row in zip(*map(to_cell_list, columns), strict=True)
    ]


def _extract_cell_texts(cell: object, source_name: str) -> list[object]:
    """Return the documents in a text cell. A list of strings has one document per string."""
    if isinstance(cell, str) or is_missing(cell):
        return [cell]
    if isinstance(cell, int | float):  # Spreadsheets convert a text such as "42" to a number.
        return [str(restore_integer(cell))]
    if isinstance(cell, list | tuple) and all(isinstance(part, str) for part in cell):
        return list(cell) or [None]
    raise CorpusError(
        f"{source_name} has the cell {cell!r:.40}, which is not text. "
        f"Set {format_option('column')} to another column."
    )


def _parse_items(cell: object, cell_format: str | None) -> object:
    """Split a string or a number into items. Return a list or a missing value unchanged.

    A `cell_format` of "commas" splits at commas. Any other parses a list literal such as [1, 2].
    """
    if is_missing(cell) or not isinstance(cell, str | int | float):
        return cell
    text = str(restore_integer(cell))
    items = text.split(",") if cell_format == "commas" else _parse_list_literal(text.strip())
    return get_nonempty_cells(items)


def _parse_list_literal(text: str) -> list[str]:
    """Parse a list as written by Python, NumPy, JSON or PostgreSQL.

    Unquoted missing values, such as None, are omitted.
    """
    content = text[1:-1] if text[:1] in "[{(" else text
    if not re.search("[,'\"]", content):
        items = content.split() if text.startswith("[") else [content]  # NumPy writes [1 2 3].
        return [item for item in items if item not in MISSING_VALUE_MARKERS]
    return [
        _decode_escapes(single_quoted + double_quoted + unquoted)
        for single_quoted, double_quoted, unquoted in _LIST_ITEM_PATTERN.findall(content)
        if unquoted.strip() not in MISSING_VALUE_MARKERS
    ]


def _decode_escapes(item: str) -> str:
    """Decode backslash escapes, and combine the surrogate pairs that JSON writes for emoji."""
    if "\\" not in item:
        return item
    unescaped = item.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
    return unescaped.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
