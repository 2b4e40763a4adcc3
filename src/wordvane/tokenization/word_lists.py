"""Parsing of dictionaries and stop word lists, in the formats in which they are published."""

import os
import re
import warnings
from collections.abc import Mapping

from wordvane.errors import CorpusError, OptionError, WordvaneWarning
from wordvane.io.streams import PathLike, read_lines
from wordvane.options.keywords import DictionarySource, WordListSource
from wordvane.runtime.option_syntax import format_option
from wordvane.tokenization.character_classes import HAN_CHARACTER_PATTERN

type DictionaryEntry = tuple[str, int | None]  # A word and its optional frequency.
type DictionaryEntries = tuple[DictionaryEntry, ...]

MAX_ENTRY_LENGTH = 100
_MAX_FREQUENCY = 2**32 - 1
# The two patterns with Han ranges take milliseconds to compile, so they are compiled on use.
# This matches "word [frequency] [part-of-speech tag]". Without a frequency, the last field is a
# tag only if it follows a Han character or is one of jieba's tags.
_ENTRY_PATTERN = rf"""(?x)
    (?P<word>.+?)
    (?: (?:\s*[,，]\s*|\s+) (?P<frequency>[0-9]+)(?:\.[0-9]+)? (?:[\s,]+[A-Za-z]\w*)?
      | (?<={HAN_CHARACTER_PATTERN}) [\s,]+ [A-Za-z][A-Za-z0-9]{{0,3}}
      | \s+ (?:[a-z]|n[grstxz]|nrt|nrfg|v[dgn]|eng)
    )? [,，、;]?"""
_MULTIPLE_WORDS_PATTERN = (
    rf"{HAN_CHARACTER_PATTERN}[\s、;]+{HAN_CHARACTER_PATTERN}"
    rf"|(?:{HAN_CHARACTER_PATTERN}+[,，]\s*){{2}}|\t"
)
# A comment starts with "#", or with "|" in Snowball's stop word lists.
_COMMENT_PATTERN = re.compile(r"(?:^|\s)[#|][ \t]+\w.*|^##.*")
_SEPARATOR_PATTERN = re.compile(r"[\s,，、;]+")
_QUOTED_TEXT_PATTERN = re.compile(r"""["“'](.+?)["”'](?=$|[\s,])""")


def load_dictionary(source: DictionarySource | None) -> DictionaryEntries:
    """Load entries from a file, a mapping to frequencies, or words and (word, frequency) pairs."""
    if source is None:
        return ()
    if isinstance(source, str | os.PathLike):
        return read_dictionary_file(source)
    if isinstance(source, Mapping):
        source = list(source.items())
    elif isinstance(source, set | frozenset):
        source = sorted(source, key=str)
    return tuple(_validate_dictionary_entry(entry) for entry in source)


def _validate_dictionary_entry(entry: object) -> DictionaryEntry:
    match (entry, None) if isinstance(entry, str) else entry:
        case [str(word), None | int() as frequency]:
            if _is_valid_word(word) and 0 <= (frequency or 0) <= _MAX_FREQUENCY:
                return word, frequency
    raise OptionError(
        f"{format_option('dictionary')} contains {entry!r:.60}. Each entry must be a word of 1 to "
        f"{MAX_ENTRY_LENGTH} characters, or a (word, frequency) pair with a non-negative integer."
    )


def _is_valid_word(text: str) -> bool:
    return 0 < len(text.strip()) <= MAX_ENTRY_LENGTH and "\n" not in text


def read_dictionary_file(path: PathLike) -> DictionaryEntries:
    """Parse lines of the form "word [frequency] [tag]". Other lines are skipped with a warning."""
    entries = []
    invalid_lines = []
    for line_number, line in enumerate(read_lines(path, CorpusError), 1):
        text = _COMMENT_PATTERN.sub("", line).strip()
        if entry := _parse_dictionary_line(text):
            entries.append(entry)
        elif text:
            invalid_lines.append((line_number, line))
    if invalid_lines:
        line_number, line = invalid_lines[0]
        problem = (
            f"{path}, line {line_number}: expected one word, then an optional frequency and tag, "
            f"not {line[:60]!r}."
        )
        if not entries:
            raise CorpusError(f"{problem} Put each word on a line of its own.")
        outcome = "That line was skipped."
        if len(invalid_lines) > 1:
            outcome = f"In total, {len(invalid_lines):,} invalid lines were skipped."
        warnings.warn(f"{problem} {outcome}", WordvaneWarning, stacklevel=2)
    return tuple(entries)


def _parse_dictionary_line(text: str) -> DictionaryEntry | None:
    """Return the word and the optional frequency in `text`, or None if the line is invalid."""
    if len(text) > 2 * MAX_ENTRY_LENGTH:
        return None
    match = re.fullmatch(_ENTRY_PATTERN, _strip_quotes(text))
    if (
        not match
        or not _is_valid_word(match["word"])
        or re.search(_MULTIPLE_WORDS_PATTERN, match["word"])
    ):
        return None
    frequency = min(int(match["frequency"]), _MAX_FREQUENCY) if match["frequency"] else None
    return match["word"], frequency


def _strip_quotes(text: str) -> str:
    match = _QUOTED_TEXT_PATTERN.match(text)
    return match[1] + text[match.end() :] if match else text


def load_stop_words(source: WordListSource | None) -> list[str]:
    """Load stop words from a collection or a file.

    A file has one entry per line or, if most of its lines have separators, a delimited list.
    """
    if not isinstance(source, str | os.PathLike):
        return [] if source is None else list(map(str, source))
    if not os.path.exists(source):
        raise CorpusError(
            f"{format_option('stop_words', os.fspath(source))} names no file. There are no "
            "built-in lists, so pass a file with one stop word on each line."
        )
    lines = [_COMMENT_PATTERN.sub("", line).strip() for line in read_lines(source, CorpusError)]
    entries = list(filter(None, lines))
    if 2 * sum(len(_split_delimited_list(entry)) > 1 for entry in entries) > len(entries):
        text = " ".join(entries)
        is_bracketed = text[0] + text[-1] in ("[]", "{}")
        if is_bracketed and len(_QUOTED_TEXT_PATTERN.findall(text[1:-1])) > 1:
            text = text[1:-1]  # The file is a JSON array or a Python literal.
        entries = _split_delimited_list(text)
    # A trailing comma is a separator, unless it is the whole entry.
    return [_strip_quotes(entry.removesuffix(",") or entry) for entry in entries]


def _split_delimited_list(text: str) -> list[str]:
    """Return the non-empty parts of `text` between whitespace, commas and semicolons."""
    return list(filter(None, _SEPARATOR_PATTERN.split(text)))
