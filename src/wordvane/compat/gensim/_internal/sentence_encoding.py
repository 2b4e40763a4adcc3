"""Selection of the native encoder for the corpus arguments of the gensim interface."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from wordvane.compat.gensim._internal.errors import ArgumentError
from wordvane.compat.gensim._internal.sentence_readers import (
    LineSentence,
    Sentences,
    open_text_chunks,
)
from wordvane.corpus.encoded_corpus import Corpus
from wordvane.corpus.encoder import collect_input_files, encode_corpus
from wordvane.corpus.verbatim_encoder import encode_verbatim_text, encode_verbatim_tokens
from wordvane.io.streams import PathLike
from wordvane.options.declarations import Options
from wordvane.runtime.option_syntax import format_option, format_value
from wordvane.storage.embedding_data import Key
from wordvane.tokenization.tokenizer import IDENTITY_TOKENIZER, Tokenizer

logger = logging.getLogger(__name__)


def encode_training_corpus(
    sentences: Sentences | None,
    corpus_file: PathLike | None,
    tokenizer: Tokenizer | None,
    words: list[Key],
    workers: int,
) -> Corpus:
    """Encode `sentences` or `corpus_file` for a model with the given `tokenizer` and `words`.

    Lists of tokens are encoded verbatim, unless the model has a native tokenizer. Untokenized
    input (strings, a path or a data frame) goes through the native reader and tokenizer.
    """
    source = corpus_input = _resolve_corpus_source(sentences, corpus_file)
    options = Options.from_keywords({"workers": workers})
    is_native_input = isinstance(source, str | os.PathLike | Corpus) or hasattr(source, "columns")
    if not is_native_input and open_text_chunks(source) is None:
        # Inspect the first sentence without losing it, since `source` may be a generator.
        iterator = iter(source)
        head = [list(item) if isinstance(item, Iterator) else item for item in islice(iterator, 1)]
        corpus_input = chain(head, iterator)
        if head and isinstance(head[0], str):
            is_native_input = True
            logger.warning(
                "Each 'sentences' item should be a list of words, but these are strings. wordvane "
                "tokenizes them, whereas gensim would treat each character as a word."
            )
    if is_native_input or tokenizer not in (None, IDENTITY_TOKENIZER):
        corpus = encode_corpus(corpus_input, options, tokenizer, base_words=words)
    else:
        corpus = encode_sentences(corpus_input, workers)
    return replace(corpus, inputs=collect_input_files(options, source))


def _resolve_corpus_source(sentences: Sentences | None, corpus_file: PathLike | None) -> Any:
    if (sentences is None) == (corpus_file is None):
        raise ArgumentError("Pass exactly one of sentences (or corpus_iterable) and corpus_file.")
    if sentences is None:
        if not isinstance(corpus_file, str | os.PathLike):
            raise ArgumentError(f"{format_option('corpus_file', corpus_file)} is not a path.")
        return LineSentence(corpus_file)
    if not isinstance(sentences, Iterable):
        raise ArgumentError(
            f"The sentences must be an iterable of lists of tokens, not {format_value(sentences)}."
        )
    return sentences


def encode_sentences(sentences: Sentences, workers: int = 0) -> Corpus:
    """Convert tokens to ids without normalizing them.

    The ids are in order of first occurrence, so that ties in frequency are broken as in gensim.
    """
    text_chunks = open_text_chunks(sentences)
    if text_chunks is None:
        return encode_verbatim_tokens(sentences, workers)
    return encode_verbatim_text(text_chunks, workers)
