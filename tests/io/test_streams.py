"""Decoding of byte chunks, and regrouping of chunks into whole lines."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wordvane import CorpusError
from wordvane.io.streams import decode_chunks, iterate_lines, regroup_chunks


def decode_bytes(content, encoding):
    return "".join(decode_chunks([content], "file", encoding, CorpusError))


@pytest.mark.parametrize("prefix", ["BM", "MZ", "ID3", "%PDF-1.4 is"])
def test_text_that_starts_like_a_file_signature_is_decoded(prefix):
    text = f"{prefix} café society"
    assert decode_bytes(text.encode(), "utf-8") == text
    with pytest.raises(CorpusError, match="set encoding"):
        decode_bytes(text.encode("cp1252"), "utf-8")


def test_windows_euro_sign_is_decoded_in_big5_and_gbk():
    assert decode_bytes("宏碁 €5 €".encode("cp950"), "big5") == "宏碁 €5 €"
    assert decode_bytes("价".encode("gbk") + b" \x805 \x80", "gbk") == "价 €5 €"


@given(st.lists(st.text("a \n")))
def test_regrouped_chunks_keep_the_data_and_end_with_a_separator(chunks):
    regrouped = list(regroup_chunks(chunks, " \n"))
    assert "".join(regrouped) == "".join(chunks)
    assert all(regrouped)
    assert all(chunk[-1] in " \n" for chunk in regrouped[:-1])
    byte_chunks = regroup_chunks(map(str.encode, chunks), [b" ", b"\n"])
    assert list(byte_chunks) == [chunk.encode() for chunk in regrouped]
    assert list(iterate_lines(chunks)) == "".join(chunks).splitlines()


def test_validate_tail_receives_all_data_after_the_last_separator():
    tails = []
    regrouped = regroup_chunks(["a\nb", "c", "d\n", "e"], "\n", tails.append)
    assert list(regrouped) == ["a\n", "bcd\n", "e"]
    assert tails == ["b", "bc", "", "e"]
