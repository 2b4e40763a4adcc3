"""Detection of a delimited file's dialect: its separator, and whether quotes enclose cells.

Unlike `csv.Sniffer`, detection raises an error if two separators fit equally well.
"""

import csv
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile, islice
from typing import NamedTuple

from wordvane.options.declarations import Options
from wordvane.readers.layout import get_nonempty_cells, make_ambiguity_error
from wordvane.readers.tables.columns import get_requested_columns, is_same_column_name
from wordvane.readers.tables.header_detection import MAX_HEADER_SEARCH_ROWS
from wordvane.runtime.option_syntax import format_option

SEPARATORS = ("\t", ",", ";", "|", "::")
NO_SEPARATOR = "none"  # With this separator, each line is one cell.
SAMPLE_ROW_COUNT = 2000  # The dialect and the header are detected from this many rows.

_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": " "}
# The csv module needs a one-character delimiter, so this stands in for any other separator.
_PLACEHOLDER_SEPARATOR = "\x1f"
_MAX_CELL_LENGTH = 1 << 28
# A comma or semicolon is treated as sentence punctuation, not as a CSV separator, if its first
# occurrence is followed by a space in at least this fraction of the lines that contain it.
_MIN_PUNCTUATION_FRACTION = 0.8
# A comma or semicolon that looks like punctuation is still a separator if it splits every row
# into the same number of cells, and there are at least this many rows.
_MIN_UNIFORM_ROW_COUNT = 3
# A separator must split at least this fraction of the rows below any leading title lines.
_MIN_SPLIT_ROW_FRACTION = 0.8

_field_limit_lock = threading.Lock()
_active_parser_count = 0
_original_field_limit = 0


class Dialect(NamedTuple):
    separator: str
    quoting: bool


class _SeparatorScore(NamedTuple):
    """A sort key that ranks candidate CSV separators. Earlier fields take precedence."""

    has_requested_column: bool
    has_equal_widths: bool
    is_tab: bool
    is_preferred_in_tie: bool


@contextmanager
def open_csv_reader(lines: Iterable[str], dialect: Dialect) -> Iterator[Iterator[list[str]]]:
    """Provide a strict CSV parser that accepts very long cells. Do not yield inside the block.

    `csv.field_size_limit` is global to the process. It is raised while any thread is in this block,
    and restored when the last one leaves, unless other code has changed it in the meantime.
    """
    global _active_parser_count, _original_field_limit
    separator, quoting = dialect
    if len(separator) > 1 and separator != NO_SEPARATOR:
        lines = (line.replace(separator, _PLACEHOLDER_SEPARATOR) for line in lines)
    with _field_limit_lock:
        if not _active_parser_count:
            _original_field_limit = csv.field_size_limit()
            csv.field_size_limit(max(_original_field_limit, _MAX_CELL_LENGTH))
        _active_parser_count += 1
    try:
        yield csv.reader(
            lines,
            delimiter=separator if len(separator) == 1 else _PLACEHOLDER_SEPARATOR,
            quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
            strict=True,
            skipinitialspace=True,
        )
    finally:
        with _field_limit_lock:
            _active_parser_count -= 1
            if not _active_parser_count and csv.field_size_limit() == _MAX_CELL_LENGTH:
                csv.field_size_limit(_original_field_limit)


def parse_sample_rows(lines: list[str], dialect: Dialect) -> list[list[str]]:
    """Parse up to SAMPLE_ROW_COUNT rows, and stop before a row that is malformed or incomplete."""
    rows: list[list[str]] = []
    with open_csv_reader(lines, dialect) as reader, suppress(csv.Error):
        rows.extend(islice(reader, SAMPLE_ROW_COUNT))
    return rows


