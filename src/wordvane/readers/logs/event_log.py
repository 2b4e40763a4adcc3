"""Grouping of an event log, which has one row per event, into sequences of items.

The rows are written to a temporary Parquet file with their items and groups encoded as integers.
DuckDB then sorts that file, and spills to disk if necessary.
"""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from wordvane.errors import CorpusError, FileError, require_extra, wrap_file_errors
from wordvane.options.conflicts import make_exclusion_error
from wordvane.options.declarations import Options
from wordvane.readers.layout import Column, ReadReport, TableReader, restore_integer
from wordvane.readers.logs.timestamps import build_timestamp_sql
from wordvane.readers.missing_values import MISSING_VALUE_MARKERS
from wordvane.readers.python_objects import Fragment, read_documents
from wordvane.readers.tables.columns import WHOLE_ROW_FORMATS, select_document_columns
from wordvane.readers.token_counter import PartialEncoding, TokenCounter, to_token_spans
from wordvane.runtime.progress import report_progress
from wordvane.runtime.resources import count_available_cpus
from wordvane.runtime.threads import map_in_threads
from wordvane.tokenization.document_types import is_missing

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

GROUP_KEY_SEPARATOR = "\x1f"  # This joins the cells of a multi-column sequence id.

# DuckDB's memory limit is the base amount, plus an amount for each thread.
_BASE_MEMORY_MB = 400
_MEMORY_PER_THREAD_MB = 200
_MAX_THREADS = 8
_CHUNK_SIZE = 1 << 17  # This many rows are written to Parquet, or fetched from DuckDB, at a time.
# A log counts as unordered if at least this fraction of its sequences have a single timestamp.
# The fraction is below 1 because the rows of a large purchase may be recorded over two minutes.
_MIN_TIED_FRACTION = 0.9
_EVENT_SCHEMA = pa.schema({"item": pa.int32(), "sequence": pa.int32(), "time": pa.large_string()})


class EventChunk(NamedTuple):
    """Consecutive rows of an event log, as columns."""

    items: Column
    group_columns: list[Column]
    timestamps: Column | None


class _NormalizedEvents(NamedTuple):
    """The event rows that have every required value, as strings, and counts of skipped rows."""

    items: pa.Array
    groups: pa.Array
    timestamps: pa.Array
    has_integer_items: bool
    skip_counts: Counter[str]


class EventLog(NamedTuple):
    """A DuckDB connection with the view `events(item, sequence, time, file_row_number)`.

    `item` is an index into `item_keys`, and `sequence` is an index into `group_keys`.
    """

    connection: "DuckDBPyConnection"
    item_keys: pa.Array
    group_keys: pa.Array

    def iterate_sequence_chunks(
        self, order_sql: str | None, filter_sql: str = "true"
    ) -> Iterator[pa.Array]:
        """Yield arrays of item lists, with one list per sequence in order of first appearance.

        The events that satisfy `filter_sql` are sorted by `order_sql`, and then by row number.
        """
        sort_keys = ", ".join(filter(None, ["sequence", order_sql, "file_row_number"]))
        rows = self.connection.sql(
            f"SELECT sequence, item FROM events WHERE {filter_sql} ORDER BY {sort_keys}"
        )
        for id_lists in _group_items_by_sequence(rows.to_arrow_reader(_CHUNK_SIZE)):
            yield pa.ListArray.from_arrays(id_lists.offsets, self.item_keys.take(id_lists.values))

    def build_order_sql(self, options: Options) -> str | None:
        """Return the SQL sort key for each sequence's events, or None without a time column."""
        if options.order is None:
            return None
        return build_timestamp_sql(self.connection, options.date_format)


def read_table_events(
    table: TableReader, options: Options, report: ReadReport
) -> Iterator[EventChunk]:
    """Yield chunks of an event log's item, sequence id and timestamp columns.

    The options `column`, `group` and `order` name these columns, respectively.
    """
    if options.cells in WHOLE_ROW_FORMATS:
        raise make_exclusion_error(group=options.group, cells=options.cells)
    layout, column_indices = select_document_columns(table, options, report)
    for items, *group_columns in table.read_columns(column_indices):
        timestamps = group_columns.pop() if layout.order else None
        yield EventChunk(items, group_columns, timestamps)


def read_sequences(
    chunks: Iterable[EventChunk], options: Options, report: ReadReport
) -> Iterator[Fragment]:
    """Yield one document per group of events, such as a session, in order of first appearance.

    Each yielded fragment (a batch of documents) contains only whole documents.
    """
    with open_event_log(chunks, options, report) as log:
        for sequences in log.iterate_sequence_chunks(log.build_order_sql(options)):
            if options.cells == "text":
                texts = (" ".join(map(str, cells)) for cells in sequences.to_pylist())
                yield from read_documents(texts)
            else:
                yield sequences


