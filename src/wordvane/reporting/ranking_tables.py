"""Streaming export of rankings to CSV or Parquet, with one row for each result."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordvane.errors import FormatError, OptionError, WordvaneWarning
from wordvane.io.atomic_writes import is_stream, open_output, validate_output_path
from wordvane.io.streams import PathLike
from wordvane.options.value_types import UNLIMITED, make_integer_type
from wordvane.reporting.key_labels import LabelIndex, LabelSource
from wordvane.reporting.progress_display import show_progress
from wordvane.reporting.summaries import format_count
from wordvane.runtime.option_syntax import format_value
from wordvane.runtime.progress import report_progress, track_step
from wordvane.search.candidates import select_candidate_rows
from wordvane.search.neighbours import Rankings, iterate_all_neighbours, resolve_min_similarity
from wordvane.search.query_types import KeyFilter
from wordvane.vectors.conversion import ModelSource, to_vectors
from wordvane.vectors.queries import Vectors

# Matches a cell that a spreadsheet would evaluate as a formula. Cells that already have
# apostrophes before such a prefix match too, so that the escaping can be reversed.
_FORMULA_PREFIX_REGEX = r"^('*[\s\x00]*[=+\-@＝＋－＠]|'*[\t\r\n])"
_ROW_GROUP_SIZE = 1 << 17

type ColumnsByName = dict[str, Sequence[object]]
type TableWriter = Callable[[pa.Table], None]


class KeyColumn(NamedTuple):
    """A named column of keys, followed by a column of their titles if there are labels."""

    name: str
    keys: Sequence[Any]
    label_index: LabelIndex = LabelIndex({})

    def to_columns(self) -> ColumnsByName:
        is_integer = all(isinstance(key, int) for key in self.keys)
        columns: ColumnsByName = {self.name: self.keys if is_integer else list(map(str, self.keys))}
        if self.label_index:
            titles = self.label_index.labels_by_key
            columns[f"{self.name}_label"] = list(map(titles.get, self.keys))
        return columns


def save_neighbours(
    model: ModelSource,
    path: PathLike,
    topn: int = 10,
    *,
    threshold: float | None = None,
    within: KeyFilter = None,
    exclude: KeyFilter = (),
    labels: LabelSource | None = None,
    progress: bool = True,
) -> int:
    """Write the nearest neighbours of every key to a table, with one row for each neighbour.

    Args:
        model: A `Model`, `Vectors` or the path of either.
        path: A .csv or .parquet file, or "-" for CSV on standard output.
        topn: The maximum number of neighbours of each key.
        threshold: The minimum cosine similarity of a neighbour.
        within: The keys that may be neighbours, or a number of most frequent keys.
        exclude: Keys that may not be neighbours.
        labels: A mapping from keys to titles, or a file for `read_labels`. It adds title columns.
        progress: Whether to show progress on standard error.

    Returns:
        The number of rows written.

    Raises:
        OptionError: `path` has another extension, or `topn` or `threshold` is out of range.
        FileError: `path` cannot be written, or is one of the inputs.

    Example:
        wordvane.save_neighbours("items.wv", "neighbours.csv", topn=3)
    """
    make_integer_type(1, UNLIMITED).validate_value("topn", topn)
    min_similarity = resolve_min_similarity(threshold)
    vectors = to_vectors(model)
    label_index = LabelIndex.from_labels(vectors, labels)
    validate_table_path(path, vectors, label_index.input_paths)
    candidate_rows = select_candidate_rows(vectors, within, exclude)
    rankings = iterate_all_neighbours(vectors, topn, candidate_rows, min_similarity)
    queries = KeyColumn("key", vectors.words, label_index)
    results = KeyColumn("neighbour", vectors.words, label_index)
    return write_rankings(path, rankings, queries, results, "similarity", progress)


def validate_table_path(path: PathLike, vectors: Vectors, input_paths: Iterable[Path]) -> None:
    if Path(path).suffix.lower() not in (".csv", ".parquet") and not is_stream(path):
        raise OptionError(
            f"The output {path} must end with .csv or .parquet, or be - for standard output."
        )
    validate_output_path(path, [*vectors.data.input_paths, *input_paths])


def write_rankings(
    path: PathLike,
    rankings: Iterable[Rankings],
    queries: KeyColumn,
    results: KeyColumn,
    score_name: str,
    progress: bool,
) -> int:
    """Write chunks of `rankings`, which are in the order of `queries`, and return the row count."""
    query_columns = _to_arrow_columns(queries.to_columns())
    result_columns = _to_arrow_columns(results.to_columns())
    schema = pa.schema(
        [
            *((name, column.type) for name, column in query_columns.items()),
            ("rank", pa.int32()),
            *((name, column.type) for name, column in result_columns.items()),
            (score_name, pa.float32()),
        ]
    )
    query_count = row_count = 0
    with show_progress(progress) as renderer:
        with (
            track_step("writing"),
            _open_table_writer(path, schema, query_columns, result_columns) as write_table,
        ):
            for result_rows, scores in rankings:
                # A score of minus infinity pads a ranking that has too few results.
                query_indices, ranks = np.nonzero(scores > -np.inf)
                result_indices = result_rows[query_indices, ranks]
                columns = [
                    *(
                        column.take(query_indices + query_count)
                        for column in query_columns.values()
                    ),
                    ranks + 1,
                    *(column.take(result_indices) for column in result_columns.values()),
                    scores[query_indices, ranks],
                ]
                write_table(pa.table(columns, schema=schema))
                query_count += len(result_rows)
                row_count += len(query_indices)
                report_progress(
                    query_count / len(queries.keys), format_count(query_count, queries.name)
                )
        renderer.write_line(
            f"Wrote {format_count(row_count, 'row')} for {format_count(query_count, queries.name)}"
        )
    return row_count


def write_records(path: PathLike, records: Sequence[Mapping[str, object]]) -> None:
    """Write a row for each record, under the first record's keys. Lists are joined by commas."""

    def format_cell(value: object) -> object:
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    cells: ColumnsByName = {
        name: [format_cell(record.get(name)) for record in records] for name in records[0]
    }
    columns = _to_arrow_columns(cells | KeyColumn("word", cells["word"]).to_columns())
    schema = pa.schema({name: column.type for name, column in columns.items()})
    with _open_table_writer(path, schema, columns) as write_table:
        write_table(pa.table(columns, schema=schema))


