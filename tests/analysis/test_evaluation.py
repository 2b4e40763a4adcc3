"""Evaluation on analogy and similarity datasets, and the parsing of those datasets."""

import json

import numpy as np
import pytest

import wordvane
from samples import train_small_model, write_lines
from wordvane import Vectors

ANALOGY_FILE = "questions-words.txt"
SIMILARITY_FILE = "wordsim353.tsv"
SMALL_VECTORS = Vectors.from_matrix(["a", "b", "音樂"], [[1, 0], [1, 0.2], [0, 1]])
# The ratings have the same order as the cosine similarities in SMALL_VECTORS.
RATED_PAIRS = [("a", "b", "9"), ("b", "音樂", "3.5"), ("a", "音樂", "1")]


@pytest.fixture(scope="module")
def gensim_vectors(gensim, datapath):
    """Synthetic KeyedVectors that solve some analogies, and have case variants of some words."""
    generator = np.random.default_rng(0)
    vectors_by_word = {}
    with open(datapath(ANALOGY_FILE)) as file:
        questions = [line.split() for line in file if not line.startswith(":")]
    for base_word, related_word, _, _ in questions:
        base_vector = vectors_by_word.setdefault(base_word, generator.normal(size=12))
        vectors_by_word.setdefault(related_word, base_vector + 1 + generator.normal(0, 0.3, 12))
    with open(datapath(SIMILARITY_FILE)) as file:
        similarity_words = file.read().split()[::2]
    lowercase_words = [word.lower() for word in list(vectors_by_word)[:200]]
    for word in similarity_words + lowercase_words:
        title_case_vector = vectors_by_word.get(word.title(), 0)
        vectors_by_word.setdefault(word, title_case_vector + generator.normal(0, 0.5, 12))
    words = generator.permutation(list(vectors_by_word)).tolist()
    keyed_vectors = gensim.models.KeyedVectors(12)
    keyed_vectors.add_vectors(words, [vectors_by_word[word] for word in words])
    return keyed_vectors


@pytest.fixture(scope="module")
def vectors(gensim_vectors):
    """The same words and matrix as `gensim_vectors`, as wordvane's Vectors."""
    return Vectors.from_matrix(gensim_vectors.index_to_key, gensim_vectors.vectors)


@pytest.mark.parametrize("top", [1000, 300_000])
def test_analogy_accuracy_matches_gensim(vectors, gensim_vectors, top, datapath):
    path = datapath(ANALOGY_FILE)
    accuracy, sections = gensim_vectors.evaluate_word_analogies(path, restrict_vocab=top)
    score = wordvane.evaluate(vectors, path, top=top)
    assert score.value > 0.1
    assert score.value == pytest.approx(accuracy, abs=2e-4)  # Rounding can break a tie.
    # The last of gensim's sections is the total.
    expected_counts = [len(section["correct"] + section["incorrect"]) for section in sections]
    assert [section.covered for section in (*score.sections, score)] == expected_counts


@pytest.mark.parametrize("top", [1000, 300_000])
def test_similarity_correlation_matches_gensim(vectors, gensim_vectors, top, datapath):
    path = datapath(SIMILARITY_FILE)
    _, spearman, unknown_percentage = gensim_vectors.evaluate_word_pairs(path, restrict_vocab=top)
    score = wordvane.evaluate(vectors, path, top=top)
    assert score.value == pytest.approx(spearman.statistic, abs=1e-4)
    assert score.coverage == pytest.approx(1 - unknown_percentage / 100, abs=1e-4)


def test_simplified_chinese_dataset_covers_a_traditional_vocabulary(tmp_path):
    traditional = Vectors.from_matrix(["音樂", "樂隊", "臺灣"], [[1, 0], [1, 0.2], [0, 1]])
    lines = ["a,b,score", "音乐,乐队,9", "乐队,台湾,3", "音乐,台湾,1"]
    score = wordvane.evaluate(traditional, write_lines(tmp_path / "set.csv", lines))
    assert (score.value, score.covered) == (pytest.approx(1), 3)


def test_command_reports_several_models_in_one_table(vectors, model_file, tmp_path, cli, datapath):
    vectors.save(tmp_path / "v.txt", "word2vec-text")
    dataset_paths = [datapath(ANALOGY_FILE), datapath(SIMILARITY_FILE)]
    command = ["evaluate", tmp_path / "v.txt", *dataset_paths, "--compare", model_file]
    reports = json.loads(cli(*command, "--json").stdout)
    first_score, second_score = (report["scores"][1] for report in reports)
    assert first_score["value"] == wordvane.evaluate(vectors, datapath(SIMILARITY_FILE)).value
    assert (second_score["value"], second_score["covered"]) == (None, 0)
    # The table has a header, 14 analogy sections with their total, and the similarity dataset.
    assert len(cli(*command).stdout.splitlines()) == 1 + 15 + 1