@contextmanager
def open_event_log(
    chunks: Iterable[EventChunk],
    options: Options,
    report: ReadReport,
    keeps_group_keys: bool = False,
) -> Iterator[EventLog]:
    """Load the event rows in `chunks` into DuckDB, and yield the resulting EventLog.

    To save memory, its `group_keys` (the value, such as a session id, that identifies each
    sequence) is empty unless `keeps_group_keys` is true.
    """
    with require_extra("logs", "Grouping a log"):
        import duckdb

    thread_count = min(options.workers or _MAX_THREADS, count_available_cpus(), _MAX_THREADS)
    with (
        wrap_file_errors("write a temporary file (TMPDIR sets its directory)"),
        tempfile.TemporaryDirectory(prefix="wordvane-") as directory,
    ):
        events_path = Path(directory, "events.parquet")
        item_keys, group_keys = _write_events(chunks, events_path, report, thread_count)
        if not keeps_group_keys:
            group_keys = pa.array([], group_keys.type)
        config: dict[str, Any] = {
            "threads": thread_count,
            "memory_limit": f"{_BASE_MEMORY_MB + _MEMORY_PER_THREAD_MB * thread_count}MB",
            "temp_directory": directory,
            "autoinstall_known_extensions": False,
        }
        try:
            with duckdb.connect(config=config) as connection:
                connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                connection.read_parquet(str(events_path), file_row_number=True).create_view(
                    "events"
                )
                has_ordered_items = options.has_item_tokens and options.order is not None
                if has_ordered_items and _has_tied_timestamps(connection):
                    report.layouts = [{**layout, "tied": True} for layout in report.layouts]
                yield EventLog(connection, item_keys, group_keys)
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise FileError(f"Cannot sort the log in {directory}: {error}") from error


def _has_tied_timestamps(connection: "DuckDBPyConnection") -> bool:
    """Return whether the events of a sequence nearly always share one timestamp, as in a purchase.

    Only the log's first _CHUNK_SIZE rows are examined, and single-event sequences are ignored.
    """
    query = f"""
        SELECT avg((time_count = 1)::INTEGER) FROM (
            SELECT count(DISTINCT time) AS time_count FROM events
            WHERE file_row_number < {_CHUNK_SIZE} GROUP BY sequence HAVING count(*) > 1
        )"""
    (tied_fraction,) = connection.sql(query).fetchall()[0]
    return tied_fraction is not None and tied_fraction >= _MIN_TIED_FRACTION


def _write_events(
    chunks: Iterable[EventChunk], path: Path, report: ReadReport, thread_count: int
) -> tuple[pa.Array, pa.Array]:
    """Write the complete rows to a Parquet file, and return the item keys and group keys by id."""
    from pyarrow import parquet

    item_counter = TokenCounter()
    group_counter = TokenCounter()

    def encode_chunk(
        chunk: EventChunk,
    ) -> tuple[_NormalizedEvents, PartialEncoding, PartialEncoding]:
        events = _normalize_events(chunk)
        item_encoding = item_counter.encode_known_tokens(to_token_spans(events.items))
        group_encoding = group_counter.encode_known_tokens(to_token_spans(events.groups))
        return events, item_encoding, group_encoding

    has_integer_items = True
    row_count = 0
    pending_tables = []
    with parquet.ParquetWriter(
        path, _EVENT_SCHEMA, use_dictionary=False, write_statistics=False, compression="none"
    ) as writer:
        encoded_chunks = map_in_threads(encode_chunk, chunks, thread_count)
        for events, item_encoding, group_encoding in encoded_chunks:
            report.skip_counts.update(events.skip_counts)
            row_count += len(events.items)
            report_progress(None, f"{row_count:,} rows")
            if len(events.items) and not events.has_integer_items:
                has_integer_items = False
            item_ids = item_counter.complete_encoding(item_encoding)
            group_ids = group_counter.complete_encoding(group_encoding)
            pending_tables.append(pa.table([item_ids, group_ids, events.timestamps], _EVENT_SCHEMA))
            if sum(map(len, pending_tables)) >= _CHUNK_SIZE:
                writer.write_table(pa.concat_tables(pending_tables))
                pending_tables = []
        writer.write_table(pa.concat_tables([_EVENT_SCHEMA.empty_table(), *pending_tables]))
    item_keys, _ = item_counter.finalize_counts()
    group_keys, _ = group_counter.finalize_counts()
    return item_keys.cast(pa.int64()) if has_integer_items else item_keys, group_keys


