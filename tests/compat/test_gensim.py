"""Tests that programs behave the same with gensim and with the gensim interface."""

import json
import logging
import pickle

import numpy as np
import pytest

import wordvane
from gensim_programs import PROGRAMS, RECORDED_RESULTS_PATH, make_namespace, run_on_generated_data
from samples import make_topic_documents, write_lines
from wordvane.compat import gensim as compat

SENTENCES = [text.split() for text in make_topic_documents()]


@pytest.fixture
def gensim_namespace(gensim):
    return make_namespace(gensim)


def assert_close(actual, expected):
    if isinstance(actual, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
    elif isinstance(actual, str | dict):
        assert actual == expected
    else:
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The vectors are all alike")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*fork")
@pytest.mark.parametrize("program", PROGRAMS)
def test_results_equal_those_of_gensim(program, tmp_path, gensim_namespace, datapath):
    assert_close(program(compat, tmp_path, datapath), program(gensim_namespace, tmp_path, datapath))


@pytest.mark.filterwarnings("ignore:The vectors are all alike")
@pytest.mark.parametrize("program", PROGRAMS)
def test_results_equal_those_recorded_from_gensim(program, tmp_path):
    expected = json.loads(RECORDED_RESULTS_PATH.read_text("utf-8"))[program.__name__]
    assert_close(run_on_generated_data(program, compat, tmp_path), expected)


@pytest.mark.parametrize(
    ("call", "replacement"),
    [
        (lambda: compat.Word2Vec(size=10), "vector_size"),
        (lambda: compat.Word2Vec(iter=10), "epochs"),
        (lambda: compat.Word2Vec(hs=0, negative=0), "hs=1"),
        (lambda: compat.Word2Vec(cbow_mean=0), "mean"),
        (lambda: setattr(compat.Word2Vec(), "iter", 3), "epochs"),
        (lambda: compat.models.Doc2Vec(SENTENCES), "embed"),
        (lambda: compat.models.doc2vec.Doc2Vec.load("x"), "embed"),
        (lambda: compat.models.LdaModel([]), "scikit-learn"),
        (lambda: compat.corpora.Dictionary(SENTENCES), "CountVectorizer"),
        (lambda: compat.downloader.load("text8"), "load_word2vec_format"),
        (lambda: compat.Word2Vec().wv.vocab, "key_to_index"),
        (lambda: compat.Word2Vec().train(SENTENCES, epochs=1), "build_vocab"),
    ],
)
def test_unsupported_feature_names_its_replacement(call, replacement):
    with pytest.raises(wordvane.WordvaneError, match=replacement):
        call()


@pytest.mark.parametrize(
    ("model_class", "name", "value"),
    [
        (compat.Word2Vec, "vector_size", 0),
        (compat.Word2Vec, "alpha", float("inf")),
        (compat.Word2Vec, "ns_exponent", float("nan")),
        (compat.FastText, "max_n", 99),
    ],
)
def test_invalid_setting_is_reported_with_its_gensim_name(model_class, name, value):
    with pytest.raises(wordvane.OptionError, match=rf"^{name} must be .*, not {value}"):
        model_class(**{name: value})


def test_insufficient_text_warns_and_leaves_the_model_unchanged():
    with pytest.warns(wordvane.WordvaneWarning, match="unchanged") as caught:
        model = compat.Word2Vec([["cat", "say", "meow"], ["dog", "say", "woof"]], min_count=1)
        original = model.wv.vectors.copy()
        assert model.train([["hello", "world"]], total_examples=1, epochs=1) == (0, 2)
        model.build_vocab([["cat"]], update=True)
    assert (len(caught), caught[-1].filename) == (2, __file__)
    assert np.array_equal(model.wv.vectors, original)


@pytest.mark.parametrize("objective", [{}, {"hs": 1, "negative": 0}])
def test_model_with_an_added_vector_can_be_saved_and_trained(objective, tmp_path):
    model = compat.Word2Vec(SENTENCES, vector_size=20, sg=1, epochs=15, **objective)
    model.wv.add_vector("<pad>", np.zeros(20))
    model.save(tmp_path / "m.model")
    model = compat.Word2Vec.load(tmp_path / "m.model")
    model.train(SENTENCES, epochs=5)
    assert (len(model.wv), model.predict_output_word(["red1"])[0][0][:3]) == (61, "red")


