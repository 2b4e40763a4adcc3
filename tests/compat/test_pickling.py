"""Tests that pickles name only public modules, so that they survive internal reorganizations."""

import io
import pickle

import numpy as np
import pytest

import wordvane
from samples import make_topic_documents
from wordvane.compat.gensim import FastText, KeyedVectors, Phrases, Word2Vec
from wordvane.compat.sklearn import DocumentVectorizer

pytestmark = pytest.mark.filterwarnings("ignore:The vectors are all alike")

TEXTS = make_topic_documents(600)
SENTENCES = [text.split() for text in TEXTS]
PUBLIC_MODULES = {
    "wordvane",
    "wordvane.compat.sklearn",
    "wordvane.compat.gensim.utils",
    "wordvane.compat.gensim.models.fasttext",
    "wordvane.compat.gensim.models.keyedvectors",
    "wordvane.compat.gensim.models.phrases",
    "wordvane.compat.gensim.models.word2vec",
}


class PublicNameUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("wordvane"):
            assert module in PUBLIC_MODULES and not name.startswith("_"), (module, name)
        return super().find_class(module, name)


def copy_through_pickle(value):
    return PublicNameUnpickler(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.parametrize("source", ["training", "model", "vectors", "path"])
def test_fitted_vectorizer_survives_pickling(source, model, model_file):
    parameters = {
        "training": {"dim": 8, "epochs": 1},
        "model": {"vectors": model},
        "vectors": {"vectors": model.vectors},
        "path": {"vectors": model_file},
    }[source]
    vectorizer = DocumentVectorizer(**parameters).fit(TEXTS)
    restored = copy_through_pickle(vectorizer)
    assert np.array_equal(restored.transform(TEXTS), vectorizer.transform(TEXTS))


@pytest.mark.parametrize(
    ("model_class", "settings"),
    [(Word2Vec, {}), (Word2Vec, {"hs": 1, "negative": 0}), (FastText, {"bucket": 500})],
)
def test_unpickled_model_continues_training_identically(model_class, settings):
    model = model_class(SENTENCES, vector_size=8, epochs=1, sample=0, **settings)
    model.custom_attribute = "kept"
    restored = copy_through_pickle(model)
    assert (type(restored), restored.custom_attribute) == (model_class, "kept")
    model.train(SENTENCES)
    restored.train(SENTENCES)
    assert np.array_equal(restored.wv.vectors, model.wv.vectors)


def test_unpickled_vectors_keep_their_tokenizer_and_attributes():
    native = wordvane.train(TEXTS, dim=8, epochs=1, tokenizer=str.split, progress=False).vectors
    wv = KeyedVectors.wrap(native)
    wv.set_vecattr("red1", "tags", {"colour"})
    restored = copy_through_pickle(wv)
    assert restored.get_vecattr("red1", "tags") == {"colour"}
    assert restored.native.data.tokenizer == native.data.tokenizer
    assert np.array_equal(restored.native.embed(TEXTS), native.embed(TEXTS))


def test_unpickled_phrases_keep_earlier_modifications_and_track_later_ones():
    phrases = Phrases([["new", "york", "city"]] * 20, threshold=1)
    sentence = ["new", "york", "city"]
    assert copy_through_pickle(phrases)[sentence] == sentence
    phrases.vocab["new_york"] = 1000
    restored = copy_through_pickle(phrases)
    assert restored[sentence] == ["new_york", "city"]
    frozen = copy_through_pickle(restored.freeze())
    assert frozen[sentence] == ["new_york", "city"]
    del frozen.phrasegrams["new_york"]
    assert frozen[sentence] == sentence
