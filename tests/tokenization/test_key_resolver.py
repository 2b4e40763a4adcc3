"""Tests of how words and texts are matched to the keys of a model."""

import sys

import numpy as np
import pytest

import wordvane
from samples import tokenize_text, train_small_model, write_lines
from wordvane import Vectors, WordvaneWarning

SEGMENTED_TEXTS = [
    "學生 喜歡 音樂",
    "臺灣 大學 的 研究生 在 圖書 館 研究 生命",
    "學生 喜歡 機器學習",
] * 9


def make_imported_vectors(text):
    """Return vectors without a tokenizer, like those of another tool, for the words of `text`."""
    words = text.split()
    return Vectors.from_matrix(words, np.random.default_rng(0).normal(0, 0.1, (len(words), 16)))


def assert_embeds_as_words(vectors, text, expected):
    embedding = vectors.embed([text], weighting="mean")[0]
    rows = [vectors.index[word] for word in expected.split()]
    np.testing.assert_allclose(embedding, vectors.matrix[rows].mean(0), atol=1e-6)


@pytest.mark.parametrize("model_type", ["auto", "whitespace", "lists", "version 1", "file"])
def test_raw_chinese_is_split_into_the_words_of_a_model_of_segmented_text(model_type, tmp_path):
    options = {"whitespace": {"tokenizer": model_type}, "version 1": {"tokenizer_version": 1}}
    corpus = (
        [text.split() for text in SEGMENTED_TEXTS] if model_type == "lists" else SEGMENTED_TEXTS
    )
    vectors = train_small_model(corpus, **options.get(model_type, {})).vectors
    if model_type == "file":
        vectors.save(tmp_path / "v.txt", "word2vec-text")
        vectors = wordvane.load(tmp_path / "v.txt")
    assert_embeds_as_words(vectors, "學生喜歡音樂", "學生 喜歡 音樂")
    assert_embeds_as_words(vectors, "[問卦] 臺灣大學，圖書館？", "臺灣 大學 圖書 館")
    assert_embeds_as_words(vectors, "学生喜欢机器学习", "學生 喜歡 機器學習")
    assert_embeds_as_words(vectors, "研究 生命", "研究 生命")


def test_keys_with_symbols_are_matched_whole():
    vectors = make_imported_vectors(
        "the end U.S. e-mail e mail 機器學習 機器 學習 😂 ❤️ end. C++ C , New_York"
    )
    assert_embeds_as_words(vectors, "The U.S. e-mail, the end.", "the U.S. e-mail the end")
    assert_embeds_as_words(vectors, "學機器學習😂😂 ❤ C++", "機器學習 😂 😂 ❤️ C++")
    assert_embeds_as_words(vectors, "the e-mails", "the e")


