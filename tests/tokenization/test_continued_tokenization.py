"""Tests that continued training tokenizes text like the pretrained model's corpus."""

import numpy as np
import pytest

import wordvane
from samples import make_topic_documents, train_small_model, write_lines
from wordvane import OptionError, Vectors

CHINESE_TEXTS = ["臺灣大學的學生喜歡音樂，他們在圖書館讀書。"] * 9


def make_imported_vectors(words):
    """Return vectors without a tokenizer, like those of another tool."""
    return Vectors.from_matrix(words, np.random.default_rng(0).normal(0, 0.1, (len(words), 16)))


def test_case_is_preserved_if_pretrained_words_have_capitals():
    text, pretrained = (
        ["Paris is in France"] * 9,
        make_imported_vectors(["Paris", "is", "in", "France"]),
    )
    assert set(train_small_model(text, start_from=pretrained).vectors.words) == set(
        pretrained.words
    )
    assert "paris" in train_small_model(text, start_from=pretrained, lowercase=True).vectors.words
    assert (
        "Paris"
        not in train_small_model(
            text, start_from=make_imported_vectors(["paris", "UNK"])
        ).vectors.words
    )


def test_auto_tokenizer_segments_chinese_in_continued_training(model):
    assert "音樂" in train_small_model(CHINESE_TEXTS, start_from=model, dim=24).vectors.words
    text = make_topic_documents(50)
    continued = train_small_model(
        CHINESE_TEXTS,
        start_from=train_small_model(text, start_from=train_small_model(text, tokenizer="words")),
    )
    assert "他們在圖書館讀書" in continued.vectors.words


def test_tokenizer_function_requires_a_model_of_user_tokenized_text(model):
    options = {"tokenizer": lambda text: text.split("|")}
    continued = train_small_model(
        ["a b|c"] * 9, start_from=train_small_model([["a b", "c"]] * 9), **options
    )
    assert continued.vectors.words == ["a b", "c"]
    with pytest.raises(OptionError, match=r"conflicts with.*start_from. Remove tokenizer"):
        train_small_model(["a b|c"] * 9, start_from=model, dim=24, **options)


def test_model_records_the_options_of_its_prepared_corpus():
    corpus = wordvane.prepare(make_topic_documents(50), phrases=True)
    assert train_small_model(corpus, lowercase=True).options["phrases"]


@pytest.mark.parametrize("objective", ["negative", "hierarchical"])
def test_fixed_vocabulary_without_counts_can_be_predicted(objective):
    pretrained = make_imported_vectors(list("abcdefgh"))
    options = {"objective": objective, "fixed_vocab": True, "sample": 0.0, "epochs": 20}
    text = ["a b"] * 1600 + ["c d"] * 400 + ["e f"] * 100 + ["g h"] * 100
    continued = train_small_model(text, start_from=pretrained, **options)
    assert [continued.predict([word], 1)[0][0] for word in "aceg"] == list("bdfh")


def test_item_model_continues_on_a_basket_file(tmp_path):
    path = write_lines(tmp_path / "b.csv", ["tea", "whole milk,jam,tea", "jam,whole milk"] * 9)
    continued = train_small_model(path, start_from=train_small_model(path, preset="items"))
    assert sorted(continued.vectors.words) == ["jam", "tea", "whole milk"]


def test_integer_items_can_be_passed_as_strings():
    model = train_small_model([[10, 21], [1, 2]] * 50, preset="items")
    assert model.hit_rate(["10 21", ["1", "2"]]) == model.hit_rate([[10, 21], [1, 2]])
