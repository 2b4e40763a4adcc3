"""The types that all readers share: parsing settings, open files, and the report of a read."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from wordvane.errors import CorpusError

if TYPE_CHECKING:
    import pyarrow as pa

type Row = Sequence[object]
type Column = pa.Array | list[Any]

# An error message previews at most this many rows, and this many cells of each.
_MAX_PREVIEW_ROWS = 3
_MAX_PREVIEW_CELLS = 12


@dataclass(frozen=True)
class Layout:
    """The parsing settings, given or detected, with which one file or data frame was read.

    Each field holds the value of the option of the same name, such as the format (`kind`) or the
    cell delimiter (`separator`), or None if that option does not apply to the input.
    """

    kind: str
    sheet: str | None = None
    separator: str | None = None
    quoting: bool | None = None
    skip_rows: int | None = None
    header: bool | None = None
    column: str | None = None
    cells: str | None = None
    group: str | None = None
    order: str | None = None

    def to_record(self) -> dict[str, Any]:
        """Return the fields that are not None as a dict, for storage in model and corpus files."""
        values = {
            "kind": self.kind,
            "sheet": self.sheet,
            "separator": self.separator,
            "quoting": self.quoting,
            "skip_rows": self.skip_rows,
            "header": self.header,
            "column": self.column,
            "cells": self.cells,
            "group": self.group,
            "order": self.order,
        }
        return {key: value for key, value in values.items() if value is not None}


@dataclass
class ReadReport:
    """The distinct parsing settings of a corpus's files, and the skipped row counts by reason."""

    layouts: list[dict[str, Any]] = field(default_factory=list)
    skip_counts: Counter[str] = field(default_factory=Counter)

    def add_layout(self, layout: dict[str, Any]) -> None:
        """Record the parsing settings of one file, unless an earlier file had the same ones."""
        if layout not in self.layouts:
            self.layouts.append(layout)

    def to_record(self) -> dict[str, Any]:
        """Return the files' parsing settings and the positive skipped row counts as a dict."""
        skipped = {reason: count for reason, count in sorted(self.skip_counts.items()) if count > 0}
        return {"layouts": self.layouts, "skipped": skipped}

    @property
    def source_kinds(self) -> list[str]:
        """The input format, such as "csv" or "text", of each recorded set of parsing settings."""
        return [layout["kind"] for layout in self.layouts]


@dataclass(frozen=True)
class TextReader:
    """An open file that is not a table. `chunks` yields its text, with one document per line."""

    source_name: str
    layout: Layout
    chunks: Iterator[str]


@dataclass(frozen=True)
class TableReader:
    """An open table of any format, in which no column has been selected yet.

    `sample_rows` are its first non-empty data rows. `read_columns(indices)` yields all data rows in
    chunks, each as a list of the requested columns. For empty `indices`, each chunk is one column
    whose values are whole rows.
    """

    source_name: str
    layout: Layout
    column_names: list[str]
    sample_rows: Sequence[Row]
    read_columns: Callable[[list[int]], Iterator[list[Column]]]

    def get_sample_values(self, column_index: int) -> list[object]:
        """Return the non-empty cells of one column of `sample_rows`."""
        cells = (row[column_index] for row in self.sample_rows if column_index < len(row))
        return [cell for cell in cells if _is_nonempty_cell(cell)]

    def make_ambiguity_error(self, problem: str, remedy: str) -> CorpusError:
        """Return the error that this table can be read in several ways, with its first rows."""
        header_rows = [self.column_names] if self.layout.header else []
        rows = [*header_rows, *self.sample_rows]
        return make_ambiguity_error(self.source_name, problem, rows, remedy)


type SourceReader = TextReader | TableReader


def _is_nonempty_cell(cell: object) -> bool:
    """Return whether `cell` is neither blank, None nor NaN."""
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None and cell == cell


def restore_integer(cell: object) -> object:
    """Convert 42.0 to 42. Workbooks, and pandas columns with gaps, store integers as floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def get_nonempty_cells(row: Iterable[str]) -> list[str]:
    """Return the cells that are not blank, without their leading and trailing whitespace."""
    return [cell for cell in map(str.strip, row) if cell]


def to_cell_list(column: Column) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


def make_ambiguity_error(name: str, problem: str, rows: Sequence[Row], remedy: str) -> CorpusError:
    """Return the error for a table that can be read in several ways, with a preview of `rows`."""
    preview = "; ".join(map(_format_row_preview, rows[:_MAX_PREVIEW_ROWS])) or "empty"
    return CorpusError(f"{name}: {problem}. Its first rows read as {preview}. {remedy}")


def _format_row_preview(row: Row) -> str:
    cells = [f"{cell!s:.30}" for cell in row[:_MAX_PREVIEW_CELLS]]
    if len(row) > _MAX_PREVIEW_CELLS:
        cells.append("...")
    return f"[{' | '.join(cells)}]"
