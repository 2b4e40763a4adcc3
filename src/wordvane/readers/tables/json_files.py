"""Reading of JSON and JSON Lines files as tables."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched, chain, islice
from typing import Any

from wordvane.errors import CorpusError
from wordvane.io.streams import iterate_lines
from wordvane.options.declarations import Options
from wordvane.readers.layout import Column, Layout, TableReader
from wordvane.readers.sources import Source
from wordvane.runtime.option_syntax import format_option

_SAMPLE_ROW_COUNT = 1000  # The columns of the table are the keys that occur in this many rows.
_CHUNK_ROW_COUNT = 4096  # Parsed rows are large Python objects, so a chunk has few of them.
_MAX_FLATTEN_DEPTH = 3  # Objects that are nested up to this depth become columns.
_VALUE_COLUMN_NAME = "(the value)"  # This is the only column of a row that is not a JSON object.
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


def open_json_file(source: Source, options: Options) -> TableReader:
    """Return a reader whose columns are the keys of the file's objects."""
    name = source.name
    rows = map(_flatten_object, _iterate_json_values(source.iterate_text(options.encoding), name))
    first_rows = list(islice(rows, _SAMPLE_ROW_COUNT))
    keys = list(dict.fromkeys(key for row in first_rows for key in row)) or [_VALUE_COLUMN_NAME]

    def read_columns(column_indices: list[int]) -> Iterator[list[Column]]:
        for chunk in batched(enumerate(chain(first_rows, rows), 1), _CHUNK_ROW_COUNT):
            yield [
                [_extract_cell(row, keys[index], name, row_number) for row_number, row in chunk]
                for index in column_indices
            ]

    sample_rows = [[row.get(key) for key in keys] for row in first_rows if row]
    return TableReader(name, Layout("json"), keys, sample_rows, read_columns)


def _flatten_object(value: object, max_depth: int = _MAX_FLATTEN_DEPTH) -> dict[str, Any]:
    """Convert a JSON value to a row. The keys of a nested object become "outer.inner"."""
    if not isinstance(value, dict):
        return {} if value is None else {_VALUE_COLUMN_NAME: value}
    row = {}
    for key, member in value.items():
        if isinstance(member, dict) and max_depth:
            for inner_key, cell in _flatten_object(member, max_depth - 1).items():
                row[f"{key}.{inner_key}"] = cell
        else:
            row[key] = member
    return row


def _extract_cell(row: dict[str, Any], key: str, name: str, row_number: int) -> object:
    """Return the scalar or the flat list under `key`, which may differ in letter case."""
    if key not in row:
        matching_keys = (other_key for other_key in row if other_key.casefold() == key.casefold())
        key = next(matching_keys, _VALUE_COLUMN_NAME)
    cell = row.get(key)
    elements = cell if isinstance(cell, list) else [cell]
    if elements and isinstance(elements[0], dict | list):
        raise CorpusError(
            f"{name}, item {row_number}, contains {cell!r:.40}, which is neither text nor a list "
            f"of tokens. Set {format_option('column')} to another key, or write each of the "
            "nested values as its own row."
        )
    # Remove lone surrogates, which occur where a text was truncated in the middle of an emoji.
    elements = [
        _SURROGATE_PATTERN.sub("", text) if isinstance(text, str) and not text.isascii() else text
        for text in elements
    ]
    return elements if isinstance(cell, list) else elements[0]


def _iterate_json_values(chunks: Iterator[str], name: str) -> Iterator[object]:
    """Yield the value on each line of a JSON Lines file, or the rows of a single JSON value."""
    lines = iterate_lines(chunks)
    first_lines = []
    nonblank_lines = []
    for line in lines:
        first_lines.append(line)
        if line.strip():
            nonblank_lines.append(line)
        if len(nonblank_lines) == 2:
            break
    lines = chain(first_lines, lines)
    if len(nonblank_lines) == 2 and _is_valid_json(nonblank_lines[0]):
        for line_number, line in enumerate(lines, 1):
            yield _parse_json(line, line_number, name)
    else:
        yield from _extract_rows(_parse_json("\n".join(lines), 1, name))


def _is_valid_json(line: str) -> bool:
    with suppress(CorpusError):
        _parse_json(line, 1, "")
        return True
    return False


def _extract_rows(value: object) -> list[Any]:
    """Return the rows of an array, or of an object that wraps a table. Any other value is a row."""
    if not isinstance(value, dict) or not value:
        return value if isinstance(value, list) else [value]
    # pandas writes these two forms for orient="split" and orient="table".
    if {"columns", "data"} <= value.keys() <= {"columns", "data", "index"}:
        with suppress(TypeError, ValueError):
            return [
                dict(zip(map(str, value["columns"]), row, strict=True)) for row in value["data"]
            ]
    if value.keys() == {"schema", "data"} and isinstance(value["data"], list):
        return value["data"]

    members = list(value.values())
    if len(members) > 1 and all(
        isinstance(member, dict) and member.keys() == members[0].keys() for member in members
    ):
        if not all(map(str.isdecimal, members[0])):
            return members  # The object maps ids to records.
        # The object maps each column name to {row number: cell}, as pandas writes by default.
        value = {key: list(column.values()) for key, column in value.items()}

    fields = _flatten_object(value)
    arrays = {key: field for key, field in fields.items() if isinstance(field, list) and field}
    if len(arrays) == len(fields) > 1 and len(set(map(len, arrays.values()))) == 1:
        # All fields are arrays of one length, so they are the columns.
        return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]
    record_arrays = {
        key: array for key, array in arrays.items() if isinstance(array[0], dict | list)
    }
    if len(record_arrays) > 1:
        # The JSON object has several arrays of records. Wrap each record as {array name: record},
        # so that the `column` option can select one of the arrays by name.
        return [{key: record} for key, array in record_arrays.items() for record in array]
    if record_arrays:
        return record_arrays.popitem()[1]
    if len(arrays) == 1 and not any(isinstance(field, str) for field in fields.values()):
        return arrays.popitem()[1]  # No other field can be the text.
    return [value]


def _parse_json(text: str, first_line_number: int, name: str) -> object:
    try:
        # A byte-order mark can start any line of concatenated files.
        return json.loads(text.lstrip("\ufeff"), strict=False) if text.strip() else None
    except (ValueError, RecursionError) as error:
        line_number = first_line_number + getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", "nested too deeply")
        raise CorpusError(
            f"{name}, line {line_number}, is not valid JSON ({reason}). The file must contain "
            "either one JSON value, or one complete value on each line."
        ) from None
