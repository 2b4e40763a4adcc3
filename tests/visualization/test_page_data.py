"""Tests of the data that is embedded in the explorer's page. They need no browser."""

import base64
import json
import re
import tomllib
from importlib import resources

import numpy as np
import pytest

import wordvane
from wordvane.visualization.explorer import page_data
from wordvane.visualization.explorer.localization import detect_language


def extract_page_data(vectors, **options):
    page = wordvane.explore(vectors, progress=False, **options)
    return json.loads(re.search('application/json">(.*?)</script>', page.html)[1])


def decode_array(field):
    return np.frombuffer(base64.b64decode(field[1]), field[0])


def test_extra_word_limit_restricts_neighbours_to_the_page_and_flags_them(monkeypatch):
    monkeypatch.setattr(page_data, "_MIN_EXTRA_WORD_LIMIT", 0)
    vectors = wordvane.Vectors.from_matrix(
        map(str, range(200)), np.random.default_rng(0).normal(size=(200, 8))
    )
    data = extract_page_data(vectors, top=30)
    words = data["words"]
    is_exact = decode_array(data["hasExactNeighbours"])
    assert len(words) == 90
    assert not is_exact[:30].all()
    neighbour_lists = decode_array(data["neighbours"]).reshape(90, 10)
    for word, neighbour_rows, is_list_exact in zip(words, neighbour_lists, is_exact, strict=True):
        expected = vectors.most_similar(word, within=None if is_list_exact else words)
        assert [words[row] for row in neighbour_rows] == [key for key, _ in expected]


def test_no_word_is_its_own_neighbour_among_equal_vectors():
    data = extract_page_data(wordvane.Vectors.from_matrix(range(30), np.ones((30, 4))))
    assert (decode_array(data["neighbours"]).reshape(30, 10) != np.arange(30)[:, None]).all()


def test_example_is_an_analogy_that_the_model_solves():
    matrix = np.random.default_rng(0).normal(size=(40, 50))
    matrix[[11, 21]] = matrix[[10, 20]] + 0.6 * matrix[39, ::-1]
    data = extract_page_data(wordvane.Vectors.from_matrix([f"w{n}" for n in range(40)], matrix))
    assert data["exampleAnalogy"] in ([10, 11, 20], [11, 10, 21])


@pytest.mark.parametrize(
    ("words", "language"),
    [("the of 臺灣", "en"), ("日本 東京 の です 会社", "en"), ("臺灣 學生 the", "zh-Hant")],
)
def test_language_is_detected_from_the_vocabulary(words, language):
    assert detect_language(words.split()) == language


def test_both_languages_have_every_text():
    source = resources.files("wordvane.visualization.explorer").joinpath("assets", "texts.toml")
    english, chinese = tomllib.loads(source.read_text("utf-8")).values()
    for kind in "words", "items", "documents":
        assert {*english["all"], *english[kind]} == {*chinese["all"], *chinese[kind]}
