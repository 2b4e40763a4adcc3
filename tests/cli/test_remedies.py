"""Check that the message for a common mistake names its real cause and a remedy that works."""

import pytest

import wordvane
from samples import make_topic_documents, train_small_model, write_lines
from wordvane.corpus.demo_text import iterate_stdlib_paragraphs

EVENT_ROWS = ["user,item,day", "1,tea,21-07-2015", "1,jam,22-07-2015"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--column itme --group user", "no column 'itme'. Its first rows"),
        ("--column item --group usr", "Set --group to one of 'user', 'item', 'day'"),
        ("--column item --group user --order dya", "Set --order to one of"),
        ("--column 0", "Set --column to a column's name, or its number from 1 to 3."),
        (
            "--column item --group user --order day --date-format %Y/%m",
            "--date-format %Y/%m does not match the time '21-07-2015'",
        ),
        ("--column item --stop-words english", "--stop-words english names no file"),
    ],
)
def test_reading_errors_name_the_flag(arguments, expected, cli, tmp_path):
    log = write_lines(tmp_path / "log.csv", EVENT_ROWS)
    result = cli("prepare", log, *arguments.split(), "-o", tmp_path / "log.wvc")
    assert result.exit_code != 0
    assert expected in result.stderr


@pytest.mark.parametrize("separator", "/-.")
def test_suggested_date_format_parses_the_ambiguous_dates(separator, tmp_path):
    rows = ["user,item,day", "1,jam,01/03/2015", "1,tea,02/01/2015"]
    log = write_lines(tmp_path / "log.csv", [row.replace("/", separator) for row in rows])
    options = {"preset": "items", "column": "item", "group": "user", "order": "day"}
    with pytest.raises(wordvane.CorpusError, match="day or the month") as error:
        wordvane.prepare(log, **options)
    day_first = str(error.value).split()[-1].removesuffix(".")
    assert list(wordvane.prepare(log, date_format=day_first, **options)) == [["tea", "jam"]]


def test_topn_flag_suggests_k(cli, model_file):
    assert "Did you mean -k?" in cli("similar", model_file, "red1", "--topn=3").stderr


def test_short_run_with_the_chosen_decay_advises_more_epochs():
    paragraphs = list(iterate_stdlib_paragraphs())[:3000]
    with pytest.warns(wordvane.WordvaneWarning, match="Raise epochs, which is 2"):
        wordvane.train(paragraphs, epochs=2, progress=False)


def test_tokenizer_function_that_returns_a_string_is_named():
    with pytest.raises(wordvane.CorpusError, match="tokenizer function must return a list"):
        wordvane.prepare(["A b"], tokenizer=str.lower)


def test_text_file_as_documents_suggests_embed(model, tmp_path):
    path = write_lines(tmp_path / "texts.txt", ["red1 red2 and red3", "blue1"])
    with pytest.raises(wordvane.FormatError, match=r"wordvane\.embed"):
        model.vectors.nearest_documents("red1", path)


def test_recommend_names_an_unknown_keyword_and_a_close_spelling():
    baskets = [document.split() for document in make_topic_documents(200)]
    items = train_small_model(baskets, preset="items")
    with pytest.raises(TypeError, match=r"no parameter 'k'\. Its keywords are topn"):
        items.recommend(["red1"], k=2)
    with pytest.warns(wordvane.WordvaneWarning, match="Close spellings: 'red2'"):
        items.recommend(["red1", "Red2"])
