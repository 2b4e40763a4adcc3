"""Reading of CSV, TSV and other delimited files."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from wordvane.errors import CorpusError
from wordvane.io.streams import regroup_chunks
from wordvane.options.declarations import ORIGIN_CHOSEN, Options
from wordvane.readers.layout import Column, Layout, ReadReport, TableReader, get_nonempty_cells
from wordvane.readers.sources import Source, ensure_trailing_newline
from wordvane.readers.tables.dialects import (
    NO_SEPARATOR,
    SAMPLE_ROW_COUNT,
    SEPARATORS,
    Dialect,
    detect_dialect,
    open_csv_reader,
    parse_sample_rows,
)
from wordvane.readers.tables.header_detection import create_table_reader, is_space_delimited_log
from wordvane.runtime.option_syntax import format_option
from wordvane.tokenization.arrow_arrays import to_string_array

_MAX_SAMPLE_LINE_COUNT = 20 * SAMPLE_ROW_COUNT  # A row with quoted cells may span many lines.
_LIST_SAMPLE_LINE_COUNT = 100  # parse_delimited_lines detects the dialect from this many lines.
# Each Arrow thread parses this many bytes at a time. A longer row is parsed by the csv module.
_ARROW_BLOCK_BYTES = 1 << 18
# Excel accepts a first line such as "sep=;" that declares the separator.
_SEPARATOR_DECLARATION_PATTERN = re.compile(r'"?sep=(.)"?\W*')


def parse_delimited_lines(
    lines: list[str], name: str, separators: Iterable[str] = SEPARATORS
) -> tuple[str, list[list[str]]]:
    """Return the separator of a small file that has one row per line, and the cells of each line.

    If none of `separators` fits, the lines are split at whitespace and the separator is a space.
    """
    sample_lines = [f"{line}\n" for line in lines[:_LIST_SAMPLE_LINE_COUNT]]
    dialect = detect_dialect(sample_lines, name, Options(), separators)
    if dialect.separator == NO_SEPARATOR:
        return " ", [line.split() for line in lines]

    def parse_line(line: str) -> list[str]:
        rows = parse_sample_rows([line.rstrip(f"{dialect.separator} ")], dialect)
        return [cell.strip() for row in rows for cell in row]

    return dialect.separator, list(map(parse_line, lines))


def _split_lines(chunk: str) -> list[str]:
    """Split only at line feeds, unlike `str.splitlines`, and keep them."""
    return [line + "\n" for line in chunk.split("\n")[:-1]]


def open_delimited_file(source: Source, options: Options, report: ReadReport) -> TableReader:
    """Detect the dialect and the header from the start of `source`, and return its reader."""
    chunks = regroup_chunks(ensure_trailing_newline(source.iterate_text(options.encoding)), "\n")
    head = "".join(islice(chunks, 2))
    lines = _split_lines(head)[:_MAX_SAMPLE_LINE_COUNT]
    if lines and (declaration := _SEPARATOR_DECLARATION_PATTERN.fullmatch(lines[0])):
        lines[0] = "\n"
        options = options.fill_unset_values(ORIGIN_CHOSEN, {"separator": declaration[1]})
    is_event_log = options.group is not None or (
        options.has_item_tokens
        and is_space_delimited_log([line.split() for line in lines[:SAMPLE_ROW_COUNT]])
    )
    is_space_delimited = is_event_log and not any(separator in head for separator in SEPARATORS)
    separators = (" ",) if is_space_delimited else SEPARATORS
    dialect = detect_dialect(lines[options.skip_rows or 0 :], source.name, options, separators)
    layout = Layout("csv", separator=dialect.separator, quoting=dialect.quoting)
    table = create_table_reader(parse_sample_rows(lines, dialect), source.name, layout, options)
    parser = _RowParser(chain([head], chunks), table, dialect, options.quoting is None, report)
    return replace(table, read_columns=parser.read_columns)


class _RowParser:
    """A CSV parser that reads text in chunks of whole lines.

    Arrow parses a chunk in which each line is one complete data row. The slower csv module parses
    all other chunks.
    """

    def __init__(
        self,
        chunks: Iterator[str],
        table: TableReader,
        dialect: Dialect,
        is_quoting_detected: bool,
        report: ReadReport,
    ) -> None:
        self._chunks = chunks
        self._table = table
        self._dialect = dialect
        self._skip_counts = report.skip_counts
        self._needs_quoting_check = is_quoting_detected and dialect.separator == "\t"
        self._line_number = 1
        self._rows_to_skip = (table.layout.skip_rows or 0) + bool(table.layout.header)

    def read_columns(self, column_indices: list[int]) -> Iterator[list[Column]]:
        """Yield the requested columns of each chunk. Without indices, yield one column of rows."""
        for chunk in self._chunks:
            if not column_indices:
                yield [self._parse_chunk_with_csv_module(chunk, validates_rows=False)]
            elif columns := self._parse_chunk_with_arrow(chunk, column_indices):
                self._line_number += len(columns[0])
                yield columns
            else:
                rows = self._parse_chunk_with_csv_module(chunk, validates_rows=True)
                yield [
                    [row[index] if index < len(row) else "" for row in rows]
                    for index in column_indices
                ]

    def _has_one_row_per_line(self, chunk: str) -> bool:
        """Return whether each line of `chunk` is a data row in a dialect that Arrow supports."""
        separator, quoting = self._dialect
        if self._rows_to_skip or len(separator) != 1 or not separator.isascii() or separator == " ":
            return False
        if self._table.layout.header and max(self._table.column_names, key=len) in chunk:
            return False  # The chunk may contain a repeated header.
        if "\n\n" in chunk or chunk[0] in "\n\ufeff":
            return False
        if not quoting or '"' not in chunk:
            return True
        separator_regex = f"\\x{ord(separator):02x}"
        cell_regex = f'(?:"(?:[^"\\n]|"")*"|[^"\\n{separator_regex}]*)'
        chunk_regex = f"^(?:{cell_regex}(?:{separator_regex}{cell_regex})*\\n)*$"
        return pc.match_substring_regex(to_string_array([chunk]), chunk_regex)[0].as_py()

    def _parse_chunk_with_arrow(self, chunk: str, column_indices: list[int]) -> list[Column] | None:
        """Return the requested columns of `chunk`, or None if Arrow cannot parse it."""
        from pyarrow import csv as arrow_csv

        if not self._has_one_row_per_line(chunk):
            return None
        separator, quoting = self._dialect
        # Arrow gets the indices as column names, because the real names may not be unique.
        all_names = list(map(str, range(len(self._table.column_names))))
        column_types = {all_names[index]: pa.string() for index in column_indices}
        try:
            arrow_table = arrow_csv.read_csv(
                pa.py_buffer(chunk.encode()),
                arrow_csv.ReadOptions(block_size=_ARROW_BLOCK_BYTES, column_names=all_names),
                arrow_csv.ParseOptions(delimiter=separator, quote_char='"' if quoting else False),
                arrow_csv.ConvertOptions(
                    check_utf8=False, include_columns=list(column_types), column_types=column_types
                ),
            )
        except pa.ArrowInvalid:  # A row is too long, or has a different number of cells.
            return None
        return [arrow_table[all_names[index]].combine_chunks() for index in column_indices]

    def _parse_chunk_with_csv_module(self, chunk: str, validates_rows: bool) -> list[list[str]]:
        """Return the data rows of `chunk`, and of later chunks if a quoted cell continues there."""
        pending_lines = deque(_split_lines(chunk))
        row_lines: list[str] = []

        def iterate_and_record_lines() -> Iterator[str]:
            while True:
                if not pending_lines:
                    pending_lines.extend(_split_lines(next(self._chunks, "")))
                if not pending_lines:
                    return
                row_lines.append(pending_lines.popleft())
                yield row_lines[-1]

        rows = []
        with open_csv_reader(iterate_and_record_lines(), self._dialect) as reader:
            while pending_lines:
                try:
                    row = next(reader)
                except csv.Error as error:
                    raise self._make_row_error(
                        f"has a quoted cell that is not closed correctly ({error}). Check that "
                        f"{format_option('separator', self._dialect.separator)} is right. Double "
                        "each quote inside a quoted cell or, if no cell is quoted, pass "
                        f"{format_option('quoting', False)}."
                    ) from None
                if not self._skip_non_data_row(row):
                    if validates_rows:
                        self._validate_row(row, row_lines)
                    rows.append(row)
                self._line_number += len(row_lines)
                row_lines.clear()
        return rows

    def _skip_non_data_row(self, row: list[str]) -> bool:
        """Return whether `row` is a title or a header. If so, count it as skipped."""
        has_header = self._table.layout.header
        if self._rows_to_skip:
            self._rows_to_skip -= 1
            is_header = has_header and not self._rows_to_skip
            if get_nonempty_cells(row) and not is_header:
                self._skip_counts["rows above the data"] += 1
            return True
        # In concatenated files, the header repeats, possibly after a byte-order mark.
        if has_header and len(row) > 1:
            if [row[0].lstrip("\ufeff"), *row[1:]] == self._table.column_names:
                self._skip_counts["repeated headers"] += 1
                return True
        return False

    def _validate_row(self, row: list[str], row_lines: list[str]) -> None:
        """Raise CorpusError if `row` has extra cells, or contradicts the detected quoting."""
        column_count = len(self._table.column_names)
        if len(row) > column_count and get_nonempty_cells(row[column_count:]):
            raise self._make_row_error(
                f"has {len(row)} cells instead of {column_count}. Put quotes around each cell that "
                f"contains {self._dialect.separator!r} or, if each line is one text, pass "
                f"{format_option('separator', NO_SEPARATOR)}."
            )
        is_multiline = len(row_lines) > 1
        if self._needs_quoting_check and (is_multiline or len(row) < column_count):
            may_be_several_rows = is_multiline and all(
                line.count("\t") == column_count - 1 for line in row_lines
            )
            may_be_partial_row = not self._dialect.quoting and '"' in row_lines[0]
            if may_be_several_rows or may_be_partial_row:
                raise self._make_row_error(
                    "may or may not be part of a quoted cell that spans several lines. Pass "
                    f"{format_option('quoting', True)} if cells are quoted, or else "
                    f"{format_option('quoting', False)}."
                )

    def _make_row_error(self, problem: str) -> CorpusError:
        return CorpusError(f"{self._table.source_name}, line {self._line_number}, {problem}")