def test_training_of_a_native_model_continues_from_its_vectors(model_file):
    model = compat.Word2Vec.load(model_file)
    original = model.wv.vectors.copy()
    model.train(SENTENCES, epochs=1, start_alpha=1e-9)
    np.testing.assert_allclose(model.wv.vectors, original, atol=1e-4)
    with pytest.raises(wordvane.CorpusError, match="integer"):
        model.train([[1, 2, 3]], epochs=1)


def test_progress_is_logged(caplog):
    with caplog.at_level(logging.INFO):
        compat.Word2Vec(SENTENCES, vector_size=5, epochs=2)
    assert "retains 60 unique words" in caplog.text and "EPOCH 1" in caplog.text


def test_constructor_train_and_corpus_file_give_the_same_model(tmp_path):
    path = write_lines(tmp_path / "text.txt", make_topic_documents())
    expected = compat.Word2Vec(SENTENCES, vector_size=5)
    stepwise = compat.Word2Vec(vector_size=5)
    stepwise.build_vocab(SENTENCES)
    stepwise = pickle.loads(pickle.dumps(stepwise))
    stepwise.train(map(iter, SENTENCES), callbacks=[compat.CallbackAny2Vec()])
    for other in stepwise, compat.Word2Vec(corpus_file=path, vector_size=5):
        assert np.array_equal(other.wv.vectors, expected.wv.vectors)
        assert other.get_latest_training_loss() == pytest.approx(
            expected.get_latest_training_loss()
        )


def test_export_omits_whitespace_keys_with_a_warning(library, tmp_path):
    model = compat.Word2Vec([[*sentence, " ", "\n"] for sentence in SENTENCES], vector_size=5)
    with pytest.warns(wordvane.WordvaneWarning, match="only of whitespace"):
        model.wv.save_word2vec_format(tmp_path / "v.txt")
    assert len(library.models.KeyedVectors.load_word2vec_format(tmp_path / "v.txt")) == 60


def test_keys_with_spaces_are_written_as_gensim_writes_them(tmp_path, gensim_namespace):
    for library in compat, gensim_namespace:
        wv = library.KeyedVectors(2)
        wv.add_vectors(["New York", "('1', '2')"], [[0.5, 1.5], [2.5, -3.5]])
        wv.save_word2vec_format(tmp_path / f"{library is compat}.txt")
    assert (tmp_path / "True.txt").read_text() == (tmp_path / "False.txt").read_text()


@pytest.mark.parametrize("options", [{"phrases": True}, {"preset": "items"}, {"word_order": True}])
def test_native_model_can_be_updated_and_trained(options, tmp_path):
    wordvane.train(make_topic_documents(300), dim=8, epochs=1, output=tmp_path / "m", **options)
    model = compat.Word2Vec.load(tmp_path / "m")
    model.build_vocab([["gold", "red1"]] * 9, update=True)
    original = model.wv["red1"]
    model.train(SENTENCES, epochs=1)
    assert "gold" in model.wv and not np.array_equal(model.wv["red1"], original)


def test_real_counts_that_equal_descending_ranks_are_kept():
    model = compat.Word2Vec(min_count=1)
    model.build_vocab_from_freq({"a": 4, "b": 3, "c": 2, "d": 1})
    assert model.wv.native.counts.tolist() == [4, 3, 2, 1]


def test_hierarchical_softmax_keeps_its_likelihood_after_a_vocabulary_update():
    model = compat.Word2Vec(SENTENCES, vector_size=20, sg=1, hs=1, negative=0, sample=0)
    score_before = model.score(SENTENCES[:20]).sum()
    model.build_vocab_from_freq({"new": 50}, update=True)
    score_after = model.score(SENTENCES[:20]).sum()
    model.syn1[:] = 0
    assert score_after - model.score(SENTENCES[:20]).sum() > 3 * (score_before - score_after)
