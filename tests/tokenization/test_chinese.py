"""Tests of Chinese term extraction, spelling variants and script conversion."""

import random
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wordvane
from samples import make_chinese_documents, tokenize_text, train_small_model, write_lines
from wordvane.tokenization.character_classes import classify_text, to_code_points
from wordvane.tokenization.chinese.script_conversion import convert_words, load_opencc_table
from wordvane.tokenization.spacing import LineStatistics
from wordvane.tokenization.string_matching import TrieMatcher

TERMS = {"蔡英文", "數位部", "黑客松", "區塊鏈", "新住民", "逐字稿"}
TEXTS = make_chinese_documents()


@pytest.fixture(scope="module", name="model_path")
def train_term_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("terms") / "m.wv"
    train_small_model(TEXTS, output=path)
    return path


def test_terms_are_learned_stored_and_applied(model_path):
    vectors = wordvane.load(model_path)
    assert set(vectors.words) >= TERMS
    assert not TERMS & set(train_small_model(TEXTS, terms=False).vectors.words) - {
        "蔡英文",
        "黑客松",
        "逐字稿",
    }
    mean = vectors.embed(["數位部討論區塊鏈"], weighting="mean")[0]
    np.testing.assert_allclose(mean, vectors[["數位部", "討論", "區塊鏈"]].mean(0), atol=1e-6)


def test_repeated_text_makes_no_terms():
    assert wordvane.prepare(["學生喜歡音樂，數位部辦黑客松"] * 500).tokenizer.terms == ()


def test_terms_are_shown_and_can_be_edited(model_path, cli, tmp_path):
    assert "區塊鏈" in next(
        line for line in cli("info", model_path).stdout.splitlines() if "terms" in line
    )
    cli("export", model_path, tmp_path / "d.txt", "--format", "dictionary")
    from_export = wordvane.prepare(TEXTS, dictionary=tmp_path / "d.txt", terms=False)
    assert list(from_export) == list(wordvane.prepare(TEXTS))
    lines = [
        line
        for line in (tmp_path / "d.txt").read_text("utf-8").splitlines()
        if "區塊鏈" not in line
    ]
    edited = wordvane.prepare(TEXTS, dictionary=write_lines(tmp_path / "d.txt", lines), terms=False)
    assert TERMS - set(edited.words()) == {"區塊鏈"}


def test_terms_outside_the_vocabulary_are_not_stored(tmp_path):
    train_small_model(TEXTS, max_vocab=16, output=tmp_path / "m.wv")
    stored_words = set(wordvane.load(tmp_path / "m.wv").words)
    assert not any(
        term.encode() in (tmp_path / "m.wv").read_bytes() for term in TERMS - stored_words
    )


def test_continued_training_adds_terms_and_keeps_spellings(model_path):
    new_texts = [text.replace("黑客松", "點子松").replace("臺灣", "台灣") for text in TEXTS]
    continued = train_small_model(new_texts, start_from=model_path).vectors
    assert {"點子松", "黑客松", "臺灣"} <= set(continued.words) and "台灣" not in continued.words
    assert continued.key_resolver.resolve_text("點子松與黑客松") == ["點子松", "與", "黑客松"]


def test_workers_and_streams_do_not_change_the_terms():
    expected = list(wordvane.prepare(TEXTS, workers=1))
    assert list(wordvane.prepare(iter(TEXTS), workers=2)) == expected


def test_phrases_join_chinese_without_an_underscore():
    texts = [text.replace("區塊鏈", "區塊 鏈") for text in map(" ".join, wordvane.prepare(TEXTS))]
    vectors = train_small_model(texts, phrases=True).vectors
    assert "區塊鏈" in vectors.words and not any("_" in word for word in vectors.words)
    version_1 = train_small_model(texts, phrases=True, tokenizer_version=1).vectors
    assert version_1.words[version_1.find("區塊鏈")] == "區塊_鏈"


def test_unknown_word_error_shows_its_segmentation():
    with pytest.raises(KeyError, match=r"區塊 / 鏈.*dictionary"):
        train_small_model(TEXTS, terms=False).vectors["區塊鏈"]