def _normalize_events(chunk: EventChunk) -> _NormalizedEvents:
    """Normalize the columns of `chunk`, and remove the rows that lack a required value.

    Rows without a group (a sequence id) are removed, as grouping them would join unrelated events.
    """
    items, has_integer_items = normalize_column(chunk.items, "NFC")
    group_columns = [normalize_column(column)[0] for column in chunk.group_columns]
    required_columns = [("an item", items), *(("a group", column) for column in group_columns)]
    if chunk.timestamps is None:
        timestamps = pa.nulls(len(items), pa.large_string())
    else:
        timestamps, _ = normalize_column(chunk.timestamps)
        required_columns.append(("a time", timestamps))
    is_complete = np.ones(len(items), bool)
    skip_counts = Counter[str]()
    for description, column in required_columns:
        has_value = pc.binary_length(column).to_numpy() > 0
        skip_counts[f"rows without {description}"] += int((is_complete & ~has_value).sum())
        is_complete &= has_value
    groups = group_columns[0]
    if len(group_columns) > 1:
        separator = pa.scalar(GROUP_KEY_SEPARATOR, pa.large_string())
        groups = pc.binary_join_element_wise(*group_columns, separator)
    if not is_complete.all():
        items, groups, timestamps = (
            array.filter(is_complete) for array in (items, groups, timestamps)
        )
    return _NormalizedEvents(items, groups, timestamps, has_integer_items, skip_counts)


def normalize_column(column: Column, unicode_form: str = "NFKC") -> tuple[pa.Array, bool]:
    """Return the cells as trimmed, Unicode-normalized strings, and whether they were integers.

    Missing values, including markers such as "NULL", become empty strings.
    """
    if isinstance(column, list):
        column, is_integer = _convert_python_cells(column)
    else:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_floating(column.type):  # pandas stores integers with gaps as floats.
            column = pc.if_else(pc.is_nan(column), None, column)
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.int64())
        is_integer = pa.types.is_integer(column.type)
    try:
        strings = column.cast(pa.large_string())
    except pa.ArrowException:
        raise CorpusError(
            f"A selected column has type {column.type}, which cannot be converted to text. Select "
            "a column of strings, numbers or dates, or put each nested value in its own row."
        ) from None
    strings = pc.utf8_trim_whitespace(strings.fill_null(""))
    if not pc.all(pc.string_is_ascii(strings), min_count=0).as_py():
        strings = pc.utf8_normalize(strings, unicode_form)
        strings = pc.replace_substring_regex(strings, "[\xa0\u3000]", " ")
    is_marker = pc.is_in(strings, pa.array(list(MISSING_VALUE_MARKERS), pa.large_string()))
    return pc.if_else(is_marker, "", strings) if is_marker.true_count else strings, is_integer


def _convert_python_cells(cells: list[Any]) -> tuple[pa.Array, bool]:
    """Return `cells` as an Arrow string array, and whether all values were 64-bit integers."""
    if set(map(type, cells)) <= {str, type(None)}:
        return pa.array(cells, pa.string()), all(cell is None for cell in cells)
    cells = [None if is_missing(cell) else restore_integer(cell) for cell in cells]
    is_integer = all(
        cell is None or (type(cell) is int and cell.bit_length() < 64) for cell in cells
    )
    return pa.array(
        [None if cell is None else str(cell) for cell in cells], pa.string()
    ), is_integer


def _group_items_by_sequence(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Array]:
    """Convert (sequence, item) rows that are sorted by sequence to arrays of item lists.

    The last sequence of a batch is held back, because it may continue in the next batch.
    """
    pending_items: list[pa.Array] = []
    previous_sequence_id = -1
    for batch in filter(len, batches):
        sequence_ids = batch.column(0).to_numpy()
        items = batch.column(1)
        if not pending_items:
            previous_sequence_id = sequence_ids[0]
        starts = np.flatnonzero(np.diff(sequence_ids, prepend=previous_sequence_id))
        if len(starts):
            end_offsets = sum(map(len, pending_items)) + starts
            yield _build_list_array([*pending_items, items[: starts[-1]]], end_offsets)
            pending_items = [items[starts[-1] :]]
        else:
            pending_items.append(items)
        previous_sequence_id = sequence_ids[-1]
    if pending_items:
        yield _build_list_array(pending_items, [sum(map(len, pending_items))])


def _build_list_array(value_arrays: list[pa.Array], end_offsets: ArrayLike) -> pa.Array:
    offsets = np.append(0, end_offsets).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.concat_arrays(value_arrays))
