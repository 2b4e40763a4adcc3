"""Tests of less common gensim usage, such as callbacks and direct modification of a model."""

from functools import partial

import numpy as np
import pytest
from sklearn.base import clone

import wordvane
from samples import make_topic_documents, write_lines
from wordvane.compat.gensim import CallbackAny2Vec, FastText, KeyedVectors, LineSentence, Word2Vec
from wordvane.compat.sklearn import DocumentVectorizer

pytestmark = pytest.mark.filterwarnings("ignore:The vectors are all alike")

SENTENCES = [text.split() for text in make_topic_documents()]
for_each_model_class = pytest.mark.parametrize(
    "model_class", [Word2Vec, partial(FastText, bucket=500)]
)


def train_small_model(model_class=Word2Vec, **settings):
    return model_class(SENTENCES, **{"vector_size": 8, "epochs": 2, "sample": 0} | settings)


class EpochEndCallback(CallbackAny2Vec):
    def __init__(self, action):
        self.on_epoch_end = action


@for_each_model_class
def test_locked_vectors_are_not_trained(model_class):
    model = train_small_model(model_class)
    original = model.wv.vectors.copy()
    model.wv.vectors_lockf = np.zeros(len(model.wv))
    model.train(SENTENCES)
    assert np.array_equal(model.wv.vectors, original)
    model.wv.vectors_lockf[3] = 1
    model.train(SENTENCES)
    assert np.flatnonzero((model.wv.vectors != original).any(axis=1)).tolist() == [3]
    model.wv.vectors_lockf[3] = 0.5
    with pytest.raises(wordvane.OptionError, match="vectors_lockf"):
        model.train(SENTENCES)


def test_line_sentence_subclass_is_iterated(topics_file):
    class UppercaseLineSentence(LineSentence):
        def __iter__(self):
            return ([word.upper() for word in line] for line in super().__iter__())

    assert "RED1" in Word2Vec(UppercaseLineSentence(topics_file), epochs=1).wv


def test_line_sentence_tokens_are_not_normalized(tmp_path):
    line = "cafe\u0301 café a\u200bb Ａ x\u3000y\xa0z\x1cw"
    path = write_lines(tmp_path / "text.txt", [line] * 50)
    model = Word2Vec(LineSentence(path), sample=0, epochs=1)
    assert sorted(model.wv.index_to_key) == sorted(line.split())


def test_a_callback_can_reset_the_loss():
    epoch_losses, cumulative_losses = [], []

    def record_loss(model):
        cumulative_losses.append(model.get_latest_training_loss())

    def record_and_reset_loss(model):
        epoch_losses.append(model.get_latest_training_loss())
        model.running_training_loss = 0

    train_small_model(epochs=3, callbacks=[EpochEndCallback(record_and_reset_loss)])
    train_small_model(epochs=3, callbacks=[EpochEndCallback(record_loss)])
    np.testing.assert_allclose(np.cumsum(epoch_losses), cumulative_losses)


@for_each_model_class
def test_a_callback_can_edit_vectors_and_settings(model_class):
    observed_vectors = []

    def modify_model(model):
        observed_vectors.append(model.wv["red1"])
        if len(observed_vectors) == 1:
            model.wv.vectors[model.wv.key_to_index["red1"]] = 0.5
            model.alpha = model.min_alpha = 1e-9

    model = train_small_model(model_class, epochs=3, callbacks=[EpochEndCallback(modify_model)])
    assert len(observed_vectors) == 3
    np.testing.assert_allclose([*observed_vectors[1:], model.wv["red1"]], 0.5, atol=1e-4)


def test_output_vectors_are_not_added_twice(model_file):
    model = Word2Vec.load(model_file)
    model.wv.add_vector("extra", np.ones(24))
    original = model.wv.vectors.copy()
    model.train(SENTENCES, epochs=1, start_alpha=1e-9)
    np.testing.assert_allclose(model.wv.vectors, original, atol=1e-4)


