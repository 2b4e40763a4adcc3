from typing import TYPE_CHECKING

from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_document_arguments,
    add_label_arguments,
    add_model_arguments,
    add_result_arguments,
    get_user_options,
    reject_unused_flags,
)
from wordvane.cli.inputs import load_key_labels, load_labels, load_vectors
from wordvane.cli.output import print_json, print_ranking, print_table
from wordvane.errors import CorpusError
from wordvane.options.declarations import DOCUMENT_LAYOUT_OPTIONS, Options
from wordvane.runtime.progress import track_step

if TYPE_CHECKING:
    from wordvane.readers.sources import CorpusFiles
    from wordvane.vectors.queries import Vectors

_EXCERPT_LENGTH = 100


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    parser.add_argument("query", help="the text to search for")
    add_document_arguments(parser)
    add_result_arguments(parser)
    add_label_arguments(parser)


def run_command(arguments: Arguments) -> None:
    """Print the documents most similar to the query, from texts or from saved vectors."""
    from wordvane.readers.sources import find_files
    from wordvane.storage.native.container import is_container

    vectors = load_vectors(arguments)
    files = find_files(arguments.corpus)
    native_file = next(filter(is_container, files), None)
    if native_file is None:
        _search_texts(arguments, vectors, files)
    elif len(files) == 1:
        _search_embedded_documents(arguments, vectors, files)
    else:
        raise CorpusError(
            f"{native_file} is a wordvane file, and cannot be searched together with other files. "
            "Pass only that file."
        )


def _search_embedded_documents(
    arguments: Arguments, vectors: "Vectors", files: "CorpusFiles"
) -> None:
    from wordvane.vectors.queries import load

    reject_unused_flags(arguments, "on a file from wordvane embed", "id", *DOCUMENT_LAYOUT_OPTIONS)
    documents = load(files[0])
    with track_step("searching"):
        ranking = vectors.nearest_documents(
            arguments.query, documents, arguments.k, weighting=arguments.weighting
        )
    print_ranking(
        ranking, "similarity", arguments.json, load_key_labels(arguments, documents), "key"
    )


def _search_texts(arguments: Arguments, vectors: "Vectors", files: "CorpusFiles") -> None:
    from wordvane.readers.keyed_documents import (
        parse_document_key,
        read_keyed_documents,
        require_unique_keys,
    )
    from wordvane.readers.layout import ReadReport

    reject_unused_flags(arguments, "on a search of texts, which prints excerpts", "labels")
    load_labels(arguments)  # This raises an error if a --label-* flag is set without --labels.
    options = Options.from_keywords(get_user_options(arguments))
    with track_step("reading the documents"):
        documents = dict(
            require_unique_keys(read_keyed_documents(files, arguments.id, options, ReadReport()))
        )
    with track_step("embedding the documents"):
        ranking = vectors.nearest_documents(
            arguments.query, documents, arguments.k, weighting=arguments.weighting
        )
    if not arguments.json:
        rows = [(f"{score:.4f}", key, _format_excerpt(documents[key])) for key, score in ranking]
        print_table(rows, first_numeric_column=3)
        return
    records = []
    for key, score in ranking:
        location: dict[str, object] = {"key": key}
        if arguments.id is None:
            source, number = parse_document_key(key)
            location = {"source": source, "number": number}
        records.append({"similarity": score, **location, "document": documents[key]})
    print_json(records)


def _format_excerpt(document: str | list[str]) -> str:
    text = document if isinstance(document, str) else " ".join(map(str, document))
    return text if len(text) <= _EXCERPT_LENGTH else text[:_EXCERPT_LENGTH] + "..."
