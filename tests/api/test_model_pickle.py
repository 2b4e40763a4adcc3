"""Pickling and copying of a `Model`."""

import copy
import pickle
import pickletools

import numpy as np
import pytest

import wordvane
from samples import make_topic_documents, train_small_model

DOCUMENTS = make_topic_documents(300)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_has_a_native_file_and_names_no_internal_module(model, model_file, protocol):
    operations = pickletools.genops(pickle.dumps(model, protocol))
    arguments = [argument for _, argument, _ in operations if isinstance(argument, str | bytes)]
    names = [text for text in arguments if isinstance(text, str) and text.startswith("wordvane")]
    assert [name for name in names if len(name) < 200] == ["wordvane:Model.load"]
    file_content = model_file.read_bytes()
    assert file_content in arguments or file_content.decode("latin-1") in arguments


@pytest.mark.parametrize("duplicate", [lambda m: pickle.loads(pickle.dumps(m)), copy.deepcopy])
def test_duplicate_keeps_weights_tokenizer_function_and_input_protection(duplicate, topics_file):
    model = train_small_model(topics_file, tokenizer=str.split, subwords=True)
    restored = duplicate(model)
    assert type(restored) is wordvane.Model
    assert np.array_equal(restored.vectors["green77"], model.vectors["green77"])
    assert restored.weights.keys() == model.weights.keys()
    assert restored.history == model.history
    assert restored.loss(DOCUMENTS) == model.loss(DOCUMENTS)  # This calls the tokenizer function.
    with pytest.raises(wordvane.FileError, match="also an input"):
        restored.save(topics_file)


def test_model_without_output_layer_can_be_pickled():
    model = wordvane.Model(wordvane.Vectors.from_matrix([7, 8], np.eye(2)), {})
    restored = pickle.loads(pickle.dumps(model))
    assert (restored.vectors.words, restored.weights) == ([7, 8], {})


def test_shallow_copy_shares_vectors_and_weights(model):
    duplicate = copy.copy(model)
    assert duplicate.vectors is model.vectors
    assert duplicate.weights is model.weights
