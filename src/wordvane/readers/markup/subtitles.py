"""Extraction of the text of subtitles and lyrics: SubRip, WebVTT, SBV, SubStation Alpha and LRC."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

_TIMESTAMP_REGEX = r"(?:\d+:)?\d\d?:\d\d[.,]\d{1,3}"
_CUE_TIMING_PATTERN = re.compile(rf"[ \t]*{_TIMESTAMP_REGEX}(?: *--> *|,){_TIMESTAMP_REGEX}")
_LRC_TIMESTAMP_PATTERN = re.compile(r"(?:\[\d+:\d\d(?:[.:]\d+)?\])+")
_FILE_START_PATTERN = re.compile(
    r"\s*(?:WEBVTT\b"
    r"|\[Script Info\]"  # SubStation Alpha
    rf"|(?:\d+\s+)?{_CUE_TIMING_PATTERN.pattern}\s"  # SubRip and SBV
    r"|(?:\[[a-zA-Z]+:[^]]*\]\s*)*\[\d+:\d\d\.\d+\][^[]*\[\d+:\d\d)"  # LRC
)
_STYLE_TAG_PATTERN = re.compile(r"</?[a-zA-Z\d][^<>]*>|\{\\[^{}]*\}")
_WEBVTT_METADATA_PATTERN = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
# After a SubStation Alpha drawing tag such as {\p1}, the text is a list of coordinates.
_DRAWING_TAG_PATTERN = re.compile(r"\{[^{}]*\\p[1-9]")
_SSA_TEXT_FIELD_INDEX = 9


def is_subtitle_file(head: str) -> bool:
    """Return whether `head`, the start of a file, is in a subtitle or lyrics format."""
    return bool(_FILE_START_PATTERN.match(head))


def extract_subtitle_text(lines: Iterable[str]) -> str:
    """Return the text of all cues as one line, because a single cue has only a few words.

    A line that equals the previous one is omitted, because rolling captions repeat each line.
    """
    lines = [line.strip() for line in lines]
    if "[Script Info]" in lines:
        cue_lines = _iterate_ssa_dialogue(lines)
    elif any(map(_CUE_TIMING_PATTERN.match, lines)):
        cue_lines = _iterate_cue_lines(lines)
    else:
        cue_lines = _iterate_lrc_lyrics(lines)
    plain_lines = (html.unescape(_STYLE_TAG_PATTERN.sub("", line)).strip() for line in cue_lines)
    return " ".join(line for line, _ in groupby(filter(None, plain_lines)))


def _iterate_cue_lines(lines: list[str]) -> Iterator[str]:
    """Yield the text lines of SubRip, WebVTT or SBV, without timings, cue ids and metadata."""
    is_webvtt = next(filter(None, lines)).startswith("WEBVTT")
    is_inside_cue = False
    for previous_line, line, next_line in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        starts_block = not previous_line
        is_cue_id = _CUE_TIMING_PATTERN.match(next_line) and (line.isdecimal() or starts_block)
        if _CUE_TIMING_PATTERN.match(line):
            is_inside_cue = True
        elif is_webvtt and starts_block and _WEBVTT_METADATA_PATTERN.match(line):
            is_inside_cue = False
        elif is_inside_cue and not is_cue_id:
            yield line


def _iterate_ssa_dialogue(lines: list[str]) -> Iterator[str]:
    """Yield the text of each SubStation Alpha "Dialogue:" line that is not a drawing."""
    for line in lines:
        if line.startswith("Dialogue:") and not _DRAWING_TAG_PATTERN.search(line):
            text = line.split(",", _SSA_TEXT_FIELD_INDEX)[-1]
            yield re.sub(r"\\[Nnh]", " ", text)  # These escapes are line breaks and hard spaces.


def _iterate_lrc_lyrics(lines: list[str]) -> Iterator[str]:
    for line in lines:
        if timestamps := _LRC_TIMESTAMP_PATTERN.match(line):
            yield line[timestamps.end() :]
