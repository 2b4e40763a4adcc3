"""The `Corpus` class, which holds a tokenized corpus as memory-mapped ids, and its file format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordvane.corpus.token_ids import (
    ID_CHUNK_SIZE,
    find_document_offsets,
    iterate_chunks,
    iterate_document_chunks,
    remap_ids,
)
from wordvane.io.atomic_writes import validate_output_path
from wordvane.io.streams import PathLike
from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.kernels.token_table import DROPPED_ID
from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.runtime.progress import report_progress
from wordvane.storage.native import container
from wordvane.tokenization import arrow_arrays
from wordvane.tokenization.tokenizer import Tokenizer


@dataclass(frozen=True, eq=False)
class Corpus:
    """A corpus that `prepare` has read and tokenized once, for any number of training runs.

    Iterating over it yields each document as a list of tokens. It keeps every distinct token, with
    ids in order of descending count, so any `min_count` or `max_vocab` selects a prefix of
    `words()` without a second pass over the text.

    Attributes:
        counts: The number of occurrences of each of `words()`.
        integer_tokens: Whether the tokens are integers.
        documents: The number of documents, which `len` also returns.
        empty_documents: The number of documents that were skipped because they had no tokens.
        options: The options that the corpus was read with.
        inputs: The files that the corpus was read from.
        findings: Metadata about the input files. "layouts" lists their distinct parsing settings,
            such as the format and the separator, and "skipped" counts skipped rows by reason.

    Example:
        corpus = wordvane.prepare("corpus.txt")
        print(len(corpus), next(iter(corpus)))
    """

    ids: Int32Array  # END_OF_DOCUMENT follows each document.
    tokens: pa.Array  # Element i is the token whose id is i.
    counts: Int64Array
    tokenizer: Tokenizer
    integer_tokens: bool
    documents: int
    empty_documents: int
    options: dict[str, Any]
    inputs: Sequence[Path] = ()
    findings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def document_offsets(self) -> Int64Array:
        """The index in `ids` at which each document starts, followed by the end of the last one."""
        return find_document_offsets(self.ids)

    def __len__(self) -> int:
        return self.documents

    def __iter__(self) -> Iterator[list[Any]]:
        """Yield the tokens of each document."""
        # END_OF_DOCUMENT is -1, so it indexes the last element.
        tokens_by_id = np.array([*self.words(), None], object)
        id_count = 0
        for chunk, offsets in iterate_document_chunks(self.ids, self.document_offsets):
            report_progress(id_count / len(self.ids))
            tokens = tokens_by_id[chunk].tolist()
            for start, stop in pairwise(offsets.tolist()):
                yield tokens[start : stop - 1]
            id_count += len(chunk)

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} documents and {int(self.counts.sum()):,} tokens>"

    def words(self, count: int | None = None) -> list[Any]:
        """Return the distinct tokens in order of descending count.

        Args:
            count: The maximum number of tokens to return, or None for all of them.

        Returns:
            A list of strings, or of integers if `integer_tokens` is true.

        Example:
            wordvane.prepare("corpus.txt").words(10)
        """
        words = self.tokens[:count].to_pylist()
        return list(map(int, words)) if self.integer_tokens else words

    def iterate_text(self, spellings: list[str]) -> Iterator[str]:
        """Yield chunks of text with one document per line, writing id `i` as `spellings[i]`."""
        text_by_id = np.array([*(f" {spelling}" for spelling in spellings), "\n"], object)
        is_line_start = True
        for index, chunk in enumerate(iterate_chunks(self.ids)):
            report_progress(index * ID_CHUNK_SIZE / len(self.ids))
            text = "".join(text_by_id[chunk].tolist()).replace("\n ", "\n")
            yield text[1:] if is_line_start else text
            is_line_start = text.endswith("\n")

    def save(self, path: PathLike) -> None:
        """Write the corpus to one file, which `train` and `Corpus.load` accept.

        Args:
            path: The output file. Its usual extension is `.wvc`.

        Raises:
            FileError: `path` is one of the corpus's input files, or cannot be written.

        Example:
            wordvane.prepare("corpus.txt").save("corpus.wvc")
        """
        validate_output_path(path, self.inputs)
        token_bytes, token_offsets = arrow_arrays.to_buffers(self.tokens)
        header = {
            "tokenizer": self.tokenizer.to_record(),
            "integer_tokens": self.integer_tokens,
            "empty_documents": self.empty_documents,
            "options": self.options,
            # `findings` has the input files' parsing settings and the counts of skipped rows.
            "findings": self.findings,
        }
        tensors: container.Tensors = {
            "ids": self.ids,
            "counts": self.counts,
            "spellings": token_bytes,
            "offsets": token_offsets,
        }
        container.write_container(path, "corpus", header, tensors)

    @classmethod
    def load(cls, path: PathLike) -> "Corpus":
        """Open a prepared corpus.

        Args:
            path: A file that `prepare` or `Corpus.save` wrote.

        Returns:
            The corpus, whose ids are memory-mapped from the file.

        Raises:
            FileError: The file cannot be read.
            FormatError: The file is corrupt, or is not a prepared corpus.

        Example:
            wordvane.prepare("corpus.txt").save("corpus.wvc")
            corpus = wordvane.Corpus.load("corpus.wvc")
        """
        with container.open_container(path, "corpus") as (header, tensors):
            tokens = arrow_arrays.from_buffers(tensors["spellings"], tensors["offsets"])
            tokens.validate(full=True)
            ids, counts = tensors["ids"], tensors["counts"]
            # The kernels use ids as indices without bounds checks.
            if (
                ids.dtype != np.int32
                or ids.min() < END_OF_DOCUMENT
                or not ids.max() < len(counts) == len(tokens)
            ):
                raise ValueError("token ids out of range")
            return cls(
                ids,
                tokens,
                counts,
                Tokenizer.from_record(header["tokenizer"]),
                integer_tokens=header["integer_tokens"],
                documents=len(ids) - int(counts.sum()),
                empty_documents=header["empty_documents"],
                options=header["options"],
                inputs=(Path(path).absolute(),),
                # `findings` has the input files' parsing settings and the counts of skipped rows.
                findings=header["findings"],
            )


def sort_by_frequency(
    ids: Int32Array, tokens: pa.Array, counts: Int64Array, token_offset: int = 0
) -> tuple[Int32Array, pa.Array, Int64Array]:
    """Reassign ids by descending count, then alphabetically, and return ids, tokens and counts.

    Duplicate tokens are merged. The empty token and tokens with a count of 0 are removed. On
    input, id `i` refers to `tokens[token_offset + i]`.
    """
    alphabetical_order = arrow_arrays.argsort_strings(tokens)
    tokens = tokens.take(arrow_arrays.from_numpy(alphabetical_order))
    is_group_start = np.ones(len(tokens), bool)
    differs_from_previous = pc.not_equal(tokens[1:], tokens[:-1]).cast(pa.uint8())
    is_group_start[1:] = arrow_arrays.to_numpy(differs_from_previous)
    group_starts = np.flatnonzero(is_group_start)
    totals = np.add.reduceat(counts[alphabetical_order], group_starts) if len(tokens) else counts
    if len(tokens) and not tokens[0].as_py():
        totals[0] = 0
    frequency_order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    group_ids = np.full(len(group_starts), DROPPED_ID, np.int32)
    group_ids[frequency_order] = np.arange(len(frequency_order))
    id_map = np.empty(len(tokens), np.int32)
    id_map[alphabetical_order] = group_ids[is_group_start.cumsum() - 1]
    return (
        remap_ids(ids, id_map[token_offset:]),
        tokens.take(arrow_arrays.from_numpy(group_starts[frequency_order])),
        totals[frequency_order],
    )
