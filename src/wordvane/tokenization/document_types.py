"""Validation and conversion of documents that are passed as Python strings or lists of tokens."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from wordvane.errors import CorpusError, QueryError
from wordvane.runtime.array_types import Int64Array
from wordvane.tokenization.arrow_arrays import to_buffers, to_string_array
from wordvane.tokenization.character_classes import MIN_HAN_LEAD_BYTE


def is_missing(value: object) -> bool:
    """Return whether `value` is None, NaN or pandas' NA."""
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float) and value != value)
    )


@contextmanager
def translate_surrogate_errors() -> Iterator[None]:
    """Convert the UnicodeEncodeError of an unpaired surrogate in the block to a CorpusError."""
    try:
        yield
    except UnicodeEncodeError as error:
        excerpt = error.object[max(0, error.start - 20) : error.end + 20]
        raise CorpusError(
            f"The text {excerpt!a} contains an unpaired surrogate (half a character), which is "
            "not valid Unicode. Remove it."
        ) from None


def join_as_lines(texts: Sequence[str]) -> str:
    """Return one line for each of `texts`. Line feeds inside a text become spaces."""
    joined = "\n".join(texts)
    if joined.count("\n") >= len(texts):
        joined = "\n".join(text.replace("\n", " ") for text in texts)
    return joined + "\n"


def to_document_list(documents: object) -> list[Any]:
    """Convert an iterable or a table column to a list of strings, token lists or missing values."""
    if (
        not isinstance(documents, Iterable)
        or isinstance(documents, str | bytes | Mapping)
        or hasattr(documents, "columns")
    ):
        raise QueryError(
            f"Pass a list of documents or one column of a table, not {type(documents).__name__}."
        )
    values = documents.to_pylist() if hasattr(documents, "to_pylist") else documents
    return [
        value if isinstance(value, str) or is_missing(value) else to_token_list(value)
        for value in values
    ]


def apply_tokenizer_function(tokenize: Callable[[str], object], text: str) -> Sequence[Any]:
    """Return the tokens into which the user's `tokenizer` function splits `text`."""
    tokens = tokenize(text)
    if isinstance(tokens, str | bytes | None):
        raise CorpusError(
            f"The tokenizer function must return a list of tokens, but it returned {tokens!r:.60}."
        )
    return to_token_list(tokens)


def to_token_list(document: object) -> Sequence[Any]:
    """Convert one tokenized document to a sequence, or raise CorpusError if it is not one."""
    if isinstance(document, list | tuple):
        return document
    if isinstance(document, np.ndarray) and document.ndim == 1:
        return document.tolist()
    if isinstance(document, set | frozenset):
        # The iteration order of a set differs between processes.
        return sorted(document, key=str)
    if isinstance(document, os.PathLike):
        raise CorpusError(
            f"{document!r} is a path, not a document. To read files, pass a list that holds only "
            "Paths, such as sorted(directory.glob('*.txt'))."
        )
    if isinstance(document, str | bytes | Mapping) or not isinstance(document, Iterable):
        raise CorpusError(
            "Documents must be all strings or all lists of tokens, but one is "
            f"{type(document).__name__}: {document!r:.60}."
        )
    return list(document)


def to_token_array(documents: Sequence[object]) -> pa.Array:
    """Convert lists of strings or integers to an Arrow list array. Missing values become empty."""
    lists = [() if is_missing(document) else to_token_list(document) for document in documents]
    try:
        return pa.array(lists, from_pandas=True)
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise CorpusError(
            f"Tokens must be all valid strings or all 64-bit integers ({error}). "
            "Convert them with str()."
        ) from None


def get_token_type(token_lists: pa.Array) -> str:
    """Return "str" or "int" for the type of the tokens, or "" if all of the lists are empty."""
    data_type = _get_value_type(token_lists.type.value_type)
    if pa.types.is_null(data_type):
        return ""
    if pa.types.is_integer(data_type):
        return "int"
    if is_string_type(data_type):
        return "str"
    raise CorpusError(f"Tokens must be strings or integers, not {data_type}. Convert them first.")


def _get_value_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type of the values of a dictionary-encoded type, and any other type unchanged."""
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type


def is_string_type(data_type: pa.DataType) -> bool:
    return _get_value_type(data_type) in (pa.string(), pa.large_string(), pa.string_view())


def is_list_type(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def flatten_token_lists(token_lists: pa.Array) -> tuple[pa.Array, Int64Array]:
    """Return all tokens as strings, with "" for a null, and the length of each list."""
    lengths = token_lists.value_lengths().fill_null(0).to_numpy()
    return token_lists.flatten().cast(pa.large_string()).fill_null(""), lengths


def transform_han_tokens(
    tokens: pa.Array, document_lengths: Int64Array, transform: Callable[[str, Int64Array], str]
) -> pa.Array:
    """Apply `transform` to the text of `tokens`, unless none can contain a Chinese character.

    `transform` receives the tokens joined by spaces and the end offset of each document, so that it
    can use their context. It must preserve the length of the text.
    """
    if not len(tokens) or to_buffers(tokens)[0].max(initial=0) < MIN_HAN_LEAD_BYTE:
        return tokens
    strings = tokens.to_pylist()
    offsets = np.cumsum([0, *(len(token) + 1 for token in strings)])
    text = transform(" ".join([*strings, ""]), offsets[document_lengths.cumsum()])
    return to_string_array([text[start : stop - 1] for start, stop in pairwise(offsets.tolist())])
