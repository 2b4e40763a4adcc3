"""Tests of document embedding, and of searching texts and saved document vectors."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import wordvane
from samples import make_topic_documents, train_small_model, write_lines
from wordvane import CorpusError, QueryError, WordvaneWarning

TEXTS = make_topic_documents(40)
FRAME = pd.DataFrame({"name": [f"doc {n}" for n in range(40)], "text": TEXTS})


def test_whitened_embedding_matches_its_formula(model):
    vectors = model.vectors
    frequencies = vectors.counts / vectors.counts.sum()
    smoothing = 1.5 * np.prod(frequencies**frequencies)
    weights = smoothing / (smoothing + frequencies)
    unit_vectors = vectors.matrix / np.linalg.norm(vectors.matrix, axis=1, keepdims=True)
    covariance = np.cov(unit_vectors.T, aweights=frequencies * weights, bias=True)
    covariance = covariance / covariance.diagonal().mean() + 0.01 * np.eye(vectors.dim)
    rows = [vectors.index[word] for word in TEXTS[0].split()]
    mean = np.average(unit_vectors[rows], 0, weights[rows]) - np.average(
        unit_vectors, 0, frequencies * weights
    )
    expected = mean @ linalg.fractional_matrix_power(covariance, -0.25)
    np.testing.assert_allclose(vectors.embed(TEXTS)[0], expected, atol=1e-4)
    np.testing.assert_allclose(vectors.embed(TEXTS[:1])[0], expected, atol=1e-4)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_table_documents_are_keyed_by_the_id_column(suffix, model, model_file, cli, tmp_path):
    path = tmp_path / f"texts.{suffix}"
    {
        "csv": lambda: path.write_text("My export\n" + FRAME.to_csv(index=False)),
        "jsonl": lambda: FRAME.to_json(path, orient="records", lines=True),
        "parquet": lambda: FRAME.to_parquet(path),
        "xlsx": lambda: FRAME.to_excel(path, index=False),
    }[suffix]()
    assert cli("embed", model_file, path, "--id", "Name", "-o", tmp_path / "d.wv").exit_code == 0
    saved = wordvane.load(tmp_path / "d.wv")
    assert saved.words == list(FRAME["name"])
    np.testing.assert_allclose(saved.matrix, model.vectors.embed(TEXTS), atol=1e-6)


def test_document_keys_for_each_corpus_type(model, tmp_path):
    def embed_keys(corpus, **options):
        return wordvane.embed(model, corpus, progress=False, **options).words

    path = write_lines(tmp_path / "a.txt", ["red1", "", "unheard of", "blue2"])
    with pytest.warns(WordvaneWarning, match=r"1 of 3 .*a.txt:3"):
        assert embed_keys(path) == ["a.txt:1", "a.txt:4"]
    assert embed_keys(tmp_path, document="file") == ["a.txt"]
    assert embed_keys(["red1", None, "blue2"]) == [0, 2]
    assert embed_keys({"a": ["red1"], "b": ["blue2"]}) == ["a", "b"]
    assert embed_keys(pd.Series(["red1", "blue2"], [7, 9])) == [7, 9]
    assert embed_keys(pd.DataFrame({"n": [7, 9], "text": ["red1", "blue2"]}), id="n") == [7, 9]
    assert embed_keys(pd.DataFrame({"n": [7], "text": [["red1 red2.", "red3 red4."]]}), id="n") == [
        7
    ]


@pytest.mark.parametrize(
    ("rows", "message"), [("a,red1 red2\na,red3 red4", "key 'a'"), ("a,red1 red2\n,red3", "row 2")]
)
def test_duplicate_or_missing_id_is_rejected(rows, message, model, tmp_path):
    (tmp_path / "t.csv").write_text(f"id,text\n{rows}\n")
    with pytest.raises(CorpusError, match=message):
        wordvane.embed(model, tmp_path / "t.csv", id="id", output=tmp_path / "d.wv")
    assert not (tmp_path / "d.wv").exists()


def test_embed_does_not_overwrite_an_input(model_file, cli, tmp_path):
    path = write_lines(tmp_path / "a.txt", TEXTS)
    for output in path, model_file:
        original_bytes = output.read_bytes()
        assert cli("embed", model_file, path, "-o", output).exit_code != 0
        assert output.read_bytes() == original_bytes


def test_saved_documents_rank_like_their_texts(model, model_file, cli, tmp_path):
    FRAME.to_csv(csv_path := tmp_path / "t.csv", index=False)
    cli(
        "embed",
        model_file,
        csv_path,
        "--id",
        "name",
        "--weighting",
        "mean",
        "-o",
        tmp_path / "d.wv",
    )
    expected = model.vectors.nearest_documents("red1 red2", TEXTS, 3, weighting="mean")
    expected = pytest.approx({f"doc {index}": score for index, score in expected}, abs=1e-5)
    assert dict(model.vectors.nearest_documents("red1 red2", tmp_path / "d.wv", 3)) == expected
    for source in [tmp_path / "d.wv"], [csv_path, "--id", "name", "--weighting", "mean"]:
        stdout = cli("documents", model_file, "red1 red2", *source, "-k", "3", "--json").stdout
        assert {row["key"]: row["similarity"] for row in json.loads(stdout)} == expected


def test_saved_documents_require_the_same_model_and_weighting(model):
    saved = wordvane.embed(model, TEXTS, progress=False)
    other_model = train_small_model(make_topic_documents(), dim=24, seed=2)
    with pytest.raises(QueryError, match="another model"):
        other_model.vectors.nearest_documents("red1", saved)
    with pytest.raises(QueryError, match=r"weighting='whitened'\. Remove weighting='mean'"):
        model.vectors.nearest_documents("red1", saved, weighting="mean")
    with pytest.raises(QueryError, match="no documents"):
        model.vectors.nearest_documents("red1", model.vectors)


def test_similar_all_finds_near_duplicate_documents(model, cli, tmp_path):
    texts = {"a": TEXTS[0], "b": TEXTS[1], "=c": TEXTS[0].upper() + "!"}
    wordvane.embed(model, texts, output=tmp_path / "d.wv", progress=False)
    cli("similar", tmp_path / "d.wv", "--all", "--threshold", "0.999", "-o", tmp_path / "n.csv")
    lines = (tmp_path / "n.csv").read_text().splitlines()
    assert len(lines) == 3 and all("a" in line and "=c" in line for line in lines[1:])


def test_row_with_a_list_of_sentences_is_one_document(model, tmp_path):
    rows = [{"text": ["red1 red2.", "red3 red4."]}, {"text": ["blue1 blue2."]}]
    path = write_lines(tmp_path / "t.jsonl", map(json.dumps, rows))
    assert wordvane.embed(model, path, progress=False).words == ["t.jsonl:1", "t.jsonl:2"]


def test_search_of_a_mapping_returns_its_keys(model):
    results = model.vectors.nearest_documents("blue1", {7: "red1", 3: "blue2"})
    assert [key for key, _ in results] == [3, 7]


def test_truncated_neighbour_lists_cause_a_warning(model, tmp_path):
    saved = wordvane.embed(model, [TEXTS[0]] * 15, progress=False)
    with pytest.warns(WordvaneWarning, match="15 keys have 10"):
        wordvane.save_neighbours(saved, tmp_path / "n.csv", threshold=0.99, progress=False)


def test_search_warns_about_unknown_query_words(model):
    with pytest.warns(wordvane.WordvaneWarning, match=r"unknown words \(1\): 'vomit'"):
        results = model.vectors.nearest_documents("Vomit red1 vomit", ["blue1", "red2"])
    assert results == model.vectors.nearest_documents("red1", ["blue1", "red2"])


def test_indexing_a_model_suggests_its_vectors(model):
    with pytest.raises(TypeError, match=r"model\.vectors\['red1'\]"):
        model["red1"]
