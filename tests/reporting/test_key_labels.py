"""Titles for keys: the files that hold them, and the commands that show them."""

import json

import pandas as pd
import pytest

import wordvane
from samples import write_lines
from wordvane import CorpusError, OptionError, Vectors, WordvaneWarning
from wordvane.reporting.key_labels import LabelIndex

TITLES = {"7": "Green tea, large", "A1": 'The "big" mug', "9": "烏龍茶", "10": "烏龍茶"}
FRAME = pd.DataFrame({"sku": list(TITLES), "title": list(TITLES.values()), "price": 2.5})
WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "bare.csv": lambda path: FRAME.to_csv(path, index=False, header=False),
    "excel.csv": lambda path: FRAME.to_csv(path, index=False, sep=";", encoding="utf-8-sig"),
    "tabs.txt": lambda path: FRAME.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "a.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "a.parquet": FRAME.to_parquet,
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "a.json": lambda path: path.write_text(json.dumps(TITLES)),
    "films.dat": lambda path: write_lines(path, [f"{k}::{t}::A" for k, t in TITLES.items()]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_any_table_gives_the_same_labels(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert wordvane.read_labels(tmp_path / name) == TITLES


def test_columns_can_be_named_and_encoding_set(tmp_path):
    FRAME[["price", "title", "sku"]].to_csv(path := tmp_path / "a.csv", encoding="big5")
    assert wordvane.read_labels(path, columns=("SKU", "title"), encoding="big5") == TITLES
    with pytest.raises(CorpusError, match="read_labels takes columns, encoding"):
        wordvane.read_labels(path)
    with pytest.raises(CorpusError, match="no column 'name'"):
        wordvane.read_labels(path, columns=("sku", "name"), encoding="big5")


def test_ambiguous_separator_can_be_set(tmp_path):
    path = write_lines(tmp_path / "films.dat", ["1::Up::Comedy|Drama", "2::It::Horror|Drama"])
    with pytest.raises(CorpusError, match=r"read_labels takes .* separator"):
        wordvane.read_labels(path)
    assert wordvane.read_labels(path, separator="::") == {"1": "Up", "2": "It"}


def test_a_key_with_two_titles_keeps_the_first(tmp_path):
    path = write_lines(tmp_path / "a.csv", ["1,", "1,tea", "1,tea", "1,old tea", "2,jam"])
    with pytest.warns(WordvaneWarning, match="several titles for 1 of its keys"):
        assert wordvane.read_labels(path) == {"1": "tea", "2": "jam"}


def test_labels_find_integer_keys_and_may_be_a_series():
    vectors = Vectors.from_matrix([7, 9, 11], [[1, 0], [1, 1], [0, 1]])
    assert LabelIndex.from_labels(vectors, TITLES).labels_by_key == {
        7: "Green tea, large",
        9: "烏龍茶",
    }
    assert LabelIndex.from_labels(vectors, pd.Series({7: "tea", 9: None})).labels_by_key == {
        7: "tea"
    }
    results = wordvane.labelled(vectors.most_similar(7), TITLES)
    assert [row[:2] for row in results] == [(9, "烏龍茶"), (11, None)]
    with pytest.raises(OptionError, match="mapping"):
        LabelIndex.from_labels(vectors, FRAME)


@pytest.fixture
def labels(tmp_path):
    rows = [f"red{n},Mug" for n in range(1, 12)]
    return write_lines(tmp_path / "titles.csv", ["red0,Tall \x1b[2Jglass", "blue0,Blue jug", *rows])


@pytest.mark.parametrize(
    "query", ["similar red1", "recommend red1", "predict red1", "analogy red2 red3 red1"]
)
def test_commands_show_titles_beside_keys(cli, model_file, labels, query):
    command, *words = query.split()
    arguments = command, model_file, *words, "-k", 30, "--labels", labels
    rows = {
        key: title
        for key, title, _ in map(dict.values, json.loads(cli(*arguments, "--json").stdout))
    }
    assert rows["red5"] == "Mug" and None in rows.values()
    assert "Tall \\x1b[2Jglass" in cli(*arguments).stdout


def test_unique_title_can_be_queried_in_place_of_its_key(cli, model_file, labels):
    def run_similar(word):
        return cli("similar", model_file, word, "--labels", labels)

    assert run_similar("blue JUG").stdout == run_similar("blue0").stdout != ""
    assert "11 keys have the title 'mug'" in run_similar("mug").stderr


def test_labels_of_other_keys_are_an_error(cli, model_file, tmp_path):
    swapped = write_lines(tmp_path / "swapped.csv", ["Mug,red1", "Jug,red2"])
    assert "--label-columns" in cli("similar", model_file, "red1", "--labels", swapped).stderr
    result = cli("similar", model_file, "red1", "--labels", swapped, "--label-columns", 2, 1)
    assert "Jug" in result.stdout


def test_exports_carry_labels_and_never_replace_them(cli, model_file, labels, tmp_path):
    cli("similar", model_file, "--all", "--labels", labels, "-o", tmp_path / "near.parquet")
    table = pd.read_parquet(tmp_path / "near.parquet").fillna("")
    for side in "key", "neighbour":
        assert set(table[table[side] == "blue0"][f"{side}_label"]) == {"Blue jug"}
    for command in ["similar", model_file, "--all"], ["explore", model_file]:
        assert "also an input" in cli(*command, "--labels", labels, "-o", labels).stderr


def test_a_map_draws_titles(cli, model, model_file, labels, tmp_path):
    titles = {"red1": "$Mug$", "red2": "$Mug$"}
    axes = wordvane.plot(model, ["red1", "red2", "blue1"], method="pca", labels=titles).axes[0]
    assert [text.get_text() for text in axes.texts] == ["$Mug$", "$Mug$", "blue1"]
    arguments = "blue jug", "red1", "--method=pca", "--labels", labels, "-o", tmp_path / "map.svg"
    assert cli("plot", model_file, *arguments).exit_code == 0
    assert "Blue jug" in (tmp_path / "map.svg").read_text("utf-8")


def test_float_keys_from_pandas_match_string_keys():
    vectors = Vectors.from_matrix(["7", "9"], [[1, 0], [0, 1]])
    labels = pd.Series(["tea", "mug", "lost"], [7, 9, None], dtype=object)
    labels.index = labels.index.astype(float)
    assert LabelIndex.from_labels(vectors, labels).labels_by_key == {"7": "tea", "9": "mug"}
