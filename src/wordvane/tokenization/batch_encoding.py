"""Conversion of a batch of query documents to token ids, through all stages of a model's tokenizer.

Ids come from Arrow's dictionary encoding. The corpus encoder needs Numba, which queries avoid.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordvane.errors import QueryError
from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.tokenization import arrow_arrays
from wordvane.tokenization.chinese.variants import VariantIndex
from wordvane.tokenization.document_types import (
    apply_tokenizer_function,
    flatten_token_lists,
    is_missing,
    join_as_lines,
    to_token_array,
    transform_han_tokens,
    translate_surrogate_errors,
)
from wordvane.tokenization.phrase_joining import PhraseJoiner
from wordvane.tokenization.tokenizer import CASE_PRESERVING_TOKENIZER
from wordvane.tokenization.vocabulary_tokenizer import VocabularyTokenizer

END_OF_DOCUMENT = -1
_STOP_WORD_ID = -2


def encode_batch(
    documents: Sequence[object], vocabulary: VocabularyTokenizer
) -> tuple[Int32Array, list[str]]:
    """Tokenize `documents`, and return their token ids and the token of each id.

    END_OF_DOCUMENT follows each document. The ids are valid only within this batch. They are not
    vocabulary indices, and tokens that are not in the vocabulary get one too.
    """
    with translate_surrogate_errors():
        raw_tokens, document_lengths = _tokenize_documents(documents, vocabulary)
    raw_encoding = raw_tokens.dictionary_encode()
    encoding = _normalize_tokens(raw_encoding.dictionary, vocabulary).dictionary_encode()
    tokens = encoding.dictionary
    id_by_raw_id = arrow_arrays.to_numpy(encoding.indices)
    empty_token_id = tokens.index("").as_py()
    if empty_token_id >= 0:
        id_by_raw_id = np.where(id_by_raw_id == empty_token_id, _STOP_WORD_ID, id_by_raw_id)
    ids = id_by_raw_id[arrow_arrays.to_numpy(raw_encoding.indices)]
    ids = np.insert(ids, document_lengths.cumsum(), END_OF_DOCUMENT)
    ids = ids[ids != _STOP_WORD_ID]
    if vocabulary.tokenizer and vocabulary.tokenizer.phrases:
        joiner = PhraseJoiner(vocabulary.tokenizer, tokens)
        ids = joiner.join_phrases(ids)
        tokens = pa.concat_arrays([tokens, joiner.phrase_tokens])
    return ids, tokens.to_pylist()


def _normalize_tokens(tokens: pa.Array, vocabulary: VocabularyTokenizer) -> pa.Array:
    """Return the normalized form of each of the distinct `tokens`, or "" for a stop word."""
    tokenizer = vocabulary.tokenizer
    normalized = (tokenizer or CASE_PRESERVING_TOKENIZER).normalize_token_array(tokens)
    if not tokenizer:
        # The vocabulary of another tool's file may not be normalized, so a token that is in it
        # exactly as written is left unchanged.
        is_key = np.array([token in vocabulary.index for token in tokens.to_pylist()], np.uint8)
        return pc.if_else(arrow_arrays.from_numpy(is_key).cast(pa.bool_()), tokens, normalized)
    if tokenizer.phrases and tokenizer.variants:
        # A phrase is matched by exact spelling, so convert Chinese spelling variants of its words
        # to the spelling that the model stores.
        phrase_words = VariantIndex([word for pair in tokenizer.phrases for word in pair])
        variants = phrase_words.find_variants(normalized.to_pylist())
        return arrow_arrays.replace_strings(normalized, variants)
    return normalized


def _tokenize_documents(
    documents: Sequence[object], vocabulary: VocabularyTokenizer
) -> tuple[pa.Array, Int64Array]:
    """Return the tokens of all documents, and the token count of each document."""
    if vocabulary.tokenizer and (tokenize := vocabulary.tokenizer.custom_function):
        documents = [
            apply_tokenizer_function(tokenize, text) if isinstance(text, str) else text
            for text in documents
        ]
    if not any(isinstance(document, str) for document in documents):
        tokens, lengths = flatten_token_lists(to_token_array(documents))
        return transform_han_tokens(tokens, lengths, vocabulary.convert_script), lengths
    if not all(isinstance(document, str) or is_missing(document) for document in documents):
        raise QueryError("Documents must be all strings or all lists of tokens.")
    texts = [document if isinstance(document, str) else "" for document in documents]
    data = vocabulary.tokenize_text(join_as_lines(texts)[:-1])
    lines = pc.split_pattern(arrow_arrays.from_buffers(data, np.array([0, len(data)])), "\n")
    return flatten_token_lists(pc.ascii_split_whitespace(lines.flatten()))
