"""The in-memory form of a vector file, and helpers that the readers of all formats share."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from wordvane.errors import FormatError, WordvaneWarning
from wordvane.io.streams import EURO_ERROR_HANDLER, resolve_encoding
from wordvane.options.value_types import UNLIMITED
from wordvane.runtime.array_types import AnyArray, Float32Array, UInt32Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.progress import report_progress
from wordvane.tokenization.ngrams import SubwordTable
from wordvane.tokenization.tokenizer import Tokenizer, filter_entries_by_words

type Key = str | int

MAX_DIM = 100_000
MAX_RECORD_BYTES = 1 << 24  # A record is one word with its vector.
# The number of matrix elements to process at a time. A fixed number of rows would use too much
# memory, because a row can have up to MAX_DIM elements.
VALUES_PER_CHUNK = 1 << 18

# The reasons of a UnicodeDecodeError for bytes that end in the middle of a character.
_TRUNCATED_CHARACTER_REASONS = ("unexpected end of data", "incomplete multibyte sequence")


@dataclass(frozen=True, eq=False)
class EmbeddingData:
    """Words and their vectors, with everything else that a vector file can store."""

    words: list[Any]  # The words are all strings or all integers.
    matrix: AnyArray  # One float32 or float16 row per word.
    counts: AnyArray | None = None
    tokenizer: Tokenizer | None = None
    subwords: SubwordTable | None = None
    # JSON-compatible facts about the model, such as its source. `Vectors.about` exposes them.
    metadata: dict[str, Any] = field(default_factory=dict)
    input_paths: Sequence[Path] = ()  # The files that the data was read from or trained on.
    is_partial: bool = False  # Whether trailing words of the vocabulary were dropped.
    # True if these are new vectors computed from `input_paths`, and False if they are the same or
    # an updated version of the vectors in one of those files.
    is_derived: bool = False

    def select_rows(self, rows: slice | AnyArray) -> "EmbeddingData":
        words = self.words[rows] if isinstance(rows, slice) else [self.words[row] for row in rows]
        counts = None if self.counts is None else self.counts[rows]
        return replace(self, words=words, matrix=self.matrix[rows], counts=counts)

    def limit_rows(self, row_count: int | None) -> "EmbeddingData":
        """Return the first `row_count` rows, or all rows if it is None."""
        if row_count is None or row_count >= len(self.words):
            return self
        return replace(self.select_rows(slice(row_count)), is_partial=True)

    def prune_for_export(self) -> "EmbeddingData":
        """Return a copy without the n-grams, phrases and dictionary entries unused by `words`.

        They would reveal tokens of the training corpus that are not in the exported vocabulary.
        """
        tokenizer = self.tokenizer
        subwords = self.subwords
        if subwords and self.is_partial:
            subwords = subwords.restrict_to_words(self.words)
        if tokenizer:
            tokenizer = tokenizer.restrict_to_words(self.words)
            needed_words = [*self.words, *(word for pair in tokenizer.phrases for word in pair)]
            dictionary = filter_entries_by_words(tokenizer.dictionary, needed_words)
            # Stop words must be stored only for a model with phrases or character n-grams. Any
            # other model skips a stop word anyway, because it is not in the vocabulary.
            needs_stop_words = not self.is_partial and (tokenizer.phrases or subwords)
            stop_words = tokenizer.stop_words if needs_stop_words else ()
            tokenizer = replace(tokenizer, dictionary=dictionary, stop_words=stop_words)
        return replace(self, tokenizer=tokenizer, subwords=subwords)

    def drop_duplicates(self, source_name: str) -> "EmbeddingData":
        """Keep only the first row of each word, and warn if any word is repeated."""
        if len(set(self.words)) == len(self.words):
            return self
        first_rows: dict[Key, int] = {}
        duplicates = []
        for row, word in enumerate(self.words):
            if first_rows.setdefault(word, row) != row:
                duplicates.append(word)
        warnings.warn(
            f"{source_name} repeats {len(duplicates):,} of its words, such as "
            f"{duplicates[0]!r:.60}. The first vector of each word is kept.",
            WordvaneWarning,
            stacklevel=4,
        )
        return self.select_rows(np.fromiter(first_rows.values(), np.int64))


def estimate_zipf_counts(
    word_count: int,
    top_count: float = 1.0,
    rank_offset: float = 0.0,
    dtype: type[np.floating[Any]] = np.float64,
) -> AnyArray:
    """Return the counts `top_count / (rank + rank_offset)` for the ranks 1 to `word_count`.

    This is Zipf's law. It replaces the counts of a file that has none, because such files list
    their words by descending frequency.
    """
    return top_count / (np.arange(1, word_count + 1, dtype=dtype) + rank_offset)


def validate_finite_vectors(words: Sequence[object], matrix: AnyArray, error_prefix: str) -> None:
    """Raise FormatError for the first word whose row of `matrix` contains NaN or infinity."""
    for chunk in iterate_slices(len(matrix), max(1, VALUES_PER_CHUNK // matrix.shape[1])):
        is_finite = np.isfinite(matrix[chunk])
        if not is_finite.all():
            word = words[chunk.start + int(is_finite.all(axis=1).argmin())]
            raise FormatError(
                f"{error_prefix}: the vector of {word!r:.60} contains NaN or infinity. Remove or "
                "repair that vector."
            )


def compute_row_checksums(matrix: AnyArray) -> UInt32Array:
    """Return a 32-bit hash of each row, with which edited rows can be detected later."""
    rows: Any = np.ascontiguousarray(matrix, np.float32)
    return np.fromiter(map(xxhash.xxh32_intdigest, rows), np.uint32, len(rows))


class KeyDecoder:
    """Decodes the words of a vector file, and detects a wrong encoding.

    Invalid bytes become backslash escapes, so words that another tool truncated in the middle of
    a character stay distinct.
    """

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._codec_name = resolve_encoding(encoding).codec_info.name
        self._undecodable_keys: list[bytes] = []

    def decode_keys(self, keys: Sequence[bytes]) -> list[str]:
        try:
            return [key.decode(self._codec_name) for key in keys]
        except UnicodeDecodeError:
            return list(map(self._decode_key, keys))

    def _decode_key(self, key: bytes) -> str:
        try:
            return key.decode(self._codec_name, EURO_ERROR_HANDLER)
        except UnicodeDecodeError as error:
            if error.reason not in _TRUNCATED_CHARACTER_REASONS:
                self._undecodable_keys.append(key)
            return key.decode(self._codec_name, "backslashreplace")

    def validate_encoding(self, words: list[str], file_name: str) -> None:
        """Raise FormatError if the file's words appear to be decoded with the wrong encoding.

        That is so if the undecodable words exceed 1% of all words and outnumber the non-ASCII words
        that were decoded. A few failures are accepted, because published files have some invalid
        bytes.
        """
        failure_count = len(self._undecodable_keys)
        if failure_count <= len(words) // 100:
            return
        decoded_count = sum(not word.isascii() and "\\x" not in word for word in words)
        if failure_count > decoded_count:
            raise FormatError(
                f"{file_name} has {failure_count:,} keys that are not valid {self._encoding}, such "
                f"as {self._undecodable_keys[0]!r:.60}. Set {format_option('encoding')} to the "
                "file's encoding, such as gbk, big5 or windows-1252."
            )


class MatrixBuilder:
    """Builds a float32 matrix from batches of rows, and reports the progress.

    `max_row_count` may come from a corrupt header. It therefore only caps the allocation, which
    starts at `file_size` bytes (enough for an uncompressed file) and grows as rows arrive.
    """

    def __init__(self, dim: int, max_row_count: int, file_size: int) -> None:
        self._max_row_count = max_row_count
        self._row_count = 0
        capacity = min(max_row_count, file_size // (4 * dim) + 1)
        self._matrix = np.empty((capacity, dim), np.float32)

    def append(self, rows: AnyArray) -> None:
        row_count = self._row_count + len(rows)
        if row_count > len(self._matrix):
            self._resize_matrix(min(self._max_row_count, row_count * 5 // 4))
        self._matrix[self._row_count : row_count] = rows
        self._row_count = row_count
        fraction = row_count / self._max_row_count if self._max_row_count < UNLIMITED else None
        report_progress(fraction, f"{row_count:,} vectors")

    def build_matrix(self) -> Float32Array:
        """Release the unused capacity and return the matrix."""
        self._resize_matrix(self._row_count)
        return self._matrix

    def _resize_matrix(self, row_count: int) -> None:
        self._matrix.resize((row_count, self._matrix.shape[1]), refcheck=False)
