"""Hints for typical mistakes of new users, and of users of other tools."""

import numpy as np
import pytest

import wordvane
from samples import make_topic_documents, train_small_model
from wordvane import FormatError, OptionError, UnknownWordError, Vectors
from wordvane.training.loss_history import LossHistory


@pytest.mark.parametrize("words", [{"b": 1, "a": 0}, {1: "b", 0: "a"}, {"b": 2, "a": 1}])
def test_a_dict_gives_each_word_its_own_row(words):
    assert Vectors.from_matrix(words, np.eye(2))["a"].tolist() == [1, 0]


def test_from_matrix_takes_a_dict_of_vectors_but_not_a_set():
    by_word = {"b": [0.0, 1.0], "a": [1.0, 0.0]}
    assert Vectors.from_matrix(by_word, list(by_word.values()))["a"].tolist() == [1, 0]
    with pytest.raises(FormatError, match="no order"):
        Vectors.from_matrix({"a", "b"}, np.eye(2))


@pytest.mark.parametrize("name", ["v.txt", "v.VEC", "v.txt.gz", "v.npy"])
def test_extension_of_another_format_requires_an_explicit_format(model, name, tmp_path):
    with pytest.raises(OptionError, match="needs a format"):
        model.vectors.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("typed", "meant"), [("num_sampled", "negative"), ("num_steps", "steps"), ("size", "dim")]
)
def test_other_tools_option_names_are_translated(typed, meant):
    with pytest.raises(OptionError, match=f"Did you mean {meant}"):
        wordvane.train(["a b"], **{typed: 5})


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("trian a.txt", "Did you mean train?"),
        ("train a.txt -o m.wv --min_count=2", "Did you mean --min-count?"),
        ("train a.txt -o m.wv --embedding-size 2", "Did you mean --dim?"),
        ("analogy m.wv man king", "three words"),
        ("export m.wv --format glove", "one file"),
    ],
)
def test_mistyped_command_gets_a_suggestion(cli, command, expected):
    result = cli(*command.split())
    assert result.exit_code == 2 and expected in result.stderr


@pytest.mark.parametrize("text", ["red1-red2+blue1", "red1,red2", "red1，red2", "red1　red2", "-"])
def test_several_words_in_one_string_get_a_hint(model, text):
    with pytest.raises(UnknownWordError, match="each word by itself"):
        model.vectors.most_similar(text)


def test_export_accepts_the_output_flag(model, cli, tmp_path):
    model.save(tmp_path / "m.wv")
    cli("export", tmp_path / "m.wv", "-o", tmp_path / "v.txt", "--format", "glove")
    assert wordvane.load(tmp_path / "v.txt").words == model.vectors.words


def test_query_on_a_model_suggests_model_vectors(model):
    with pytest.raises(AttributeError, match=r"model\.vectors"):
        model.most_similar("red1")


def test_partial_last_point_of_the_loss_curve_is_merged():
    history = LossHistory(sync_steps_per_epoch=4, expected_sync_steps=4)
    history.record_training_losses(np.array([[300.0, 100], [300, 100], [300, 100], [1, 1]]))
    assert history.compute_curve() == [(0.25, 3), (0.5, 3), (1, pytest.approx(301 / 101))]


def test_model_with_weight_decay_continues_at_a_lower_rate():
    def get_learning_rates(**options):
        models = [train_small_model(make_topic_documents(), **options)]
        for _ in range(2):
            models.append(
                wordvane.train(make_topic_documents(), start_from=models[-1], progress=False)
            )
        return [model.options["learning_rate"] for model in models]

    assert get_learning_rates(weight_decay=2) == [0.05, 0.02, 0.02]
    assert get_learning_rates(weight_decay=0) == [0.05] * 3
    assert get_learning_rates(weight_decay=2, learning_rate=0.04) == [0.04] * 3
