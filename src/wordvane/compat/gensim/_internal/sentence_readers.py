"""gensim's readers for files of whitespace-separated tokens."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from wordvane.compat.gensim._internal.paths import PathOrFile, resolve_input_path
from wordvane.errors import CorpusError
from wordvane.io.streams import (
    READ_CHUNK_BYTES,
    PathLike,
    is_hidden_file,
    iterate_lines,
    regroup_chunks,
)
from wordvane.readers.sources import ensure_trailing_newline, read_files

# Each sentence is a list of tokens, which are all strings or all integers.
type Sentences = Iterable[Iterable[Any]]

MAX_WORDS_IN_BATCH = 10_000


class LineSentence:
    """Iterates over the lines of a text file as lists of whitespace-separated tokens.

    Args:
        source: The path of a file, which may be compressed, or a seekable open file.
        max_sentence_length: Longer lines are split into sentences of this many tokens.
        limit: The maximum number of lines to read from each file.
    """

    def __init__(
        self, source: PathOrFile, max_sentence_length: int = MAX_WORDS_IN_BATCH,
        limit: int | None = None,
    ) -> None:  # fmt: skip
        self.source: Any = source
        self.max_sentence_length = max_sentence_length
        self.limit = limit

    def __iter__(self) -> Iterator[list[str]]:
        if isinstance(self.source, str | os.PathLike):
            for path in self._list_files():
                yield from self._iterate_sentences(iterate_lines(_read_text_fragments(path)))
            return
        self.source.seek(0)
        yield from self._iterate_sentences(
            line if isinstance(line, str) else line.decode() for line in self.source
        )

    def _list_files(self) -> list[str]:
        path = resolve_input_path(self.source)
        if not os.path.isdir(path):
            return [path]
        names = sorted(name for name in os.listdir(path) if not is_hidden_file(name))
        return [os.path.join(path, name) for name in names]

    def _iterate_sentences(self, lines: Iterator[str]) -> Iterator[list[str]]:
        for line in islice(lines, self.limit):
            tokens = line.split()
            for start in range(0, len(tokens), self.max_sentence_length):
                yield tokens[start : start + self.max_sentence_length]


class PathLineSentences(LineSentence):
    """A LineSentence over all files of the directory `source`, in the order of their names."""

    _assigned_files: list[str] | None = None

    @property
    def input_files(self) -> list[str]:
        """The files to read. Assign a list to select or reorder them."""
        return self._assigned_files or super()._list_files()

    @input_files.setter
    def input_files(self, paths: list[str]) -> None:
        self._assigned_files = paths

    def _list_files(self) -> list[str]:
        return self.input_files


class Text8Corpus:
    """Iterates over the tokens of a file in sentences of equal length, ignoring line breaks.

    Args:
        fname: The path of a text file, which may be compressed.
        max_sentence_length: The number of tokens in each sentence but the last.
    """

    def __init__(self, fname: PathLike, max_sentence_length: int = MAX_WORDS_IN_BATCH) -> None:
        self.fname = fname
        self.max_sentence_length = max_sentence_length

    @property
    def source(self) -> PathLike:
        """`fname`, under the name that LineSentence uses."""
        return self.fname

    def __iter__(self) -> Iterator[list[str]]:
        length = self.max_sentence_length
        tokens: list[str] = []
        fragments = _read_text_fragments(resolve_input_path(self.fname))
        for chunk in _iterate_token_aligned_chunks(fragments):
            tokens += chunk.split()
            stop = len(tokens) - len(tokens) % length
            yield from (tokens[start : start + length] for start in range(0, stop, length))
            del tokens[:stop]
        if tokens:
            yield tokens


def open_text_chunks(corpus: Any) -> Iterator[str] | None:
    """Return the raw text of a sentence reader in chunks, which is much faster than iterating.

    Returns None if iterating over `corpus` could give other sentences than its text does. That
    is the case for any subclass, since it may override `__iter__`.
    """
    if (
        type(corpus) not in (LineSentence, PathLineSentences, Text8Corpus)
        or corpus.max_sentence_length < MAX_WORDS_IN_BATCH
        or getattr(corpus, "limit", None) is not None
        or not isinstance(corpus.source, str | os.PathLike)
    ):
        return None
    if isinstance(corpus, Text8Corpus):
        fragments = _read_text_fragments(resolve_input_path(corpus.source))
        return _iterate_token_aligned_chunks(text.replace("\n", " ") for text in fragments)
    return (
        chunk
        for path in corpus._list_files()
        for chunk in _iterate_token_aligned_chunks(_read_text_fragments(path))
    )


def _read_text_fragments(path: str) -> Iterator[str]:
    return read_files(
        [Path(path)], lambda source: ensure_trailing_newline(source.iterate_text(None))
    )


def _iterate_token_aligned_chunks(fragments: Iterator[str]) -> Iterator[str]:
    """Regroup `fragments` so that no token spans two chunks, and end them with a newline."""
    return regroup_chunks(chain(fragments, "\n"), " \n\t\u3000", _validate_token_length)


def _validate_token_length(token: str) -> None:
    if len(token) > READ_CHUNK_BYTES:
        raise CorpusError(
            f"The corpus has more than {READ_CHUNK_BYTES:,} consecutive characters without "
            f"whitespace, starting at {token[:30]!r}. Separate its tokens with spaces."
        )
