"""Tests of the queries of `Vectors`."""

import difflib
import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wordvane
from samples import run_python, train_small_model
from wordvane import QueryError, Vectors
from wordvane.search import top_k

WORDS = [f"w{n}" for n in range(3000)]
VECTORS = Vectors.from_matrix(WORDS, np.random.default_rng(0).normal(size=(3000, 20)))


@pytest.fixture(scope="module")
def peer(gensim):
    keyed_vectors = gensim.models.KeyedVectors(20)
    keyed_vectors.add_vectors(WORDS, VECTORS.matrix)
    return keyed_vectors


def assert_same_ranking(actual, expected):
    assert [word for word, _ in actual] == [word for word, _ in expected]
    np.testing.assert_allclose(
        [score for _, score in actual], [score for _, score in expected], rtol=1e-4
    )


def test_queries_match_gensim(peer):
    positive = ["w1", "w2"]
    negative = ["w3"]
    assert_same_ranking(VECTORS.analogy("w3", "w1", "w2"), peer.most_similar(positive, negative))
    assert_same_ranking(
        VECTORS.most_similar(positive, negative, method="mul"),
        peer.most_similar_cosmul(positive, negative),
    )
    assert_same_ranking(
        VECTORS.most_similar("w5", within=100), peer.most_similar("w5", restrict_vocab=100)
    )
    assert_same_ranking(VECTORS.most_similar(VECTORS["w5"]), peer.similar_by_vector(peer["w5"]))
    for word, ranking in zip(WORDS[:50], VECTORS.most_similar_batch(WORDS[:1500]), strict=False):
        assert_same_ranking(ranking, peer.most_similar(word))
    assert VECTORS.odd_one_out(WORDS[:9]) == peer.doesnt_match(WORDS[:9])
    assert VECTORS.similarity("w1", "w2") == pytest.approx(peer.similarity("w1", "w2"), abs=1e-6)
    np.testing.assert_allclose(VECTORS.unit_length().matrix, peer.get_normed_vectors(), atol=1e-6)


@pytest.mark.parametrize("excluded_count", [3, 500])
def test_within_and_exclude_filter_gensims_ranking(excluded_count, peer):
    full_ranking = peer.most_similar("w0", topn=3000)
    allowed = WORDS[::2]
    excluded = [word for word, _ in full_ranking[:excluded_count]]
    expected = [pair for pair in full_ranking[excluded_count:] if pair[0] in allowed][:10]
    assert_same_ranking(VECTORS.most_similar("w0", within=allowed, exclude=excluded), expected)


@given(st.integers(1, 5), st.integers(1, 12), st.integers(0, 9), st.integers(0, 99))
def test_top_k_over_blocks_breaks_ties_by_index(row_count, k, extra_block_count, seed):
    column_count = 16 + 16 * extra_block_count + seed % 2
    scores = np.random.default_rng(seed).integers(-3, 4, (row_count, column_count))
    blocks = np.split(scores.astype(np.float32), range(16, column_count, 16), axis=1)
    columns, _ = top_k.select_top_k(blocks, k)
    assert np.array_equal(columns, np.argsort(-scores, kind="stable")[:, :k])


@pytest.mark.parametrize("key_type", [int, str])
@pytest.mark.parametrize("filter_type", [int, str])
def test_within_and_exclude_mean_the_same_in_every_query(key_type, filter_type):
    vectors = Vectors.from_matrix(map(key_type, range(5)), VECTORS.matrix[:5])
    queries = [
        partial(vectors.most_similar, key_type(1)),
        partial(vectors.most_similar, key_type(1), method="mul"),
        lambda **filters: vectors.most_similar_batch([key_type(1)], **filters)[0],
        partial(vectors.recommend, key_type(1)),
    ]
    excluded = [filter_type(2)]
    for run_query in queries:
        for filters, expected in [
            ({"exclude": excluded}, {0, 3, 4}),
            ({"exclude": excluded, "within": 4}, {0, 3}),
            ({"exclude": excluded, "within": list(map(filter_type, [2, 4, 99]))}, {4}),
        ]:
            assert {key for key, _ in run_query(**filters)} == set(map(key_type, expected))
        with pytest.raises(QueryError, match="within and exclude leave no known key"):
            run_query(within=excluded, exclude=excluded)
        with pytest.raises(QueryError, match="within and exclude leave no known key"):
            run_query(within=2, exclude=[0, 1, 4])
        with pytest.warns(wordvane.WordvaneWarning, match="nothing is excluded") as caught:
            assert len(run_query(exclude=[filter_type(99)])) == 4
        assert caught[0].filename == __file__


def test_long_exclusion_list_respects_an_integer_within():
    full_ranking = VECTORS.most_similar("w0", topn=999, within=1000)
    excluded = [word for word, _ in full_ranking[:500]]
    actual = VECTORS.most_similar("w0", within=1000, exclude=excluded)
    assert_same_ranking(actual, full_ranking[500:510])