@pytest.mark.parametrize(
    "pair",
    ["台灣 臺灣", "平台 平臺", "裡面 裏面", "計畫 計劃", "因為 因爲", "頭髮 头发", "以後 以后"],
)
@pytest.mark.parametrize("order", [1, -1])
def test_variants_merge_into_the_more_frequent_spelling(pair, order):
    frequent, rare = pair.split()[::order]
    filler_texts = ["我們 學習 音樂 這個 時間 開會 說話 電腦 網頁 圖書"] * 9
    vectors = train_small_model(
        [f"{frequent} 學生"] * 3 + [f"{rare} 學生"] * 2 + filler_texts, min_count=1
    ).vectors
    assert rare not in vectors.words and vectors.counts[vectors.index[frequent]] == 5
    assert vectors.find(rare) == vectors.index[frequent]
    assert {frequent, rare} <= set(tokenize_text(pair, variants=False))


@pytest.mark.parametrize(
    "pair", ["麵 面", "髮 發", "後 后", "乾 幹", "回覆 回復", "不准 不準", "週 周"]
)
def test_distinct_words_are_not_merged_as_variants(pair):
    first, second = pair.split()
    assert tokenize_text(f"{pair} 我們 學習") == [first, second, "我們", "學習"]
    if len(first) == 1:
        assert first not in train_small_model([f"{second} 我們 學習"] * 9).vectors


def test_variants_of_tokens_and_items_are_not_merged_by_default():
    assert wordvane.prepare([["台灣", "臺灣"]]).words() == ["台灣", "臺灣"]
    assert len(wordvane.prepare([["台灣", "臺灣"]], variants=True).words()) == 1
    assert "臺灣" not in train_small_model(["台灣 日本"] * 9, preset="items").vectors


@pytest.mark.parametrize(
    ("script", "text", "expected"),
    [
        ("traditional", "麵 乾 髮 隻 里 台灣 皇后", "麵 乾 髮 隻 里 台灣 皇后"),
        ("simplified", "显著 土著 原著 顯著", "显著 土著 原著 显著"),
        ("traditional", "头发 以后 这 里 面条 公里", "頭髮 以後 這 裡 麵條 公里"),
        ("simplified", "看著 我們 乾隆 乾燥", "看着 我们 乾隆 干燥"),
    ],
)
def test_script_option_converts_only_text_in_the_other_script(script, text, expected):
    other_texts = ["这个 学生", "這個 學生"]
    assert next(iter(wordvane.prepare([text, *other_texts], script=script))) == expected.split()
    lists = [line.split() for line in (text, *other_texts)]
    assert next(iter(wordvane.prepare(lists, script=script))) == expected.split()


def test_a_corpus_in_both_scripts_has_one_vocabulary():
    to_simplified = pytest.importorskip("opencc").OpenCC("tw2s").convert
    texts = [f"{text}，以後再說，在裡面" for text in TEXTS]
    mixed = [to_simplified(text) if n % 3 == 0 else text for n, text in enumerate(texts)]
    assert list(wordvane.prepare(mixed)) == list(wordvane.prepare(texts))


@pytest.mark.parametrize(
    ("script", "config", "source"),
    [("traditional", "s2tw", "STPhrases"), ("simplified", "tw2s", "TWVariantsRevPhrases")],
)
def test_script_conversion_matches_opencc(script, config, source):
    words = random.Random(0).sample(sorted(load_opencc_table(source)), 1000) + sorted(
        load_opencc_table("TWVariantsRev")
    )
    expected = map(pytest.importorskip("opencc").OpenCC(config).convert, words)
    assert sum(map(str.__ne__, convert_words(words, script), expected)) <= 2


@given(st.lists(st.text("ab麵", min_size=1, max_size=4), unique=True), st.text("ab麵 "))
def test_matches_are_leftmost_longest(entries, text):
    expected, offset = [], 0
    while offset < len(text):
        matches = (entry for entry in entries if text.startswith(entry, offset))
        longest = max(matches, key=len, default=None)
        expected += [(offset, entries.index(longest))] if longest else []
        offset += len(longest or " ")
    starts, _, entry_indices = (
        TrieMatcher(entries).find_matches(to_code_points(text)).select_leftmost_longest()
    )
    assert list(zip(starts.tolist(), entry_indices.tolist(), strict=True)) == expected


