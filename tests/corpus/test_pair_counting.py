"""Tests of the verbatim encoder and the pair counter, compared with plain Python."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from wordvane.corpus import pair_counting, token_ids
from wordvane.corpus.verbatim_encoder import encode_verbatim_text, encode_verbatim_tokens

RNG = np.random.default_rng(0)
WORDS = ["of", "the", *(f"w{index}" for index in range(8))]
DOCUMENTS = [["of", "w1"], *(RNG.choice(WORDS, RNG.integers(1, 9)).tolist() for _ in range(400))]


@pytest.mark.parametrize("last_token", ["x", "x\0y"])
def test_verbatim_tokens_are_unchanged_and_in_order_of_first_occurrence(last_token):
    documents = [["Ｂ", "a b"], [], ["a b", "A", "a b"], None, [last_token]]
    corpus = encode_verbatim_tokens(documents)
    assert list(corpus) == list(filter(None, documents))
    assert corpus.words() == ["Ｂ", "a b", "A", last_token]
    assert corpus.counts.tolist() == [1, 3, 1, 1]
    assert (corpus.documents, corpus.empty_documents) == (3, 2)


def test_verbatim_text_is_split_like_str_split():
    corpus = encode_verbatim_text(["A,\u3000b ", "c\n", "\nd\n"])
    assert list(corpus) == [["A,", "b", "c"], ["d"]]
    assert corpus.empty_documents == 0


def test_external_merge_counts_each_pair_once(monkeypatch):
    monkeypatch.setattr(token_ids, "ID_CHUNK_SIZE", 50)
    monkeypatch.setattr(pair_counting, "_MERGE_CHUNK_SIZE", 256)
    corpus = encode_verbatim_tokens(DOCUMENTS)
    batches = list(pair_counting.iterate_pair_counts(corpus.ids, id_limit=8))
    assert len(batches) > 1
    actual = [
        ((first, second), count)
        for keys, counts in batches
        for first, second, count in zip(*pair_counting.unpack_pair_keys(keys), counts, strict=True)
    ]
    pairs = pairwise(corpus.ids.tolist())
    expected = Counter(pair for pair in pairs if min(pair) >= 0 and max(pair) < 8)
    assert sorted(actual) == sorted(expected.items())


@pytest.mark.parametrize("connectors", [[], ["of", "the"]])
def test_phrase_candidates_are_two_words_with_only_connectors_between(connectors):
    expected = Counter()
    for document in DOCUMENTS:
        word_indices = [index for index, token in enumerate(document) if token not in connectors]
        expected.update(tuple(document[start : end + 1]) for start, end in pairwise(word_indices))
    corpus = encode_verbatim_tokens(DOCUMENTS)
    words = np.array(corpus.words())
    actual = Counter()
    batches = pair_counting.iterate_phrase_candidates(corpus.ids, np.isin(words, connectors), 7)
    for ids, lengths, counts in batches:
        for phrase, count in zip(np.split(words[ids], lengths.cumsum()[:-1]), counts, strict=True):
            actual[tuple(phrase)] += count
    assert actual == expected