def detect_dialect(
    lines: list[str], name: str, options: Options, separators: Iterable[str] = SEPARATORS
) -> Dialect:
    """Return the dialect of `lines`. The options `separator` and `quoting` take precedence."""

    def make_dialect(separator: str) -> Dialect:
        quoting = _detect_quoting(lines, separator) if options.quoting is None else options.quoting
        return Dialect(separator, quoting)

    if options.separator is not None:
        return make_dialect(_SEPARATOR_ALIASES.get(options.separator, options.separator))
    scores = {}
    for separator in separators:
        if any(separator in line for line in lines):
            if score := _score_dialect(lines, make_dialect(separator), options):
                scores[separator] = score
    best_separators = [key for key, score in scores.items() if score == max(scores.values())]
    if len(best_separators) > 1:
        rows = [[line.strip()] for line in lines]
        remedy = f"Set {format_option('separator')} to {' or '.join(map(repr, best_separators))}."
        raise make_ambiguity_error(name, "its separator is ambiguous", rows, remedy)
    return make_dialect(best_separators[0] if best_separators else NO_SEPARATOR)


def _score_dialect(lines: list[str], dialect: Dialect, options: Options) -> _SeparatorScore | None:
    """Return a sort key that ranks how well `dialect.separator` splits `lines` into columns.

    Return None if it is not a plausible separator, such as a comma that is sentence punctuation.
    """
    separator = dialect.separator
    rows = [row for row in parse_sample_rows(lines, dialect) if get_nonempty_cells(row)]
    table_rows = list(dropwhile(lambda row: len(row) == 1, rows))
    if not table_rows:
        return None
    title_count = len(rows) - len(table_rows)
    has_equal_widths = len(set(map(len, table_rows))) == 1
    requested_names = [name for name in get_requested_columns(options) if not name.isdecimal()]
    has_requested_column = any(
        is_same_column_name(cell, name)
        for row in table_rows[:MAX_HEADER_SEARCH_ROWS]
        for cell in row
        for name in requested_names
    )
    is_tab = separator == "\t"
    if has_requested_column or options.has_item_tokens:
        return _SeparatorScore(has_requested_column, has_equal_widths, is_tab, separator == ",")

    line_suffixes = [line.partition(separator)[2] for line in lines if separator in line]
    space_count = sum(suffix.startswith(" ") for suffix in line_suffixes)
    is_punctuation = separator in ",;" and space_count >= _MIN_PUNCTUATION_FRACTION * len(
        line_suffixes
    )
    is_uniform = has_equal_widths and not title_count and len(rows) >= _MIN_UNIFORM_ROW_COUNT
    split_row_count = sum(len(row) > 1 for row in table_rows)
    if (
        (is_punctuation and not is_uniform)
        or title_count > MAX_HEADER_SEARCH_ROWS
        or split_row_count < _MIN_SPLIT_ROW_FRACTION * len(table_rows)
        or (title_count and len(table_rows) == 1)  # Only the last line contains the separator.
    ):
        return None
    return _SeparatorScore(False, has_equal_widths, is_tab, not is_punctuation)


def _detect_quoting(lines: list[str], separator: str) -> bool:
    """Return whether double quotes enclose cells, as opposed to being part of the text.

    Only tab-separated and single-column files are examined, because those are often unquoted.
    """
    if separator not in ("\t", NO_SEPARATOR):
        return len(separator) == 1
    quoted_rows = parse_sample_rows(lines, Dialect(separator, quoting=True))
    unquoted_rows = parse_sample_rows(lines, Dialect(separator, quoting=False))
    if len(quoted_rows) == len(unquoted_rows):
        return quoted_rows != unquoted_rows or separator == NO_SEPARATOR
    if not any("\n" in cell for row in quoted_rows for cell in row):
        return False
    if separator == NO_SEPARATOR:
        # In a single-column file, a CSV writer quotes every cell that contains a comma. An unquoted
        # line with a comma therefore shows that the file does not use CSV quoting.
        return not any(
            "," in line and '"' not in line and row == [line.rstrip("\n")]
            for line, row in zip(lines, quoted_rows, strict=False)
        )
    return len({len(row) for row in unquoted_rows if row}) > 1
