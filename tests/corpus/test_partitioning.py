"""Tests of how the documents of a corpus are divided among ranks."""

import pyarrow as pa
import pytest

from wordvane.corpus.partitioning import select_round_robin

DOCUMENTS = [[f"a{index}", f"b{index}"] for index in range(11)]
BATCHES = [DOCUMENTS[:4], DOCUMENTS[4:5], DOCUMENTS[5:6], DOCUMENTS[6:]]


@pytest.mark.parametrize("rank", range(3))
def test_token_lists_go_to_the_ranks_in_turn(rank):
    fragments = select_round_robin(map(pa.array, BATCHES), rank, 3)
    assert [tokens for lists in fragments for tokens in lists.to_pylist()] == DOCUMENTS[rank::3]


@pytest.mark.parametrize("rank", range(3))
def test_lines_go_to_the_ranks_in_turn(rank):
    texts = ["".join(" ".join(tokens) + "\n" for tokens in batch) for batch in BATCHES]
    lines = "".join(select_round_robin(texts, rank, 3)).splitlines()
    assert [line.split() for line in lines] == DOCUMENTS[rank::3]
