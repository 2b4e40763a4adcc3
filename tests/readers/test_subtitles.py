"""Subtitle files give their dialogue, without timings, styling or metadata."""

import pytest

import wordvane

EXPECTED_TOKENS = "we have 12 cats 12 and one dog 你好".split()
SUBTITLE_FILES = {
    "film.srt": "1\n00:00:01,000 --> 00:00:02,500\n<i>We have</i>\n12 cats.\n\n2\n"
    "00:00:03,000 --> 00:00:04,000 X1:40\n12\n\n3\n00:00:05,000 --> 00:00:06,000\n\n"
    "{\\an8}and one dog &amp;\n\n你好\n",
    "film.vtt": "WEBVTT\nKind: captions\n\nSTYLE\n::cue { color: red }\n\nopening scene\n"
    "00:01.000 --> 00:02.000 align:start\n<v Ann>We<00:01.500><c> have</c>\n\n"
    "NOTE checked\nby me\n\n"
    "00:02.000 --> 00:03.000\nWe have\n12 cats. 12\n\n00:03.000 --> 00:04.000\nand one dog 你好\n",
    "film.sbv": "0:00:01.000,0:00:02.000\nWe have 12 cats.\n\n0:00:03.000,0:00:04.000\n"
    "12 and one dog 你好\n",
    "film.ass": "[Script Info]\nTitle: film\n\n[Events]\nFormat: Layer, Start, End, Style, Name, "
    "MarginL, MarginR, MarginV, Effect, Text\n"
    "Comment: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,unsaid\n"
    "Dialogue: 0,0:00:01.00,0:00:02.00,Sign,,0,0,0,,{\\p1}m 0 0 l 100 0\n"
    "Dialogue: 0,0:00:01.00,0:00:02.00,Default,Ann,0,0,0,,We have {\\i1}12{\\i0} cats, 12\n"
    "Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,and one dog\\N你好\n",
    "song.lrc": "[ar:Ann]\n[ti:Pets]\n[00:01.00]We have 12 cats\n[00:02.00]\n"
    "[00:03.00][01:03.00]12 and <00:03.50>one dog 你好\n",
}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\r"), ("utf-16", "\r\n")])
@pytest.mark.parametrize("name", SUBTITLE_FILES)
def test_only_the_dialogue_is_read(name, encoding, newline, tmp_path):
    (tmp_path / name).write_text(SUBTITLE_FILES[name], encoding, newline=newline)
    assert list(wordvane.prepare(tmp_path / name)) == [EXPECTED_TOKENS]
    assert "00" in wordvane.prepare(tmp_path / name, kind="text").words()


@pytest.mark.parametrize(
    "text",
    [
        "[12:30] ann: hello\n[12:31] bo: hi\n",
        "0:01.5,0:02.5,ann\n0:03.5,0:04.5,bo\n",
        "[12:30:05] ann: hello\n[12:31:09] bo: hi\n",
    ],
)
def test_other_text_with_timestamps_is_not_read_as_subtitles(text, tmp_path):
    (tmp_path / "log.txt").write_text(text)
    assert wordvane.prepare(tmp_path / "log.txt").documents == 2
