"""A table gives exactly its documents, or an error that suggests options that work."""

import csv
import json
import random
from collections import Counter
from typing import get_args

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wordvane
from samples import format_cli_flags, make_topic_documents, run_python, write_lines
from wordvane import CorpusError
from wordvane.io import streams
from wordvane.options.keywords import FileKind
from wordvane.readers import registry
from wordvane.readers.missing_values import MISSING_VALUE_MARKERS
from wordvane.readers.tables.columns import is_text_column
from wordvane.readers.tables.dialects import Dialect, open_csv_reader

ITEM_OPTIONS = {"preset": "items"}
BASKET_LINES = "green tea,rye bread,jam\njam,green tea\nrye bread\njam,rye bread\n"
BASKET_ITEMS = [line.split(",") for line in BASKET_LINES.splitlines()]
LOG = "order,product\n1,green tea\n1,rye bread\n2,green tea\n"
RATINGS = "196\t242\t3\t881250949\n186\t302\t3\t891717742\n196\t377\t1\t878887116\n"


def read_tokens(corpus, **options):
    return list(wordvane.prepare(corpus, **options))


def split_texts(*texts):
    return [text.split() for text in texts]


# Each value has the file's text, the options, and the expected documents.
UNAMBIGUOUS_FILES = {
    "pandas.json": (
        '{"t": {"0": "a b", "1": "c"}, "n": {"0": 1, "1": 2}}',
        {},
        split_texts("a b", "c"),
    ),
    "by-id.json": ('{"x": {"t": "a b"},\n"y": {"t": "c"}}', {}, split_texts("a b", "c")),
    "columns.json": ('{"u": [1, 1], "i": ["a", "b"]}', {"group": "u"}, split_texts("a b")),
    "comma-first.json": ('[{"t": "a b"}\n,{"t": "c"}]', {}, split_texts("a b", "c")),
    "cells.jsonl": ('{"a": "x y", "b": 7}\n{"a": "z"}', {"cells": "row"}, [["x y", "7"], ["z"]]),
    "posts.jsonl": (
        '{"post": ["臺灣，音樂"]}\n{"post": [" 學生 "]}\n',
        {},
        split_texts("臺灣 音樂", "學生"),
    ),
    "baskets.txt": (BASKET_LINES, ITEM_OPTIONS, BASKET_ITEMS),
    "baskets.dat": (BASKET_LINES.replace(",", ", "), ITEM_OPTIONS, BASKET_ITEMS),
    "headed.csv": ("Item1,Item2,Item3\n" + BASKET_LINES, ITEM_OPTIONS, BASKET_ITEMS),
    "titled.csv": ("Sales of March\n" + BASKET_LINES, ITEM_OPTIONS, BASKET_ITEMS),
    "in-a-cell.csv": ('1,"a,b,c"\n2,"b c,d"\n', ITEM_OPTIONS, [["a", "b", "c"], ["b c", "d"]]),
    "listed.csv": ("1,\"['A1', 'B2']\"\n2,['C3']\n", ITEM_OPTIONS, [["A1", "B2"], ["C3"]]),
    "numbers.csv": ('id,basket\n1,"[7, 8, 9]"\n2,[8]\n', ITEM_OPTIONS, [["7", "8", "9"], ["8"]]),
    "walks.csv": ("1,2,3,4\n2,3,1,4\n", ITEM_OPTIONS, split_texts("1 2 3 4", "2 3 1 4")),
    "blank-ratings.csv": (
        "good tea,\n" * 300 + "bad jam,2\n" * 100,
        {},
        split_texts("good tea") * 300 + split_texts("bad jam") * 100,
    ),
    "short-first.csv": ("great\nvery bad\n", {}, split_texts("great", "very bad")),
    "chinese-first.csv": ("音樂\n臺灣\n", {}, split_texts("音樂", "臺灣")),
    "unquoted.csv": (
        "text\nin 2019, 300 came\nwe left\n",
        {},
        split_texts("in 2019 300 came", "we left"),
    ),
    "all-commas.csv": (
        "text\nin 2019, 300 came\nso, we left\n",
        {},
        split_texts("in 2019 300 came", "so we left"),
    ),
    "nameless.csv": ("id,text,\n1,good tea,x\n", {"column": "text"}, split_texts("good tea")),
    "inches.tsv": (
        '1\t"best tea\n2\tplain jam\n3\ta screen of 15"\n',
        {},
        split_texts("best tea", "plain jam", "a screen of 15"),
    ),
    "quoted.tsv": ('1\t"best\ntea"\n2\tplain jam\n', {}, split_texts("best tea", "plain jam")),
    "concatenated.csv": ("id,text\n1,good tea\n" * 2, {}, split_texts("good tea") * 2),
    "texts.json": ('{"texts": ["a b", "c d"]}', {}, split_texts("a b", "c d")),
    "articles.json": (
        json.dumps({"articles": [{"content": "a b"}]}, indent=1),
        {},
        split_texts("a b"),
    ),
    "nested.jsonl": ('{"n": 1, "post": {"body": "a b"}}\n{"n": 2}\n', {}, split_texts("a b")),
    "lone-surrogate.jsonl": ('{"text": "cut \\ud83d"}\n', {}, split_texts("cut")),
    "page.html": (
        "<!doctype html><p>Tea&nbsp;&amp; <b>j</b>am<p>1 &lt; 2",
        {},
        split_texts("tea jam", "1 2"),
    ),
    "wiki_00": (
        json.dumps({"id": "1", "url": "u", "title": "t", "text": "a&amp;nbsp;b &lt;br&gt;c"}),
        {},
        split_texts("a b c"),
    ),
    "ratings.dat": (
        "1::7::5\n2::8::3\n1::9::4\n",
        {"group": 1, "column": 2},
        split_texts("7 9", "8"),
    ),
    "spaced.txt": ("u1 7 30\nu1 8 4\n", {"group": 1, "column": 2, "order": 3}, split_texts("8 7")),
}


