"""The word and phrase counts of Phrases, stored as an Arrow array of keys and an array of counts.

As in gensim, an entry is identified only by its text. The token "new_york" and the pair of "new"
and "york" therefore share one entry.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordvane.compat.gensim._internal.sentence_encoding import encode_sentences
from wordvane.compat.gensim._internal.sentence_readers import Sentences
from wordvane.corpus.pair_counting import iterate_phrase_candidates
from wordvane.corpus.token_ids import iterate_document_chunks
from wordvane.errors import CorpusError
from wordvane.kernels.token_table import PADDING_BYTES, TokenTable, intern_tokens
from wordvane.readers.token_counter import to_token_spans
from wordvane.runtime.array_types import BoolArray, Int64Array
from wordvane.tokenization.arrow_arrays import from_buffers, from_numpy, to_numpy, to_string_array

type KeyCounts = tuple[pa.Array, Int64Array]

_TOKEN_CHUNK_SIZE = 1 << 24  # Pairs are counted in chunks of this many tokens.
_PAIR_CHUNK_SIZE = 1 << 19  # Pairs are converted to strings in batches of this size.


class PhraseCounter:
    """Adds the words and phrase candidates of corpora to `key_counts`.

    While there are more than `max_entry_count` entries, those with a count below
    `prune_threshold` are removed, and the threshold is incremented.
    """

    def __init__(self, key_counts: KeyCounts, max_entry_count: int, prune_threshold: int) -> None:
        self.key_counts = key_counts
        self.prune_threshold = prune_threshold
        self._max_entry_count = max_entry_count

    def add_sentences(
        self, sentences: Sentences, connectors: Collection[str], delimiter: str
    ) -> int:
        """Count the words and phrase candidates of `sentences`, and return the token count."""
        corpus = encode_sentences(sentences)
        if corpus.integer_tokens:
            raise CorpusError("Phrases needs string tokens, not integers. Convert them with str().")
        is_connector = _compute_membership_mask(corpus.tokens, connectors)
        delimiter_scalar = to_string_array([delimiter])[0]
        batches = [_select_entries((corpus.tokens, corpus.counts), ~is_connector)]
        for chunk, _ in iterate_document_chunks(
            corpus.ids, corpus.document_offsets, _TOKEN_CHUNK_SIZE
        ):
            candidates = iterate_phrase_candidates(chunk, is_connector, _PAIR_CHUNK_SIZE)
            for ids, lengths, counts in candidates:
                offsets = from_numpy(np.append(0, lengths.cumsum()))
                words = pa.LargeListArray.from_arrays(offsets, corpus.tokens.take(from_numpy(ids)))
                batches.append((pc.binary_join(words, delimiter_scalar), counts))
            # Merging counts rehashes every existing entry, so it is deferred until the pending
            # entries outnumber them.
            pending_count = sum(len(counts) for _, counts in batches)
            if pending_count > max(_TOKEN_CHUNK_SIZE, len(self.key_counts[1])):
                self._merge_and_prune_counts(batches)
                batches = []
        self._merge_and_prune_counts(batches)
        return int(corpus.counts.sum())

    def _merge_and_prune_counts(self, batches: list[KeyCounts]) -> None:
        merged = _merge_key_counts([self.key_counts, *batches])
        while len(merged[1]) > self._max_entry_count:
            merged = _select_entries(merged, merged[1] >= self.prune_threshold)
            self.prune_threshold += 1
        self.key_counts = merged


def _merge_key_counts(batches: list[KeyCounts]) -> KeyCounts:
    """Sum the counts of equal keys.

    The hash table is allocated for the worst case, because growing it would dominate the time.
    """
    max_key_count = sum(len(counts) for _, counts in batches)
    table = TokenTable(
        np.zeros((1 << (4 * max_key_count // 3 + 1).bit_length(), 2), np.int64),
        np.zeros(sum(keys.nbytes for keys, _ in batches) + PADDING_BYTES, np.uint8),
        np.zeros(max_key_count + 1, np.int64),
    )
    totals = np.zeros(max_key_count, np.int64)
    key_count = 0
    for keys, counts in batches:
        key_ids = np.empty(len(counts), np.int32)
        data, starts, ends = to_token_spans(keys)
        key_count = intern_tokens(data, starts.copy(), ends.copy(), table, key_count, key_ids)
        np.add.at(totals, key_ids, counts)
    return from_buffers(table.token_bytes, table.offsets[: key_count + 1]), totals[:key_count]


def _compute_membership_mask(keys: pa.Array, members: Collection[str]) -> BoolArray:
    return to_numpy(pc.is_in(keys, to_string_array(list(members))).cast(pa.uint8())) > 0


def _select_entries(key_counts: KeyCounts, mask: BoolArray) -> KeyCounts:
    keys, counts = key_counts
    indices = np.flatnonzero(mask)
    return keys.take(from_numpy(indices)), counts[indices]


def filter_by_min_count(key_counts: KeyCounts, min_count: float) -> KeyCounts:
    return _select_entries(key_counts, key_counts[1] >= min_count)


def filter_by_keys(key_counts: KeyCounts, keys: Collection[str]) -> KeyCounts:
    return _select_entries(key_counts, _compute_membership_mask(key_counts[0], keys))