def test_changed_settings_are_saved(tmp_path):
    model = train_small_model()
    model.window, model.alpha = 9, 0.01
    model.save(tmp_path / "m")
    reloaded = Word2Vec.load(tmp_path / "m")
    options = wordvane.Model.load(tmp_path / "m").options
    assert (reloaded.window, reloaded.alpha) == (9, 0.01)
    assert (options["window"], options["learning_rate"]) == (9, 0.01)


def test_empty_and_float64_vectors_survive_saving(tmp_path):
    wv = KeyedVectors(3, dtype=np.float64)
    wv.save(tmp_path / "v")
    wv = KeyedVectors.load(tmp_path / "v")
    assert (len(wv), wv.vector_size) == (0, 3)
    wv["third"] = np.full(3, 1 / 3)
    wv.save(tmp_path / "v")
    assert KeyedVectors.load(tmp_path / "v")["third"].tolist() == [1 / 3] * 3
    FastText(window=7, bucket=9).save(tmp_path / "m")
    empty_model = FastText.load(tmp_path / "m")
    assert (empty_model.window, empty_model.wv.bucket) == (7, 9)


def test_both_objectives_train_only_the_hierarchical_softmax(caplog):
    model = train_small_model(hs=1)
    assert "only the hierarchical softmax" in caplog.text and model.syn1.any()


def test_huge_window_spans_the_whole_sentence():
    model = train_small_model(window=9_999_999)
    max_length = max(map(len, SENTENCES))
    assert np.array_equal(
        model.wv.vectors, train_small_model(window=max_length - 1, shrink_windows=False).wv.vectors
    )


def test_build_vocab_takes_min_count():
    model = Word2Vec()
    model.build_vocab([["a", "b", "a"]], min_count=1)
    assert model.wv.index_to_key == ["a", "b"]


def test_tilde_in_paths_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))  # Windows
    model = train_small_model()
    model.save("~/x")
    model.wv.save("~/y")
    model.wv.save_word2vec_format("~/z")
    assert len(Word2Vec.load("~/x").wv) == len(wordvane.load(tmp_path / "z")) == 60


@pytest.mark.parametrize("settings", [{}, {"hs": 1, "negative": 0}])
def test_words_and_vectors_can_be_assigned(settings, tmp_path):
    model = train_small_model(**settings)
    wv = model.wv
    words = ["red2", "pink1", "red1"]
    wv.most_similar("red1")
    rows = wv[words]
    wv.vectors = 3 * rows
    wv.key_to_index = {word: row for row, word in enumerate(words)}
    wv.index_to_key = words
    nearest, cosine = wv.most_similar("red1")[0]
    assert cosine == pytest.approx(wv.similarity("red1", nearest))
    model.save(tmp_path / "m")
    assert np.array_equal(Word2Vec.load(tmp_path / "m").wv[words], 3 * rows)


def test_vector_size_can_be_set_only_before_training():
    with pytest.raises(wordvane.WordvaneError, match="vector_size"):
        train_small_model().vector_size = 300
    empty_model = Word2Vec()
    empty_model.vector_size = 7
    empty_model.build_vocab(SENTENCES)
    assert empty_model.wv.vectors.shape == (60, 7)


def test_vectorizer_follows_the_estimator_api():
    vectorizer = DocumentVectorizer()
    assert vectorizer.dim is vectorizer.get_params()["dim"]
    assert clone(vectorizer.set_params(dim=7)).dim == 7
    with pytest.raises(ValueError, match="typo"):
        vectorizer.set_params(typo=1)


def test_integer_array_is_a_query_vector_and_not_row_indices():
    wv = KeyedVectors(3)
    wv.add_vectors(list("abc"), np.eye(3))
    assert wv.most_similar(np.array([0, 0, 1]), topn=1) == [("c", 1.0)]