def test_japanese_is_split_into_vocabulary_words_without_icu(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu4py.breakers", None)
    words = "図書館 で 本 を 読み ます"
    for vectors in make_imported_vectors(words), train_small_model([words] * 9).vectors:
        assert_embeds_as_words(vectors, "図書館で本を読みます。", words)


def test_traditional_text_matches_simplified_keys():
    vectors = make_imported_vectors("的 我们 学生 喜欢 音乐 头发 以后 看 着 著 面 条 后")
    for document in "我們看著學生的頭髮", ["我們", "看", "著", "學生", "的", "頭髮"]:
        assert_embeds_as_words(vectors, document, "我们 看 着 学生 的 头发")
    assert [vectors.words[vectors.find(word)] for word in ("音樂", "麵", "後")] == [
        "音乐",
        "面",
        "后",
    ]


def test_unknown_items_are_not_split_into_known_items():
    vectors = train_small_model(["綠茶 拿鐵 SKU 12"] * 9, preset="items").vectors
    with pytest.raises(wordvane.QueryError, match="2 of 2"):
        vectors.embed(["綠茶拿鐵", "SKU-12"])


def test_predict_and_hit_rate_normalize_words_like_queries(model):
    assert model.predict("RED1, Red2.") == model.predict(["red1", "red2"])
    assert model.hit_rate([["RED1", "Red2"]]) == model.hit_rate([["red1", "red2"]])
    chinese = train_small_model(SEGMENTED_TEXTS)
    assert chinese.predict("台灣大學") == chinese.predict(["臺灣", "大學"])


def test_continued_training_does_not_split_pretrained_words():
    pretrained = make_imported_vectors("e-mail 機器學習 学生 喜欢 send")
    continued = train_small_model(["send e-mail，學生喜歡機器學習"] * 9, start_from=pretrained)
    assert sorted(continued.vectors.words) == sorted(pretrained.words)
    lists = train_small_model([text.split() for text in SEGMENTED_TEXTS])
    assert len(train_small_model(["學生喜歡機器學習"] * 9, start_from=lists).vectors) == len(
        lists.vectors
    )


@pytest.mark.parametrize(
    ("keys", "word", "expected_key"),
    [("/c/en/cat /c/en/dog", "cat", "/c/en/cat"), ("a_DET house_NOUN", "house", "house_NOUN")],
)
def test_unknown_word_error_suggests_keys_with_a_prefix_or_a_tag(keys, word, expected_key):
    with pytest.raises(KeyError, match=f"tag: '{expected_key}'"):
        make_imported_vectors(keys)[word]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C, C++ and C#. F#! c++11 abc++ i++ #c", "c c++ and c# f# c++ 11 abc i c"),
        ("用Ｃ＋＋寫程式", "用 c++ 寫 程式"),
        ("so😂😂good ❤️ ❤ 👍🏽 © →", "so 😂 😂 good ❤ ❤ 👍🏽"),
        ("▶️ ▶ ‼️ ㊗️ 🈶 1️⃣", "▶️ ‼️ ㊗ 🈶 1️⃣"),
        ("น้ำ ทำ 葛\U000e0100", "น้ำ ทำ 葛"),
        ("👨‍👩‍👧🇹🇼🇯🇵", "👨‍👩‍👧 🇹🇼 🇯🇵"),
    ],
)
def test_programming_language_names_and_emoji_are_single_tokens(text, expected):
    assert tokenize_text(text) == expected.split()


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("私は図書館で本を読みました。", "図書館"),
        ("ฉันชอบอ่านหนังสือที่ห้องสมุด", "หนังสือ"),
        ("ຂ້ອຍມັກອ່ານປຶ້ມຢູ່ໂຮງຮຽນ", "ອ່ານ"),
        ("ខ្ញុំចូលចិត្តអានសៀវភៅនៅសាលា", "សៀវភៅ"),
        ("ကျွန်တော်စာအုပ်ဖတ်ရတာကြိုက်တယ်", "စာအုပ်"),
    ],
)
def test_other_unspaced_scripts_need_icu_unless_already_segmented(text, word, monkeypatch):
    words = tokenize_text(text)
    assert word in words and len(words) > 3
    monkeypatch.setitem(sys.modules, "icu4py.breakers", None)
    assert tokenize_text(" ".join(words)) == words
    with pytest.raises(wordvane.SetupError, match=r"wordvane\[icu\]"):
        tokenize_text(text)


def test_each_language_of_a_corpus_gets_its_own_segmenter(monkeypatch):
    texts = ["学生は図書館で本を読みました", "學生在圖書館讀書，他們喜歡音樂"]
    assert list(wordvane.prepare(texts))[1] == tokenize_text(texts[1])
    assert "図書館" in wordvane.prepare(texts).words()
    monkeypatch.setitem(sys.modules, "icu4py.breakers", None)
    assert "圖書館" in wordvane.prepare([texts[0], *[texts[1]] * 99]).words()


