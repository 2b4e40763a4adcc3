"""The generation of examples: windows, subsampling, and the tables that samples come from."""

from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import wordvane
from harness import create_config_and_backend, select_first_worker
from wordvane.training.sampling_tables import (
    build_alias_table,
    build_huffman_paths,
    compute_keep_probabilities,
)

KEEP_ALL_WORDS = {"min_count": 1, "sample": 0.0}


def list_pairs(documents, **options):
    return list(wordvane.pairs(documents, **KEEP_ALL_WORDS, **options))


def test_full_windows_skips_centers_near_the_document_edges():
    text = ["neural item embedding for collaborative filtering"]
    assert list(wordvane.pairs(text, architecture="cbow", window=2, full_windows=True)) == [
        (("neural", "item", "for", "collaborative"), "embedding"),
        (("item", "embedding", "collaborative", "filtering"), "for"),
    ]


@given(st.lists(st.lists(st.integers(0, 9), max_size=200), max_size=5), st.integers(1, 40))
def test_windows_cross_shard_boundaries_but_not_document_boundaries(documents, window):
    documents = [*documents, [1, 2]]
    expected = [
        ((*words[max(0, center - window) : center], *words[center + 1 : center + 1 + window]), word)
        for words in documents
        if len(words) > 1
        for center, word in enumerate(words)
    ]
    assert list_pairs(documents, architecture="cbow", window=window, fixed_window=True) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"architecture": "cbow", "window": 20},
        {"architecture": "cbow", "window": 4, "num_skips": 3},
        {"architecture": "skipgram", "window": 4},
        {"architecture": "skipgram", "window": 4, "num_skips": 2},
    ],
    ids=str,
)
def test_input_offsets_are_relative_to_the_target(options):
    config, backend = create_config_and_backend([list(range(50))], word_order=True, **options)
    with closing(backend):
        example_count = int(backend.train_sync_steps(0, 1)[0, 1])
        examples = select_first_worker(backend._worker_states.examples)
    position_by_id = np.argsort(config.token_ids[:50])
    input_counts = np.diff(examples.input_starts[: example_count + 1])
    input_count = input_counts.sum()
    input_positions = position_by_id[examples.input_rows[:input_count]]
    target_positions = position_by_id[examples.target_ids[:example_count]].repeat(input_counts)
    assert input_count > 90
    assert np.array_equal(examples.input_offsets[:input_count], input_positions - target_positions)


def test_rare_words_are_removed_or_replaced_by_unk():
    documents = [list("aaxbb")]
    options = {"architecture": "cbow", "window": 1, "sample": 0.0, "min_count": 2}
    assert (("a", "b"), "a") in wordvane.pairs(documents, **options)
    assert (("a", "b"), "UNK") in wordvane.pairs(documents, unk=True, **options)


def test_flatten_uses_each_distinct_context_word_once():
    pairs = wordvane.pairs(
        [list("abxab")], architecture="cbow", window=2, full_windows=True, flatten=True
    )
    assert list(pairs) == [(("a",), "x"), (("b",), "x")]


def test_num_skips_samples_distinct_context_words_uniformly():
    pairs = list_pairs([list(range(4000))], window=3, num_skips=2, full_windows=True)
    assert len(set(pairs)) == len(pairs) == 2 * (4000 - 6)
    offset_counts = Counter(target - center for (center,), target in pairs)
    assert sorted(offset_counts) == [-3, -2, -1, 1, 2, 3]
    assert stats.chisquare(list(offset_counts.values())).pvalue > 1e-3


def test_window_radii_are_uniformly_distributed():
    pairs = list_pairs([list(range(9000))], architecture="cbow", window=4)[4:-4]
    size_counts = Counter(len(inputs) for inputs, _ in pairs)
    assert sorted(size_counts) == [2, 4, 6, 8]
    assert stats.chisquare(list(size_counts.values())).pvalue > 1e-3


@pytest.mark.parametrize("sample", [1e-2, 1e-3, 50])
def test_subsampling_matches_gensim(sample, gensim):
    words = np.random.default_rng(0).zipf(1.4, 40_000).clip(max=60).tolist()
    gensim_model = gensim.models.Word2Vec(sample=sample, min_count=1)
    gensim_model.build_vocab([list(map(str, words))])
    counts = gensim_model.wv.expandos["count"]
    probabilities = compute_keep_probabilities(counts, sample)
    expected_probabilities = gensim_model.wv.expandos["sample_int"] / 2**32
    np.testing.assert_allclose(probabilities, expected_probabilities, atol=1e-6)

    pairs = wordvane.pairs([words], architecture="cbow", sample=sample, min_count=1)
    target_counts = Counter(target for _, target in pairs)
    kept_counts = np.array([target_counts[int(word)] for word in gensim_model.wv.index_to_key])
    expected_counts = counts * probabilities
    assert (np.abs(kept_counts - expected_counts) <= 5 * np.sqrt(expected_counts)).all()


@given(st.lists(st.integers(1, 50), min_size=2, max_size=60))
def test_the_alias_table_encodes_the_distribution(counts):
    expected = np.sort(counts)[::-1] / sum(counts)
    table = build_alias_table(expected)
    probabilities = np.zeros(len(counts))
    for entry, (threshold, alias, _, _) in enumerate(table.tolist()):
        for selected, fraction in ((entry, threshold / 2**32), (alias, 1 - threshold / 2**32)):
            first_id, id_count = table[selected, 2:]
            probabilities[first_id : first_id + id_count] += fraction / id_count / len(table)
    np.testing.assert_allclose(probabilities, expected, atol=1e-8)


@pytest.mark.parametrize("exponent", [0.75, 0.0, -0.5])
def test_negative_samples_follow_noise_exponent(exponent):
    document = [0] * 32 + [1] * 16 + [2] * 8 + [3] * 4
    config, backend = create_config_and_backend(
        [document], architecture="skipgram", window=5, noise_exponent=exponent, epochs=100, dim=2
    )
    sample_counts = np.zeros(4, int)
    with closing(backend):
        for epoch in range(100):
            backend.train_sync_steps(epoch, 1)
            sample_counts += np.bincount(backend._worker_states.noise.word_ids[0, :60], minlength=4)
    weights = config.word_counts**exponent
    assert stats.chisquare(sample_counts, 6000 * weights / weights.sum()).pvalue > 1e-3


@given(st.lists(st.integers(1, 10**9), min_size=2, max_size=60))
def test_huffman_codes_are_optimal_and_prefix_free(counts):
    counts = sorted(counts, reverse=True)
    path_starts, paths = build_huffman_paths(np.array(counts))
    codes = [tuple(path[::-1] & 1) for path in np.split(paths, path_starts[1:-1])]
    assert sum(prefix == code[: len(prefix)] for prefix in codes for code in codes) == len(codes)
    weights = list(counts)
    optimal_cost = 0
    while len(weights) > 1:
        weights.sort(reverse=True)
        weights.append(weights.pop() + weights.pop())
        optimal_cost += weights[-1]
    assert np.diff(path_starts) @ counts == optimal_cost


def test_window_all_gives_every_pair_of_a_short_document_and_a_sample_of_a_long_one():
    short_pairs = list_pairs([list(range(20))], architecture="skipgram", window="all")
    assert len(set(short_pairs)) == 20 * 19
    long_pairs = list_pairs([list(range(2000))], architecture="skipgram", window="all")
    assert len(long_pairs) <= 2000 * 64
    assert np.mean([abs(item - target) for (item,), target in long_pairs]) > 500
