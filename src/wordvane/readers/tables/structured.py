"""Reading of the tables that store their cells separately: workbooks, Parquet and data frames."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from wordvane.errors import CorpusError
from wordvane.options.declarations import Options
from wordvane.readers.layout import (
    Column,
    Layout,
    ReadReport,
    Row,
    TableReader,
    get_nonempty_cells,
    restore_integer,
    to_cell_list,
)
from wordvane.readers.sources import Source
from wordvane.readers.tables.header_detection import create_table_reader
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.option_syntax import format_option

_SAMPLE_ROW_COUNT = 1000  # The header and the columns are inferred from this many rows.
_CHUNK_ROW_COUNT = 1 << 16  # Large chunks amortize the cost of each call into Arrow or pandas.


def open_workbook(source: Source, options: Options, report: ReadReport) -> TableReader:
    """Load the worksheet that `options.sheet` names, or else the only one that has data."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(source.stream.read()))
        requested_names = [name for name in workbook.sheet_names if options.sheet in (None, name)]
        sheets = {
            name: sheet
            for name in requested_names
            if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=False)).height
        }
    except CalamineError as error:
        raise CorpusError(
            f"{source.name} is not a valid workbook ({error}). Save it again."
        ) from None
    if len(sheets) != 1:
        name_filter = "" if options.sheet is None else f" named {options.sheet!r}"
        choices = ", ".join(map(repr, sheets or workbook.sheet_names))
        raise CorpusError(
            f"{source.name} has {len(sheets)} non-empty sheets{name_filter}. "
            f"Set {format_option('sheet')} to one of {choices}."
        )
    sheet_name, sheet = sheets.popitem()
    rows = [
        [str(restore_integer(cell)) for cell in row]
        for row in sheet.to_python(skip_empty_area=True)
    ]
    layout = Layout("workbook", sheet_name)
    table = create_table_reader(rows[:_SAMPLE_ROW_COUNT], source.name, layout, options)
    skip_rows = table.layout.skip_rows or 0
    title_rows = [row for row in rows[:skip_rows] if get_nonempty_cells(row)]
    report.skip_counts["rows above the data"] += len(title_rows)
    data_rows = rows[skip_rows + bool(table.layout.header) :]

    def read_columns(column_indices: list[int]) -> Iterator[list[Column]]:
        yield [[row[index] for row in data_rows] for index in column_indices] or [data_rows]

    return replace(table, read_columns=read_columns)


def open_parquet(source: Source) -> TableReader:
    from pyarrow import parquet

    def read_batches(names: list[str] | None, row_count: int) -> Iterator[pa.RecordBatch]:
        try:
            file = parquet.ParquetFile(source.stream, buffer_size=1 << 20, pre_buffer=False)
            if file.metadata.num_rows:
                yield from file.iter_batches(row_count, columns=names, use_threads=False)
            else:
                yield file.read()  # An empty table still provides the schema.
        except pa.ArrowException as error:
            raise CorpusError(f"{source.name} is not a valid Parquet file: {error}") from error

    sample = next(read_batches(None, _SAMPLE_ROW_COUNT))
    column_names = sample.schema.names

    def read_columns(column_indices: list[int]) -> Iterator[list[Column]]:
        names = [column_names[index] for index in column_indices]
        for batch in read_batches(list(dict.fromkeys(names)), _CHUNK_ROW_COUNT):
            yield [batch.column(name) for name in names]

    sample_rows = _to_sample_rows(sample.columns)
    return TableReader(source.name, Layout("parquet"), column_names, sample_rows, read_columns)


def open_data_frame(frame: Any) -> TableReader:
    """Return the reader of a pandas or Polars data frame, or of an Arrow table."""
    if not hasattr(frame, "__len__"):
        raise CorpusError(
            f"The rows of a {type(frame).__name__} have not been computed yet. Call its collect "
            "method, or pass the path of its file."
        )
    labels = list(getattr(frame, "column_names", None) or frame.columns)

    def read_column(index: int, rows: slice) -> Column:
        series = frame[labels[index]]
        cells = getattr(series, "iloc", series)[rows]
        try:
            cells = cells.to_arrow() if hasattr(cells, "to_arrow") else cells
            return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else pa.array(cells)
        except (pa.ArrowException, UnicodeError):  # The column has Python objects of mixed types.
            return list(cells)

    def read_columns(column_indices: list[int]) -> Iterator[list[Column]]:
        for rows in iterate_slices(len(frame), _CHUNK_ROW_COUNT):
            yield [read_column(index, rows) for index in column_indices]

    sample = [read_column(index, slice(0, _SAMPLE_ROW_COUNT)) for index in range(len(labels))]
    names = list(map(str, labels))
    return TableReader("The table", Layout("frame"), names, _to_sample_rows(sample), read_columns)


def _to_sample_rows(columns: list[Column]) -> list[Row]:
    """Transpose `columns`. Timestamps become integers, as `datetime` cannot hold nanoseconds."""
    cell_lists = []
    for column in columns:
        if not isinstance(column, list) and pa.types.is_timestamp(column.type):
            column = column.cast(pa.int64())
        cell_lists.append(to_cell_list(column))
    return list(zip(*cell_lists, strict=True))
