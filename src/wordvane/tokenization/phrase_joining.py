"""The phrase stage, which replaces known pairs of adjacent token ids by single ids."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordvane.runtime.array_types import Int32Array, Int64Array, UInt32Array
from wordvane.tokenization.arrow_arrays import to_numpy, to_string_array
from wordvane.tokenization.tokenizer import Tokenizer


def _pack_pair_keys(first_ids: Int32Array, second_ids: Int32Array) -> Int64Array:
    """Pack each pair of int32 token ids into one int64, for sorting and searching."""
    return (first_ids.astype(np.int64) << 32) | second_ids


class PhraseJoiner:
    """Replaces each pair of adjacent token ids that forms a known phrase by one new id.

    Input ids are indices into `tokens`, and pairs are joined from left to right. The phrase
    `phrase_tokens[i]` gets the id `len(tokens) + i`.
    """

    def __init__(self, tokenizer: Tokenizer, tokens: pa.Array) -> None:
        phrases = tokenizer.phrases
        first_indices = pc.index_in(to_string_array([first for first, _ in phrases]), tokens)
        second_indices = pc.index_in(to_string_array([second for _, second in phrases]), tokens)
        can_occur = pc.and_(first_indices.is_valid(), second_indices.is_valid())
        first_ids = to_numpy(first_indices.filter(can_occur))
        second_ids = to_numpy(second_indices.filter(can_occur))
        phrase_tokens = to_string_array(list(map(tokenizer.join_phrase, phrases)))
        self.phrase_tokens = phrase_tokens.filter(can_occur)
        keys = _pack_pair_keys(first_ids, second_ids)
        order = np.argsort(keys)
        self._sorted_keys = keys[order]
        self._sorted_phrase_ids = len(tokens) + order
        # A Bloom filter with one hash function rejects most pairs before the binary search.
        self._hash_bit_count = min(30, max(16, (32 * len(keys)).bit_length()))
        self._bloom_filter = np.zeros(1 << self._hash_bit_count, bool)
        self._bloom_filter[self._hash_pairs(first_ids, second_ids)] = True

    def _hash_pairs(self, first_ids: Int32Array, second_ids: Int32Array) -> UInt32Array:
        mixed = first_ids.astype(np.uint32) * np.uint32(0x9E3779B1) + second_ids.astype(np.uint32)
        return (mixed * np.uint32(0x85EBCA6B)) >> np.uint32(32 - self._hash_bit_count)

    def join_phrases(self, ids: Int32Array) -> Int32Array:
        """Return `ids` with each pair that forms a known phrase replaced by the phrase's id.

        A negative id, such as an end-of-document marker, is never part of a phrase.
        """
        starts = np.flatnonzero(self._bloom_filter.take(self._hash_pairs(ids[:-1], ids[1:])))
        keys = _pack_pair_keys(ids[starts], ids[starts + 1])
        key_indices = np.minimum(self._sorted_keys.searchsorted(keys), len(self._sorted_keys) - 1)
        is_phrase = self._sorted_keys[key_indices] == keys
        starts, key_indices = starts[is_phrase], key_indices[is_phrase]
        # In a chain of overlapping phrases, join the first, the third, and so on.
        chain_starts = np.maximum.accumulate(np.where(np.diff(starts, prepend=-2) > 1, starts, 0))
        is_joined = (starts - chain_starts) % 2 == 0
        joined = ids.copy()
        joined[starts[is_joined]] = self._sorted_phrase_ids[key_indices[is_joined]]
        return np.delete(joined, starts[is_joined] + 1)