@pytest.mark.parametrize("name", UNAMBIGUOUS_FILES)
def test_unambiguous_file_gives_its_documents(name, tmp_path, cli):
    text, options, expected = UNAMBIGUOUS_FILES[name]
    (tmp_path / name).write_text(text, "utf-8")
    assert read_tokens(tmp_path / name, **options) == expected
    result = cli("tokenize", tmp_path / name, "--json", *format_cli_flags(options))
    assert list(map(json.loads, result.stdout.splitlines())) == expected
    assert "Layout: kind" in result.stderr


# Each value has the file's text, the options, a pattern for the error message, the options that
# the message suggests, and the expected documents with those options.
AMBIGUOUS_FILES = {
    "post.json": (
        '{"body": "a b", "tags": ["x"]}',
        {},
        "Set column",
        {"column": "body"},
        split_texts("a b"),
    ),
    "gaps.csv": (
        "n,user,item,price\n" + "".join(f"{n},u{n % 2},p{n},{'1' * (n > 3)}\n" for n in range(9)),
        ITEM_OPTIONS,
        "set group",
        {"group": "user", "column": "item"},
        split_texts("p0 p2 p4 p6 p8", "p1 p3 p5 p7"),
    ),
    "spaced.txt": (
        "".join(f"1 {n} 3\n" for n in range(12)),
        ITEM_OPTIONS,
        "set group",
        {"group": 1, "column": 2},
        [[*map(str, range(12))]],
    ),
    "log.csv": (
        LOG,
        ITEM_OPTIONS,
        "set group",
        {"group": "order"},
        [["green tea", "rye bread"], ["green tea"]],
    ),
    "column.csv": (
        LOG,
        ITEM_OPTIONS | {"column": "product"},
        "set group",
        {"cells": "text"},
        split_texts("green tea", "rye bread", "green tea"),
    ),
    "u.data": (
        RATINGS,
        ITEM_OPTIONS,
        "set group",
        {"group": 1, "column": 2},
        split_texts("242 377", "302"),
    ),
    "ids.csv": (
        "user,movie\n1,7\n1,8\n2,7\n",
        ITEM_OPTIONS,
        "'user', 'movie'",
        {"group": "user"},
        split_texts("7 8", "7"),
    ),
    "id-first.csv": (
        "1,tea,jam\n2,jam\n3,rye,jam,tea\n",
        ITEM_OPTIONS,
        "to rest",
        {"cells": "rest"},
        split_texts("tea jam", "jam", "rye jam tea"),
    ),
    "late.csv": (
        "customer,comment\n" + "Ann Lee,\n" * 6000 + "Bo,good tea\n",
        {},
        "Set column",
        {"column": "comment"},
        split_texts("good tea"),
    ),
    "no-header.csv": (
        "fine,good tea\nbad,old jam\n",
        {"column": 2},
        "header=True if so, or else header=False",
        {"header": False},
        split_texts("good tea", "old jam"),
    ),
    "two-separators.csv": (
        "a;b,c\nd;e,f\n",
        {},
        "Set separator",
        {"separator": "none"},
        split_texts("a b c", "d e f"),
    ),
    "title.csv": (
        "My notes\n1,good tea\n2,old jam\n",
        {},
        "skip_rows to 1",
        {"skip_rows": 1},
        split_texts("good tea", "old jam"),
    ),
    "quote.csv": (
        '1,good\n2,"old jam\n3,x',
        {},
        "pass quoting=False",
        {"quoting": False},
        split_texts("good", "old jam", "x"),
    ),
    "dates.csv": (
        "u,i,t\n1,a,01/02/2026\n1,b,02/01/2026\n",
        {"group": "u", "order": "t"},
        "date_format",
        {"date_format": "%d/%m/%Y"},
        split_texts("b a"),
    ),
    "vectors.txt": (
        "2 3\na 0.1 -0.2 0.3\nb 0.5 0.25 1.5\n",
        {},
        "word vectors",
        {"kind": "text"},
        split_texts("2 3", "a 0.1 0.2 0.3", "b 0.5 0.25 1.5"),
    ),
}


