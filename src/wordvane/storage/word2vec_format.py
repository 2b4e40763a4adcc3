"""Readers and writers for word2vec's text and binary formats, GloVe, and fastText's .vec files.

A file has a header line "<word count> <dim>", which GloVe omits, and a record for each word. A
record is the key, a space, and the vector as decimal numbers or as little-endian float32 bytes.
"""

import io
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice, takewhile
from statistics import multimode
from typing import IO, Any

import numpy as np

from wordvane.errors import FormatError
from wordvane.io.file_types import detect_file_type, format_not_vectors_message
from wordvane.io.streams import regroup_chunks
from wordvane.options.value_types import UNLIMITED
from wordvane.runtime.array_types import AnyArray
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.progress import track_items
from wordvane.runtime.threads import map_in_threads
from wordvane.storage.embedding_data import (
    MAX_DIM,
    MAX_RECORD_BYTES,
    EmbeddingData,
    KeyDecoder,
    MatrixBuilder,
    validate_finite_vectors,
)

# A batch of a vector file: the words as undecoded bytes, and a matrix with one row per word.
type RecordBatch = tuple[list[bytes], AnyArray]

_HEADER_PATTERN = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\r\n?|\n|\Z)")
_NUMBER_PATTERN = re.compile(
    rb"(?i)[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
)
_LINE_PATTERN = re.compile(rb"\S[^\n]*")
# This matches a number that plausibly ends a key, as in "Route 9" or "Web 2.0", but not -0.0132.
_NUMBER_IN_KEY_PATTERN = re.compile(rb"\d+(?:\.\d\d?)?")
_CONTROL_CHARACTER_PATTERN = re.compile(rb"[\0-\x08\x0e-\x1f]")
_SAMPLE_LINE_COUNT = 9
_VALUES_PER_WRITE = 1 << 17


def read_vectors(
    chunks: Iterator[bytes], file_name: str, file_size: int, limit: int, encoding: str
) -> EmbeddingData:
    """Read the first `limit` words and vectors of a word2vec, GloVe or .vec file.

    The first of `chunks` must contain any header, and at least one word with its vector.
    """
    head = original_head = next(chunks, b"")
    # A carriage return ends lines only in a file without line feeds. Otherwise it may be in a key.
    if b"\n" not in head.rstrip():
        head = head.replace(b"\r", b"\n")
        chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
    if header := _HEADER_PATTERN.match(head):
        declared_count, dim = map(int, header.groups())
        head = head[header.end() :]
    else:
        declared_count = UNLIMITED
        dim = _infer_text_dim(head)
    if not 0 < dim <= MAX_DIM or not declared_count:
        if file_type := detect_file_type(original_head):
            raise FormatError(format_not_vectors_message(file_name, file_type))
        raise FormatError(
            f"{file_name} contains no word vectors with 1 to {MAX_DIM:,} dimensions. wordvane "
            "reads its own files, word2vec text and binary, GloVe, fastText .vec and .bin, and "
            "the models that gensim saves."
        )

    is_text = not header or _is_text_format(head)
    parse_records = _parse_text_chunks if is_text else _parse_binary_chunks
    words: list[str] = []
    builder = MatrixBuilder(dim, min(declared_count, limit), file_size)
    decoder = KeyDecoder(encoding)
    with closing(parse_records(chain([head], chunks), dim, file_name)) as batches:
        for keys, rows in batches:
            keys = keys[: limit - len(words)]
            rows = rows[: len(keys)]
            if len(words) + len(keys) > declared_count:
                raise FormatError(
                    f"{file_name} contains more than the {declared_count:,} words that its header "
                    "declares."
                )
            batch_words = decoder.decode_keys(keys)
            validate_finite_vectors(batch_words, rows, file_name)
            words += batch_words
            builder.append(rows)
            if len(words) == limit:
                break
    if header and len(words) < min(declared_count, limit):
        raise FormatError(
            f"The header of {file_name} declares {declared_count:,} words, but the file contains "
            f"{len(words):,}. It may be truncated."
        )
    decoder.validate_encoding(words, file_name)
    return EmbeddingData(words, builder.build_matrix())


def detect_dim(head: bytes) -> int:
    """Return the dimension of the vectors that `head` starts with, or 0 for any other content."""
    header = _HEADER_PATTERN.match(head)
    records = head[header.end() :] if header else head
    if header and not _is_text_format(records):
        return int(header[2])
    dim = _infer_text_dim(records)
    return dim if dim > 1 else 0  # One number per line is more likely a list of word counts.


