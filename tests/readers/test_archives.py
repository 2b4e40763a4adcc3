"""Archives are read like directories, and the error for an unsupported file names its format."""

import gzip
import io
import lzma
import os
import sqlite3
import sys
from contextlib import closing

import pyarrow as pa
import pytest
from pyarrow import parquet

import wordvane
from archive_builders import build_tar, build_zip
from wordvane.io.file_types import is_regular_file
from wordvane.io.streams import STDIO_PATH
from wordvane.readers.sources import Source, read_files


def read_member_contents(path):
    return list(read_files([path], lambda source: iter([source.stream.read()])))


@pytest.fixture
def write_file(tmp_path):
    def write_content(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"

    return write_content


HIDDEN_PATHS = (
    ".git/x _SUCCESS _metadata _common_metadata _committed_1 _started_1 _delta_log/0.json"
)
MEMBERS = {
    "./_a.txt": b"one",
    "b/c.gz": gzip.compress(b"two"),
    "d.zip": build_zip({"e": b"three"}),
    **dict.fromkeys(HIDDEN_PATHS.split(), b"hidden"),
}
ARCHIVES = {
    "zip": build_zip(MEMBERS),
    "tar": build_tar(MEMBERS),
    "tar.gz": gzip.compress(build_tar(MEMBERS)),
    "tar.xz": lzma.compress(build_tar(MEMBERS)),
}


@pytest.mark.parametrize("kind", ARCHIVES)
def test_archive_is_detected_by_content_in_a_file_or_a_pipe(kind, write_file, monkeypatch):
    assert read_member_contents(write_file(ARCHIVES[kind])) == [b"one", b"two", b"three"]
    read_end, write_end = os.pipe()
    os.write(write_end, gzip.compress(ARCHIVES[kind]) if kind == "tar" else ARCHIVES[kind])
    os.close(write_end)
    with open(read_end) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert read_member_contents(STDIO_PATH) == [b"one", b"two", b"three"]


@pytest.mark.parametrize("length", [513, 1100])
def test_truncated_tar_is_rejected(length, write_file):
    with pytest.raises(wordvane.FileError, match="corrupt or truncated"):
        read_member_contents(write_file(ARCHIVES["tar"][:length]))


def test_pipe_that_is_seekable_as_on_windows_is_not_a_regular_file():
    class SeekablePipe(io.FileIO):
        def seekable(self):
            return True

    read_end, write_end = os.pipe()
    os.close(write_end)
    with io.BufferedReader(SeekablePipe(read_end)) as pipe, open(__file__, "rb") as file:
        assert (is_regular_file(pipe), is_regular_file(file)) == (False, True)


def test_parquet_file_is_read_from_a_compressed_tar(write_file):
    parquet.write_table(pa.table({"text": ["green tea"]}), buffer := io.BytesIO())
    path = write_file(gzip.compress(build_tar({"df.parquet.gzip": buffer.getvalue()})))
    assert list(wordvane.prepare(path)) == [["green", "tea"]]
    assert Source("df.parquet.gzip", buffer).suffix == ".parquet"


@pytest.mark.parametrize(
    "members",
    [
        {"xl/workbook.xml": b""},
        {"xl/workbook.bin": b""},
        {
            "mimetype": b"application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": b"",
        },
    ],
)
def test_workbook_is_not_extracted_as_an_archive(members, write_file):
    workbook = build_zip(members)
    assert (
        read_member_contents(write_file(workbook))
        == read_member_contents(write_file(build_tar({"book": workbook})))
        == [workbook]
    )


def build_sqlite_database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table documents(text)")
        return connection.serialize()


UNSUPPORTED_FILES = {
    "PDF": b"%PDF-1.4\n1 0 obj\n<< >>\nendobj\n",
    "PNG": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40),
    "SQLite": build_sqlite_database(),
    "7-zip": b"7z\xbc\xaf'\x1c" + bytes(99),
    "NumPy": b"\x93NUMPY\1\0v\0{'descr': '<f8'}" + bytes(200),
    "Hierarchical Data Format": b"\x89HDF\r\n\x1a\n" + bytes(99),
    "docx": build_zip({"word/document.xml": b"<a/>"}),
    "pptx": build_zip({"ppt/presentation.xml": b"<a/>"}),
    "EPUB": build_zip({"META-INF/container.xml": b"<a/>"}),
}


@pytest.mark.parametrize("kind", UNSUPPORTED_FILES)
@pytest.mark.parametrize("read_file", [wordvane.prepare, wordvane.load])
def test_error_names_the_unsupported_format(kind, read_file, write_file):
    with pytest.raises(wordvane.WordvaneError, match=f"another kind.*{kind}") as raised:
        read_file(write_file(UNSUPPORTED_FILES[kind]))
    assert "big5" not in str(raised.value)


def test_binary_file_of_unknown_format_is_rejected_without_suggesting_big5(write_file):
    path = write_file(b"\x7fELF\2\1\1" + bytes(9) + b"\xff\xfe")
    with pytest.raises(wordvane.CorpusError, match="NUL character, so it is not plain") as raised:
        wordvane.prepare(path)
    assert "big5" not in str(raised.value)
    with pytest.raises(wordvane.FormatError, match="no word vectors"):
        wordvane.load(path)
