"""Conversion between weights and vectors when training continues from a pretrained model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wordvane
from samples import compute_topic_purity, make_topic_documents, train_small_model, write_lines
from wordvane import Vectors
from wordvane.compat.gensim import Word2Vec
from wordvane.training.objectives import OBJECTIVES

DOCUMENTS = make_topic_documents(400)
NEW_DOCUMENTS = [text.replace("pink", "gold") for text in make_topic_documents(seed=1)]
NO_OP_OPTIONS = {"learning_rate": 1e-9, "epochs": 1, "fixed_vocab": True}
BOOLEAN_OPTIONS = "subwords", "hidden_bias", "unit_length", "word_order", "unk", "phrases"
MODEL_OPTIONS = st.fixed_dictionaries(
    {"objective": st.sampled_from(list(OBJECTIVES)), "dim": st.sampled_from([1, 2, 9])},
    optional={
        "architecture": st.sampled_from(["cbow", "skipgram"]),
        "optimizer": st.sampled_from(["sgd", "adagrad"]),
        "init": st.sampled_from(["small", "uniform", "normal"]),
        "add_outputs": st.just(False),
        "max_vocab": st.just(40),
        **dict.fromkeys(BOOLEAN_OPTIONS, st.booleans()),
    },
)


def assert_same_vectors(actual, expected):
    """Compare the words of `expected`, and also an unseen word if it has subwords."""
    words = [*expected.words, "green77"] if expected.data.subwords else expected.words
    tolerance = 1e-4 * np.abs(expected.matrix).max()
    np.testing.assert_allclose(actual[words], expected[words], atol=tolerance)


@given(MODEL_OPTIONS, st.sampled_from(["model", "frozen model", "vectors", "matrix"]))
def test_continuing_at_a_negligible_learning_rate_preserves_the_vectors(options, source_kind):
    model = train_small_model(DOCUMENTS, window=2, learning_rate=0.02, **options)
    if source_kind == "frozen model":
        freeze = model.vectors.words[::2]
        model = train_small_model(DOCUMENTS, start_from=model, dim=options["dim"], freeze=freeze)
    expected = model.vectors
    if source_kind == "matrix":
        expected = Vectors.from_matrix(expected.words, expected.matrix)
    source = expected if source_kind in ("vectors", "matrix") else model
    for _ in range(2):
        source = wordvane.train(DOCUMENTS, start_from=source, progress=False, **NO_OP_OPTIONS)
        assert_same_vectors(source.vectors, expected)


@pytest.mark.parametrize("frozen_word", ["red7", "green7"])
def test_continuing_after_freezing_preserves_unseen_words(frozen_word):
    model = train_small_model(DOCUMENTS, subwords=True, add_outputs=False)
    frozen = train_small_model(DOCUMENTS, start_from=model, freeze=[frozen_word])
    continued = wordvane.train(DOCUMENTS, start_from=frozen, progress=False, **NO_OP_OPTIONS)
    assert_same_vectors(continued.vectors, frozen.vectors)


def test_frozen_vectors_survive_a_second_continuation(model, model_file, train_on_file, tmp_path):
    corpus = write_lines(tmp_path / "more.txt", NEW_DOCUMENTS)
    frozen = train_on_file(corpus, tmp_path / "frozen.wv", start_from=model_file, freeze="all")
    continued = train_on_file(corpus, start_from=tmp_path / "frozen.wv", learning_rate=1e-9)
    assert np.array_equal(frozen.vectors[model.vectors.words], model.vectors.matrix)
    assert_same_vectors(continued.vectors, frozen.vectors)
    assert compute_topic_purity(continued.vectors) == 1


@pytest.mark.parametrize("options", [{"add_outputs": False}, {"objective": "softmax"}], ids=str)
def test_frozen_vectors_survive_a_change_of_extractor_or_objective(model, options):
    frozen = train_small_model(NEW_DOCUMENTS, start_from=model, dim=24, freeze=["red1"], **options)
    continued = train_small_model(NEW_DOCUMENTS, start_from=frozen, dim=24, learning_rate=1e-9)
    assert np.array_equal(frozen.vectors["red1"], model.vectors["red1"])
    assert_same_vectors(continued.vectors, frozen.vectors)


def test_unchanged_huffman_tree_keeps_its_node_vectors():
    model = train_small_model(DOCUMENTS, objective="hierarchical", sample=0.0)
    continued = train_small_model(DOCUMENTS, start_from=model, learning_rate=1e-9)
    assert continued.history[0].loss == pytest.approx(model.loss(DOCUMENTS), rel=0.02)


@pytest.mark.parametrize("options", [{"unit_length": True}, {"hidden_bias": True}], ids=str)
def test_subword_vectors_are_extracted_like_word_vectors(options, topics_file, train_on_file):
    model = train_on_file(
        topics_file, subwords=True, add_outputs=False, epochs=2, dim=16, **options
    )
    vectors = model.vectors
    unseen_vector = vectors["green77"]
    if "unit_length" in options:
        assert np.linalg.norm(unseen_vector) == pytest.approx(1)
    else:
        rows = np.array([vectors.row("green1")])
        [composed] = vectors.data.subwords.compose_vectors([b"green1"], rows)
        np.testing.assert_allclose(composed, vectors["green1"], atol=1e-5)


def test_unit_length_copy_also_normalizes_unseen_words():
    vectors = train_small_model(DOCUMENTS, subwords=True).vectors.unit_length()
    assert np.linalg.norm(vectors["green77"]) == pytest.approx(1)


@pytest.fixture(scope="module")
def news(datapath):
    """The tokenized documents of gensim's Lee corpus, and vectors trained on them."""
    with open(datapath("lee_background.cor")) as file:
        documents = list(wordvane.prepare(file.read().splitlines()))
    return documents, wordvane.train(documents, progress=False, workers=2).vectors