def _infer_text_dim(text: bytes) -> int:
    """Infer the vector dimension as the most common count of numbers that end the first lines.

    A single line is not enough, because its word may end with a number, as in "Route 9".
    """
    lines = list(islice(filter(bytes.strip, io.BytesIO(text)), _SAMPLE_LINE_COUNT))
    lines_with_keys = [line for line in lines if not line[:1].isspace()] or lines
    return min(multimode(map(_count_trailing_numbers, lines_with_keys)), default=0)


def _count_trailing_numbers(text: bytes) -> int:
    """Return how many numeric fields end the first line, not counting its first field."""
    line = _LINE_PATTERN.search(text)
    fields = line[0].split()[1:] if line else []
    return len(list(takewhile(_NUMBER_PATTERN.fullmatch, reversed(fields))))


def _has_vector_component_suffix(key: bytes) -> bool:
    """Return whether the parsed `key` ends with a number such as -0.0132, unlike "Route 9".

    Such a number is probably a vector component, which means that the line has more numbers than
    the file's dimension.
    """
    if not _count_trailing_numbers(key):
        return False
    return not _NUMBER_IN_KEY_PATTERN.fullmatch(key.split()[-1])


def _is_text_format(records: bytes) -> bool:
    """Return whether the records after a header are text instead of binary."""
    # Raw float32 bytes can parse as one or two decimal numbers by chance. With so few numbers, the
    # data counts as text only if it has no ASCII control characters, which binary data almost
    # always contains.
    number_count = _count_trailing_numbers(records)
    if number_count > 2:
        return True
    has_number_or_enough_bytes = number_count > 0 or len(records) > 256
    return has_number_or_enough_bytes and not _CONTROL_CHARACTER_PATTERN.search(records)


def _parse_text_chunks(
    chunks: Iterable[bytes], dim: int, file_name: str
) -> Generator[RecordBatch, None, None]:
    """Regroup `chunks` into whole lines, and parse them in a thread pool."""

    def validate_line_length(partial_line: bytes) -> None:
        if len(partial_line) > MAX_RECORD_BYTES:
            raise FormatError(f"{file_name} has a line of more than {MAX_RECORD_BYTES:,} bytes.")

    line_chunks = regroup_chunks(chunks, [b"\n"], validate_line_length)
    return map_in_threads(partial(_parse_text_records, dim=dim, file_name=file_name), line_chunks)


