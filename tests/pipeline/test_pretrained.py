"""Continued training with `start_from`."""

import numpy as np
import pytest

import wordvane
from samples import compute_topic_purity, make_topic_documents, train_small_model

DOCUMENTS = make_topic_documents()
NEW_DOCUMENTS = [text.replace("pink", "gold") for text in make_topic_documents(seed=1)]


@pytest.mark.parametrize(
    "options", [{}, {"objective": "hierarchical"}, {"subwords": True}, {"optimizer": "adagrad"}]
)
def test_new_words_are_added_and_frozen_words_are_unchanged(options, tmp_path):
    path = tmp_path / "m.wv"
    pretrained = train_small_model(DOCUMENTS, epochs=5, output=path, **options).vectors
    continued = train_small_model(
        NEW_DOCUMENTS, start_from=path, freeze=["red1", "Blue2"], epochs=5
    ).vectors
    assert len(continued) == 72
    assert continued.counts.sum() == 30_000
    assert compute_topic_purity(continued) == 1
    assert np.array_equal(continued[["red1", "blue2"]], pretrained[["red1", "blue2"]])
    assert not np.array_equal(continued["red2"], pretrained["red2"])
    assert continued.similarity("red2", pretrained["red2"]) > 0.8


def test_training_starts_from_a_word2vec_file(model, tmp_path):
    model.vectors.save(tmp_path / "v.bin", "word2vec-binary")
    vectors = wordvane.train(NEW_DOCUMENTS, start_from=tmp_path / "v.bin", progress=False).vectors
    assert np.array_equal(vectors["pink3"], model.vectors["pink3"])
    assert compute_topic_purity(vectors) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 7}, "dim=7 differs from the dimension of start_from, which is 24"),
        ({"tokenizer": "whitespace"}, "conflicts with .* Remove tokenizer='whitespace'"),
        ({"freeze": ["nowhere"]}, "nowhere"),
    ],
)
def test_option_that_contradicts_the_pretrained_model_is_rejected(model, options, message):
    with pytest.raises(wordvane.WordvaneError, match=message):
        wordvane.train(NEW_DOCUMENTS, start_from=model, **options)


def test_command_names_the_conflicting_options_as_flags(model_file, topics_file, cli, tmp_path):
    result = cli("train", topics_file, "--start-from", model_file, "--dim=7", "-o", tmp_path / "m")
    assert "--dim 7 differs from the dimension of --start-from" in result.stderr


def test_remedy_names_a_negated_flag_as_typed(model_file, topics_file, cli, tmp_path):
    flags = ["--start-from", model_file, "--no-lowercase", "-o", tmp_path / "m.wv"]
    assert "Remove --no-lowercase." in cli("train", topics_file, *flags).stderr
