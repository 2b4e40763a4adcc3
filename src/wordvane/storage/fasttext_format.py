"""Reader and writer for fastText's .bin models.

A file has a signature (magic number and version), the training options, the vocabulary, the input
matrix (a row per word, then a row per n-gram bucket) and the output matrix. Files from the first
fastText releases have neither the signature nor the fields for pruning and quantization.
"""

import re
import struct
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import IO, Any

import numpy as np

from wordvane.errors import FormatError
from wordvane.options.value_types import UNLIMITED
from wordvane.runtime.array_types import AnyArray, Float32Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.storage.embedding_data import (
    MAX_DIM,
    MAX_RECORD_BYTES,
    VALUES_PER_CHUNK,
    EmbeddingData,
    KeyDecoder,
    MatrixBuilder,
    validate_finite_vectors,
)
from wordvane.tokenization.ngrams import SubwordTable

# The fields of a fastText file's header by name: its training options and its vocabulary sizes.
type FastTextHeader = dict[str, Any]

MAX_NGRAM_LENGTH = 100
END_OF_LINE_TOKEN = b"</s>"  # fastText gives this word no n-grams.

_MAGIC_BYTES = struct.pack("<i", 793712314)
_SIGNATURE_SIZE = 8
_FORMAT_VERSION = 12
_SUPERVISED_MODEL_TYPE = 3
_OPTION_NAMES = (
    "dim", "ws", "epoch", "min_count", "neg", "word_ngrams", "loss", "model", "bucket", "minn",
    "maxn", "lr_update_rate", "t",
)  # fmt: skip
_SIZE_NAMES = ("entry_count", "word_count", "label_count", "tokens")
_HEADER_STRUCT = struct.Struct("<12id3iq")
# An entry is a null-terminated word, its int64 count, and a byte that marks it as word or label.
_VOCABULARY_ENTRY_PATTERN = re.compile(rb"([^\0]*+)\0(.{8}).", re.DOTALL)