@pytest.mark.parametrize(
    "transform",
    [lambda matrix: matrix, lambda matrix: matrix / 1000, lambda matrix: matrix - matrix.mean(0)],
    ids=["unchanged", "scaled", "centred"],
)
@pytest.mark.parametrize("architecture", ["cbow", "skipgram"])
def test_new_word_is_near_its_synonym_after_starting_without_an_output_layer(
    news, transform, architecture, train_on_file, tmp_path
):
    documents, vectors = news
    path = tmp_path / "v.bin"
    Vectors.from_matrix(vectors.words, transform(vectors.matrix)).save(path, "word2vec-binary")
    lines = [" ".join(words).replace("cricket", "zzq") for words in documents if "cricket" in words]
    corpus = write_lines(tmp_path / "new.txt", lines)
    continued = train_on_file(
        corpus, start_from=path, architecture=architecture, min_count=5
    ).vectors
    assert "cricket" in dict(continued.most_similar("zzq", topn=20))
    tokens = " ".join(lines).split()
    absent_words = sorted(set(vectors.words) - set(tokens))
    assert np.array_equal(continued[absent_words], wordvane.load(path)[absent_words])
    assert continued.counts.sum() <= len(tokens)  # The assumed Zipf counts are not included.


@pytest.mark.parametrize("seed", range(15))
def test_training_on_one_line_barely_moves_vectors_without_an_output_layer(news, seed):
    documents, vectors = news
    pretrained = Vectors.from_matrix(vectors.words, vectors.matrix)
    tokens = documents[seed][:8]
    continued = wordvane.train([tokens], start_from=pretrained, progress=False, seed=seed).vectors
    known_words = [word for word in tokens if word in pretrained]
    assert min(continued.similarity(word, pretrained[word]) for word in known_words) > 0.9


def test_ngrams_of_a_fasttext_model_are_inherited(datapath):
    pretrained = wordvane.load(datapath("lee_fasttext_new.bin"))
    continued = wordvane.train(
        ["the government said"] * 9, start_from=pretrained, learning_rate=1e-9, progress=False
    ).vectors
    assert continued.similarity("governmenting", pretrained["governmenting"]) > 0.9
    np.testing.assert_allclose(continued[pretrained.words], pretrained.matrix, atol=1e-4)


def test_gensim_interface_continues_from_edited_and_added_vectors(model_file):
    model = Word2Vec.load(model_file)
    model.wv.add_vector("extra", np.ones(24))
    model.wv["red1"] = np.full(24, 2.0)
    expected = Vectors.from_matrix(model.wv.index_to_key, model.wv.vectors)
    model.train([text.split() for text in DOCUMENTS], epochs=1, start_alpha=1e-9)
    assert_same_vectors(model.wv.native, expected)
