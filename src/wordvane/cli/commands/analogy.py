from wordvane.cli.arguments import Arguments, Parser, add_model_arguments, add_search_arguments
from wordvane.cli.inputs import (
    get_search_options,
    load_key_labels,
    load_vectors,
    resolve_query_keys,
)
from wordvane.cli.output import print_ranking


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    parser.add_argument("word", nargs="+", help="three words, such as: man king woman")
    add_search_arguments(parser)


def run_command(arguments: Arguments) -> None:
    if len(arguments.word) != 3:
        arguments.parser.error(
            f"An analogy takes three words, not {len(arguments.word)}. "
            "For king - man + woman, they are: man king woman"
        )
    vectors = load_vectors(arguments)
    labels = load_key_labels(arguments, vectors)
    a, b, c = resolve_query_keys(vectors, arguments.word, labels)
    ranking = vectors.analogy(a, b, c, **get_search_options(arguments, vectors, labels))
    print_ranking(ranking, "similarity", arguments.json, labels)
