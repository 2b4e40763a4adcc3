import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_label_arguments,
    add_model_arguments,
    add_option_flags,
    add_recency_argument,
    add_result_arguments,
    add_table_output_arguments,
    reject_unused_flags,
)
from wordvane.cli.inputs import (
    load_key_labels,
    load_vectors_and_weights,
    resolve_basket_options,
    resolve_query_keys,
)
from wordvane.cli.output import print_ranking, print_read_report
from wordvane.errors import OptionError
from wordvane.options.declarations import LAYOUT_OPTIONS
from wordvane.runtime.progress import track_step

if TYPE_CHECKING:
    from wordvane.recommendation.recommender import Recommender
    from wordvane.reporting.key_labels import LabelIndex
    from wordvane.storage.embedding_data import Key
    from wordvane.vectors.queries import Vectors

# The flags that apply only to --baskets. --encoding also applies to --within and --exclude.
_BASKET_FLAGS = "output", "quiet", *(name for name in LAYOUT_OPTIONS if name != "encoding")


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    parser.add_argument("item", nargs="*", help="a basket, or a history with its latest item last")
    parser.add_argument(
        "--baskets", metavar="FILE", help="a file of baskets, in any format that train reads"
    )
    add_table_output_arguments(parser, "--baskets")
    parser.add_argument(
        "--within",
        metavar="N|FILE",
        help="recommend only the N most frequent items, or those in a file's first column",
    )
    parser.add_argument(
        "--exclude", nargs="+", default=[], metavar="ITEM|FILE", help="never recommend these items"
    )
    add_recency_argument(parser)
    add_result_arguments(parser)
    add_label_arguments(parser)
    add_option_flags(parser, extra_options=tuple(LAYOUT_OPTIONS))


def run_command(arguments: Arguments) -> None:
    """Print recommendations for one basket, or write a table of them for --baskets."""
    from wordvane.recommendation.recommender import Recommender

    if bool(arguments.item) == bool(arguments.baskets):
        raise OptionError("Pass exactly one of these: some items after the model, or --baskets.")
    if arguments.item:
        reject_unused_flags(arguments, "without --baskets", *_BASKET_FLAGS)
    else:
        reject_unused_flags(arguments, "with --baskets", "json")
    with track_step(f"reading {arguments.model}"):
        vectors, weights = load_vectors_and_weights(arguments)
        recommender = Recommender(vectors, weights)
    labels = load_key_labels(arguments, vectors)
    within, within_paths = _resolve_within_filter(arguments)
    exclude, exclude_paths = _resolve_exclude(arguments, vectors, labels)
    search_options = {"within": within, "exclude": exclude, "recency": arguments.recency}
    if arguments.item:
        with track_step("recommending"):
            basket = resolve_query_keys(vectors, arguments.item, labels)
            ranking = recommender.recommend_items(basket, arguments.k, **search_options)
        print_ranking(ranking, "score", arguments.json, labels, "item")
    else:
        input_paths = [*within_paths, *exclude_paths, *labels.input_paths]
        _write_recommendations(arguments, vectors, recommender, labels, search_options, input_paths)


def _resolve_within_filter(arguments: Arguments) -> tuple[int | list["Key"] | None, list[Path]]:
    """Parse --within, which restricts the items that may be recommended.

    Its value is a number of most frequent items, or a path to files of item keys. Return that
    number or those keys (None if the flag is unset), and the paths of the files that were read.
    """
    if arguments.within is None:
        return None, []
    if arguments.within.isdecimal():
        return int(arguments.within), []
    from wordvane.readers.sources import find_files

    paths = find_files([arguments.within])
    return _read_key_files(arguments, paths), paths


def _resolve_exclude(
    arguments: Arguments, vectors: "Vectors", labels: "LabelIndex"
) -> tuple[list["Key"], list[Path]]:
    """Return the keys to exclude, and the values of --exclude that were read as files of keys."""
    keys = resolve_query_keys(vectors, arguments.exclude, labels)
    paths = [Path(str(key)) for key in keys if key not in vectors and os.path.isfile(str(key))]
    if paths:
        keys += _read_key_files(arguments, paths)
    return keys, paths


def _read_key_files(arguments: Arguments, paths: list[Path]) -> list["Key"]:
    from wordvane.readers.baskets import read_keys

    return [*read_keys(paths, getattr(arguments, "encoding", "utf-8"))]


def _write_recommendations(
    arguments: Arguments,
    vectors: "Vectors",
    recommender: "Recommender",
    labels: "LabelIndex",
    search_options: dict[str, Any],
    input_paths: list[Path],
) -> None:
    """Write a table of recommendations for every basket of --baskets."""
    from wordvane.readers.baskets import inherit_order_option, read_baskets
    from wordvane.readers.sources import find_files
    from wordvane.reporting.ranking_tables import KeyColumn, validate_table_path, write_rankings

    output = arguments.output or "-"
    files = find_files([arguments.baskets])
    validate_table_path(output, vectors, [*files, *input_paths])
    with track_step("reading the baskets"):
        model_options = vectors.about.get("options", {})
        options = inherit_order_option(model_options, files, resolve_basket_options(arguments))
        basket_ids, baskets, report = read_baskets(files, options)
    if not arguments.quiet:
        print_read_report(report)
    recommender.warn_if_log_unordered(report)
    with track_step("recommending"):
        encoded_baskets = recommender.encode_baskets(baskets)
        rankings = recommender.iterate_rankings(encoded_baskets, arguments.k, **search_options)
    columns = KeyColumn("basket", basket_ids), KeyColumn("item", vectors.words, labels)
    write_rankings(output, rankings, *columns, "score", not arguments.quiet)
