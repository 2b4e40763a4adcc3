"""Detection of two-word phrases in an encoded corpus, and their replacement by single tokens."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from wordvane.corpus.encoded_corpus import Corpus, sort_by_frequency
from wordvane.corpus.pair_counting import iterate_pair_counts, unpack_pair_keys
from wordvane.corpus.token_ids import iterate_chunks, write_ids
from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.runtime.process_group import ProcessGroup
from wordvane.tokenization import arrow_arrays
from wordvane.tokenization.npmi import compute_npmi
from wordvane.tokenization.phrase_joining import PhraseJoiner
from wordvane.tokenization.tokenizer import PhrasePairs

# A phrase must occur this often, because rarer word pairs can score high by chance.
MIN_PAIR_COUNT = 10


def learn_phrases(corpus: Corpus, threshold: float, process_group: ProcessGroup) -> PhrasePairs:
    """Return the pairs of different adjacent tokens that co-occur often enough to be phrases.

    A pair's normalized pointwise mutual information must be at least `threshold`.
    """
    token_count = corpus.counts.sum()
    id_limit = int((corpus.counts >= MIN_PAIR_COUNT).sum())

    def select_phrase_keys(keys: Int64Array, counts: Int64Array) -> Int64Array:
        """Return the token pairs, packed as int64 `keys`, that score high enough to be phrases."""
        is_frequent = counts >= MIN_PAIR_COUNT
        keys = keys[is_frequent]
        first_ids, second_ids = unpack_pair_keys(keys)
        probabilities = counts[is_frequent] / token_count
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = compute_npmi(
                probabilities,
                corpus.counts[first_ids] / token_count,
                corpus.counts[second_ids] / token_count,
            )
        # In distributed training, a word pair's total count is estimated as its local count times
        # the number of processes. An overestimate can make the pair's probability 1 or more, where
        # the normalized pointwise mutual information is undefined, so such a pair is kept.
        return keys[((scores >= threshold) | (probabilities >= 1)) & (first_ids != second_ids)]

    # Each process selects candidate phrases from its own pair counts times `world_size`. No phrase
    # is missed, because some process has at least 1 / world_size of its occurrences.
    candidate_keys = [
        select_phrase_keys(keys, counts * process_group.world_size)
        for keys, counts in iterate_pair_counts(corpus.ids, id_limit)
    ]
    keys = np.concatenate([np.zeros(0, np.int64), *candidate_keys])
    if process_group.world_size > 1:
        keys = np.unique(np.concatenate(process_group.gather_arrays(keys)))
        counts = np.zeros(len(keys), np.int64)
        for local_keys, local_counts in iterate_pair_counts(corpus.ids, id_limit):
            _, indices, local_indices = np.intersect1d(
                keys, local_keys, assume_unique=True, return_indices=True
            )
            counts[indices] = local_counts[local_indices]
        keys = select_phrase_keys(keys, process_group.sum_across_ranks(counts))
    first_ids, second_ids = unpack_pair_keys(keys)
    order = np.lexsort((second_ids, first_ids))
    first_tokens = corpus.tokens.take(arrow_arrays.from_numpy(first_ids[order])).to_pylist()
    second_tokens = corpus.tokens.take(arrow_arrays.from_numpy(second_ids[order])).to_pylist()
    return tuple(zip(first_tokens, second_tokens, strict=True))


def apply_phrases(corpus: Corpus, phrases: PhrasePairs, process_group: ProcessGroup) -> Corpus:
    """Return `corpus` with each occurrence of `phrases` joined into one token."""
    tokenizer = replace(corpus.tokenizer, phrases=phrases)
    joiner = PhraseJoiner(tokenizer, corpus.tokens)
    tokens = pa.concat_arrays([corpus.tokens, joiner.phrase_tokens])
    counts = np.zeros(len(tokens), np.int64)

    def iterate_joined_chunks() -> Iterator[Int32Array]:
        carried_ids = corpus.ids[:0]
        for chunk in iterate_chunks(corpus.ids):
            joined = joiner.join_phrases(np.concatenate([carried_ids, chunk]))
            # If the chunk's last token is a word that was not joined into a phrase, carry it over
            # to the next chunk, because it may form a phrase with that chunk's first word.
            ends_with_word = 0 <= joined[-1] < len(corpus.tokens)
            joined, carried_ids = np.split(joined, [len(joined) - int(ends_with_word)])
            np.add.at(counts, joined[joined >= 0], 1)
            yield joined

    ids = write_ids(iterate_joined_chunks())
    ids, tokens, counts = sort_by_frequency(ids, tokens, process_group.sum_across_ranks(counts))
    return replace(corpus, ids=ids, tokens=tokens, counts=counts, tokenizer=tokenizer)
