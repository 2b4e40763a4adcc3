"""Tests that `Vectors` pickles as a native file and keeps all of its state."""

import copy
import io
import pickle
import pickletools

import numpy as np
import pytest

import wordvane
from samples import FIXTURES_DIRECTORY, train_small_model
from wordvane import FileError, FormatError, Vectors
from wordvane.compat.gensim import KeyedVectors
from wordvane.storage.native.model_file import serialize_model


class CustomVectors(Vectors):
    pass


def split_at_pipes(text):
    return text.split("|")


def round_trip_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("name", ["default", "subwords", "phrases", "terms", "items", "documents"])
def test_pickle_preserves_the_data_and_names_only_public_functions(name):
    vectors = wordvane.load(FIXTURES_DIRECTORY / "format-3" / f"{name}.wv")
    pickled = pickle.dumps(vectors, protocol=3)  # Protocol 3 writes each global as one opcode.
    opcodes = pickletools.genops(pickled)
    global_names = {argument for opcode, argument, _ in opcodes if opcode.name == "GLOBAL"}
    assert global_names == {"wordvane load", "_io BytesIO"}
    restored = pickle.loads(pickled)
    assert (restored.fingerprint, restored.about) == (vectors.fingerprint, vectors.about)
    assert restored.data.tokenizer == vectors.data.tokenizer
    word = "green77" if name == "subwords" else vectors.words[0]
    assert restored.most_similar(word) == vectors.most_similar(word)


@pytest.mark.parametrize("duplicate", [round_trip_pickle, copy.deepcopy, copy.copy])
def test_copies_keep_a_custom_tokenizer_function(duplicate):
    vectors = train_small_model(["a|b c|d"] * 9, tokenizer=split_at_pipes).vectors
    assert np.array_equal(duplicate(vectors).embed(["b c|a"]), vectors.embed(["b c|a"]))


def test_unpickled_vectors_still_protect_their_input_file(model, tmp_path):
    path = tmp_path / "model.wv"
    model.vectors.save(path)
    documents = wordvane.embed(path, ["red1"], progress=False)
    for vectors in wordvane.load(path, limit=5), documents:
        with pytest.raises(FileError, match="also an input"):
            round_trip_pickle(vectors).save(path)
    round_trip_pickle(wordvane.load(path)).save(path)  # The complete model may replace its file.


def test_pickle_keeps_a_subclass_and_empty_vectors():
    assert type(round_trip_pickle(CustomVectors.from_matrix(["a"], [[1]]))) is CustomVectors
    empty = round_trip_pickle(KeyedVectors(3).native)
    assert (empty.words, empty.dim) == ([], 3)


def test_shallow_copy_shares_the_matrix_and_deep_copy_does_not(model):
    assert np.shares_memory(copy.copy(model.vectors).matrix, model.vectors.matrix)
    assert not np.shares_memory(copy.deepcopy(model.vectors).matrix, model.vectors.matrix)


def test_serialized_model_equals_the_saved_file_and_is_verified(model, model_file):
    content = serialize_model(model.vectors.data, model.weights)
    assert content == model_file.read_bytes()
    assert wordvane.Model.load(io.BytesIO(content)).predict(["red1"]) == model.predict(["red1"])
    with pytest.raises(FormatError, match="checksum"):
        wordvane.load(io.BytesIO(content[:-1]))
