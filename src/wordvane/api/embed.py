"""The public function `embed`, which computes a vector for each document of a corpus."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress
from typing import Unpack, cast

from wordvane.errors import CorpusError, OptionError, WordvaneWarning
from wordvane.io.atomic_writes import validate_output_path
from wordvane.io.streams import PathLike
from wordvane.options.declarations import DOCUMENT_LAYOUT_OPTIONS, Options
from wordvane.options.keywords import DocumentLayoutOptions
from wordvane.options.value_types import COLUMN_TYPE, UNLIMITED
from wordvane.readers.keyed_documents import (
    KeyedDocument,
    read_keyed_documents,
    require_unique_keys,
)
from wordvane.readers.layout import ReadReport
from wordvane.readers.sources import CorpusFiles, CorpusSource, Document, resolve_paths
from wordvane.reporting.progress_display import show_progress
from wordvane.reporting.summaries import describe_read_report, format_count, format_summary_lines
from wordvane.runtime.array_types import AnyArray
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.progress import report_progress, track_step
from wordvane.search.document_embedding import DocumentEmbedder, select_weighting
from wordvane.search.document_files import build_document_metadata
from wordvane.search.query_types import to_builtin_key
from wordvane.storage.embedding_data import EmbeddingData, Key, MatrixBuilder
from wordvane.tokenization.tokenizer import IDENTITY_TOKENIZER
from wordvane.vectors.conversion import ModelSource, to_vectors
from wordvane.vectors.queries import Vectors

_BATCH_CHARACTER_COUNT = 1 << 22
# This per-document overhead, in characters, is added to a batch's size for each document, so that a
# batch of very short documents still has a bounded document count.
_DOCUMENT_OVERHEAD = 64
_MAX_DISPLAYED_KEYS = 5


def embed(
    model: ModelSource,
    corpus: CorpusSource | Mapping[Key, Document],
    *,
    id: str | int | None = None,
    output: PathLike | None = None,
    weighting: str | None = None,
    progress: bool = True,
    **reading: Unpack[DocumentLayoutOptions],
) -> Vectors:
    """Compute a vector for each document of a corpus.

    A document without any known word is omitted, with a warning.

    Args:
        model: A Model, Vectors, or the path of a vector file.
        corpus: Files, a data frame, a mapping from ids to texts, or a list of texts.
        id: The column that has each document's key. Without it, the key is the file name and the
            document's number, the mapping's key, or the list index.
        output: A path to save the document vectors to.
        weighting: How word vectors are combined: "whitened" (the default), "sif" or "mean".
        progress: Whether to show progress and a summary on standard error.
        **reading: The options that locate documents, such as `column` and `encoding`.

    Returns:
        The document vectors, by document key.

    Raises:
        OptionError: An option is invalid, or is one that the model determines.
        CorpusError: The corpus cannot be read, has duplicate keys, or has no known word.

    Example:
        documents = wordvane.embed(model, "faq.csv", id="id", column="text", progress=False)
        documents.most_similar("q0", topn=3)
    """
    options = Options.from_keywords(reading)
    if unsupported := options.origins.keys() - DOCUMENT_LAYOUT_OPTIONS:
        raise OptionError(
            f"The model determines {format_option(min(unsupported))}. embed accepts only "
            f"{', '.join(map(format_option, DOCUMENT_LAYOUT_OPTIONS))}."
        )
    if id is not None:
        COLUMN_TYPE.validate_value("id", id)
    vectors = to_vectors(model)
    corpus = resolve_paths(cast(CorpusSource, corpus))  # A mapping is returned as it is.
    weighting = select_weighting(weighting)
    input_paths = [*vectors.data.input_paths, *(corpus if isinstance(corpus, CorpusFiles) else ())]
    if output is not None:
        validate_output_path(output, input_paths)
    embedder = DocumentEmbedder(vectors, weighting)
    report = ReadReport()
    with show_progress(progress) as renderer:
        documents = require_unique_keys(read_keyed_documents(corpus, id, options, report))
        keys, matrix, skipped_keys = _embed_documents(embedder, documents, vectors.dim)
        if id is None and isinstance(corpus, CorpusFiles):
            shorten_key = _make_key_shortener(corpus, options)
            keys, skipped_keys = list(map(shorten_key, keys)), list(map(shorten_key, skipped_keys))
        _report_skipped_documents(skipped_keys, len(keys) + len(skipped_keys))
        metadata = {"documents": build_document_metadata(vectors, weighting)}
        data = EmbeddingData(
            keys, matrix, None, IDENTITY_TOKENIZER, None, metadata, input_paths, is_derived=True
        )
        if output is not None:
            Vectors(data).save(output)
        for line in format_summary_lines(describe_read_report(report.to_record())):
            renderer.write_line(line)
        renderer.write_line(f"Embedded {format_count(len(keys), 'document')}, dim {vectors.dim}")
    return Vectors(data)


def _embed_documents(
    embedder: DocumentEmbedder, documents: Iterable[KeyedDocument], dim: int
) -> tuple[list[Key], AnyArray, list[Key]]:
    """Return the keys and vectors of the documents that have a known word, and the other keys."""
    keys: list[Key] = []
    skipped_keys: list[Key] = []
    builder = MatrixBuilder(dim, UNLIMITED, 0)
    with track_step("embedding"):
        for batch in _iterate_batches(documents):
            batch_keys = [to_builtin_key(document.key) for document in batch]
            with track_step(""):  # The embedder's progress covers only this batch, so it is hidden.
                matrix, is_known = embedder.embed_documents([item.content for item in batch])
            builder.append(matrix[is_known])
            keys += compress(batch_keys, is_known)
            skipped_keys += compress(batch_keys, ~is_known)
            report_progress(None, f"{len(keys) + len(skipped_keys):,} documents")
    return keys, builder.build_matrix(), skipped_keys


def _make_key_shortener(files: CorpusFiles, options: Options) -> Callable[[Key], Key]:
    """Return a function that shortens document keys of the form "path:document_number".

    It removes the parent directory that all `files` share, which may be private. If each file is
    one document, it also removes the constant suffix ":1".
    """
    common_parents = set.intersection(*(set(file.parents) for file in files))
    common_directory = max(common_parents, key=lambda path: len(path.parts), default="")
    prefix = os.path.join(common_directory, "")
    suffix = ":1" if options.document == "file" else ""
    return lambda key: str(key).removeprefix(prefix).removesuffix(suffix)


def _iterate_batches(documents: Iterable[KeyedDocument]) -> Iterator[list[KeyedDocument]]:
    """Yield batches of bounded size, each of which has only strings or only token lists."""
    batch: list[KeyedDocument] = []
    batch_size = 0
    for document in documents:
        is_text = isinstance(document.content, str)
        is_type_change = batch and is_text != isinstance(batch[0].content, str)
        if batch_size >= _BATCH_CHARACTER_COUNT or is_type_change:
            yield batch
            batch = []
            batch_size = 0
        batch.append(document)
        batch_size += _DOCUMENT_OVERHEAD + len(document.content)
    yield batch


def _report_skipped_documents(keys: list[Key], document_count: int) -> None:
    """Warn about the documents without a known word. Raise CorpusError if there is no other."""
    problem = f"{len(keys):,} of {document_count:,} documents have no known word"
    if len(keys) == document_count:
        raise CorpusError(
            f"{problem}. Check {format_option('column')}, and that the model was trained on the "
            "documents' language."
        )
    if keys:
        examples = [f"{key!r:.300}" for key in keys[:_MAX_DISPLAYED_KEYS]]
        if len(keys) > _MAX_DISPLAYED_KEYS:
            examples.append("...")
        message = f"{problem}, and are left out: {', '.join(examples)}"
        warnings.warn(message, WordvaneWarning, stacklevel=3)