def test_zero_huge_and_invalid_vectors():
    vectors = Vectors.from_matrix(["zero", "a", "huge"], [[0, 0], [1, 0], [3e38, 0]])
    assert vectors.most_similar("zero", topn=99) == [("a", 0), ("huge", 0)]
    assert vectors.similarity("a", "huge") == pytest.approx(1)
    for query in ([], [[1.0, 2.0, 3.0]], [[np.nan, 0.0]]):
        with pytest.raises(QueryError):
            vectors.most_similar(query)


def test_lookup_normalizes_case_and_suggests_spellings(model):
    with pytest.raises(KeyError, match=r"Close spellings.*green"):
        model.vectors["gren1"]
    assert np.array_equal(model.vectors["RED1"], model.vectors["red1"])


def test_spelling_suggestions_are_computed_lazily(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyError) as raised:
        patch.delattr(difflib, "get_close_matches")
        VECTORS["w17x"]
    assert "'w17'" in str(pickle.loads(pickle.dumps(raised.value)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: VECTORS.embed(["w1 \ud83d"]), "half a character"),
        (lambda: VECTORS.embed({"w1": "w2 w3"}), "list of documents"),
        (lambda: VECTORS.embed(None), "list of documents"),
        (lambda: VECTORS.most_similar(1.5), "Expected a word"),
        (lambda: Vectors.from_matrix([1.5, 2.5], np.eye(2)), "string or an integer"),
    ],
)
def test_arguments_of_the_wrong_type_are_rejected(call, message):
    with pytest.raises(wordvane.WordvaneError, match=message):
        call()


def test_mean_and_sif_embeddings_match_their_formulas(model):
    vectors = model.vectors
    words = ["red1", "red1", "blue2"]
    np.testing.assert_allclose(
        vectors.embed(["Red1, red1 unknown BLUE2!"], weighting="mean")[0],
        vectors[words].mean(0),
        atol=1e-6,
    )
    frequencies = vectors.counts / vectors.counts.sum()
    weights = 1e-3 / (1e-3 + frequencies)
    expected = np.average(vectors[words], 0, weights[[vectors.row(word) for word in words]])
    expected -= np.average(vectors.matrix, 0, frequencies * weights)
    np.testing.assert_allclose(
        vectors.embed([words, ["pink1"]], weighting="sif")[0], expected, atol=1e-5
    )
    assert (
        vectors.text_similarity("red1 red2", "red3")
        > 0.8
        > vectors.text_similarity("red1", "blue1")
    )


def test_documents_with_no_known_word_are_reported(model):
    documents = ["blue1 blue2", "nothing here", None, "red5 red6"]
    with pytest.raises(QueryError, match=r"2 of 4.*1, 2"):
        model.vectors.embed(documents)
    assert np.isnan(model.vectors.embed(documents, unknown="nan")).all(1).tolist() == [0, 1, 1, 0]
    with pytest.warns(wordvane.WordvaneWarning):
        assert [index for index, _ in model.vectors.nearest_documents("red1", documents)] == [3, 0]


def test_loaded_model_with_a_custom_tokenizer_requires_tokens(tmp_path):
    model = train_small_model(
        ["a|b c"] * 9, tokenizer=lambda text: text.split("|"), output=tmp_path / "m.wv"
    )
    assert model.vectors.embed(["b c"]).any()
    with pytest.raises(QueryError, match="lists of tokens"):
        wordvane.load(tmp_path / "m.wv").embed(["b c"])


def test_embedding_table_starts_with_pad_and_unk():
    matrix, index = VECTORS.embedding_table()
    assert (index["<pad>"], index["<unk>"], matrix[0].any()) == (0, 1, False)
    assert np.array_equal(matrix[index["w7"]], VECTORS["w7"])


def test_embedding_table_reuses_vectors_of_pad_and_unk():
    vectors = wordvane.Vectors.from_matrix(["a", "<unk>", "<pad>"], [[1], [5], [9]])
    matrix, index = vectors.embedding_table()
    assert (matrix.tolist(), index) == ([[9], [5], [1]], {"<pad>": 0, "<unk>": 1, "a": 2})


def test_queries_do_not_import_numba(model_file, tmp_path):
    code = """
import sys, wordvane
from wordvane.compat.gensim import KeyedVectors
vectors = KeyedVectors.load(sys.argv[1]).native
vectors.most_similar("red1"), vectors.embed(["red1"]), vectors.save(sys.argv[2], "glove")
wordvane.load(sys.argv[2]), wordvane.evaluate
print({"numba", "torch", "matplotlib"} & set(sys.modules))
"""
    assert run_python(code, model_file, tmp_path / "v.txt").stdout == "set()\n"
