"""Printing of results to standard output, and of summaries to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from wordvane.reporting.summaries import (
    describe_corpus,
    describe_read_report,
    describe_tokenizer,
    escape_control_characters,
    format_summary_lines,
    format_table,
)
from wordvane.runtime.progress import track_step

if TYPE_CHECKING:
    from wordvane.corpus.encoded_corpus import Corpus
    from wordvane.reporting.key_labels import LabelIndex
    from wordvane.storage.embedding_data import Key
    from wordvane.vectors.queries import Vectors


def track_output_step(content_name: str) -> AbstractContextManager[None]:
    """Return a context manager that shows a progress bar if standard output is a regular file.

    No bar is shown for a pipe, because the receiving process may print to the same terminal.
    """
    is_file = sys.stdout.seekable() and not sys.stdout.isatty()
    return track_step(f"writing {content_name}" if is_file else "")


def print_json(value: object) -> None:
    """Print `value` as JSON, escaped to ASCII only if it contains control characters."""
    text = json.dumps(value, ensure_ascii=False)
    print(text if escape_control_characters(text) == text else json.dumps(value))


def print_model_json(vectors: "Vectors") -> None:
    """Print a model's size, data type, tokenizer and stored metadata as one JSON object."""
    tokenizer = vectors.data.tokenizer
    print_json(
        {
            "words": len(vectors),
            "dim": vectors.dim,
            "dtype": str(vectors.matrix.dtype),
            "subwords": vectors.data.subwords is not None,
            "tokenizer": tokenizer and tokenizer.name,
            **vectors.about,
        }
    )


def print_corpus_summary(corpus: "Corpus") -> None:
    counts = {
        "documents": len(corpus),
        "empty_documents": corpus.empty_documents,
        "tokens": corpus.counts.sum(),
    }
    _print_summary_lines(
        [
            ("corpus", describe_corpus(counts)),
            *describe_read_report(corpus.findings),
            *describe_tokenizer(corpus.tokenizer),
        ]
    )


def print_read_report(report: dict[str, Any]) -> None:
    """Print to standard error how the input files were parsed, and which rows were skipped."""
    _print_summary_lines(describe_read_report(report))


def _print_summary_lines(entries: list[tuple[str, str]]) -> None:
    for line in format_summary_lines(entries):
        print(line, file=sys.stderr)


def print_table(rows: Iterable[Sequence[object]], first_numeric_column: int = 1) -> None:
    for line in format_table(rows, first_numeric_column):
        print(line)


def print_ranking(
    ranking: Sequence[tuple["Key", float]],
    score_name: str,
    as_json: bool,
    labels: "LabelIndex",
    key_name: str = "word",
) -> None:
    """Print (key, score) pairs as a table, or as JSON objects with `key_name` and `score_name`."""
    get_title = labels.labels_by_key.get
    if as_json and labels:
        print_json(
            [{key_name: key, "label": get_title(key), score_name: score} for key, score in ranking]
        )
    elif as_json:
        print_json([{key_name: key, score_name: score} for key, score in ranking])
    elif labels:
        print_table(((key, get_title(key, ""), f"{score:.4f}") for key, score in ranking), 2)
    else:
        print_table((key, f"{score:.4f}") for key, score in ranking)
