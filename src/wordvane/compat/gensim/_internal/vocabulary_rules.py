"""gensim's rules for selecting the vocabulary from token counts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wordvane.runtime.array_types import BoolArray, Int64Array
from wordvane.storage.embedding_data import Key

# A trim rule takes (word, count, min_count) and returns one of these constants, or None.
type TrimRule = Callable[[Any, int, int], int | None]
RULE_DEFAULT = 0
RULE_DISCARD = 1
RULE_KEEP = 2


def compute_effective_min_count(counts: Int64Array, min_count: int, *max_sizes: int | None) -> int:
    """Return `min_count`, raised until the vocabulary fits every limit in `max_sizes`."""
    max_size = min((int(size) for size in max_sizes if size is not None), default=len(counts))
    if max_size >= len(counts):
        return min_count
    return max(min_count, int(np.sort(counts)[-max_size - 1]) + 1)


def compute_keep_mask(
    tokens: list[Key], counts: Int64Array, min_count: int, trim_rule: TrimRule | None
) -> BoolArray:
    """Return which tokens enter the vocabulary. `trim_rule` takes precedence over `min_count`."""
    is_kept = counts >= min_count
    if trim_rule:
        for index, (token, count) in enumerate(zip(tokens, counts.tolist(), strict=True)):
            decision = trim_rule(token, count, min_count)
            if decision in (RULE_KEEP, RULE_DISCARD):
                is_kept[index] = decision == RULE_KEEP
    return is_kept


def build_vocabulary_report(
    counts: Int64Array, is_kept: BoolArray, sample: float | None
) -> dict[str, int]:
    """Return gensim's statistics on the words and tokens left by trimming and subsampling."""
    from wordvane.training.sampling_tables import compute_keep_probabilities

    kept_counts = counts[is_kept]
    keep_probabilities = compute_keep_probabilities(kept_counts, sample)
    return {
        "drop_unique": len(counts) - len(kept_counts),
        "retain_total": int(kept_counts.sum()),
        "downsample_unique": int((keep_probabilities < 1).sum()),
        "downsample_total": int(keep_probabilities @ kept_counts),
        "num_retained_words": len(kept_counts),
    }
