"""Regrouping of documents into blocks of similar size, and selection of their tokenizer."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import IO, NamedTuple

from wordvane.corpus.token_ids import open_temporary_file, write_buffer
from wordvane.errors import CorpusError
from wordvane.io.streams import READ_CHUNK_BYTES, iterate_lines
from wordvane.options.conflicts import reject_unused_options
from wordvane.options.declarations import Options
from wordvane.readers.python_objects import Fragment, read_documents
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.process_group import ProcessGroup
from wordvane.runtime.progress import report_progress
from wordvane.tokenization.character_classes import has_unspaced_script
from wordvane.tokenization.chinese.term_extraction import MAX_SAMPLE_CHARACTERS
from wordvane.tokenization.document_types import apply_tokenizer_function
from wordvane.tokenization.script_statistics import (
    ScriptStatistics,
    add_corpus_terms,
    configure_script_conversion,
    select_tokenizer,
)
from wordvane.tokenization.tokenizer import BUILT_IN_TOKENIZERS, Tokenizer
from wordvane.tokenization.vocabulary_tokenizer import VocabularyTokenizer

type BlockWithTokenizer = tuple[Tokenizer, Fragment]

# A block of text has at most this many characters, which also limits the length of a token.
_MAX_BLOCK_LENGTH = READ_CHUNK_BYTES
# Text is cut into blocks after one of these characters, in this order of preference.
_WHITESPACE_SEPARATORS = "\n \t\u3000\xa0"
_CLAUSE_SEPARATORS = "。，、；！？;!?"


class BaseVocabulary(NamedTuple):
    """The tokenizer and vocabulary of an existing model, if there is one.

    A new corpus is tokenized so that its tokens match the words of that vocabulary.
    """

    # The existing model's tokenizer. It is None if there is no existing model, or if the vectors
    # come from another tool, whose files store no tokenizer.
    tokenizer: Tokenizer | None = None
    words: Sequence[object] = ()
    can_learn_terms: bool = True


def iterate_blocks_with_tokenizer(
    fragments: Iterable[Fragment],
    options: Options,
    base: BaseVocabulary,
    process_group: ProcessGroup,
) -> Iterator[BlockWithTokenizer]:
    """Yield blocks of the corpus, each with the tokenizer to apply to it.

    The tokenizer can change as more text is seen. The last one is the one to store with the model.
    """
    tokenizer = base.tokenizer
    name = tokenizer.name if tokenizer else options.tokenizer
    blocks = _regroup_fragments(fragments, name in ("auto", *BUILT_IN_TOKENIZERS))
    is_local_text, blocks = _detect_raw_text(blocks)
    if not all(process_group.gather_objects(is_local_text)):
        if not tokenizer or callable(options.tokenizer):
            _validate_pretokenized_options(options)
        tokenizer = tokenizer or Tokenizer.from_options("tokens", options)
        yield from ((tokenizer, block) for block in _require_token_lists(blocks))
        return
    texts = _require_text(blocks)
    if name in BUILT_IN_TOKENIZERS or (options.tokenizer == "auto" and name != "custom"):
        yield from _fit_tokenizer_to_blocks(texts, options, base, process_group)
        return
    tokenizer = tokenizer or Tokenizer.from_options("custom" if callable(name) else name, options)
    if tokenize := tokenizer.custom_function:
        documents = (
            apply_tokenizer_function(tokenize, line) if line else []
            for line in iterate_lines(texts)
        )
        yield from ((tokenizer, block) for block in read_documents(documents))
    else:
        yield from ((tokenizer, text) for text in texts)


def _detect_raw_text(blocks: Iterator[Fragment]) -> tuple[bool, Iterator[Fragment]]:
    """Return whether the corpus is text rather than token lists, and an iterator over all blocks.

    The first block that is not blank decides.
    """
    blank_line_count = 0
    for first_block in blocks:
        if not isinstance(first_block, str) or first_block.strip():
            break
        blank_line_count += first_block.count("\n")
    else:
        first_block = ""
    blank_blocks = (
        "\n" * (chunk.stop - chunk.start)
        for chunk in iterate_slices(blank_line_count, _MAX_BLOCK_LENGTH)
    )
    return isinstance(first_block, str), chain(blank_blocks, [first_block], blocks)


def _validate_pretokenized_options(options: Options) -> None:
    """Raise OptionError if an option for splitting text is set for a corpus of token lists."""
    unused_options: dict[str, object] = {}
    if options.tokenizer not in ("auto", "whitespace"):
        unused_options["tokenizer"] = options.tokenizer
    if options.dictionary is not None:
        unused_options["dictionary"] = options.dictionary
    reject_unused_options(
        unused_options,
        "on lists of tokens, which are never tokenized again",
        "pass each document as a string (for a table whose cells are lists of sentences, set "
        f"{format_option('cells', 'text')})",
    )


def _require_text(blocks: Iterable[Fragment]) -> Iterator[str]:
    """Yield `blocks`, raising CorpusError at a block of token lists."""
    for block in blocks:
        if not isinstance(block, str):
            raise _make_mixed_corpus_error()
        yield block


def _require_token_lists(blocks: Iterable[Fragment]) -> Iterator[Fragment]:
    """Yield `blocks`, raising CorpusError at a block of text that is not blank."""
    for block in blocks:
        if isinstance(block, str) and block.strip():
            raise _make_mixed_corpus_error()
        yield block


def _make_mixed_corpus_error() -> CorpusError:
    return CorpusError(
        "The corpus mixes raw text with lists of tokens. Pass only strings or only lists."
    )


def _regroup_fragments(
    fragments: Iterable[Fragment], can_split_unspaced_text: bool
) -> Iterator[Fragment]:
    """Cut and join chunks of text into blocks of similar length that end between two tokens.

    Chunks that are arrays of token lists are yielded unchanged.
    """
    buffer: list[str] = []
    buffer_length = 0
    for fragment in fragments:
        if not isinstance(fragment, str):
            yield from ("".join(buffer), fragment)
            buffer, buffer_length = [], 0
            continue
        buffer.append(fragment)
        buffer_length += len(fragment)
        if buffer_length >= _MAX_BLOCK_LENGTH:
            text, start = "".join(buffer), 0
            while len(text) - start >= _MAX_BLOCK_LENGTH:
                stop = _find_block_boundary(text, start, can_split_unspaced_text)
                yield text[start:stop]
                start = stop
            buffer, buffer_length = [text[start:]], len(text) - start
    yield "".join(buffer)


def _find_block_boundary(text: str, start: int, can_split_unspaced_text: bool) -> int:
    """Return the end offset of the block that begins at `start`."""
    stop = start + _MAX_BLOCK_LENGTH
    for separator in _WHITESPACE_SEPARATORS + (
        _CLAUSE_SEPARATORS if can_split_unspaced_text else ""
    ):
        if (offset := text.rfind(separator, start, stop)) >= 0:
            return offset + 1
    if can_split_unspaced_text and has_unspaced_script(text[start:stop]):
        return stop
    raise CorpusError(
        f"The corpus has {_MAX_BLOCK_LENGTH:,} consecutive characters with no space, starting with "
        f"{text[start : start + 30]!r}. Remove them or, if they are Chinese, set "
        f"{format_option('tokenizer', 'chinese')}."
    )


def _fit_tokenizer_to_blocks(
    blocks: Iterator[str], options: Options, base: BaseVocabulary, process_group: ProcessGroup
) -> Iterator[BlockWithTokenizer]:
    """Yield each block of text with a tokenizer that is configured for the corpus's languages.

    The configuration (word segmenters, Traditional or Simplified Chinese, learned Chinese terms)
    affects only scripts without word spacing. From the first block that has such a script, text is
    buffered on disk until the corpus ends, so that a pipe needs to be read only once.
    """
    is_auto = options.tokenizer == "auto"
    tokenizer = base.tokenizer
    if not tokenizer:
        name = "words" if is_auto else str(options.tokenizer)
        tokenizer = Tokenizer.from_options(name, options).add_vocabulary_terms(base.words)
    streamed_length = 0
    for block in blocks:
        if has_unspaced_script(block):
            break
        streamed_length += len(block)
        yield tokenizer, block
    else:
        block = ""
    if not any(process_group.gather_objects(bool(block))):
        return
    workers = options.workers or 0
    with open_temporary_file() as file:
        spool = _TextSpool(file)
        texts = map(spool.append_text, chain([block], blocks))
        statistics = ScriptStatistics.from_texts(texts, streamed_length, workers, process_group)
        if is_auto and tokenizer.name != "whitespace":
            selected = select_tokenizer(statistics, tokenizer, is_new_model=not base.tokenizer)
            if selected is not tokenizer:
                tokenizer = selected.add_vocabulary_terms(base.words)
        vocabulary = VocabularyTokenizer(() if options.variants is False else base.words, tokenizer)
        if not vocabulary.dominant_script:
            tokenizer = configure_script_conversion(statistics, tokenizer, options.variants)

        def iterate_converted_texts(stride: int = 1) -> Iterator[str]:
            """Yield every `stride`-th stored text, converted to Traditional or Simplified Chinese.

            The target is the predominant script of the existing model's vocabulary. If there is
            none, the text is not converted.
            """
            texts = spool.iterate_texts(stride)
            return map(vocabulary.convert_script, texts) if vocabulary.dominant_script else texts

        uses_terms = (
            not statistics.is_chinese_incidental if options.terms is None else options.terms
        )
        supports_terms = tokenizer.name == "chinese" and tokenizer.rules.supports_terms
        if uses_terms and supports_terms and base.can_learn_terms:
            report_progress(None, "learning terms")
            stride = max(1, -(-statistics.chinese_count // MAX_SAMPLE_CHARACTERS))
            tokenizer = add_corpus_terms(
                iterate_converted_texts(stride), tokenizer, workers, process_group
            )
        for text in iterate_converted_texts():
            yield tokenizer, text


class _TextSpool:
    """A sequence of strings that is buffered in a temporary file, as UTF-16."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._byte_offsets = [0]

    def append_text(self, text: str) -> str:
        """Store `text`, and return it."""
        end_offset = self._byte_offsets[-1] + write_buffer(self._file, text.encode("utf-16-le"))
        self._byte_offsets.append(end_offset)
        report_progress(None, f"{end_offset // 2:,} characters")
        return text

    def iterate_texts(self, stride: int = 1) -> Iterator[str]:
        for start, stop in islice(pairwise(self._byte_offsets), 0, None, stride):
            self._file.seek(start)
            yield self._file.read(stop - start).decode("utf-16-le")