@pytest.mark.parametrize("name", AMBIGUOUS_FILES)
def test_ambiguous_file_raises_and_is_read_with_the_suggested_options(name, tmp_path, cli):
    text, options, message, suggested_options, expected = AMBIGUOUS_FILES[name]
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(CorpusError, match=message):
        read_tokens(tmp_path / name, **options)
    assert read_tokens(tmp_path / name, **options | suggested_options) == expected
    result = cli(
        "tokenize", tmp_path / name, "--json", *format_cli_flags(options | suggested_options)
    )
    assert [*map(json.loads, result.stdout.splitlines())] == expected


def test_layout_and_skipped_rows_are_displayed_and_stored(tmp_path, cli):
    rows = [f"{n};{text}" for n, text in enumerate(make_topic_documents(99))]
    path = write_lines(tmp_path / "t.csv", ["Notes", "id;text", *rows, "id;text", "7;"])
    cli("prepare", path, "-o", tmp_path / "t.wvc")
    summary = cli("train", tmp_path / "t.wvc", "-o", tmp_path / "m.wv").stderr
    for output in (summary, cli("info", tmp_path / "m.wv").stdout):
        assert (
            "kind csv, separator ';', quoting True, skip_rows 1, header True, column text" in output
        )
        assert "repeated headers: 1; rows above the data: 1" in output
        assert "(1 empty" in output


def test_file_name_strings_unused_options_and_vector_files_are_rejected(model, tmp_path):
    write_lines(tmp_path / "a.txt", make_topic_documents(9))
    with pytest.raises(CorpusError, match="these are file names"):
        read_tokens([str(tmp_path / "a.txt"), "b.txt"])
    with pytest.raises(wordvane.OptionError, match="sheet='One' has no effect on text input"):
        read_tokens(tmp_path / "a.txt", sheet="One")
    model.vectors.save(tmp_path / "vectors.txt", "glove")
    with pytest.raises(CorpusError, match=r"vectors\.txt contains word vectors"):
        read_tokens(tmp_path)


