"""Tests of document offsets and of the operations that use them."""

from itertools import pairwise

import numpy as np
import pytest

import wordvane
from wordvane.corpus import token_ids
from wordvane.corpus.verbatim_encoder import encode_verbatim_tokens

LENGTHS = [1, 6, 7, 30, 2, 13, 1]
DOCUMENTS = [[f"w{length}_{index}" for index in range(length)] for length in LENGTHS]


@pytest.fixture(name="corpus")
def prepare_corpus(monkeypatch):
    """Return a corpus whose documents straddle the boundaries of the id chunks."""
    monkeypatch.setattr(token_ids, "ID_CHUNK_SIZE", 3)
    return wordvane.prepare(DOCUMENTS)


def test_document_offsets_delimit_each_document(corpus, tmp_path):
    expected = [0, *np.cumsum(np.add(LENGTHS, 1))]
    assert corpus.document_offsets.tolist() == expected
    assert list(corpus) == DOCUMENTS
    corpus.save(tmp_path / "corpus.wvc")
    assert wordvane.Corpus.load(tmp_path / "corpus.wvc").document_offsets.tolist() == expected


def test_empty_corpus_has_one_offset():
    corpus = encode_verbatim_tokens([])
    assert corpus.document_offsets.tolist() == [0]
    assert list(corpus) == []
    assert token_ids.compute_max_document_length(corpus.ids) == 0


@pytest.mark.parametrize(("chunk_size", "chunk_count"), [(1, 7), (9, 4), (1000, 1)])
def test_chunks_hold_whole_documents(corpus, chunk_size, chunk_count):
    chunks = list(
        token_ids.iterate_document_chunks(corpus.ids, corpus.document_offsets, chunk_size)
    )
    assert len(chunks) == chunk_count
    assert np.array_equal(np.concatenate([ids for ids, _ in chunks]), corpus.ids)
    assert [length - 1 for _, offsets in chunks for length in np.diff(offsets)] == LENGTHS
    assert all(offsets[0] == 0 and offsets[-1] == len(ids) for ids, offsets in chunks)


@pytest.mark.parametrize("index", range(7))
def test_longest_document_is_found_at_any_index(monkeypatch, index):
    monkeypatch.setattr(token_ids, "ID_CHUNK_SIZE", 3)
    documents = [["a"] * (9 if position == index else 2) for position in range(7)]
    assert token_ids.compute_max_document_length(encode_verbatim_tokens(documents).ids) == 9


def test_only_long_documents_are_shuffled(corpus):
    shuffled = token_ids.shuffle_long_documents(corpus.ids, 6, seed=1)
    assert np.array_equal(token_ids.find_document_offsets(shuffled), corpus.document_offsets)
    for length, (start, stop) in zip(LENGTHS, pairwise(corpus.document_offsets), strict=True):
        before, after = corpus.ids[start:stop].tolist(), shuffled[start:stop].tolist()
        assert sorted(after) == sorted(before)
        assert (after != before) == (length > 6)


def test_shuffling_keeps_a_document_that_a_partition_cuts_off():
    ids = np.array([0, 1, -1, *range(2, 30)], np.int32)
    shuffled = token_ids.shuffle_long_documents(ids, 6, seed=1)
    assert sorted(shuffled) == sorted(ids)
    assert shuffled.tolist() != ids.tolist()
