"""Every variant of an input gives the same tokens as plain text, or an error with its cause."""

import bz2
import copy
import csv
import gzip
import io
import json
import lzma
import os
import subprocess
import threading
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xopen
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import wordvane
from archive_builders import build_zip
from samples import make_topic_documents, start_command, train_small_model, write_lines
from wordvane import CorpusError
from wordvane.runtime.option_syntax import use_command_line_syntax

LINES = ["The café sells tea, and cake.", 'She said "no; thanks" twice', "Tea costs 3.50 here"]
TEXT = "\n".join(LINES) + "\n"
TOKENS = [
    ["the", "café", "sells", "tea", "and", "cake"],
    ["she", "said", "no", "thanks", "twice"],
    ["tea", "costs", "3.50", "here"],
]


def read_tokens(corpus, **options):
    return list(wordvane.prepare(corpus, **options))


def build_csv(delimiter=",", header=("id", "text"), lines=LINES, preamble=""):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *enumerate(lines)])
    return (preamble + text.getvalue()).encode()


def build_json_lines(values, key="text"):
    return "".join(
        json.dumps({"id": n, key: value}) + "\n" for n, value in enumerate(values)
    ).encode()


EQUIVALENT_FILES = {
    "plain.txt": TEXT.encode(),
    "no-final-newline.txt": TEXT.strip().encode(),
    "crlf.txt": TEXT.replace("\n", "\r\n").encode(),
    "cr.txt": TEXT.replace("\n", "\r").encode(),
    "bom.txt": TEXT.encode("utf-8-sig"),
    "utf16.txt": TEXT.encode("utf-16"),
    "utf16be.txt": ("\ufeff" + TEXT).encode("utf-16-be"),
    "nbsp.txt": TEXT.replace(" ", "\xa0").encode(),
    "ideographic-space.txt": TEXT.replace(" ", "\u3000").encode(),
    "nfd.txt": unicodedata.normalize("NFD", TEXT).encode(),
    "blank.txt": TEXT.replace("\n", "\n \n\n").encode(),
    "text.gz": gzip.compress(TEXT.encode()),
    "text.bz2": bz2.compress(TEXT.encode()),
    "text.xz": lzma.compress(TEXT.encode()),
    "text.zst": xopen.zstd.compress(TEXT.encode()),
    "text8.zip": build_zip({"text8": TEXT, "__MACOSX/._text8": b"\0"}),
    "comma.csv": build_csv(),
    "semicolon.csv": build_csv(";"),
    "tab.csv": build_csv("\t"),
    "tab.tsv": build_csv("\t"),
    "excel.csv": b"\xef\xbb\xbf" + build_csv(";", preamble="sep=;\r\n"),
    "title.csv": build_csv(preamble="Reviews of 2026,\r\n,\r\n"),
    "multiline-cells.csv": build_csv(lines=[line.replace(" ", "\n", 1) for line in LINES]),
    "empty-rows.csv": build_csv(lines=["", *LINES, " "]),
    "table.csv.gz": gzip.compress(build_csv()),
    "rows.jsonl": build_json_lines([None, *LINES]),
    "strings.json": json.dumps(LINES).encode(),
    "records.json": json.dumps([{"id": 1, "text": t} for t in LINES], indent=2).encode(),
    "records": json.dumps([{"id": 1, "text": t} for t in LINES]).encode(),
    "lists.json": json.dumps(TOKENS).replace("], ", "],\n").encode(),
    "list-lines.json": "\n".join(map(json.dumps, TOKENS)).encode(),
    "wiki_00": f'<doc id="1" url="u" title="t">\n{TEXT}</doc>\n'.encode(),
    "wiki_01": "\n".join(
        json.dumps({"id": "1", "url": "u", "title": "t", "text": t}) for t in LINES
    ).encode(),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_file_variant_gives_the_same_tokens(name, tmp_path, cli):
    (tmp_path / name).write_bytes(EQUIVALENT_FILES[name])
    assert read_tokens(tmp_path / name) == TOKENS
    assert cli("tokenize", tmp_path / name).stdout.splitlines() == [
        " ".join(line) for line in TOKENS
    ]


INVALID_FILES = {
    "byte.txt": (b"good\nline\nbad \xff\n", r"byte.txt, line 3.*encoding"),
    "big5.txt": ("臺灣大學".encode("big5"), "encoding"),
    "binary.txt": (b"ok\n\x00\x01", r"binary.txt, line 2"),
    "utf16-without-bom.txt": (TEXT.replace("é", "e").encode("utf-16-le"), "line 1.*UTF-16"),
    "truncated.gz": (gzip.compress(TEXT.encode() * 99)[:60], "corrupt or truncated"),
    "two.csv": (b"title,body\nsome words,more words\n", "column.*'title', 'body'"),
    "ragged.csv": (build_csv() + b"4,one,two\r\n", "line 5"),
    "quote.csv": (build_csv() + b'4,"open\r\n5,x\r\n', "line 5"),
    "broken.jsonl": (build_json_lines(LINES) + b"{oops\n", "line 4"),
    "broken.json": (b'[\n"a b",\noops]', "line 3"),
    "nested.json": (b'["a b", [["c"]]]', "item 2"),
    "truncated.parquet": (b"PAR1", "Parquet"),
    "empty.txt": (b"\n\n", "0 tokens"),
    "one-word.txt": (b"a a a a\n" * 9, "1 of 1 distinct"),
    "lone-words.txt": (b"a\nb\n" * 9, "18 documents has one token"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_error_names_the_cause(name, tmp_path, cli):
    content, message_pattern = INVALID_FILES[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(wordvane.WordvaneError, match=message_pattern):
        train_small_model(tmp_path / name)
    with use_command_line_syntax({}), pytest.raises(wordvane.WordvaneError) as raised:
        train_small_model(tmp_path / name)
    result = cli("train", tmp_path / name, "-o", tmp_path / "m.wv")
    assert (result.exit_code, result.stderr) == (1, f"wordvane: error: {raised.value}\n")
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("width", [0, 4])
def test_each_row_is_read_as_a_basket(delimiter, width, tmp_path):
    baskets = [["tea"], ["whole milk", "jam", "tea"], ["jam", "whole milk"], ["rye", "tea"]]
    padded = [delimiter.join(basket + [""] * (width - len(basket))) for basket in baskets]
    assert read_tokens(write_lines(tmp_path / "b.csv", padded), preset="items") == baskets


def test_space_separated_items_in_one_column_are_sequences(tmp_path):
    path = write_lines(tmp_path / "b.csv", ["Orders", "user,items", "1,tea jam", "2,jam rye tea"])
    assert read_tokens(path, preset="items") == [["tea", "jam"], ["jam", "rye", "tea"]]


def test_document_equal_to_a_single_column_header_is_kept(tmp_path):
    path = write_lines(tmp_path / "t.csv", ["review", "good film", "review"])
    assert read_tokens(path) == [["good", "film"], ["review"]]


def test_error_reports_that_all_tokens_are_below_min_count():
    with pytest.raises(CorpusError, match=r"0 of 14 distinct.*min_count=5.*15 tokens"):
        train_small_model(LINES, min_count=5)


@pytest.mark.parametrize(
    ("text", "encoding"), [("臺灣大學 很 大", "big5"), ("北京大学 很 大", "gbk")]
)
def test_encoding_option_decodes_big5_and_gbk(text, encoding, tmp_path):
    (tmp_path / "text.txt").write_bytes(text.encode(encoding))
    assert read_tokens(tmp_path / "text.txt", encoding=encoding) == read_tokens([text])


def test_column_name_is_case_insensitive(tmp_path):
    frame = pd.DataFrame({"Title": ["x y"] * 3, "Body": LINES, "Words": TOKENS})
    frame.iloc[:, :2].to_csv(tmp_path / "t.csv")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    parquet.write_table(pa.Table.from_pandas(frame), tmp_path / "t.parquet")
    for source in [*tmp_path.iterdir(), frame, pl.from_pandas(frame), pa.table(frame)]:
        assert read_tokens(source, column="body") == TOKENS
        with pytest.raises(CorpusError, match="Body"):
            read_tokens(source)
    for source in (tmp_path / "t.jsonl", tmp_path / "t.parquet", frame):
        assert read_tokens(source, column="Words") == TOKENS


@pytest.mark.parametrize(
    "convert", [list, iter, pd.Series, pl.Series, pa.array, lambda rows: map(copy.copy, rows)]
)
@pytest.mark.parametrize("documents", [LINES, TOKENS])
def test_missing_rows_of_python_objects_count_as_empty_documents(convert, documents):
    corpus = wordvane.prepare(convert([None, *documents, documents[0][:0]]))
    assert (list(corpus), corpus.empty_documents) == (TOKENS, 2)


def test_single_use_iterator_is_trained_on_in_every_epoch():
    history = train_small_model(
        iter(make_topic_documents()), architecture="cbow", sample=0.0, epochs=3
    ).history
    assert [epoch.examples for epoch in history] == [15_000] * 3


def test_iterator_exception_propagates_and_leaves_no_thread():
    def generate_then_raise():
        yield from make_topic_documents() * 40
        raise ZeroDivisionError

    threads_before = threading.enumerate()
    with pytest.raises(ZeroDivisionError):
        train_small_model(generate_then_raise())
    assert threading.enumerate() == threads_before


@pytest.mark.parametrize(
    "corpus", ["no such file", {"a b": 1}, 7, ["a b", ["c"]], [["a"], [1]], [[1.5]]], ids=str
)
def test_invalid_corpus_object_is_rejected(corpus):
    with pytest.raises(CorpusError):
        read_tokens(corpus)


def test_directories_globs_and_path_lists_give_one_document_per_file(tmp_path):
    for name, line in zip(["a.txt", "b/c.txt", "d.txt"], LINES, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(line.replace(" ", "\n", 1), "utf-8")
    (tmp_path / ".git").mkdir()
    for name in (".git/index", ".DS_Store"):
        (tmp_path / name).write_bytes(b"\0\1")
    for source in (tmp_path, f"{tmp_path}/**/*.txt", sorted(tmp_path.glob("[abd]*"))):
        assert read_tokens(source, document="file") == TOKENS
    assert len(read_tokens(tmp_path)) == 6


def test_directory_is_scanned_once(tmp_path, monkeypatch):
    directory = tmp_path / "texts"
    directory.mkdir()
    write_lines(directory / "a.txt", LINES)
    scanned_paths = []
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scanned_paths.append(path) or scandir(path))
    train_small_model(directory, output=tmp_path / "m.wv")
    assert scanned_paths.count(directory) == 1


def test_error_for_a_generator_of_paths_suggests_a_list(tmp_path):
    write_lines(tmp_path / "a.txt", LINES)
    with pytest.raises(CorpusError, match="sorted"):
        read_tokens(tmp_path.glob("*.txt"))


def test_output_and_checkpoint_must_be_different_files(tmp_path):
    message = r"checkpoint=.* and output=.* are the same file"
    with pytest.raises(wordvane.OptionError, match=message):
        train_small_model(LINES, output=tmp_path / "m.wv", checkpoint=f"{tmp_path}/./m.wv")


def test_standard_input_is_read():
    process = start_command(
        "tokenize", "-", "--json", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert list(map(json.loads, process.communicate(TEXT)[0].splitlines())) == TOKENS


def test_line_longer_than_any_buffer_is_one_document(tmp_path):
    words = [f"w{n % 1009}" for n in range(700_000)]
    (tmp_path / "line.txt").write_text(" ".join(words))
    assert read_tokens(tmp_path / "line.txt") == [words]


@given(st.lists(st.lists(st.text(min_size=1), min_size=1), min_size=1))
def test_token_lists_are_unchanged(documents):
    assert read_tokens(documents) == documents


@pytest.mark.parametrize("workers", [1, 2])
def test_ids_are_ordered_by_count_then_bytes_across_blocks(workers):
    # These tokens differ only in length, or around the prefix that a hash bucket stores inline.
    stems = ["", "a", "é", "1234567", "12345678", "1234567890", "12345678901", "x" * 130]
    words = [f"{stem}{suffix}" for stem in stems for suffix in ["\0", "\0\0", *range(9000)]]
    word_indices = np.random.default_rng(0).zipf(1.05, (3000, 200)) * 7919 % len(words)
    documents = [[words[n] for n in row] for row in word_indices.tolist()]
    counts = Counter(token for document in documents for token in document)
    corpus = wordvane.prepare(documents, workers=workers)
    assert corpus.words() == sorted(counts, key=lambda word: (-counts[word], word.encode()))
    assert corpus.counts.tolist() == sorted(counts.values(), reverse=True)
    assert list(corpus) == documents


def test_integer_tokens_are_keys(tmp_path, cli):
    train_small_model([[1001, 7, 0]] * 9, output=tmp_path / "m.wv")
    vectors = wordvane.load(tmp_path / "m.wv")
    assert sorted(vectors.words) == [0, 7, 1001]
    assert 1 not in vectors
    assert {
        row["word"] for row in json.loads(cli("similar", tmp_path / "m.wv", 7, "--json").stdout)
    } == {0, 1001}


def test_max_vocab_is_exact_and_breaks_ties_deterministically():
    documents = [[f"w{n:04}", "top"] for n in range(900)]
    words = train_small_model(documents, max_vocab=500, min_count=1).vectors.words
    assert words == train_small_model(documents[::-1], max_vocab=500, min_count=1).vectors.words
    assert words == ["top", *(f"w{n:04}" for n in range(499))]


def test_prepared_corpus_gives_an_identical_model_file(tmp_path, cli):
    text = write_lines(tmp_path / "text.txt", make_topic_documents())
    assert cli("prepare", text, "-o", tmp_path / "text.wvc").exit_code == 0
    train_small_model(text, output=tmp_path / "a.wv", min_count=250)
    train_small_model(tmp_path / "text.wvc", output=tmp_path / "b.wv", min_count=250)
    assert (tmp_path / "a.wv").read_bytes() == (tmp_path / "b.wv").read_bytes()
    with pytest.raises(wordvane.OptionError, match="prepared"):
        train_small_model(tmp_path / "text.wvc", phrases=True)


def test_gbk_is_decoded_as_gb18030(tmp_path):
    (tmp_path / "text.txt").write_bytes("𠮷 野家".encode("gb18030"))
    assert read_tokens(tmp_path / "text.txt", encoding="gbk", tokenizer="whitespace") == [
        ["𠮷", "野家"]
    ]


def test_missing_file_error_suggests_a_list_only_in_python(cli):
    with pytest.raises(CorpusError, match=r"no file or directory 'a b'.*list of documents"):
        read_tokens("a b")
    assert cli("tokenize", "a b").stderr.endswith("'a b'. Check the path.\n")
