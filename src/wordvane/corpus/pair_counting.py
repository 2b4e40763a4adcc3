"""Exact counting of the token pairs that are candidates for phrases.

A pair key is two adjacent int32 ids read as one int64, so counting pairs is sorting integers.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wordvane.corpus.token_ids import iterate_chunks, map_file, open_temporary_file, write_buffer
from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.runtime.array_types import BoolArray, Int32Array, Int64Array
from wordvane.runtime.chunks import iterate_slices
from wordvane.tokenization.array_segments import concatenate_ranges

_MERGE_CHUNK_SIZE = 1 << 22  # The external merge sort holds about this many pairs in memory.
_SAMPLES_PER_MERGE_CHUNK = 256


class PhraseCandidates(NamedTuple):
    """A batch of token sequences: their concatenated ids, and the length and count of each."""

    ids: Int32Array
    lengths: Int64Array
    counts: Int64Array


def count_adjacent_pairs(ids: Int32Array, is_word: BoolArray) -> tuple[Int64Array, Int64Array]:
    """Count the pairs of adjacent `ids` where `is_word` is true for both.

    Return the distinct pairs, each packed into an int64 and sorted, and their counts.
    """
    keys = np.ndarray(len(ids) - 1, np.int64, ids, strides=4)[is_word[:-1] & is_word[1:]]
    keys.sort()
    starts = _find_group_starts(keys)
    return keys[starts], np.diff(starts, append=len(keys))


def unpack_pair_keys(keys: Int64Array) -> tuple[Int32Array, Int32Array]:
    """Split int64 `keys` that each pack two int32 token ids into the first and the second ids."""
    ids = keys.view(np.int32)
    return ids[0::2], ids[1::2]


def _find_group_starts(sorted_keys: Int64Array) -> Int64Array:
    """Return the index of the first occurrence of each distinct key."""
    is_first = np.ones(len(sorted_keys), bool)
    np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)


def iterate_pair_counts(ids: Int32Array, id_limit: int) -> Iterator[tuple[Int64Array, Int64Array]]:
    """Count the pairs of adjacent ids below `id_limit`, and yield (pairs, counts) in batches.

    Each distinct pair is yielded once, packed into an int64. This is an external merge sort, so its
    memory use is bounded.
    """
    with open_temporary_file() as key_file, open_temporary_file() as count_file:
        chunk_offsets = [0]
        for chunk in iterate_chunks(ids, overlap=1):
            # Viewed as unsigned, the end-of-document id -1 exceeds `id_limit`, so it is excluded.
            keys, counts = count_adjacent_pairs(chunk, chunk.view(np.uint32) < id_limit)
            write_buffer(key_file, keys)
            write_buffer(count_file, counts.astype(np.int32))
            chunk_offsets.append(chunk_offsets[-1] + len(keys))
        keys, counts = map_file(key_file, np.int64), map_file(count_file, np.int32)
    # Quantiles of a sample divide the keys into ranges of similar size, which are merged in turn.
    sample = np.sort(keys[:: _MERGE_CHUNK_SIZE // _SAMPLES_PER_MERGE_CHUNK])
    quantiles = sample[_SAMPLES_PER_MERGE_CHUNK::_SAMPLES_PER_MERGE_CHUNK]
    key_bounds = np.array([0, *quantiles, np.iinfo(np.int64).max])
    range_offsets = np.array(
        [
            start + keys[start:stop].searchsorted(key_bounds)
            for start, stop in pairwise(chunk_offsets)
        ]
    )
    for starts, stops in pairwise(range_offsets.T):
        slices = list(map(slice, starts, stops))
        range_keys = np.concatenate([keys[part] for part in slices])
        if len(range_keys):
            order = np.argsort(range_keys)
            range_keys = range_keys[order]
            range_counts = np.concatenate([counts[part] for part in slices])[order]
            group_starts = _find_group_starts(range_keys)
            totals = np.add.reduceat(range_counts, group_starts, dtype=np.int64)
            yield range_keys[group_starts], totals


def iterate_phrase_candidates(
    ids: Int32Array, is_connector: BoolArray, batch_size: int
) -> Iterator[PhraseCandidates]:
    """Yield the sequences of two words with only connector words, such as "of", between them.

    `ids` holds whole documents, and `is_connector` is indexed by id. A sequence with connectors is
    listed once per occurrence, with a count of 1.
    """
    is_word = ids != END_OF_DOCUMENT
    if is_connector.any():
        at_connector = np.append(is_connector, False)[ids]
        is_word &= ~at_connector
        # Find the token before and the token after each group of consecutive connectors.
        before = np.flatnonzero(~at_connector[:-1] & at_connector[1:])
        after = np.flatnonzero(at_connector[:-1] & ~at_connector[1:]) + 1
        if at_connector[0]:
            after = after[1:]
        is_candidate = is_word[before] & is_word[after]
        starts, stops = before[is_candidate], after[is_candidate] + 1
        for batch in iterate_slices(len(starts), batch_size):
            lengths = stops[batch] - starts[batch]
            batch_ids = ids[concatenate_ranges(starts[batch], stops[batch])]
            yield PhraseCandidates(batch_ids, lengths, np.ones(len(lengths), np.int64))
    keys, counts = count_adjacent_pairs(ids, is_word)
    for batch in iterate_slices(len(keys), batch_size):
        lengths = np.full(batch.stop - batch.start, 2)
        yield PhraseCandidates(keys[batch].view(np.int32), lengths, counts[batch])
