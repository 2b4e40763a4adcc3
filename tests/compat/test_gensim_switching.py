"""Tests of migration from gensim: its saved files, its arguments and its imports."""

import importlib
import warnings

import joblib
import numpy as np
import pytest

import wordvane
from samples import make_topic_documents
from wordvane.compat.gensim import KeyedVectors, Word2Vec, utils
from wordvane.reporting.summaries import describe_model

pytestmark = pytest.mark.filterwarnings("ignore:The vectors are all alike")

TEXTS = make_topic_documents()
SENTENCES = [text.split() for text in TEXTS]
SMALL_SETTINGS = {"vector_size": 8, "epochs": 1, "workers": 1, "sample": 0}


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "g.model")


@pytest.mark.parametrize("load", [Word2Vec.load, KeyedVectors.load])
@pytest.mark.parametrize("save", ["save", "save_word2vec_format"])
def test_saving_vectors_does_not_overwrite_a_gensim_model(load, save, path, gensim):
    gensim.models.Word2Vec(SENTENCES, **SMALL_SETTINGS).save(path)
    with pytest.raises(wordvane.WordvaneError, match="also an input"):
        getattr(load(path).wv, save)(path)
    assert gensim.models.Word2Vec.load(path).syn1neg.any()


def test_gensim_file_can_be_overwritten_by_the_same_kind_of_object(path, gensim):
    gensim_model = gensim.models.Word2Vec(SENTENCES, **SMALL_SETTINGS)
    for saved, loader_class in (gensim_model, Word2Vec), (gensim_model.wv, KeyedVectors):
        saved.save(path)
        loader_class.load(path).save(path)
        assert np.array_equal(loader_class.load(path).wv.vectors, gensim_model.wv.vectors)


@pytest.mark.parametrize("total", ["total_examples", "total_words"])
def test_learning_rate_decays_by_the_fraction_of_the_total(total):
    model = Word2Vec(SENTENCES, **SMALL_SETTINGS)
    size = len(SENTENCES) if total == "total_examples" else sum(map(len, SENTENCES))
    model.train(SENTENCES, epochs=1, **{total: 5 * size})
    assert model.min_alpha_yet_reached == pytest.approx(0.025 - 0.0249 / 5, rel=0.01)
    assert model.min_alpha == 1e-4


def test_start_from_keeps_locked_words(path, gensim):
    gensim_model = gensim.models.Word2Vec(SENTENCES, **SMALL_SETTINGS)
    gensim_model.wv.vectors_lockf = np.float32(np.arange(len(gensim_model.wv)) >= 3)
    gensim_model.save(path)
    words = gensim_model.wv.index_to_key
    for freeze, frozen_rows in ({}, [0, 1, 2]), ({"freeze": words[5:6]}, [5]):
        vectors = wordvane.train(TEXTS, start_from=path, epochs=1, progress=False, **freeze).vectors
        is_unchanged = (vectors[words] == gensim_model.wv.vectors).all(axis=1)
        assert np.flatnonzero(is_unchanged).tolist() == frozen_rows
    gensim_model.wv.vectors_lockf[0] = 0.5
    gensim_model.save(path)
    with pytest.raises(wordvane.OptionError, match="vectors_lockf"):
        wordvane.train(TEXTS, start_from=path)


def test_start_from_rejects_cbow_mean_zero(path, gensim):
    gensim.models.Word2Vec(SENTENCES, cbow_mean=0, **SMALL_SETTINGS).save(path)
    with pytest.raises(wordvane.OptionError, match="cbow_mean=0"):
        wordvane.train(TEXTS, start_from=path)
    assert wordvane.train(TEXTS, start_from=path, architecture="cbow", epochs=1).history


def test_start_from_warns_of_phrases_that_the_text_lacks(library, path):
    joined = [["_".join(words[:2]), *words[2:]] for words in SENTENCES]
    library.models.Word2Vec(joined, min_count=1, **SMALL_SETTINGS).save(path)
    with pytest.warns(wordvane.WordvaneWarning, match="only their separate words"):
        wordvane.train(TEXTS, start_from=path, epochs=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "start_from has")
        wordvane.train([*map(" ".join, joined)], start_from=path, epochs=1)
        Word2Vec.load(path).train(SENTENCES)


@pytest.mark.parametrize("edit", [lambda index: index.update(alias=0), dict.popitem])
def test_inconsistent_key_to_index_is_reported(edit, path, gensim):
    model = Word2Vec(SENTENCES, **SMALL_SETTINGS)
    gensim_model = gensim.models.Word2Vec(SENTENCES, **SMALL_SETTINGS)
    edit(model.wv.key_to_index)
    for save in model.save, model.wv.save, model.wv.save_word2vec_format:
        with pytest.raises(wordvane.FormatError, match="key_to_index"):
            save(path)
    edit(gensim_model.wv.key_to_index)
    gensim_model.save(path)
    with pytest.warns(wordvane.WordvaneWarning, match="key_to_index"):
        Word2Vec.load(path)


@pytest.mark.parametrize("compress", [0, 3, ("gzip", 3)])
def test_joblib_dump_is_identified_in_the_error(compress, path, gensim):
    joblib.dump(gensim.models.Word2Vec(SENTENCES, **SMALL_SETTINGS), path, compress=compress)
    with pytest.raises(wordvane.FormatError, match=r"joblib\.dump.*model\.save"):
        wordvane.load(path)


def test_tuple_keys_are_identified_in_the_error(path, gensim):
    tagged = [[(word, "N") for word in words] for words in SENTENCES]
    gensim.models.Word2Vec(tagged, **SMALL_SETTINGS).save(path)
    with pytest.raises(wordvane.FormatError, match="keys of the type 'tuple'"):
        wordvane.load(path)
    with pytest.raises(wordvane.CorpusError, match="not a tuple"):
        Word2Vec(tagged)


def test_error_for_a_phrases_file_names_phrases_load(path, gensim):
    gensim.models.Phrases(SENTENCES).save(path)
    with pytest.raises(wordvane.FormatError, match=r"Phrases\.load"):
        wordvane.load(path)


def test_unsupported_modules_and_attributes_name_a_replacement():
    preprocessing = importlib.import_module("wordvane.compat.gensim.parsing.preprocessing")
    script = importlib.import_module("wordvane.compat.gensim.scripts.glove2word2vec")
    for call, remedy in (
        (lambda: preprocessing.remove_stopwords("a b"), "stop_words"),
        (lambda: "a" in preprocessing.STOPWORDS, "stop_words"),
        (lambda: script.glove2word2vec("a", "b"), "load_word2vec_format"),
        (lambda: utils.SaveLoad.load("a"), "Word2Vec"),
        (lambda: Word2Vec().lifecycle_events, "logging"),
        (lambda: Word2Vec(alpha=0), "^alpha=0.0 must"),
    ):
        with pytest.raises(wordvane.WordvaneError, match=remedy):
            call()


def test_model_summary_shows_the_gensim_settings(path, gensim):
    gensim.models.Word2Vec(SENTENCES, window=7, **SMALL_SETTINGS).save(path)
    assert "window 7" in dict(describe_model(wordvane.load(path).data))["settings"]