def _parse_text_records(text: bytes, dim: int, file_name: str) -> RecordBatch:
    """Parse whole lines with Arrow's string kernels, or raise FormatError for an invalid line."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from wordvane.tokenization.arrow_arrays import from_buffers, from_numpy, to_numpy

    def to_bytes_list(strings: pa.Array) -> list[bytes]:
        return strings.view(pa.large_binary()).to_pylist()

    lines = pc.split_pattern(from_buffers(text, np.array([0, len(text)])), "\n").flatten()
    lines = pc.ascii_rtrim_whitespace(lines)
    lines = lines.filter(pc.binary_length(lines).cast(pa.bool_()))
    if not len(lines):
        return [], np.zeros((0, dim), np.float32)
    # Lines are split from the right, because some GloVe keys contain spaces.
    fields = pc.ascii_split_whitespace(lines, max_splits=dim, reverse=True).flatten()
    if len(fields) == len(lines) * (dim + 1):
        key_mask = np.zeros((len(lines), dim + 1), np.uint8)
        key_mask[:, 0] = 1
        is_key = from_numpy(key_mask.ravel()).cast(pa.bool_())
        keys = to_bytes_list(fields.filter(is_key))
        if b"\r" in text and b"\r " in text:  # The search for a single byte is much faster.
            keys = list(map(_restore_carriage_returns, keys, to_bytes_list(lines)))
        keys_with_spaces = [key for key in keys if b" " in key or b"\t" in key]
        if not any(map(_has_vector_component_suffix, keys_with_spaces)):
            if keys_with_spaces:
                keys = [key.lstrip(b" \t") for key in keys]
            with suppress(pa.ArrowInvalid):  # The line with the invalid number is reported below.
                values = to_numpy(fields.filter(pc.invert(is_key)).cast(pa.float32()))
                return keys, values.reshape(-1, dim)
    raise _make_invalid_line_error(to_bytes_list(lines), dim, file_name)


def _restore_carriage_returns(key: bytes, line: bytes) -> bytes:
    """Append the carriage returns that follow `key` in `line`, which splitting has removed."""
    remainder = line[len(key) :]
    return key + b"\r" * (len(remainder) - len(remainder.lstrip(b"\r")))


def _make_invalid_line_error(lines: list[bytes], dim: int, file_name: str) -> FormatError:
    """Return the error for the first of `lines` that is not a key followed by `dim` numbers."""
    line = next((line for line in lines if not _is_valid_record(line, dim)), lines[0])
    key = line.split()[0].decode(errors="backslashreplace")
    return FormatError(
        f"{file_name}: the line of {key!r:.60} ends with {_count_trailing_numbers(line):,} "
        f"numbers, not {dim:,}. Repair or remove that line."
    )


def _is_valid_record(line: bytes, dim: int) -> bool:
    """Return whether `line` is a word followed by exactly `dim` vector components."""
    # A line may have an empty word before its numbers. The dummy character "k" is prepended so that
    # splitting at whitespace always returns a non-empty word as the first field.
    prefixed_key, *numbers = (b"k" + line).rsplit(None, dim)
    is_vector = len(numbers) == dim and all(map(_NUMBER_PATTERN.fullmatch, numbers))
    return is_vector and not _has_vector_component_suffix(prefixed_key[1:])


def _parse_binary_chunks(
    chunks: Iterable[bytes], dim: int, file_name: str
) -> Generator[RecordBatch, None, None]:
    """Parse word2vec's binary format, and yield the words and vectors that each chunk completes."""
    # The pattern captures a word and its vector or, in the third group, the incomplete record at
    # the end of a chunk. The line feed between records is optional: word2vec.c writes it, and
    # gensim does not.
    pattern = re.compile(rb"\n?([^ ]*+) (.{%d})|(.+)" % (4 * dim), re.DOTALL)
    error = FormatError(
        f"{file_name} is truncated, or its vectors do not have the {dim:,} dimensions that its "
        "header declares."
    )
    remainder = b""
    for chunk in chunks:
        records = pattern.findall(remainder + chunk)
        remainder = records.pop()[2] if records and records[-1][2] else b""
        keys = [record[0] for record in records]
        if len(remainder) > MAX_RECORD_BYTES or b"\n" in b"".join(keys):
            raise error
        values = np.frombuffer(b"".join([record[1] for record in records]), "<f4")
        yield keys, values.reshape(-1, dim)
    if remainder.strip():
        raise error


def write_header(file: IO[bytes], matrix: AnyArray) -> None:
    """Write the line with the word count and the dimension."""
    file.write(b"%d %d\n" % matrix.shape)


def write_binary_vectors(file: IO[bytes], keys: list[str], matrix: AnyArray) -> None:
    """Write a complete file in word2vec's binary format."""
    write_header(file, matrix)
    for chunk in _iterate_row_slices(matrix):
        records = zip(keys[chunk], matrix[chunk].astype("<f4", order="C"), strict=True)
        file.write(b"".join([b"%b %b\n" % (key.encode(), row.data) for key, row in records]))


def write_text_records(
    file: IO[bytes], keys: list[str] | None, matrix: AnyArray, separator: str
) -> None:
    """Write a line per row, starting with its key if there are `keys`.

    Each number has the fewest digits that parse back to the same float32.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from wordvane.tokenization.arrow_arrays import from_numpy, to_buffers, to_string_array

    field_separator, line_feed, empty_string = to_string_array([separator, "\n", ""])

    def format_lines(chunk: slice) -> Any:
        rows = matrix[chunk].astype(np.float32, copy=False)
        numbers = from_numpy(rows.ravel()).cast(pa.large_string())
        offsets = from_numpy(np.arange(len(rows) + 1) * rows.shape[1])
        vectors = pc.binary_join(pa.LargeListArray.from_arrays(offsets, numbers), field_separator)
        prefix = [] if keys is None else [to_string_array(keys[chunk]), field_separator]
        # The last argument is the string to join with.
        lines = pc.binary_join_element_wise(*prefix, vectors, line_feed, empty_string)
        return to_buffers(lines)[0]

    for text in map_in_threads(format_lines, _iterate_row_slices(matrix)):
        file.write(text)


def _iterate_row_slices(matrix: AnyArray) -> Iterator[slice]:
    """Yield the slices of rows to write at a time, and report the progress."""
    chunk_size = max(1, _VALUES_PER_WRITE // matrix.shape[1])
    return track_items(list(iterate_slices(len(matrix), chunk_size)))