class _BinaryReader:
    """Reads consecutive fields from an iterator of byte chunks."""

    def __init__(self, chunks: Iterator[bytes], file_name: str, file_size: int) -> None:
        self._chunks = chunks
        self._file_name = file_name
        self._file_size = file_size
        self._buffer = b""
        self._offset = 0

    def _fill_buffer(self) -> None:
        """Append the next chunk to the unread part of the buffer."""
        chunk = next(self._chunks, None)
        if chunk is None or len(self._buffer) - self._offset > MAX_RECORD_BYTES:
            raise FormatError(f"{self._file_name} is a truncated or corrupt fastText model.")
        self._buffer = self._buffer[self._offset :] + chunk
        self._offset = 0

    def read_bytes(self, size: int) -> bytes:
        while len(self._buffer) - self._offset < size:
            self._fill_buffer()
        self._offset += size
        return self._buffer[self._offset - size : self._offset]

    def read_struct(self, format: str) -> tuple[int, ...]:
        return struct.unpack(format, self.read_bytes(struct.calcsize(format)))

    def read_matrix(self, row_count: int, dim: int) -> Float32Array:
        builder = MatrixBuilder(dim, row_count, self._file_size)
        for chunk in iterate_slices(row_count, max(1, VALUES_PER_CHUNK // dim)):
            data = self.read_bytes(4 * dim * (chunk.stop - chunk.start))
            builder.append(np.frombuffer(data, "<f4").reshape(-1, dim))
        return builder.build_matrix()

    def read_vocabulary_entry(self) -> tuple[bytes, int]:
        """Return the next word and its count."""
        while not (match := _VOCABULARY_ENTRY_PATTERN.match(self._buffer, self._offset)):
            self._fill_buffer()
        self._offset = match.end()
        return match[1], int.from_bytes(match[2], "little", signed=True)


def is_fasttext_model(head: bytes) -> bool:
    """Return whether the first bytes of a file are those of a fastText model."""
    return head.startswith(_MAGIC_BYTES) or detect_dim(head) > 0


def detect_dim(head: bytes) -> int:
    """Return the dimension if `head` starts with a plausible fastText header, and otherwise 0."""
    offset = _SIGNATURE_SIZE if head.startswith(_MAGIC_BYTES) else 0
    if len(head) < offset + _HEADER_STRUCT.size:
        return 0
    header = _parse_header(head, offset)
    has_valid_enums = 1 <= header["loss"] <= 4 and 1 <= header["model"] <= _SUPERVISED_MODEL_TYPE
    return header["dim"] if has_valid_enums and _has_consistent_sizes(header) else 0


def _parse_header(data: bytes, offset: int = 0) -> FastTextHeader:
    values = _HEADER_STRUCT.unpack_from(data, offset)
    return dict(zip(_OPTION_NAMES + _SIZE_NAMES, values, strict=True))


def _has_consistent_sizes(header: FastTextHeader) -> bool:
    entry_count = header["word_count"] + header["label_count"]
    return 0 < header["dim"] <= MAX_DIM and header["entry_count"] == entry_count


def read_vectors(
    chunks: Iterator[bytes], file_name: str, file_size: int, limit: int, encoding: str
) -> EmbeddingData:
    """Read the first `limit` words with their vectors, and all n-gram buckets."""
    return _read_input_layer(chunks, file_name, file_size, limit, encoding)[0]


def read_full_model(
    chunks: Iterator[bytes], file_name: str, file_size: int, encoding: str
) -> tuple[EmbeddingData, FastTextHeader, Float32Array | None]:
    """Return the vectors, the header, and the output matrix, which is None for a classifier."""
    data, header, reader = _read_input_layer(chunks, file_name, file_size, UNLIMITED, encoding)
    if header["model"] == _SUPERVISED_MODEL_TYPE:
        return data, header, None
    if header["has_signature"]:
        reader.read_bytes(1)  # This flag says whether the output matrix is quantized.
    if reader.read_struct("<2q") != data.matrix.shape:
        raise FormatError(f"{file_name} is a fastText model with a corrupt output layer.")
    outputs = reader.read_matrix(len(data.words), header["dim"])
    validate_finite_vectors(data.words, outputs, file_name)
    return data, header, outputs


def _read_input_layer(
    chunks: Iterator[bytes], file_name: str, file_size: int, limit: int, encoding: str
) -> tuple[EmbeddingData, FastTextHeader, _BinaryReader]:
    """Read a fastText model's header, vocabulary and input matrix.

    Return the word vectors, the header, and a reader that is positioned after the input matrix.
    """
    head = next(chunks, b"")
    reader = _BinaryReader(chain([head], chunks), file_name, file_size)
    has_signature = head.startswith(_MAGIC_BYTES)
    version = reader.read_struct("<4xi")[0] if has_signature else 0
    header = _parse_header(reader.read_bytes(_HEADER_STRUCT.size))
    header["has_signature"] = has_signature
    is_pruned = has_signature and reader.read_struct("<q")[0] >= 0
    if version > _FORMAT_VERSION:
        raise FormatError(
            f"{file_name} has fastText's format version {version}, but wordvane only reads up to "
            f"version {_FORMAT_VERSION}."
        )
    header_error = FormatError(f"{file_name} is a fastText model with a corrupt header.")
    word_count = header["word_count"]
    if not _has_consistent_sizes(header) or not 0 < word_count <= header["entry_count"]:
        raise header_error

    entries = [reader.read_vocabulary_entry() for _ in range(header["entry_count"])]
    if is_pruned or (has_signature and reader.read_bytes(1) != b"\0"):
        raise FormatError(
            f"{file_name} is a quantized fastText model, which is not supported. Use the .bin or "
            ".vec file of the unquantized model."
        )
    spellings, counts = zip(*entries[: min(word_count, limit)], strict=True)
    decoder = KeyDecoder(encoding)
    words = decoder.decode_keys(spellings)
    decoder.validate_encoding(words, file_name)

    bucket_count = header["bucket"]
    shape = reader.read_struct("<2q")
    is_expected_shape = bucket_count >= 0 and shape == (word_count + bucket_count, header["dim"])
    if not is_expected_shape or header["maxn"] > MAX_NGRAM_LENGTH:
        raise header_error
    inputs = reader.read_matrix(*shape)
    matrix = inputs[: len(words)]
    subwords = None
    # Before version 12, classifiers ignored the n-gram options that their header records.
    ignores_ngrams = version < 12 and header["model"] == _SUPERVISED_MODEL_TYPE
    if bucket_count and header["maxn"] > 0 and not ignores_ngrams:
        subwords = SubwordTable(
            header["minn"], header["maxn"], cjk_width=1, matrix=inputs, buckets=bucket_count
        )
        with np.errstate(all="ignore"):
            matrix = subwords.compose_vectors(spellings, np.arange(len(words)))
        if END_OF_LINE_TOKEN in spellings:
            row = spellings.index(END_OF_LINE_TOKEN)
            matrix[row] = inputs[row]
    validate_finite_vectors(words, matrix, file_name)
    data = EmbeddingData(
        words, matrix, np.maximum(counts, 0), subwords=subwords, is_partial=limit < word_count
    )
    return data, header, reader


def write_model(
    file: IO[bytes],
    options: Mapping[str, float],
    entries: list[tuple[bytes, int]],
    word_inputs: AnyArray,
    bucket_inputs: AnyArray,
    outputs: AnyArray,
) -> None:
    """Write an unsupervised model. `entries` are (word, count) pairs.

    `options` has the keys in _OPTION_NAMES, and the corpus size as "tokens".
    """
    header = {**options, "entry_count": len(entries), "word_count": len(entries), "label_count": 0}
    file.write(_MAGIC_BYTES + struct.pack("<i", _FORMAT_VERSION))
    file.write(_HEADER_STRUCT.pack(*(header[name] for name in _OPTION_NAMES + _SIZE_NAMES)))
    file.write(struct.pack("<q", -1))  # A pruning index of size -1 marks an unpruned model.
    file.write(b"".join(spelling + struct.pack("<xqx", count) for spelling, count in entries))
    for matrices in [word_inputs, bucket_inputs], [outputs]:
        # Each layer starts with a zero byte, which means unquantized, and its shape.
        file.write(struct.pack("<x2q", sum(map(len, matrices)), word_inputs.shape[1]))
        file.writelines(np.ascontiguousarray(matrix, "<f4").ravel().data for matrix in matrices)