@pytest.mark.parametrize(
    ("entry", "text", "word"),
    [
        ("C++ 3 nz", "學C++語言", "c++"),
        ("COVID-19", "Covid-19疫情", "covid-19"),
        (".NET\t12", "use .NET now", ".net"),
        ("月经 5 n", "她的月經來了", "月經"),
        ("Edu Trust認證 2000", "通過Edu Trust認證了", "edu_trust認證"),
        ('"喜歡音樂",12', "學生喜欢音乐", "喜欢音乐"),
        ("喜歡音樂 Na", "學生喜歡音樂", "喜歡音樂"),
        ("哈利·波特", "我看哈利‧波特", "哈利·波特"),
        (":) 3", "good :) day", ":)"),
        ("machine learning", "Machine learning works", "machine_learning"),
    ],
)
def test_dictionary_entries_are_not_split(entry, text, word, tmp_path):
    vectors = train_small_model(
        [text] * 9, dictionary=write_lines(tmp_path / "d.txt", [entry])
    ).vectors
    assert word in vectors.words and word in vectors.key_resolver.resolve_text(text)


def test_dictionary_entry_does_not_match_inside_a_longer_word():
    assert tokenize_text("covid-199 xcovid-19", dictionary=["COVID-19"]) == [
        "covid",
        "199",
        "xcovid",
        "19",
    ]


def test_invalid_dictionary_line_causes_a_warning(tmp_path):
    path = write_lines(tmp_path / "d.txt", ["喜歡音樂 9", "這 不是 一個 詞", ""])
    with pytest.warns(WordvaneWarning, match="line 2.*這 不是"):
        assert "喜歡音樂" in tokenize_text("學生喜歡音樂", dictionary=path)


@pytest.mark.parametrize(
    ("entries", "text", "expected"),
    [
        ("[公告]|元／斤|，|1.", "公告價格十元，[公告]三元／斤 1.5", "公告 價格 十元 三 1.5"),
        ("我们|这个|里面|面", "我們在這個麵店裡面吃麵", "在 麵店 吃 麵"),
        ("我們|於|後", "我们 生 于 北京 后 学习", "生 北京 学习"),
        ("我們|後", "我們 的 后 學習", "的 后 學習"),
        ("a lot|the|don’t", "Don't park a lot in the lot", "park in lot"),
    ],
)
def test_stop_words_match_as_whole_entries(entries, text, expected, tmp_path):
    path = write_lines(tmp_path / "stop.txt", entries.split("|"))
    assert "".join(tokenize_text(text, stop_words=path)) == expected.replace(" ", "")


SEGMENTED_THAI = "สำหรับ คน ที่ กำลัง กิน ข้าว รับ ลัง"


@pytest.mark.parametrize("text", ["มากมายสำหรับคนที่กำลังกินข้าว", "มากมาย สำหรับ คน", "これはテストです"])
@pytest.mark.parametrize("option", ["dictionary", "stop_words"])
def test_entries_do_not_split_thai_or_japanese_words(text, option):
    assert tokenize_text(text, **{option: ["รับ", "ลัง", "มา", "スト"]}) == tokenize_text(text)


def test_dictionary_entry_overrides_icu_boundaries():
    assert "読みました" in tokenize_text("私は図書館で本を読みました", dictionary=["読みました"])


@pytest.mark.parametrize("pretraining_text", [SEGMENTED_THAI, "學生喜歡音樂，他們在圖書館讀書"])
def test_continued_training_segments_raw_thai(pretraining_text):
    pretrained = train_small_model([pretraining_text] * 9)
    continued = train_small_model(["สำหรับคนที่กำลังกินข้าว"] * 9, start_from=pretrained).vectors
    assert set(continued.words) == {*pretrained.vectors.words, *SEGMENTED_THAI.split()[:6]}


def test_version_1_tokenizer_does_not_split_thai_clauses():
    vectors = train_small_model(["สำหรับคนที่กำลังกินข้าว กิน"] * 9, tokenizer_version=1).vectors
    assert not vectors.embed(["คนที่กำลังกินข้าวที่บ้าน"], unknown="zeros").any()


@pytest.mark.parametrize("version", [1, 2])
def test_documents_match_spelling_variants_with_every_tokenizer_version(version):
    texts = ["我們 在 臺灣 聽 音樂"] * 9
    vectors = train_small_model(texts, tokenizer_version=version).vectors
    assert_embeds_as_words(vectors, "台灣 音樂", "臺灣 音樂")
    assert_embeds_as_words(vectors, ["台灣"], "臺灣")
