"""The streaming encoder that assigns an id to each distinct token and counts its occurrences.

All corpora pass through `TokenCounter`: text, token lists, event logs and gensim's sentences.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wordvane.errors import CorpusError
from wordvane.kernels.token_table import (
    PADDING_BYTES,
    UNKNOWN_ID,
    TokenTable,
    count_token_ids,
    intern_tokens,
    look_up_tokens,
    rehash_tokens,
    split_at_ascii_whitespace,
)
from wordvane.runtime.array_types import AnyArray, Int32Array, Int64Array, UInt8Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.threads import map_in_threads
from wordvane.tokenization import arrow_arrays
from wordvane.tokenization.document_types import flatten_token_lists, transform_han_tokens
from wordvane.tokenization.tokenizer import Tokenizer

MAX_DISTINCT_TOKENS = 1 << 30
# The number of tokens that are inserted into the hash table at a time. Before each such chunk, the
# table is grown enough to hold them even if all are new.
_INSERT_CHUNK_SIZE = 1 << 16
_MAX_SNAPSHOT_BUCKET_COUNT = 1 << 21


class TokenSpans(NamedTuple):
    """Tokens as byte ranges in the UTF-8 buffer `data`. A negative length marks a document end."""

    data: UInt8Array
    starts: Int64Array
    ends: Int64Array


class PartialEncoding(NamedTuple):
    """The token ids of a block of text, in which tokens that have no id yet are UNKNOWN_ID.

    `unknown_indices` are the indices of those tokens in `ids`, and `unknown_spans` their bytes.
    """

    ids: Int32Array
    unknown_indices: Int64Array
    unknown_spans: TokenSpans


def find_token_spans(tokenizer: Tokenizer, block: str | pa.Array) -> TokenSpans:
    """Return the tokens of `block`: text with one document per line, or an array of token lists."""
    if isinstance(block, str):
        text = tokenizer.tokenize_text(block) if block.strip() else b"\n" * block.count("\n")
        return split_into_spans(text)
    tokens, lengths = flatten_token_lists(block)
    if tokenizer.script:
        tokens = transform_han_tokens(tokens, lengths, tokenizer.convert_script)
    return insert_document_ends(to_token_spans(tokens), lengths.cumsum())


def insert_document_ends(spans: TokenSpans, indices: Int64Array) -> TokenSpans:
    """Return `spans` with an end-of-document marker before each of the token `indices`."""
    data, starts, ends = spans
    return TokenSpans(data, np.insert(starts, indices, 0), np.insert(ends, indices, -1))


def split_into_spans(text: bytes) -> TokenSpans:
    """Split UTF-8 `text` at ASCII whitespace. Each line feed ends a document."""
    data = _pad_bytes(np.frombuffer(text, np.uint8))
    starts, ends = np.empty((2, len(data)), np.int64)
    span_count = split_at_ascii_whitespace(data, len(text), starts, ends)
    return TokenSpans(data, starts[:span_count], ends[:span_count])


def to_token_spans(strings: pa.Array) -> TokenSpans:
    """Return the byte range of each element of an Arrow string array, in a padded buffer."""
    data, offsets = arrow_arrays.to_buffers(strings)
    return TokenSpans(_pad_bytes(data), offsets[:-1], offsets[1:])


def has_integer_tokens(token_types: Collection[str]) -> bool:
    """Return whether a corpus's tokens are integers, given the types ("int", "str") found in it."""
    if "int" in token_types and "str" in token_types:
        raise CorpusError("Tokens must be all strings or all integers. Convert them with str().")
    return "int" in token_types


def _pad_bytes(data: UInt8Array) -> UInt8Array:
    """Append spaces to `data`, because the kernels read past the end of a token."""
    return np.concatenate([data, np.full(PADDING_BYTES, ord(" "), np.uint8)])