AMBIGUOUS_TEXTS = ["我們並沒有聽過這幾種說法，以後再說", "他生於一萬年後，聽了幾種音樂"] * 9
AMBIGUOUS_SIMPLIFIED_TEXTS = [
    "我们并没有听过这几种说法，以后再说",
    "他生于一万年后，听了几种音乐",
] * 9


@pytest.mark.parametrize("version", [1, 2])
def test_continued_training_in_the_other_script_adds_no_words(version):
    pretrained = train_small_model(AMBIGUOUS_TEXTS, tokenizer_version=version)
    assert (
        train_small_model(AMBIGUOUS_SIMPLIFIED_TEXTS, start_from=pretrained).vectors.words
        == pretrained.vectors.words
    )
    with pytest.raises(
        wordvane.CorpusError, match="in simplified Chinese, but the model is in traditional"
    ):
        train_small_model(
            wordvane.prepare(AMBIGUOUS_SIMPLIFIED_TEXTS, tokenizer_version=version),
            start_from=pretrained,
        )


def test_prepared_corpus_adopts_pretrained_spellings():
    continued = train_small_model(
        wordvane.prepare(["台灣 學生"] * 9), start_from=train_small_model(["臺灣 學生"] * 9)
    )
    assert sorted(continued.vectors.words) == ["學生", "臺灣"]


def test_characters_valid_in_both_scripts_match_traditional_words():
    vectors = train_small_model(["我們 聽 幾 種 萬 並"] * 9).vectors
    assert vectors.key_resolver.resolve_text("听 几 种") == ["聽", "幾", "種"]
    assert all(word in vectors for word in "听几种万并")
    stop_words = ["我们", "这个", "于", "并", "后", "几"]
    assert tokenize_text("於，並，後，幾，學生", stop_words=stop_words) == ["學生"]


def test_japanese_in_a_mixed_script_corpus_is_not_converted():
    japanese = "当局は逮捕状を出しました"
    documents = list(
        wordvane.prepare([*AMBIGUOUS_TEXTS, *AMBIGUOUS_SIMPLIFIED_TEXTS[:8], *[japanese] * 9])
    )
    assert documents[len(AMBIGUOUS_TEXTS)] == documents[0] and "".join(documents[-1]) == japanese


def test_chinese_quoted_in_english_is_not_converted():
    quotes = ["這裡是臺灣的圖書館", "这里是汉语的图书馆"]
    assert wordvane.prepare(quotes).tokenizer.script
    corpus = wordvane.prepare([*["plain english words in a line"] * 1000, *quotes])
    assert not corpus.tokenizer.script and {"臺灣", "汉语"} <= set(corpus.words())


@given(st.text("中文字かなก a.\n\u3000", max_size=40), st.integers(0, 40))
def test_filtering_english_preserves_line_statistics(text, offset):
    def compute_line_statistics(text):
        lines = vars(LineStatistics.from_code_points(*classify_text(text + " ")))
        return {name: values.tolist() for name, values in lines.items() if name != "end_offsets"}

    short, long = (text[:offset] + "x" * length + text[offset:] for length in (1, 400))
    with mock.patch(
        "wordvane.tokenization.spacing.filter_unspaced_context", lambda *arrays: arrays
    ):
        expected = compute_line_statistics(short)
    assert compute_line_statistics(long) == expected


def test_frequent_name_forms_no_terms_with_random_neighbours():
    choose = random.Random(0).choice
    words = "".join(TEXTS).replace("。", "")
    neighbours = sorted(set(tokenize_text(words, terms=False)))
    name_clauses = [
        f"{choose(neighbours)}{choose(neighbours)}黛玉{choose(neighbours)}" for _ in range(600)
    ]
    collocation_clauses = [
        f"{first}黛玉微微{last}"
        for first, last in zip(neighbours[:9], neighbours[9:], strict=False)
    ]
    filler_clauses = ["".join(choose(neighbours) for _ in range(6)) for _ in range(9000)]
    terms = dict(
        wordvane.prepare([*filler_clauses, *name_clauses, *collocation_clauses]).tokenizer.terms
    )
    assert "黛玉" in terms and "黛玉微微" not in terms
