from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_json_argument,
    add_model_group_arguments,
    reject_unused_flags,
)
from wordvane.cli.inputs import load_model_groups, resolve_query_keys
from wordvane.cli.output import print_json, print_table
from wordvane.options.value_types import UNLIMITED, make_integer_type
from wordvane.runtime.progress import track_step

if TYPE_CHECKING:
    from wordvane.analysis.comparison_results import Change, Comparison, Stability

# For "old" and "new", the (word, count) pairs of the words that only that corpus has.
type UnsharedWords = dict[str, Sequence[tuple[object, int | None]]]

_DEFAULT_PRINTED_WORDS = 20
_PRINTED_NEIGHBOURS = 5


def add_arguments(parser: Parser) -> None:
    add_model_group_arguments(
        parser, "models of a second corpus (default: measure the stability of the first models)"
    )
    parser.add_argument("-k", type=int, help="the number of words (default: 20, or all with -o)")
    parser.add_argument("--words", nargs="+", metavar="WORD", help="show only these words")
    parser.add_argument(
        "--neighbours", type=int, default=10, metavar="N", help="neighbours to find for each word"
    )
    add_json_argument(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="write a .csv file; - prints CSV")


def run_command(arguments: Arguments) -> None:
    """Rank words by their change of meaning between two corpora, or by run-to-run stability."""
    from wordvane.analysis.semantic_change import compare
    from wordvane.reporting.ranking_tables import validate_table_path, write_records

    old, new = load_model_groups(arguments)
    if arguments.output is not None:
        reject_unused_flags(arguments, "with -o", "json")
        input_paths = [path for vectors in old + new for path in vectors.data.input_paths]
        validate_table_path(arguments.output, old[0], input_paths)
    limit = arguments.k
    if limit is None:
        limit = UNLIMITED if arguments.output else _DEFAULT_PRINTED_WORDS
    make_integer_type(1, UNLIMITED).validate_value("k", limit)
    with track_step("comparing"):
        comparison = compare(old, new or None, neighbours=arguments.neighbours)

    unshared: UnsharedWords = {}
    rows: list[Any]
    if arguments.words:
        reject_unused_flags(arguments, "with --words", "k")
        rows = [comparison.of(word) for word in resolve_query_keys(old[0], arguments.words)]
    else:
        with track_step("finding neighbours"):
            rows = comparison[:limit]
        if new:
            unshared = {"old": comparison.only_old[:limit], "new": comparison.only_new[:limit]}

    if arguments.output is not None:
        records = [vars(row) for row in rows]
        for group, words in unshared.items():
            records += [{"word": word, f"{group}_count": count} for word, count in words]
        write_records(arguments.output, records)
    elif arguments.json:
        result: dict[str, object] = {"shared": len(comparison)}
        if new:
            result["changed"] = comparison.changed
        result["words"] = list(map(asdict, rows))
        for group, words in unshared.items():
            result[f"only_{group}"] = [{"word": word, "count": count} for word, count in words]
        print_json(result)
    elif new:
        _print_changes(comparison, rows, unshared)
    else:
        _print_stabilities(comparison, rows)


def _format_neighbours(words: Sequence[object]) -> str:
    return " ".join(map(str, words[:_PRINTED_NEIGHBOURS]))


def _print_changes(
    comparison: "Comparison", changes: list["Change"], unshared: UnsharedWords
) -> None:
    """Print the words whose meaning differs most between the old and the new corpus.

    The noise is a word's cosine distance between training runs on the same corpus.
    """
    if comparison.changed is None:
        print(f"{len(comparison):,} shared words. To tell change from noise, train with --runs.")
    else:
        print(
            f"{len(comparison):,} shared words, of which {comparison.changed:,} changed (*). "
            "A few in a thousand get a star by chance."
        )
    header = ["word", "change", "distance", "noise", "counts", "old neighbours", "new neighbours"]
    print_table([header, *map(_format_change_cells, changes)], first_numeric_column=len(header))
    totals = {"old": len(comparison.only_old), "new": len(comparison.only_new)}
    rows = []
    for group, words in unshared.items():
        entries = (str(word) if count is None else f"{word} {count:,}" for word, count in words)
        rows.append((f"only {group} ({totals[group]:,}):", ", ".join(entries)))
    print_table(rows, first_numeric_column=2)


def _format_change_cells(change: "Change") -> list[object]:
    """Return the table cells for one word's change of meaning between two corpora."""
    counts = change.old_count, change.new_count
    return [
        change.word,
        f"{change.change:.1f}*" if change.is_changed else f"{change.change:.1f}",
        f"{change.distance:.2f}",
        "?" if change.noise is None else f"{change.noise:.2f}",
        " > ".join("?" if count is None else f"{count:,}" for count in counts),
        _format_neighbours(change.old_neighbours),
        _format_neighbours(change.new_neighbours),
    ]


def _print_stabilities(comparison: "Comparison", stabilities: list["Stability"]) -> None:
    """Print how well several training runs on one corpus agree on each word's neighbours."""
    print(
        f"{len(comparison):,} shared words. "
        f"Two models share {comparison.stability:.0%} of their neighbours."
    )
    header = "word", "stability", "noise", "count", "in every model"
    rows = [
        (
            row.word,
            f"{row.stability:.0%}",
            f"{row.noise:.2f}",
            row.count or "?",
            _format_neighbours(row.neighbours),
        )
        for row in stabilities
    ]
    print_table([header, *rows], first_numeric_column=len(header))