def _ensure_capacity(array: AnyArray, min_length: int) -> AnyArray:
    """Return `array`, or a zero-padded copy if it has fewer than `min_length` elements."""
    if min_length <= len(array):
        return array
    resized = np.zeros(min_length * 3 // 2, array.dtype)
    resized[: len(array)] = array
    return resized


class TokenCounter:
    """Assigns ids to tokens in order of first occurrence, and counts them.

    Any thread may call `encode_known_tokens`, which reads an immutable snapshot of the hash table.
    One thread calls `complete_encoding` on the results in order, so the ids do not depend on the
    age of the snapshot. Each distinct token takes about 70 bytes, plus its UTF-8 bytes.
    """

    def __init__(self) -> None:
        self._token_table = self._table_snapshot = TokenTable(
            np.zeros((1, 2), np.int64), np.zeros(0, np.uint8), np.zeros(1, np.int64)
        )
        # Element 0 counts END_OF_DOCUMENT, and element i + 1 counts id i.
        self._counts = np.zeros(1, np.int64)
        self._distinct_token_count = 0
        self._miss_count = 0

    def encode_blocks[Block](
        self, blocks: Iterable[Block], find_spans: Callable[[Block], TokenSpans], max_threads: int
    ) -> Iterator[Int32Array]:
        """Yield the token ids of each block. Tokenizing (`find_spans`) and lookups use threads."""
        encodings = map_in_threads(
            lambda block: self.encode_known_tokens(find_spans(block)), blocks, max_threads
        )
        with closing(encodings):
            yield from map(self.complete_encoding, encodings)

    def encode_known_tokens(self, spans: TokenSpans) -> PartialEncoding:
        """Look up the ids of tokens in a read-only copy of the hash table. This is thread-safe."""
        ids = np.empty(len(spans.starts), np.int32)
        look_up_tokens(*spans, self._table_snapshot, ids)
        indices = np.flatnonzero(ids == UNKNOWN_ID)
        unknown_spans = TokenSpans(spans.data, spans.starts[indices], spans.ends[indices])
        return PartialEncoding(ids, indices, unknown_spans)

    def complete_encoding(self, encoding: PartialEncoding) -> Int32Array:
        """Assign ids to the unknown tokens of `encoding`, count all of its ids, and return them."""
        ids, unknown_indices, (data, starts, ends) = encoding
        for chunk in iterate_slices(len(unknown_indices), _INSERT_CHUNK_SIZE):
            chunk_ids = np.empty(chunk.stop - chunk.start, np.int32)
            self._reserve_capacity(len(chunk_ids), len(data))
            known_count = self._distinct_token_count
            self._distinct_token_count = intern_tokens(
                data, starts[chunk], ends[chunk], self._token_table, known_count, chunk_ids
            )
            ids[unknown_indices[chunk]] = chunk_ids
        count_token_ids(ids, self._counts)
        self._refresh_snapshot(len(unknown_indices))
        return ids

    def _refresh_snapshot(self, new_miss_count: int) -> None:
        """Replace the read-only copy of the token hash table that worker threads use, if outdated.

        Tokens that were added after the last copy are not found in it, and must be looked up again.
        A new copy is made once those repeated lookups have cost about as much time as copying.
        """
        self._miss_count += new_miss_count
        buckets = self._token_table.buckets
        if len(buckets) <= min(_MAX_SNAPSHOT_BUCKET_COUNT, 8 * self._miss_count):
            # The token bytes and offsets are append-only, so the snapshot can share them.
            self._table_snapshot = self._token_table._replace(buckets=buckets.copy())
            self._miss_count = 0

    def _reserve_capacity(self, token_count: int, byte_count: int) -> None:
        """Grow the table so that `token_count` new tokens of `byte_count` bytes in total fit."""
        buckets, token_bytes, offsets = self._token_table
        capacity = self._distinct_token_count + token_count
        if capacity > MAX_DISTINCT_TOKENS:
            raise CorpusError(
                f"The corpus has more than {MAX_DISTINCT_TOKENS:,} distinct tokens. Remove text "
                "that consists of unique strings, such as ids or encoded data."
            )
        needs_rehash = 3 * capacity > 2 * len(buckets)  # The maximum load factor is 2/3.
        if needs_rehash:
            buckets = np.zeros((1 << (3 * capacity // 2).bit_length(), 2), np.int64)
        byte_capacity = offsets[self._distinct_token_count] + byte_count + PADDING_BYTES
        self._token_table = TokenTable(
            buckets,
            _ensure_capacity(token_bytes, byte_capacity),
            _ensure_capacity(offsets, capacity + 1),
        )
        self._counts = _ensure_capacity(self._counts, capacity + 1)
        if needs_rehash:
            rehash_tokens(self._token_table, self._distinct_token_count)

    def finalize_counts(self) -> tuple[pa.Array, Int64Array]:
        """Free the hash table, and return the distinct tokens and their counts, ordered by id."""
        _, token_bytes, offsets = self._token_table
        del self._token_table, self._table_snapshot
        stop = self._distinct_token_count + 1
        return arrow_arrays.from_buffers(token_bytes, offsets[:stop]), self._counts[1:stop]
