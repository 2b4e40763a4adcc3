"""Tests of the built-in tokenizers, word lists and phrases."""

from collections import Counter
from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wordvane
from samples import make_topic_documents, tokenize_text, train_small_model, write_lines

CHINESE = "臺灣大學的學生喜歡音樂，他們在圖書館讀書。"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don’t STOP, I a 42!", "don't stop i a 42"),
        ("naïve nai\u0308ve Ｆｕｌｌ ﬁne", "naïve naïve full fine"),
        ("हिन्दी भाषा, Ελληνικά", "हिन्दी भाषा ελληνικά"),
        (
            "pi=3.14; end. snake_case 'quoted' well-known",
            "pi 3.14 end snake_case quoted well known",
        ),
        ("co\u00adoperate 😀 x", "cooperate 😀 x"),
    ],
)
def test_default_tokenizer_splits_and_normalizes_words(text, expected):
    assert tokenize_text(text) == expected.split()


@given(st.text("ab.É \t\x0b\x1c\xa0\u3000", max_size=300))
def test_whitespace_tokenizer_equals_str_split(text):
    assert tokenize_text(text, tokenizer="whitespace") == text.split()


def test_lowercase_stop_words_and_tokenizer_function_are_applied():
    assert tokenize_text("The Cat", lowercase=False) == ["The", "Cat"]
    assert tokenize_text("The Cat", stop_words=["THE"]) == ["cat"]
    assert tokenize_text("a b|C", tokenizer=lambda text: text.split("|")) == ["a b", "C"]


def test_chinese_is_segmented_in_both_scripts_and_among_english():
    words = tokenize_text(CHINESE)
    assert {"臺灣大學", "音樂", "圖書館", "的"} <= set(words)
    assert "".join(words) == CHINESE.replace("，", "").replace("。", "")
    assert tokenize_text("我喜欢Python和café音乐") == ["我", "喜欢", "python", "和", "café", "音乐"]
    assert list(wordvane.prepare([*make_topic_documents() * 20, CHINESE]))[-1] == words


def test_segmented_chinese_keeps_its_boundaries():
    segmented = "臺灣 大學的 學生喜歡 音 樂"
    assert tokenize_text(segmented) == segmented.split()
    assert list(wordvane.prepare([segmented, CHINESE])) == [
        segmented.split(),
        tokenize_text(CHINESE),
    ]


@pytest.mark.parametrize("entry", ["喜歡音樂 99999 n", "喜欢音乐"])
def test_dictionary_in_either_script_is_stored_with_the_model(entry, tmp_path):
    train_small_model(
        [CHINESE] * 5, dictionary=write_lines(tmp_path / "d.txt", [entry]), output=tmp_path / "m.wv"
    )
    vectors = wordvane.load(tmp_path / "m.wv")
    assert np.array_equal(vectors.embed(["喜歡音樂"], weighting="mean")[0], vectors["喜歡音樂"])
    assert "喜歡音樂" not in tokenize_text(CHINESE)


def test_script_option_converts_to_one_script():
    assert tokenize_text("音乐，音樂。", script="traditional") == ["音樂"] * 2
    assert "音樂" in train_small_model([CHINESE] * 5, script="simplified").vectors


def test_segmentation_f1_on_traditional_chinese_meets_the_baseline(data):
    def compute_word_spans(words):
        ends = [0, *accumulate(map(len, words))]
        return set(pairwise(ends))

    lines = (data / "zh" / "ud_gsd.hant.seg.txt").read_text("utf-8").splitlines()
    gold = list(wordvane.prepare(lines, tokenizer="words"))
    predicted = wordvane.prepare([line.replace(" ", "") for line in lines], tokenizer="chinese")
    pairs = [
        (compute_word_spans(a), compute_word_spans(b)) for a, b in zip(gold, predicted, strict=True)
    ]
    punctuation_count = len(" ".join(lines).split()) - sum(
        map(len, gold)
    )  # punctuation counts as words
    correct_count, word_count = (
        sum(len(a & b) for a, b in pairs),
        sum(len(a) + len(b) for a, b in pairs),
    )
    assert 2 * (correct_count + punctuation_count) / (word_count + 2 * punctuation_count) >= 0.825


def test_phrases_match_gensim_and_apply_to_queries(tmp_path, gensim):
    texts = [
        text.replace("red1 ", "New York ").replace("blue2 ", "ad hoc ")
        for text in make_topic_documents()
    ]
    token_lists = list(wordvane.prepare(texts))
    gensim_phrases = gensim.models.Phrases(token_lists, min_count=10, threshold=0.5, scoring="npmi")
    joined = list(wordvane.prepare(texts, phrases=True))
    assert joined == list(gensim_phrases[token_lists])
    assert Counter(word for document in joined for word in document)["new_york"] > 100
    train_small_model(texts, phrases=True, output=tmp_path / "m.wv")
    vectors = wordvane.load(tmp_path / "m.wv")
    assert np.array_equal(vectors.embed(["NEW york"], weighting="mean")[0], vectors["New York"])


@pytest.mark.parametrize(
    "contents",
    ["the\nand\n", "the, and", '"the"\r\n"and"', "# my cat words\nthe | a dog's article\nand"],
)
def test_common_stop_word_file_formats_are_parsed(contents, tmp_path):
    (tmp_path / "stop.txt").write_text(contents)
    assert tokenize_text("The cat and my dog", stop_words=tmp_path / "stop.txt") == [
        "cat",
        "my",
        "dog",
    ]


def test_invalid_word_list_error_gives_a_remedy(tmp_path):
    (tmp_path / "big5.txt").write_bytes("學生".encode("big5"))
    with pytest.raises(wordvane.CorpusError, match="save it as UTF-8"):
        tokenize_text(CHINESE, stop_words=tmp_path / "big5.txt")
    with pytest.raises(wordvane.CorpusError, match=r"line 2.*a line of its own"):
        tokenize_text(
            CHINESE, dictionary=write_lines(tmp_path / "d.txt", ["# 我的 詞典", "喜歡、音樂"])
        )


@pytest.mark.parametrize("encoding", ["cp950", "utf-8-sig"])
def test_python_encoding_names_are_accepted(encoding, tmp_path):
    (tmp_path / "text.txt").write_bytes(CHINESE.encode(encoding))
    assert next(iter(wordvane.prepare(tmp_path / "text.txt", encoding=encoding))) == tokenize_text(
        CHINESE
    )
    with pytest.raises(wordvane.OptionError, match="no encoding"):
        wordvane.prepare(tmp_path / "text.txt", encoding="base64")


def test_emphasis_underscores_are_stripped():
    text = "_That_ is _very good_, _café_ in __init__ of snake_case"
    expected = "that is very good café in __init__ of snake_case".split()
    assert list(wordvane.prepare([text])) == [expected]
    assert "_that_" in wordvane.prepare([text], tokenizer_version=1).words()