def test_sheet_option_does_not_make_a_text_file_a_table(tmp_path):
    pd.DataFrame({"text": ["good tea"]}).to_excel(
        tmp_path / "a.xlsx", sheet_name="One", index=False
    )
    write_lines(tmp_path / "b.txt", ["red\tgreen blue", "pink\tgrey brown"])
    assert read_tokens(tmp_path, sheet="One") == read_tokens(tmp_path)


def test_workbook_is_read_from_the_only_or_the_named_sheet(tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "text": ["good tea", None, 42]})
    frame.to_excel(tmp_path / "one.xlsx", index=False, startrow=2, startcol=1)
    assert read_tokens(tmp_path / "one.xlsx", column="text") == split_texts("good tea", "42")
    with pd.ExcelWriter(tmp_path / "two.xlsx") as writer:
        frame.to_excel(writer, sheet_name="May")
        frame[:1].to_excel(writer, sheet_name="June")
    with pytest.raises(CorpusError, match="'May', 'June'"):
        read_tokens(tmp_path / "two.xlsx")
    assert read_tokens(tmp_path / "two.xlsx", sheet="June") == split_texts("good tea")


def test_compressed_wiki_dump_is_read_without_markup(tmp_path, cli, datapath):
    dump = datapath("enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2")
    corpus = wordvane.prepare(dump)
    assert not {"nbsp", "ref", "lt", "amp", "timestamp"} & set(corpus.words(3000))
    assert corpus.findings["skipped"]["redirects"] > 50 and "anarchism" in corpus.words(3000)


def test_leading_blank_lines_use_bounded_memory(tmp_path):
    code = """
import sys, tracemalloc, wordvane
wordvane.prepare(["a b"])
tracemalloc.start()
print(wordvane.prepare(sys.argv[1]).empty_documents, tracemalloc.get_traced_memory()[1] < 200e6)
"""
    (tmp_path / "t.txt").write_text("\n" * 20_000_000 + "a b")
    assert run_python(code, tmp_path / "t.txt").stdout == "20000000 True\n"


WORDS = st.sampled_from(
    ["tea", "jam,", '"rye"', '15"', "so;", "a|b", "\n", "\t", "音樂", "2019, 300", "it's"]
)
TEXTS = st.lists(
    st.one_of(
        st.none(), st.lists(WORDS, min_size=1, max_size=5).map(lambda rest: " ".join(["we", *rest]))
    ),
    min_size=3,
    max_size=12,
)


def write_random_table(path, texts, writer, separator, has_header, quotes_all, seed):
    """Write `texts` as the column "text", among a random selection of numeric columns."""
    rng = random.Random(seed)
    columns = {
        "id": list(range(1, len(texts) + 1)),
        "text": texts,
        "stars": [rng.choice([None, 1, 5]) for _ in texts],
    }
    names = [name for name in columns if name == "text" or rng.random() < 0.6]
    columns = {name: columns[name] for name in rng.sample(names, len(names))}
    quoting = csv.QUOTE_ALL if quotes_all else csv.QUOTE_MINIMAL
    if writer == "pandas":
        pd.DataFrame(columns).to_csv(
            path, sep=separator, header=has_header, quoting=quoting, index=rng.random() < 0.3
        )
    elif writer == "polars":
        quote_style = "always" if quotes_all else "necessary"
        pl.DataFrame(columns).write_csv(
            path, separator=separator, include_header=has_header, quote_style=quote_style
        )
    else:
        with open(path, "w", newline="", encoding="utf-8") as file:
            csv_writer = csv.writer(file, delimiter=separator, quoting=quoting)
            if has_header:
                csv_writer.writerow(columns)
            csv_writer.writerows(zip(*columns.values(), strict=True))


def test_most_random_tables_are_detected_and_none_is_misread(tmp_path):
    path = tmp_path / "random.csv"
    outcomes = Counter()

    @settings(max_examples=400)
    @given(
        TEXTS,
        st.sampled_from(["csv", "pandas", "polars"]),
        st.sampled_from(",;\t|"),
        st.booleans(),
        st.booleans(),
        st.integers(0, 999),
    )
    def check_random_table(texts, writer, separator, has_header, quotes_all, seed):
        write_random_table(path, texts, writer, separator, has_header, quotes_all, seed)
        expected = read_tokens(texts)
        try:
            documents = read_tokens(path)
        except CorpusError:
            outcomes["rejected"] += 1
        else:
            assert documents == expected
            outcomes["accepted" if expected else "empty"] += 1
        if has_header:
            assert read_tokens(path, separator=separator, quoting=True, column="text") == expected

    check_random_table()
    assert outcomes["accepted"] >= 320, outcomes  # About 360 of the 400 are accepted.


