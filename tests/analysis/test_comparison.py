"""Procrustes alignment, semantic change, neighbour stability and semantic axes."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import wordvane
from samples import make_chinese_documents, make_topic_documents, train_small_model, write_lines
from wordvane import OptionError, QueryError, Vectors, WordvaneWarning
from wordvane.analysis.alignment import read_anchor_pairs
from wordvane.corpus.bootstrap import resample_documents
from wordvane.search.top_k import normalize_l2
from wordvane.storage.embedding_data import EmbeddingData

VOCABULARY_SIZE = 3000
DIM = 20
MATRIX = np.random.default_rng(0).normal(size=(VOCABULARY_SIZE, DIM))
WORDS = [f"w{index}" for index in range(VOCABULARY_SIZE)]
ZIPF_COUNTS = 20_000 // np.arange(1, VOCABULARY_SIZE + 1)


def make_noisy_vectors(seed, matrix=MATRIX):
    """Simulate a training run: add noise that is larger for rarer words, and rotate at random."""
    noise = np.random.default_rng(seed).normal(size=matrix.shape)
    noisy_matrix = matrix + noise * 2.5 / np.sqrt(ZIPF_COUNTS)[:, None]
    rotated_matrix = noisy_matrix @ stats.ortho_group.rvs(DIM, random_state=seed)
    return Vectors(EmbeddingData(WORDS, rotated_matrix.astype(np.float32), ZIPF_COUNTS))


def train_model_group(corpus, directory, name):
    """Train three runs on `corpus`, and return the paths of their model files."""
    wordvane.train_runs(corpus, 3, dim=8, output=directory / f"{name}.wv", progress=False)
    return sorted(directory.glob(f"{name}-*.wv"))


@pytest.fixture(scope="module")
def old_paths(tmp_path_factory):
    """Three models of the even-numbered topic documents."""
    corpus = make_topic_documents(3000)[::2]
    return train_model_group(corpus, tmp_path_factory.mktemp("old"), "old")


@pytest.fixture(scope="module")
def new_paths(tmp_path_factory):
    """Three models of the other documents, with red1 and blue1 swapped and green2 renamed."""
    replacements = {"red1": "blue1", "blue1": "red1", "green2": "=new"}
    corpus = [
        " ".join(replacements.get(word, word) for word in document.split())
        for document in make_topic_documents(3000)[1::2]
    ]
    return train_model_group(corpus, tmp_path_factory.mktemp("new"), "new")


def test_align_matches_scipy_procrustes_in_any_row_order():
    source, target = make_noisy_vectors(1), make_noisy_vectors(2)
    rotation, _ = linalg.orthogonal_procrustes(
        normalize_l2(source.matrix), normalize_l2(target.matrix)
    )
    permutation = np.random.default_rng(1).permutation(VOCABULARY_SIZE)
    aligned = wordvane.align(source, to=Vectors(target.data.select_rows(permutation)))
    np.testing.assert_allclose(aligned.matrix, source.matrix @ rotation, atol=1e-4)


def test_align_command_needs_anchor_pairs_for_disjoint_vocabularies(cli, tmp_path):
    rotated_matrix = MATRIX @ stats.ortho_group.rvs(DIM, random_state=0)
    target_words = [f"v{index}" for index in range(VOCABULARY_SIZE)]
    Vectors.from_matrix(WORDS, MATRIX).save(tmp_path / "a.txt", "glove")
    Vectors.from_matrix(target_words, rotated_matrix).save(tmp_path / "b.wv")
    pairs_path = write_lines(tmp_path / "p.csv", [f"w{index},v{index}" for index in range(50)])
    command = ["align", tmp_path / "a.txt", "--to", tmp_path / "b.wv", "-o", tmp_path / "c.wv"]
    assert "at least 20 shared words" in cli(*command).stderr
    assert cli(*command, "--pairs", pairs_path).exit_code == 0
    np.testing.assert_allclose(wordvane.load(tmp_path / "c.wv").matrix, rotated_matrix, atol=1e-3)


def test_saved_aligned_model_includes_rotated_subwords(model, tmp_path):
    vectors = train_small_model(make_topic_documents(), subwords=True, dim=24).vectors
    wordvane.align(vectors, to=model).save(tmp_path / "a.wv")
    loaded = wordvane.load(tmp_path / "a.wv")
    assert loaded.similarity("red77", "red1") == pytest.approx(vectors.similarity("red77", "red1"))
    assert loaded.similarity(loaded["red1"], model.vectors["red1"]) > 0.8


def test_aligned_model_cannot_overwrite_its_target_file(model, tmp_path):
    model.vectors.save(tmp_path / "a.wv")
    train_small_model(make_topic_documents(), dim=24, seed=2).vectors.save(tmp_path / "b.wv")
    with pytest.raises(wordvane.WordvaneError, match="input"):
        wordvane.align(tmp_path / "a.wv", to=tmp_path / "b.wv").save(tmp_path / "b.wv")


def test_duplicate_anchor_pairs_count_once():
    with pytest.raises(QueryError, match="there are 1"):
        wordvane.align(make_noisy_vectors(1), make_noisy_vectors(2), pairs=[("w1", "w1")] * 50)


@pytest.mark.parametrize(
    ("line", "expected_pair"),
    [
        ("New York\t紐約", ["New York", "紐約"]),
        ('"1,000",mille', ["1,000", "mille"]),
        ("cat;chat;", ["cat", "chat"]),
        ("house|NOUN  Haus|NOUN", ["house|NOUN", "Haus|NOUN"]),
        ("cat, chat", ["cat", "chat"]),
    ],
)
def test_separator_of_an_anchor_pair_file_is_detected(line, expected_pair, tmp_path):
    assert read_anchor_pairs(write_lines(tmp_path / "pairs", [line] * 9)) == [expected_pair] * 9


def test_change_score_ranks_changed_words_above_rare_words():
    changed_matrix = MATRIX.copy()
    changed_matrix[100:110] += np.random.default_rng(3).normal(size=(10, DIM)) * 1.5
    comparison = wordvane.compare(make_noisy_vectors(1), make_noisy_vectors(2, changed_matrix))
    assert len({row.word for row in comparison[:12]} & set(WORDS[100:110])) >= 9
    change_scores = [row.change for row in comparison]
    assert change_scores == sorted(change_scores, reverse=True)
    most_distant_rows = sorted(comparison, key=lambda row: -row.distance)[:12]
    assert np.median([row.old_count for row in most_distant_rows]) < 20
    # One model in each group gives no estimate of the noise.
    assert comparison[0].noise is None
    assert comparison[0].is_changed is None
    assert comparison.changed is None


def test_noise_is_not_reported_as_change():
    old_group = [make_noisy_vectors(seed) for seed in (1, 2, 3)]
    new_group = [make_noisy_vectors(seed) for seed in (4, 5, 6)]
    comparison = wordvane.compare(old_group, new_group)
    assert comparison.changed < 10
    distance_to_noise_ratios = [row.distance / row.noise for row in comparison]
    assert np.median(distance_to_noise_ratios) == pytest.approx(1, abs=0.1)
    self_comparison = wordvane.compare(make_noisy_vectors(1), make_noisy_vectors(1))
    assert self_comparison[0].change == pytest.approx(0, abs=0.01)


def test_swapped_words_rank_first_and_list_their_neighbours(old_paths, new_paths):
    comparison = wordvane.compare(old_paths, new_paths)
    assert {row.word for row in comparison[:2] if row.is_changed} == {"red1", "blue1"}
    assert comparison[2].change < comparison[1].change / 2
    # A vocabulary this small is aligned by cross-fitting, which can give a false positive.
    assert comparison.changed <= 4
    row = comparison.of("RED1")
    assert row.old_neighbours == list(dict(wordvane.load(old_paths[0]).most_similar("red1")))
    assert row.new_neighbours[0].startswith("blue")
    assert row.noise < row.distance / 2
    assert [word for word, _ in comparison.only_old] == ["green2"]
    assert [word for word, _ in comparison.only_new] == ["new"]


def test_compare_command_writes_a_table_json_and_csv(old_paths, new_paths, cli, tmp_path):
    comparison = wordvane.compare(old_paths, new_paths)
    command = ["compare", *old_paths, "--to", *new_paths]
    table = cli(*command, "-k", "2").stdout
    assert f"{comparison.changed} changed" in table
    assert "only new (1):" in table
    assert table.count("*") == 3

    old_glob, new_glob = old_paths[0].with_name("old-*.wv"), new_paths[0].with_name("new-*.wv")
    report = json.loads(cli("compare", old_glob, "--to", new_glob, "--json").stdout)
    assert report["words"][0] == vars(comparison[0])
    assert report["only_old"][0]["word"] == "green2"

    cli(*command, "-o", tmp_path / "c.csv")
    frame = pd.read_csv(tmp_path / "c.csv")
    assert list(frame["word"]) == [*(row.word for row in comparison), "green2", "new"]
    assert frame["change"][0] == pytest.approx(comparison[0].change)
    assert frame["change"].isna().sum() == 2
    assert cli(*command, "-o", new_paths[0]).exit_code != 0


def test_traditional_and_simplified_spellings_count_as_shared_words():
    traditional = Vectors.from_matrix(["音樂", "臺灣", *WORDS[2:]], MATRIX)
    simplified = Vectors.from_matrix(["音乐", "台湾", *WORDS[2:]], MATRIX)
    comparison = wordvane.compare(traditional, simplified)
    assert len(comparison) == VOCABULARY_SIZE
    assert not comparison.only_new


@pytest.mark.parametrize("row_slice", [slice(None), slice(100, 900), slice(None, None, -2)])
def test_slicing_a_comparison_matches_slicing_its_list(row_slice):
    comparison = wordvane.compare(make_noisy_vectors(1), make_noisy_vectors(2))
    assert comparison[row_slice] == list(comparison)[row_slice]


def test_small_shared_vocabulary_warns_and_does_not_understate_distances():
    first = Vectors.from_matrix(WORDS[:40], MATRIX[:40])
    unrelated = Vectors.from_matrix(WORDS[:40], MATRIX[40:80])
    assert np.mean([row.distance for row in wordvane.compare(first, unrelated)]) > 0.9
    with pytest.warns(WordvaneWarning, match="40 shared words are few"):
        wordvane.align(first, to=unrelated)


def test_stability_is_the_fraction_of_shared_neighbours(old_paths, cli):
    runs = [make_noisy_vectors(seed) for seed in (1, 2)]
    comparison = wordvane.compare(runs)
    first_neighbours, second_neighbours = (set(dict(run.most_similar("w200"))) for run in runs)
    shared_neighbours = first_neighbours & second_neighbours
    assert comparison.of("w200").stability == pytest.approx(len(shared_neighbours) / 10)
    assert set(comparison.of("w200").neighbours) == shared_neighbours
    assert comparison[0].stability < comparison.stability < comparison[-1].stability
    assert "in every model" in cli("compare", *old_paths).stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (make_noisy_vectors(1), None, "at least two models"),
        ([make_noisy_vectors(1)] * 2, make_noisy_vectors(2), "are identical"),
        (make_noisy_vectors(1), Vectors.from_matrix(WORDS[:9], MATRIX[:9]), "share 9 words"),
    ],
)
def test_compare_rejects_unsuitable_models(old, new, message):
    with pytest.raises(QueryError, match=message):
        wordvane.compare(old, new)


def test_compare_warns_unless_the_models_share_a_term_dictionary(cli, tmp_path):
    documents = make_chinese_documents(3000)
    corpus_paths = [
        write_lines(tmp_path / "old.txt", documents[:900]),
        write_lines(tmp_path / "new.txt", documents[900:]),
    ]
    with pytest.warns(WordvaneWarning, match="wordvane terms"):
        wordvane.compare(*(train_small_model(path, dim=4) for path in corpus_paths))
    cli("terms", *corpus_paths, "-o", tmp_path / "terms.txt")
    models = [
        train_small_model(path, dim=4, dictionary=tmp_path / "terms.txt", terms=False)
        for path in corpus_paths
    ]
    assert wordvane.compare(*models).of("區塊鏈")


@pytest.mark.parametrize(
    ("document_count", "dim", "message"),
    [(1500, 4, "differ in dim"), (500, 8, "different corpora")],
)
def test_compare_warns_if_a_group_was_trained_inconsistently(
    document_count, dim, message, old_paths
):
    other_model = train_small_model(make_topic_documents(document_count), dim=dim)
    with pytest.warns(WordvaneWarning, match=message):
        wordvane.compare([*old_paths, other_model])


def test_bootstrap_resamples_whole_documents_and_keeps_word_counts():
    corpus = wordvane.prepare([[f"d{index}", "a", "b"][: 2 + index % 2] for index in range(2000)])
    resampled = resample_documents(corpus, 1)
    documents = list(map(tuple, resampled))
    assert len(documents) == 2000
    assert set(documents) < set(map(tuple, corpus))
    assert len(set(documents)) / 2000 == pytest.approx(1 - 1 / np.e, abs=0.03)
    corpus_counts = Counter(word for document in corpus for word in document)
    expected = {word: corpus_counts[word] for document in documents for word in document}
    assert dict(zip(resampled.words(), resampled.counts, strict=True)) == expected


def test_runs_without_resampling_differ_only_in_seed(topics_file, cli, tmp_path):
    flags = ["--dim", "4", "--epochs", "2", "--seed", "7", "-o", tmp_path / "m.wv"]
    assert cli("train", topics_file, "--runs", "2", "--no-resample", *flags).exit_code == 0
    expected = wordvane.train(topics_file, dim=4, epochs=2, seed=8, progress=False).vectors
    assert np.array_equal(wordvane.load(tmp_path / "m-2.wv").matrix, expected.matrix)


def test_train_runs_rejects_start_from(model, topics_file):
    with pytest.raises(OptionError, match="start_from"):
        wordvane.train_runs(topics_file, start_from=model.vectors)


def test_train_runs_rejects_an_output_with_stale_run_files(old_paths, topics_file):
    with pytest.raises(OptionError, match=r"old-3\.wv exists from an earlier command"):
        wordvane.train_runs(topics_file, 2, output=old_paths[0].with_name("old.wv"))


def test_axis_scores_are_cosines_and_invalid_poles_are_rejected():
    vectors = Vectors.from_matrix(
        ["rich", "poor", "gold", "tea"], [[2, 1], [-2, 1], [3, 4], [0, 1]]
    )
    scores = vectors.axis([("rich", "poor")], ["gold", "tea", "poor"])
    assert dict(scores) == pytest.approx({"gold": 0.6, "tea": 0, "poor": -2 / 5**0.5})
    unnested_poles = ("rich", "poor")
    cancelling_poles = [("rich", "poor"), ("poor", "rich")]
    for poles in (unnested_poles, cancelling_poles):
        with pytest.raises(QueryError, match="poles"):
            vectors.axis(poles, ["tea"])


def test_axis_over_several_runs_gives_a_t_interval(old_paths, new_paths, cli, tmp_path):
    poles = [("red2", "blue2"), ("red3", "blue3")]
    words = ["red1", "green1"]
    run_scores = [dict(wordvane.load(path).axis(poles, words))["red1"] for path in old_paths]
    result = wordvane.axis(old_paths, poles, words)[0]
    expected = stats.t.interval(0.95, 2, np.mean(run_scores), np.std(run_scores, ddof=1))
    assert (result.low, result.high) == pytest.approx(np.clip(expected, -1, 1))

    flags = ["--poles", *poles[0], *poles[1], "--words", *words, "--json", "-o", tmp_path / "a.svg"]
    rows = json.loads(cli("axis", *old_paths, "--to", *new_paths, *flags).stdout)
    assert rows[0]["score"] > 0.3
    assert rows[2]["score"] < -0.3
    assert (tmp_path / "a.svg").exists()

    figure = wordvane.plot_axis(old_paths, poles, words)
    assert figure.axes[0].collections[0].get_offsets()[-1, 0] == pytest.approx(result.score)


def test_axis_command_marks_a_word_that_one_group_lacks(old_paths, new_paths, cli, tmp_path):
    command = ["axis", *old_paths, "--to", *new_paths, "--poles", "red2", "blue2"]
    command += ["--words", "red3"]
    table = cli(*command, "green2", "-o", tmp_path / "a.svg").stdout
    last_row = table.splitlines()[-1].split()
    assert (last_row[0], last_row[-1]) == ("green2", "absent")
    rows = json.loads(cli(*command, "green2", "--json").stdout)
    assert rows[-1] == {"side": "new", "word": "green2", "score": None, "low": None, "high": None}
    assert "purple" in cli(*command, "purple").stderr
