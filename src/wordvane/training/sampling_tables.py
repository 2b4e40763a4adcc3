"""Construction of the lookup tables for subsampling, negative sampling and hierarchical softmax.

`kernels.state.SamplingTables` describes their formats.
"""

import math

import numpy as np

from wordvane.kernels.sampling.huffman import build_huffman_tree, fill_huffman_paths
from wordvane.kernels.sampling.random_numbers import fill_alias_table
from wordvane.runtime.array_types import Float64Array, Int32Array, Int64Array, UInt32Array


def compute_keep_probabilities(counts: Int64Array, sample: float | None) -> Float64Array:
    """Return the probability that subsampling keeps each word, as in gensim and word2vec.

    A `sample` below 1 is a fraction of the corpus. From 1 up, it is the word count above which
    subsampling starts.
    """
    if not sample:
        return np.ones(len(counts))
    threshold = sample * counts.sum() if sample < 1 else int(sample * (3 + math.sqrt(5)) / 2)
    ratios = threshold / np.maximum(counts, 1)
    return np.minimum(1, np.sqrt(ratios) + ratios)


def build_keep_thresholds(keep_probabilities: Float64Array) -> UInt32Array:
    """Scale the probabilities to thresholds for random 31-bit integers.

    The table ends one entry after the last subsampled word, so that it stays in the CPU cache.
    """
    last_subsampled = np.flatnonzero(keep_probabilities < 1).max(initial=0)
    return np.ceil(keep_probabilities[: last_subsampled + 2] * 2**31).astype(np.uint32)


def build_alias_table(probabilities: Float64Array) -> UInt32Array:
    """Build the table for sampling ids by Walker's alias method.

    Consecutive ids of equal probability share one entry. As most words are rare and have equal
    counts, the table stays in the CPU cache for any vocabulary size.
    """
    first_ids = np.flatnonzero(np.diff(probabilities, prepend=-1))
    id_counts = np.diff(first_ids, append=len(probabilities))
    entry_count = len(first_ids)
    thresholds, aliases = np.zeros(entry_count, np.int64), np.arange(entry_count)
    table = np.column_stack([thresholds, aliases, first_ids, id_counts]).astype(np.uint32)
    masses = probabilities[first_ids] * id_counts * entry_count
    fill_alias_table(masses, np.argsort(-masses, kind="stable"), table)
    return table


def build_huffman_paths(counts: Int64Array) -> tuple[Int64Array, Int32Array]:
    """Build a Huffman tree, and return `huffman_path_starts` and `huffman_paths` for its leaves."""
    order = np.argsort(-counts, kind="stable")
    # The inner nodes come first, and then the leaves by descending count.
    inner_count = len(counts) - 1
    weights = np.concatenate([np.zeros(inner_count, np.int64), np.maximum(counts[order], 1)])
    parent_links, depths = np.zeros((2, len(weights)), np.int32)
    build_huffman_tree(weights, parent_links, depths)
    for array in (parent_links, depths):  # Restore the original order of the leaves.
        array[inner_count + order] = array[inner_count:].copy()
    path_starts = np.concatenate([[0], np.cumsum(depths[inner_count:], dtype=np.int64)])
    paths = np.empty(path_starts[-1], np.int32)
    fill_huffman_paths(parent_links, path_starts, paths)
    return path_starts, paths
