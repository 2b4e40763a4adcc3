"""Selection of the corpus tokens that are frequent enough to become a model's vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wordvane.options.declarations import Options
from wordvane.options.value_types import UNLIMITED
from wordvane.runtime.array_types import Int32Array, Int64Array

UNK_TOKEN = "UNK"


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A model's words and their counts, sorted by descending count.

    It stores nothing about excluded tokens, because a rare token may be confidential.

    Attributes:
        words: The words, which are strings or integers.
        counts: The number of occurrences of each word.
    """

    words: list[Any]
    counts: Int64Array

    def encode_tokens(self, tokens: Sequence[object], uses_unk: bool) -> Int32Array:
        """Return the vocabulary index of each token.

        An unknown token gets the index of the placeholder word "UNK" if `uses_unk` is true and the
        vocabulary has it, and otherwise `len(words)`.
        """
        index = dict(zip(self.words, range(len(self.words)), strict=True))
        unknown_index = index.get(UNK_TOKEN, len(index)) if uses_unk else len(index)
        return np.array([index.get(token, unknown_index) for token in tokens], np.int32)


EMPTY_VOCABULARY = Vocabulary([], np.zeros(0, np.int64))


def count_eligible_tokens(counts: Int64Array, options: Options) -> int:
    """Return how many of the most frequent tokens satisfy `min_count` and `max_vocab`."""
    return min(int((counts >= (options.min_count or 1)).sum()), options.max_vocab or UNLIMITED)


def extend_vocabulary(
    base: Vocabulary,
    tokens: Sequence[object],
    counts: Int64Array,
    unlisted_count: int,
    options: Options,
) -> Vocabulary:
    """Return the words of `base` plus the frequent enough `tokens`, with summed counts.

    `tokens` is sorted by descending count, and is limited by `min_count` and `max_vocab`.
    `unlisted_count` is the number of occurrences of rarer tokens that are not in `tokens`. It only
    adds to the count of "UNK", the placeholder for discarded words.
    """
    words, totals = list(base.words), base.counts.copy()
    new_tokens = np.fromiter(tokens, object, len(tokens))
    if words:
        word_indices = base.encode_tokens(tokens, uses_unk=False)
        is_new = word_indices == len(words)
        totals[word_indices[~is_new]] += counts[~is_new]
        new_tokens, counts = new_tokens[is_new], counts[is_new]
    capacity = (options.max_vocab or UNLIMITED) - len(words)
    added_count = min(capacity, count_eligible_tokens(counts, options))
    words += new_tokens[:added_count].tolist()
    needs_unk = options.unk and (added_count < len(new_tokens) or unlisted_count)
    if needs_unk and UNK_TOKEN not in words and added_count == capacity:
        # UNK counts towards `max_vocab`, so it displaces the least frequent word.
        added_count -= 1
        words.pop()
    totals = np.append(totals, counts[:added_count])
    if needs_unk:
        if UNK_TOKEN not in words:
            words.append(UNK_TOKEN)
            totals = np.append(totals, 0)
        totals[words.index(UNK_TOKEN)] += counts[added_count:].sum() + unlisted_count
    order = np.argsort(-totals, kind="stable")
    return Vocabulary(np.fromiter(words, object, len(words))[order].tolist(), totals[order])