@contextmanager
def _open_table_writer(
    path: PathLike, schema: pa.Schema, *text_sources: dict[str, pa.Array]
) -> Iterator[TableWriter]:
    """Yield a function that appends rows to the CSV or Parquet file `path`.

    `text_sources` has the columns of keys and titles from which the caller takes every string cell.
    For CSV, strings that a spreadsheet would evaluate as formulas are escaped once in those
    columns, in place, which is faster than escaping every output row.
    """
    is_csv = Path(path).suffix.lower() != ".parquet"
    formulas = set[str]().union(*map(_escape_formulas, text_sources if is_csv else ()))
    is_ascii = all(
        _is_ascii_column(column) for columns in text_sources for column in columns.values()
    )
    open_writer = _open_csv_writer if is_csv else _open_parquet_writer
    with open_output(path) as file:
        if is_csv and not is_stream(path) and not is_ascii:
            # Without a byte order mark, Excel decodes the file with the local code page.
            file.write("\ufeff".encode())
        with open_writer(file, schema) as write_table:
            yield write_table
    if formulas:
        warnings.warn(
            f"Keys or labels that a spreadsheet would run as formulas ({len(formulas):,}, such as "
            f"{format_value(min(formulas))}) were prefixed with an apostrophe. "
            "To keep them unchanged, write a .parquet file.",
            WordvaneWarning,
            stacklevel=5,
        )


def _to_arrow_columns(columns: ColumnsByName) -> dict[str, pa.Array]:
    def convert_column(cells: Sequence[object]) -> pa.Array:
        is_text = isinstance(next((cell for cell in cells if cell is not None), ""), str)
        return pa.array(cells, pa.large_string() if is_text else None)

    try:
        return {name: convert_column(cells) for name, cells in columns.items()}
    except UnicodeEncodeError as error:
        raise FormatError(
            f"Cannot write {error.object!a:.60} to the output table, because it is not valid "
            "Unicode text. Remove or rename that key or title."
        ) from None


def _is_ascii_column(column: pa.Array) -> bool:
    if column.type != pa.large_string():
        return True
    return bool(pc.all(pc.string_is_ascii(column), min_count=0).as_py())


def _escape_formulas(columns: dict[str, pa.Array]) -> set[str]:
    """Prefix each formula in `columns` with an apostrophe, and return the original formulas."""
    formulas = set[str]()
    for name, column in columns.items():
        if column.type == pa.large_string():
            is_formula = pc.match_substring_regex(column, _FORMULA_PREFIX_REGEX)
            formulas.update(column.filter(is_formula).to_pylist())
            columns[name] = pc.replace_substring_regex(
                column, _FORMULA_PREFIX_REGEX, r"'\1", max_replacements=1
            )
    return formulas


@contextmanager
def _open_csv_writer(file: IO[bytes], schema: pa.Schema) -> Iterator[TableWriter]:
    from pyarrow import csv

    file.write(",".join(schema.names).encode() + b"\n")
    options = csv.WriteOptions(include_header=False)
    yield lambda table: csv.write_csv(table, file, options)


@contextmanager
def _open_parquet_writer(file: IO[bytes], schema: pa.Schema) -> Iterator[TableWriter]:
    """Yield a writer that buffers small tables until they fill a Parquet row group."""
    from pyarrow import parquet

    buffered_tables: list[pa.Table] = []

    def write_table(table: pa.Table) -> None:
        buffered_tables.append(table)
        if sum(map(len, buffered_tables)) >= _ROW_GROUP_SIZE:
            writer.write_table(pa.concat_tables(buffered_tables))
            buffered_tables.clear()

    with parquet.ParquetWriter(file, schema) as writer:
        yield write_table
        if buffered_tables:
            writer.write_table(pa.concat_tables(buffered_tables))
