"""Encoding of tokens exactly as given, without normalization, stop words or sorting by count.

Ids are in order of first occurrence, which is how gensim breaks ties between equal counts.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from wordvane.corpus.encoded_corpus import Corpus
from wordvane.corpus.token_ids import write_ids
from wordvane.errors import CorpusError
from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.kernels.token_table import PADDING_BYTES
from wordvane.options.declarations import Options
from wordvane.readers.token_counter import (
    TokenCounter,
    TokenSpans,
    find_token_spans,
    has_integer_tokens,
    insert_document_ends,
    split_into_spans,
)
from wordvane.runtime.array_types import Int32Array
from wordvane.tokenization.document_types import (
    get_token_type,
    is_missing,
    to_token_array,
    to_token_list,
    translate_surrogate_errors,
)
from wordvane.tokenization.tokenizer import IDENTITY_TOKENIZER

_NON_ASCII_WHITESPACE_PATTERN = re.compile(r"[^\S\0-\x7f]")
_BATCH_CHARACTER_COUNT = 1 << 20


def encode_verbatim_text(chunks: Iterable[str], workers: int = 0) -> Corpus:
    """Encode text with one document per line, split as `str.split` does. Blank lines are ignored.

    Each chunk must end between two tokens, and the last one with a line feed.
    """
    return replace(
        _encode_spans(map(_split_text_on_whitespace, chunks), workers), empty_documents=0
    )


def encode_verbatim_tokens(documents: Iterable[object], workers: int = 0) -> Corpus:
    """Encode documents that are sequences of strings or of integers."""
    token_types: set[str] = set()

    def iterate_spans() -> Iterator[TokenSpans]:
        """Yield the tokens of each batch as byte ranges, and record their type in `token_types`."""
        for batch in _iterate_document_batches(documents):
            if isinstance(batch, TokenSpans):
                token_types.add("str")
                yield batch
            else:
                _reject_nested_tokens(batch)
                token_lists = to_token_array(batch)
                token_types.add(get_token_type(token_lists))
                yield find_token_spans(IDENTITY_TOKENIZER, token_lists)

    corpus = _encode_spans(iterate_spans(), workers)
    return replace(corpus, integer_tokens=has_integer_tokens(token_types))


def _encode_spans(blocks: Iterable[TokenSpans], workers: int) -> Corpus:
    """Convert blocks of tokens, given as UTF-8 byte ranges, to a corpus of token ids.

    Empty documents are counted and removed.
    """
    counter = TokenCounter()
    empty_count = 0

    def iterate_id_chunks() -> Iterator[Int32Array]:
        nonlocal empty_count
        last_id = END_OF_DOCUMENT
        for chunk in filter(len, counter.encode_blocks(blocks, lambda spans: spans, workers)):
            ends = np.flatnonzero(chunk == END_OF_DOCUMENT)
            preceding_ids = np.where(ends > 0, chunk[ends - 1], last_id)
            empty_ends = ends[preceding_ids == END_OF_DOCUMENT]
            empty_count += len(empty_ends)
            last_id = chunk[-1]
            yield np.delete(chunk, empty_ends) if len(empty_ends) else chunk

    with translate_surrogate_errors():
        ids = write_ids(iterate_id_chunks())
    tokens, counts = counter.finalize_counts()
    return Corpus(
        ids,
        tokens,
        counts,
        IDENTITY_TOKENIZER,
        integer_tokens=False,
        documents=len(ids) - int(counts.sum()),
        empty_documents=empty_count,
        options=Options().to_record(),
    )


def _reject_nested_tokens(documents: list[list[object]]) -> None:
    for token_type in set(map(type, chain.from_iterable(documents))):
        if issubclass(token_type, tuple | list | frozenset):
            raise CorpusError(
                f"A token must be a string or an integer, not a {token_type.__name__}. Join its "
                "elements into one string, such as 'bank/NOUN' for ('bank', 'NOUN')."
            )


def _split_text_on_whitespace(text: str) -> TokenSpans:
    """Return the UTF-8 byte ranges of the whitespace-separated tokens of `text`."""
    if not text.isascii():
        text = _NON_ASCII_WHITESPACE_PATTERN.sub(" ", text)
    return split_into_spans(text.encode())


def _iterate_document_batches(
    documents: Iterable[Any],
) -> Iterator[TokenSpans | list[list[object]]]:
    """Yield batches of tokenized documents, as byte ranges in one buffer or else as lists.

    Joining a document's tokens with NUL into a buffer is several times faster than converting each
    token. If a token contains NUL or is not a string, its document and the rest of the batch are
    yielded as lists.
    """
    texts: list[str] = []
    lengths: list[int] = []
    token_lists: list[list[object]] = []
    character_count = 0
    for tokens in documents:
        if type(tokens) is not list:
            tokens = () if is_missing(tokens) else to_token_list(tokens)
        try:
            text = "\0".join(tokens)
        except TypeError:
            text = None
        if text is None or token_lists or (tokens and text.count("\0") >= len(tokens)):
            token_lists.append(list(tokens))
            character_count += 8 * len(tokens) + 1
        else:
            if tokens:
                texts.append(text)
            lengths.append(len(tokens))
            character_count += len(text) + 1
        if character_count >= _BATCH_CHARACTER_COUNT:
            yield from _convert_pending_documents(texts, lengths, token_lists)
            texts, lengths, token_lists = [], [], []
            character_count = 0
    yield from _convert_pending_documents(texts, lengths, token_lists)


def _convert_pending_documents(
    texts: list[str], lengths: list[int], token_lists: list[list[object]]
) -> Iterator[TokenSpans | list[list[object]]]:
    """Yield the tokens in `texts` as byte ranges in one buffer, and then `token_lists` as is.

    Each of `texts` is one document's tokens joined by NUL. `lengths` has the token count of each
    such document, including the empty ones that `texts` omits.
    """
    if texts:
        data = np.frombuffer(bytearray("\0".join([*texts, " " * PADDING_BYTES]), "utf-8"), np.uint8)
        ends = np.flatnonzero(data == 0)
        spans = TokenSpans(data, np.append(0, ends[:-1] + 1), ends)
        yield insert_document_ends(spans, np.cumsum(lengths))
    else:
        token_lists = [[]] * len(lengths) + token_lists
    if token_lists:
        yield token_lists
