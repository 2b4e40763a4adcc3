from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_model_arguments,
    add_search_arguments,
    add_table_output_arguments,
    reject_unused_flags,
)
from wordvane.cli.inputs import (
    get_search_options,
    load_key_labels,
    load_labels,
    load_vectors,
    resolve_query_keys,
)
from wordvane.cli.output import print_ranking
from wordvane.errors import OptionError


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    parser.add_argument("word", nargs="*", help="the query; the vectors of several words are added")
    parser.add_argument(
        "--minus",
        action="append",
        default=[],
        metavar="WORD",
        help="subtract this word; may be repeated",
    )
    parser.add_argument("--all", action="store_true", help="write the neighbours of every word")
    add_table_output_arguments(parser, "--all")
    parser.add_argument("--threshold", type=float, metavar="X", help="the minimum similarity")
    add_search_arguments(parser)


def run_command(arguments: Arguments) -> None:
    if bool(arguments.word) == arguments.all:
        raise OptionError("Pass exactly one of these: some words after the model, or --all.")
    if arguments.all:
        _write_all_neighbours(arguments)
    else:
        _print_neighbours(arguments)


def _print_neighbours(arguments: Arguments) -> None:
    from wordvane.search.neighbours import resolve_min_similarity

    reject_unused_flags(arguments, "without --all", "output", "quiet")
    min_similarity = resolve_min_similarity(arguments.threshold)
    vectors = load_vectors(arguments)
    labels = load_key_labels(arguments, vectors)
    ranking = vectors.most_similar(
        resolve_query_keys(vectors, arguments.word, labels),
        resolve_query_keys(vectors, arguments.minus, labels),
        **get_search_options(arguments, vectors, labels),
    )
    ranking = [(key, similarity) for key, similarity in ranking if similarity >= min_similarity]
    print_ranking(ranking, "similarity", arguments.json, labels)


def _write_all_neighbours(arguments: Arguments) -> None:
    from wordvane.reporting.key_labels import LabelIndex
    from wordvane.reporting.ranking_tables import save_neighbours

    reject_unused_flags(arguments, "with --all", "minus", "method", "json")
    vectors = load_vectors(arguments)
    labels = load_labels(arguments)
    exclude = resolve_query_keys(
        vectors, arguments.exclude, LabelIndex.from_labels(vectors, labels)
    )
    save_neighbours(
        vectors,
        arguments.output or "-",
        arguments.k,
        threshold=arguments.threshold,
        within=arguments.within,
        exclude=exclude,
        labels=labels,
        progress=not arguments.quiet,
    )