def test_arrow_and_csv_module_chunks_give_consistent_rows_and_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "READ_CHUNK_BYTES", 1 << 16)
    texts = [f"row{n} " + ('say "hi",\nbye' if n % 9000 == 0 else 'a, "b"') for n in range(40_000)]
    pd.DataFrame({"body": texts, "stars": 1}).to_csv(tmp_path / "t.csv", index=False)
    assert read_tokens(tmp_path / "t.csv") == read_tokens(texts)
    with open(tmp_path / "t.csv", "a") as file:
        file.write("one,too,many\n")
    with pytest.raises(CorpusError, match="line 40007, has 3 cells"):
        read_tokens(tmp_path / "t.csv")


def test_fasttext_model_is_rejected_as_a_corpus(datapath):
    with pytest.raises(CorpusError, match="contains word vectors"):
        read_tokens(datapath("lee_fasttext_new.bin"))


def test_markup_and_binary_vectors_are_not_read_as_plain_text(model, tmp_path):
    model.vectors.save(tmp_path / "v.bin", "word2vec-binary")
    with pytest.raises(CorpusError, match="contains word vectors"):
        read_tokens(tmp_path / "v.bin")
    with pytest.raises(CorpusError, match="contains XML"):
        read_tokens(write_lines(tmp_path / "a.xml", ['<?xml version="1.0"?>', "<a>b</a>"]))
    partial_file = write_lines(
        tmp_path / "part", ["a b", "</doc>", '<doc id="2" url="u" title="t">', "c"]
    )
    assert read_tokens(partial_file) == split_texts("a b", "c")
    links = write_lines(tmp_path / "a.html", ["<p><a>one</a><a>two</a></p>"])
    assert read_tokens(links) == split_texts("one two")


def test_integer_id_is_the_same_item_in_int_and_float_columns(tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [2, None, 1], "c": [3, 1, None]})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for table in frame, tmp_path / "t.parquet", tmp_path / "t.jsonl":
        assert read_tokens(table, cells="row", **ITEM_OPTIONS) == [
            ["1", "2", "3"],
            ["2", "1"],
            ["3", "1"],
        ]


def test_json_log_gives_the_same_ids_as_its_data_frame(tmp_path):
    frame = pd.DataFrame({"user": [1, 1, 2, 2, 2], "item": [5, 6, 5, None, 7]})
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for log in frame, tmp_path / "t.jsonl":
        assert read_tokens(log, group="user", **ITEM_OPTIONS) == [[5, 6], [5, 7]]
    rows = [json.dumps({"user": 1, "item": item}) for item in (2**70, 5)]
    large_ids_file = write_lines(tmp_path / "huge.jsonl", rows)
    assert read_tokens(large_ids_file, group="user", **ITEM_OPTIONS) == [[str(2**70), "5"]]


def test_unquoted_missing_value_in_a_list_literal_is_skipped():
    cells = ["['tea', nan, None, 'jam']", '["tea", null, "None"]', "[1 nan 2]", "{tea,NULL}"]
    documents = read_tokens(pd.DataFrame({"basket": cells}), cells="list", **ITEM_OPTIONS)
    assert documents == [["tea", "jam"], ["tea", "None"], ["1", "2"], ["tea"]]


