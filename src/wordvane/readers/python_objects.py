"""Reading of documents from Python iterables and from the columns of pandas, Polars and Arrow."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from wordvane.errors import CorpusError
from wordvane.io.streams import READ_CHUNK_BYTES
from wordvane.runtime.chunks import iterate_slices
from wordvane.tokenization.document_types import (
    is_list_type,
    is_missing,
    is_string_type,
    join_as_lines,
    to_token_array,
    to_token_list,
)

# A chunk of a corpus. It is either an Arrow array with one list of tokens per document, or raw text
# with a line feed after each document. A chunk of text may start or end inside a document.
type Fragment = str | pa.Array

_FILE_NAME_PATTERN = re.compile(
    r"(?i)[^\n]{1,250}\.(txt|csv|tsv|jsonl?|parquet|xlsx|html?|xml|gz|bz2|xz|zip)"
)
_ARROW_CHUNK_SIZE = 4096  # Each row is a whole document, so a chunk has few rows.
_ESTIMATED_BYTES_PER_TOKEN = 8


def read_python_object(corpus: object) -> Iterator[Fragment]:
    """Return the documents of an iterable or a column, after checking that it is a corpus."""
    if hasattr(corpus, "to_arrow"):
        corpus = corpus.to_arrow()
    if isinstance(corpus, pa.Array | pa.ChunkedArray):
        return _read_arrow_arrays(getattr(corpus, "chunks", [corpus]))
    if isinstance(corpus, bytes | Mapping | set | frozenset) or not isinstance(corpus, Iterable):
        raise CorpusError(
            "A corpus must be a path, a list of Paths, or an ordered iterable of documents, "
            f"not {type(corpus).__name__}."
        )
    if isinstance(corpus, list | tuple) and corpus and all(map(_is_file_name, corpus)):
        raise CorpusError(
            f"Strings in a list are documents, but these are file names, such as {corpus[0]!r}. "
            "To read the files, pass pathlib.Path objects."
        )
    return read_documents(corpus)


def _is_file_name(item: object) -> bool:
    if not isinstance(item, str):
        return False
    return bool(_FILE_NAME_PATTERN.fullmatch(item)) or os.path.isfile(item)


def _read_arrow_arrays(arrays: Iterable[pa.Array]) -> Iterator[Fragment]:
    """Yield the documents in Arrow columns of strings or token lists, in chunks."""
    for array in arrays:
        has_token_lists = is_list_type(array.type)
        if not (has_token_lists or is_string_type(array.type) or pa.types.is_null(array.type)):
            raise CorpusError(f"The column has type {array.type}, not text or lists of tokens.")
        for rows in iterate_slices(len(array), _ARROW_CHUNK_SIZE):
            if has_token_lists:
                yield array[rows]
            else:
                yield from read_documents(array[rows].to_pylist())


def read_documents(documents: Iterable[object]) -> Iterator[Fragment]:
    """Yield `documents` in chunks of about READ_CHUNK_BYTES, as text or as arrays of token lists.

    A missing value, such as None or NaN, becomes an empty document.
    """
    batch = []
    batch_size = 0
    for document in documents:
        if isinstance(document, str):
            batch_size += len(document) + 1
        elif is_missing(document):
            batch_size += 1
        else:
            # Copy the tokens, because a generator may reuse the list that it has just yielded.
            document = list(to_token_list(document))
            batch_size += _ESTIMATED_BYTES_PER_TOKEN * len(document) + 1
        batch.append(document)
        if batch_size >= READ_CHUNK_BYTES:
            yield _build_fragment(batch)
            batch = []
            batch_size = 0
    if batch:
        yield _build_fragment(batch)


def _build_fragment(batch: list[object]) -> Fragment:
    """Convert documents to an Arrow array if any is a token list, else to one line of text each."""
    if any(isinstance(document, list) for document in batch):
        return to_token_array([None if document == "" else document for document in batch])
    return join_as_lines([document if isinstance(document, str) else "" for document in batch])
