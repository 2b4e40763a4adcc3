"""Character n-grams of words, hashed as in fastText, and word vectors composed from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wordvane.runtime.array_types import (
    AnyArray,
    BoolArray,
    Float32Array,
    Int32Array,
    Int64Array,
    UInt32Array,
)
from wordvane.runtime.chunks import iterate_slices

# wordvane's models count a CJK character as this many letters, so that n-grams of lengths 3 to 6
# span one or two such characters.
CJK_CHARACTER_WIDTH = 3
# These are the UTF-8 lead bytes of U+3000 to U+D7FF, which include Han, kana and Hangul. Stored
# hashes depend on this range, so it is independent of the tokenizer's character classes.
_CJK_LEAD_BYTE_RANGE = (0xE3, 0xED)
_FNV_OFFSET_BASIS = 2166136261
_FNV_PRIME = np.uint32(16777619)
_WORD_CHUNK_SIZE = 1 << 13


def encode_utf8(word: str) -> bytes:
    return word.encode("utf-8", "surrogatepass")


def hash_ngrams(
    encoded_words: Sequence[bytes], min_length: int, max_length: int, cjk_width: int
) -> tuple[Int32Array, UInt32Array]:
    """Return the word index and the hash of every n-gram of each "<word>", ordered by word.

    The hash is 32-bit FNV-1a over signed bytes. A CJK character counts as `cjk_width` letters.
    """
    data = np.frombuffer(b"".join(b"<%b>" % word for word in encoded_words) + b"\0", np.uint8)
    byte_counts = np.fromiter(map(len, encoded_words), np.int64, len(encoded_words)) + 2
    word_by_byte = np.repeat(np.arange(len(byte_counts), dtype=np.int32), byte_counts)
    word_ends = byte_counts.cumsum()
    starts_character = (data & 0xC0) != 0x80
    is_cjk = (data >= _CJK_LEAD_BYTE_RANGE[0]) & (data <= _CJK_LEAD_BYTE_RANGE[1])
    widths = np.where(is_cjk, cjk_width, starts_character).astype(np.int16)
    signed_bytes = data.view(np.int8).astype(np.uint32)
    is_bracket = np.zeros(len(data), bool)
    is_bracket[word_ends - 1] = is_bracket[word_ends - byte_counts] = True

    # An n-gram starts at every character, and each iteration extends all of them by one byte.
    offsets = np.flatnonzero(starts_character[:-1])
    hashes = np.full(len(offsets), _FNV_OFFSET_BASIS, np.uint32)
    lengths = np.zeros(len(offsets), np.int16)
    # The word boundary markers "<" and ">" do not count as n-grams by themselves.
    is_lone_bracket: BoolArray | np.bool_ = is_bracket[offsets]
    results = [(word_by_byte[:0], hashes[:0])]
    while len(offsets):
        hashes = (hashes ^ signed_bytes[offsets]) * _FNV_PRIME
        lengths = lengths + widths[offsets]
        has_valid_length = (lengths >= min_length) & (lengths <= max_length)
        is_ngram = starts_character[offsets + 1] & has_valid_length & ~is_lone_bracket
        results.append((word_by_byte[offsets[is_ngram]], hashes[is_ngram]))
        has_next_byte = offsets + 1 < word_ends[word_by_byte[offsets]]
        can_extend = has_next_byte & (lengths + widths[offsets + 1] <= max_length)
        offsets, hashes, lengths = offsets[can_extend] + 1, hashes[can_extend], lengths[can_extend]
        is_lone_bracket = np.False_
    word_indices, hashes = map(np.concatenate, zip(*results, strict=True))
    order = np.argsort(word_indices, kind="stable")
    return word_indices[order], hashes[order]


@dataclass(frozen=True, eq=False)
class SubwordTable:
    """The vectors of character n-grams, whose mean is the vector of a word.

    Attributes:
        matrix: One row for each vocabulary word, followed by the rows of the n-grams.
        buckets: Without `hashes`, each n-gram maps to one of this many final rows, as in fastText.
        hashes: The sorted hashes of the only n-grams that have a vector.
        rows: The row of `matrix` for each of `hashes`.
        unit_length: Whether composed vectors are scaled to unit length.
    """

    min_ngram: int
    max_ngram: int
    cjk_width: int
    matrix: AnyArray
    buckets: int = 0
    hashes: UInt32Array | None = None
    rows: Int32Array | None = None
    unit_length: bool = False

    def find_ngram_rows(self, encoded_words: Sequence[bytes]) -> tuple[Int32Array, Int32Array]:
        """Return two arrays with an element per character n-gram of the words, in word order.

        The first has the index of the word that contains the n-gram, and the second has the row of
        its vector in `matrix`. N-grams without a vector are omitted.
        """
        word_indices, hashes = self._hash_words(encoded_words)
        is_known, rows = self.look_up_hashes(hashes)
        return word_indices[is_known], rows

    def _hash_words(self, encoded_words: Sequence[bytes]) -> tuple[Int32Array, UInt32Array]:
        return hash_ngrams(encoded_words, self.min_ngram, self.max_ngram, self.cjk_width)

    def look_up_hashes(self, hashes: UInt32Array) -> tuple[BoolArray, AnyArray]:
        """Return which n-gram `hashes` have a vector, and the rows of those that do."""
        if self.hashes is None or self.rows is None:
            rows = len(self.matrix) - self.buckets + hashes.astype(np.int64) % self.buckets
            return np.ones(len(hashes), bool), rows
        indices = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        is_known = self.hashes[indices] == hashes
        return is_known, self.rows[indices[is_known]]

    def restrict_to_words(self, words: Sequence[object]) -> "SubwordTable | None":
        """Return a table with only the vectors of `words` and of their character n-grams.

        `words` must be the first words of the vocabulary. Return None if none of their n-grams has
        a vector.
        """
        hash_chunks = [
            self._hash_words([encode_utf8(str(word)) for word in words[chunk]])[1]
            for chunk in iterate_slices(len(words), _WORD_CHUNK_SIZE)
        ]
        hashes = np.unique(np.concatenate(hash_chunks))
        is_known, rows = self.look_up_hashes(hashes)
        if not len(rows):
            return None
        kept_rows = np.union1d(np.arange(len(words)), rows)
        new_rows = np.searchsorted(kept_rows, rows).astype(np.int32)
        matrix = self.matrix[kept_rows]
        return replace(self, matrix=matrix, buckets=0, hashes=hashes[is_known], rows=new_rows)

    def compose_vectors(
        self, encoded_words: Sequence[bytes], word_rows: Int64Array | None = None
    ) -> Float32Array:
        """Return the mean n-gram vector of each word, or zeros if none of its n-grams is known.

        For vocabulary words, `word_rows` adds each word's own row to the mean.
        """
        vectors = np.zeros((len(encoded_words), self.matrix.shape[1]), np.float32)
        for chunk in iterate_slices(len(encoded_words), _WORD_CHUNK_SIZE):
            sums = vectors[chunk]
            word_indices, rows = self.find_ngram_rows(encoded_words[chunk])
            row_counts = np.bincount(word_indices, minlength=len(sums))
            starts = row_counts.cumsum() - row_counts
            for ngram_index in range(row_counts.max()):
                active_words = np.flatnonzero(row_counts > ngram_index)
                sums[active_words] += self.matrix[rows[starts[active_words] + ngram_index]]
            if word_rows is not None:
                sums += self.matrix[word_rows[chunk]]
                row_counts += 1
            sums /= np.maximum(1, row_counts)[:, None]
            if self.unit_length:
                sums /= np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-30)
        return vectors