@pytest.mark.parametrize("function_name", ["prepare", "embed"])
def test_layout_option_that_no_source_supports_is_rejected(function_name, model, tmp_path):
    frame = pd.DataFrame({"text": ["red1 red2", "blue1 blue2"]})
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_csv(tmp_path / "t.csv", index=False)
    for corpus, option, source in [
        (list(frame["text"]), {"column": "text"}, "a corpus in memory"),
        (frame, {"skip_rows": 1}, "a data frame"),
        (tmp_path / "t.jsonl", {"skip_rows": 1}, "json"),
        (tmp_path / "t.csv", {"sheet": "One"}, "csv"),
    ]:
        arguments = [model, corpus] if function_name == "embed" else [corpus]
        ((name, value),) = option.items()
        message = f"{name}={value!r} has no effect on {source}"
        with pytest.raises(wordvane.OptionError, match=message):
            getattr(wordvane, function_name)(*arguments, **option)


def test_commands_reject_layout_options_without_effect(model_file, tmp_path, cli):
    wordvane.prepare(make_topic_documents(50), output=tmp_path / "t.wvc")
    result = cli("evaluate", model_file, "--items", tmp_path / "t.wvc", "--column", "x")
    assert "--column x has no effect on a prepared corpus" in result.stderr
    log = write_lines(tmp_path / "log.csv", ["user,item,time", "a,red1,1", "a,red2,2", "b,red1,3"])
    flags = "--group", "user", "--order", "time", "--sheet", "One"
    for command in (
        ("recommend", model_file, "--baskets", log),
        ("split", log, "-o", tmp_path / "a", tmp_path / "b"),
    ):
        assert "--sheet One has no effect on csv" in cli(*command, *flags).stderr


def test_layout_option_must_apply_to_the_corpus_or_the_held_out_text(topics_file, tmp_path):
    table = tmp_path / "held.csv"
    table.write_text("id,text\n" + "1,red1 red2 red3\n" * 9)
    options = {"column": "text", "epochs": 1, "progress": False}
    texts = topics_file.read_text().splitlines()
    assert wordvane.train(texts, held_out=table, sample=0, **options).history[0].held_out_loss
    with pytest.raises(wordvane.OptionError, match="sheet='first' has no effect"):
        wordvane.train(texts, held_out=table, sheet="first", **options)


@pytest.mark.parametrize("orient", ["split", "records", "index", "columns", "table"])
def test_every_pandas_json_orientation_is_read(orient, tmp_path):
    frame = pd.DataFrame({"id": [7, 8, 9], "text": ["red tea", "green tea", "black coffee"]})
    frame.to_json(tmp_path / "t.json", orient=orient)
    documents = wordvane.prepare(tmp_path / "t.json", column="text")
    assert list(documents) == list(frame["text"].str.split())


@pytest.mark.parametrize("marker", sorted(MISSING_VALUE_MARKERS))
def test_marker_is_missing_in_logs_list_literals_and_column_inference(marker):
    log = pd.DataFrame({"user": ["a", "a", marker], "item": ["tea", marker, "jam"]})
    assert read_tokens(log, group="user") == [["tea"]]
    baskets = pd.DataFrame({"basket": [f"['tea', {marker}]"]})
    assert read_tokens(baskets, cells="list", **ITEM_OPTIONS) == [["tea"]]
    assert not is_text_column([marker])


def test_every_value_of_the_kind_option_has_a_registered_format():
    assert set(get_args(FileKind.__value__)) <= registry._FILE_FORMATS_BY_KIND.keys()


def test_cell_above_the_csv_field_limit_is_read_and_the_limit_is_restored(tmp_path):
    original_limit = csv.field_size_limit()
    assert original_limit < 10**6
    path = write_lines(tmp_path / "t.csv", ["id,text", "1," + "a " * original_limit])
    assert read_tokens(path) == [["a"] * original_limit]
    assert csv.field_size_limit() == original_limit
    with pytest.raises(CorpusError, match="not closed"):
        read_tokens(write_lines(path, ["id,text", "1,tea", '2,"jam']))
    assert csv.field_size_limit() == original_limit


def test_csv_field_limit_stays_raised_until_the_last_parser_exits():
    original_limit = csv.field_size_limit()
    long_line = "a" * (original_limit + 1)
    with open_csv_reader([long_line], Dialect(",", True)) as reader:
        with open_csv_reader([], Dialect(",", True)):
            pass
        assert list(reader) == [[long_line]]
    assert csv.field_size_limit() == original_limit
