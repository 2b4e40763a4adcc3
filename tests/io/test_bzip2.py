"""The parallel bzip2 reader returns all streams in order, and reports any corruption."""

import bz2
import io
import os
import random

import psutil
import pytest

from wordvane import FileError
from wordvane.io.bzip2 import is_bzip2_file, open_parallel_bzip2

ENGLISH_DUMP = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
TEXT = random.Random(1).randbytes(125_000).hex().encode()
FIRST_STREAM = bz2.compress(TEXT[:150_000], 1)
SECOND_STREAM = bz2.compress(TEXT[150_000:], 1)


def decompress_file(content, directory, thread_count):
    (directory / "text.bz2").write_bytes(content)
    with open(directory / "text.bz2", "rb") as file:
        assert is_bzip2_file(file)
        with open_parallel_bzip2(file, "text.bz2", thread_count) as stream:
            return stream.read()


@pytest.mark.parametrize("thread_count", [0, 1, 3])
def test_bzip2_streams_are_read_in_order(thread_count, tmp_path):
    empty_stream = bz2.compress(b"")
    assert decompress_file(bz2.compress(TEXT, 1), tmp_path, thread_count) == TEXT
    assert (
        decompress_file(
            FIRST_STREAM + empty_stream + SECOND_STREAM + empty_stream, tmp_path, thread_count
        )
        == TEXT
    )
    assert decompress_file(empty_stream, tmp_path, thread_count) == b""


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize(
    "content",
    [
        pytest.param(FIRST_STREAM[:3], id="only a signature"),
        pytest.param(FIRST_STREAM[:40_000], id="truncated in a block"),
        pytest.param(FIRST_STREAM[:-1], id="truncated in the checksum"),
        pytest.param(FIRST_STREAM + SECOND_STREAM[:7], id="truncated in a later header"),
        pytest.param(FIRST_STREAM + b"X" + SECOND_STREAM[1:], id="corrupt later header"),
        pytest.param(FIRST_STREAM[:9000] + b"XX" + FIRST_STREAM[9002:], id="corrupt block"),
    ],
)
def test_bzip2_corruption_is_reported(content, thread_count, tmp_path):
    with pytest.raises(FileError, match=r"text\.bz2 is corrupt or truncated"):
        decompress_file(content, tmp_path, thread_count)


def test_callers_exception_propagates_and_leaves_no_thread(datapath):
    initial_thread_count = psutil.Process().num_threads()
    with pytest.raises(ValueError, match=r"^caller$"), open(datapath(ENGLISH_DUMP), "rb") as file:
        with open_parallel_bzip2(file, "wiki", 3) as stream:
            assert stream.read(10) == b"<mediawiki"
            raise ValueError("caller")
    assert psutil.Process().num_threads() <= initial_thread_count


def test_only_a_regular_bzip2_file_is_read_in_parallel():
    read_end, write_end = os.pipe()
    os.write(write_end, FIRST_STREAM[:100])
    os.close(write_end)
    with open(read_end, "rb") as pipe, open(__file__, "rb") as text_file:
        assert not any(
            map(is_bzip2_file, [pipe, text_file, io.BufferedReader(io.BytesIO(FIRST_STREAM))])
        )
