"""Tests of the all-pairs neighbour search and of its CSV and Parquet output."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wordvane
from samples import run_python
from wordvane import FileError, FormatError, OptionError, Vectors, WordvaneWarning
from wordvane.search import neighbours, top_k


def make_random_vectors(keys, dim=6):
    return Vectors.from_matrix(keys, np.random.default_rng(0).normal(size=(len(keys), dim)))


def save_and_read_table(vectors, path, *arguments, **options):
    row_count = wordvane.save_neighbours(vectors, path, *arguments, progress=False, **options)
    is_csv = path.suffix == ".csv"
    table = pd.read_csv(path, keep_default_na=False) if is_csv else pd.read_parquet(path)
    assert row_count == len(table)
    return table


@given(st.integers(1, 90), st.integers(1, 40), st.sampled_from([None, 1, 20]), st.booleans())
def test_neighbours_match_a_full_sort(word_count, topn, within, is_symmetric):
    # Vectors with four components of 1 or -1 have exact cosines and many ties.
    matrix = np.random.default_rng(word_count).choice([-1.0, 1.0], (word_count, 4))
    vectors = Vectors.from_matrix(range(word_count), matrix)
    candidates = np.arange(word_count)[:within]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(top_k, "BLOCK_ROW_COUNT", 32)
        patch.setattr(neighbours, "BLOCK_ROW_COUNT", 32)
        patch.setattr(neighbours, "_MAX_BUFFERED_RESULTS", 10_000 if is_symmetric else 0)
        chunks = list(neighbours.iterate_all_neighbours(vectors, topn, candidates, -np.inf))
    rows, scores = map(np.concatenate, zip(*chunks, strict=True))
    for row, cosines in enumerate(matrix @ matrix[candidates].T / 4):
        expected = [other for other in np.argsort(-cosines, kind="stable") if other != row][:topn]
        assert rows[row][scores[row] > -np.inf].tolist() == expected
        assert scores[row, : len(expected)].tolist() == cosines[expected].tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("make_key", [int, "k{}".format])
def test_saved_table_matches_most_similar(tmp_path, suffix, make_key):
    vectors = make_random_vectors(list(map(make_key, range(-5, 1200))))
    table = save_and_read_table(vectors, tmp_path / f"near.{suffix}", 3)
    assert list(table) == ["key", "rank", "neighbour", "similarity"]
    expected = [
        pair for ranking in vectors.most_similar_batch(vectors.words, 3) for pair in ranking
    ]
    assert table.key.tolist() == [word for word in vectors.words for _ in range(3)]
    assert table["rank"].tolist() == [1, 2, 3] * len(vectors)
    assert table.neighbour.tolist() == [word for word, _ in expected]
    np.testing.assert_allclose(table.similarity, [cosine for _, cosine in expected], atol=1e-6)


def test_threshold_of_one_finds_duplicate_vectors(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(60, 50))
    matrix[40:] = 3 * matrix[:20]
    vectors = Vectors.from_matrix(range(60), matrix)
    table = save_and_read_table(vectors, tmp_path / "copies.parquet", threshold=1)
    assert len(table) == 40 and set(abs(table.key - table.neighbour)) == {40}
    for name in "none.csv", "none.parquet":
        assert save_and_read_table(
            vectors, tmp_path / name, threshold=0.9, within=range(20, 40)
        ).empty


def test_csv_escapes_formulas_and_parquet_does_not(tmp_path):
    formulas = ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1", "'=1"]
    keys = [*formulas, 'a "b", c', "two\nlines", "臺灣", "'tis", "a=b"]
    vectors = make_random_vectors(keys)
    labels = {"臺灣": "=HYPERLINK(0)"}
    with pytest.warns(WordvaneWarning, match=r"formulas \(9,"):
        table = save_and_read_table(vectors, tmp_path / "near.csv", 1, labels=labels)
    escaped_keys = [f"'{key}" if key in formulas else key for key in keys]
    assert table.key.tolist() == escaped_keys and set(table.neighbour) <= set(escaped_keys)
    assert set(table.key_label) == {"", "'=HYPERLINK(0)"}
    assert (tmp_path / "near.csv").read_bytes().startswith(b"\xef\xbb\xbfkey,")
    assert save_and_read_table(vectors, tmp_path / "near.parquet", 1).key.tolist() == keys


def test_rejected_export_writes_no_file(tmp_path):
    vectors = make_random_vectors(["a", "b", "c"])
    for name, options in ("x.txt", {}), ("x.csv", {"threshold": 90}), ("x.csv", {"topn": 0}):
        with pytest.raises(OptionError):
            wordvane.save_neighbours(vectors, tmp_path / name, **options)
    with pytest.raises(FormatError, match="not valid Unicode text"):
        wordvane.save_neighbours(make_random_vectors(["a", "\ud83d"]), tmp_path / "x.csv")
    assert not list(tmp_path.iterdir())
    vectors.save(tmp_path / "v.csv", "glove")
    with pytest.raises(FileError, match="also an input"):
        wordvane.save_neighbours(tmp_path / "v.csv", tmp_path / "v.csv")


def test_peak_memory_is_far_below_the_full_cosine_matrix(tmp_path):
    vectors = make_random_vectors(range(12_000))
    tracemalloc.start()
    wordvane.save_neighbours(vectors, tmp_path / "near.csv", progress=False)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4 * len(vectors) ** 2 / 10


def test_similar_all_command_writes_the_table(cli, model, model_file, tmp_path):
    result = cli("similar", model_file, "--all", "-k", 2, "-o", tmp_path / "near.csv")
    assert "100%" in result.stderr and "120 rows" in result.stderr
    table = pd.read_csv(tmp_path / "near.csv")
    expected = [word for word, _ in model.vectors.most_similar("red1", topn=2)]
    assert table[table.key == "red1"].neighbour.tolist() == expected
    assert cli("similar", model_file, "red1", "--threshold=1").stdout == ""
    for invalid_arguments in [], ["red1", "--all"], ["--all", "--json"], ["red1", "-o", "x.csv"]:
        assert cli("similar", model_file, *invalid_arguments).exit_code == 2


def test_similar_all_command_prints_the_table_without_an_output_path(model_file):
    code = "import sys; from wordvane.cli.main import main; main(sys.argv[1:])"
    process = run_python(code, "similar", model_file, "--all", "-k", 1, "--quiet")
    assert (len(process.stdout.splitlines()), process.stderr) == (61, "")