def test_malformed_analogy_is_reported_with_its_line_number(model, tmp_path):
    path = write_lines(tmp_path / "s.txt", [": s", "a b c d", "a b c"])
    with pytest.raises(wordvane.FormatError, match="line 3"):
        wordvane.evaluate(model.vectors, path)


@pytest.mark.parametrize(
    ("header_lines", "row_template"),
    [
        ([], "{} {} {}"),
        (["My own set", "word1 word2 rating"], "{} {} {}"),
        (["Ratings;;", "Pair;;Rating", "Word 1;Word 2;Mean"], "{};{};{}"),
        (["word1\tword2\tPOS\trating"], "{}\t{}\tN\t{}"),
        ([",word1,word2,similarity"], "0,{},{},{}"),
        (["rating,word1,word2,note"], "{2},{0},{1},seen twice"),
    ],
)
def test_layout_of_a_similarity_dataset_is_detected(header_lines, row_template, tmp_path):
    lines = header_lines + [row_template.format(*cells) for cells in RATED_PAIRS]
    score = wordvane.evaluate(SMALL_VECTORS, write_lines(tmp_path / "s.csv", lines))
    assert (score.value, score.covered, score.total) == (pytest.approx(1), 3, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,n/a\na,b,1\nb,a,2", "line 1"),
        ("x,y,rating\na,b,about 7.5\na,b,1\nb,a,2", "line 2"),
        ("a,b,1\nb,a,2\nTotal,,3", "line 3"),
        ("1,a,b,c,d\n2,b,a,d,c", "4 columns of words"),
        ("0\ta\tb\t1.5\n1\tb\ta\t2.5", "2 columns of numbers"),
    ],
)
def test_malformed_or_ambiguous_similarity_dataset_is_rejected(text, message, tmp_path):
    with pytest.raises(wordvane.FormatError, match=message):
        wordvane.evaluate(SMALL_VECTORS, write_lines(tmp_path / "s.csv", [text]))


def test_mean_column_is_selected_among_individual_ratings(tmp_path):
    lines = ["w1,w2,Human (mean),1,2,3", "a,b,7,2,9,10", "b,音樂,3.67,5,3,3", "a,音樂,3,9,0,0"]
    score = wordvane.evaluate(SMALL_VECTORS, write_lines(tmp_path / "s.csv", lines))
    assert score.value == pytest.approx(1)


def test_big5_dataset_with_full_width_characters_is_read(tmp_path, cli):
    model_path, dataset_path = tmp_path / "m.wv", tmp_path / "s.csv"
    dataset_path.write_bytes("ａ,b,９\nb,音樂,3\na,音樂,1".encode("big5"))
    SMALL_VECTORS.save(model_path)
    assert wordvane.evaluate(model_path, dataset_path, encoding="big5").covered == 3
    assert "3/3" in cli("evaluate", model_path, dataset_path, "--encoding=big5").stdout


def test_evaluate_accepts_a_trained_model(model, tmp_path):
    path = write_lines(tmp_path / "s.txt", ["red1 red2 9", "red1 blue2 1"])
    assert wordvane.evaluate(model, path).value == pytest.approx(1)


def test_item_evaluation_resolves_integer_keys_and_applies_the_limit(tmp_path, cli):
    train_small_model([[1001, 7, 0, 7, 0]] * 9, output=tmp_path / "m.wv")
    items_path = write_lines(tmp_path / "items.txt", ["0 7", "7 1001"])
    command = ["evaluate", tmp_path / "m.wv", "--items", items_path]
    assert "2/2" in cli(*command).stdout
    assert "1/2" in cli(*command, "--limit=2").stdout


def test_analogies_with_numeric_words_are_not_parsed_as_ratings(tmp_path):
    path = write_lines(tmp_path / "s.txt", [": digits", "one 1 two 2", "two 2 six 6"])
    assert wordvane.evaluate(SMALL_VECTORS, path).measure == "accuracy"


def test_model_passed_as_a_dataset_suggests_the_compare_flag(model_file, cli):
    assert "use --compare" in cli("evaluate", model_file, model_file).stderr
