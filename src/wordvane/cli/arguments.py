"""Declaration and parsing of the arguments that several commands share."""

import argparse
import re
from typing import Any

from wordvane.options.conflicts import reject_unused_options
from wordvane.options.declarations import (
    DOCUMENT_LAYOUT_OPTIONS,
    OPTION_DEFAULTS,
    OPTION_FIELDS,
    WEIGHTINGS,
)
from wordvane.options.suggestions import suggest_option_name
from wordvane.options.value_types import BOOLEAN_TYPE, COLUMN_LIST_TYPE

Parser = argparse.ArgumentParser
Arguments = argparse.Namespace


def parse_arguments(parser: Parser, argv: list[str]) -> Arguments:
    """Parse `argv`. For an unknown flag, exit with an error that suggests a similar one."""
    arguments, unknown = parser.parse_known_intermixed_args(argv, Arguments(parser=parser))
    if unknown:
        flag_names = re.findall(r"--([\w-]+)", parser.format_help())
        flags = {name.replace("-", "_"): f"--{name}" for name in flag_names}
        if " -k " in parser.format_help():
            flags["topn"] = "-k"
        unknown_name = unknown[0].partition("=")[0].lstrip("-").replace("-", "_")
        similar = suggest_option_name(unknown_name, flags) if unknown[0].startswith("-") else None
        hint = f". Did you mean {flags[similar]}?" if similar else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    return arguments


def get_user_options(arguments: Arguments) -> dict[str, Any]:
    """Return the fields of `Options` that the user set, as keywords for the Python API."""
    return {name: value for name, value in vars(arguments).items() if name in OPTION_DEFAULTS}


def reject_unused_flags(arguments: Arguments, context: str, *names: str) -> None:
    """Raise OptionError if any flag in `names` was changed from its default.

    `context` says when the flags have no effect, as in "without --labels".
    """
    changed_flags = {
        name: value
        for name in names
        if (value := getattr(arguments, name, None))
        not in (None, arguments.parser.get_default(name))
    }
    reject_unused_options(changed_flags, context)


def add_option_flags(parser: Parser, *groups: str, extra_options: tuple[str, ...] = ()) -> None:
    """Add a flag for each `Options` field in the help sections `groups` or in `extra_options`.

    The help lists `extra_options` first, among the command's own flags. A flag that the user
    omits is absent from the parsed arguments.
    """
    sections = {group: parser.add_argument_group(group) for group in groups}
    for option in OPTION_FIELDS:
        group, value_type, help_text = (
            option.metadata[key] for key in ("group", "value_type", "help")
        )
        if group not in groups and option.name not in extra_options:
            continue
        if value_type.description.startswith("one of"):
            help_text += f": {value_type.description}"
        if option.default:
            help_text += f" (default: {option.default})"
        keywords: dict[str, Any] = {"type": value_type.parse, "metavar": value_type.metavar}
        if value_type is BOOLEAN_TYPE:
            keywords = {"action": argparse.BooleanOptionalAction}
        elif value_type is COLUMN_LIST_TYPE:
            keywords["action"] = "append"
        flag = "--" + option.name.replace("_", "-")
        section = parser if option.name in extra_options else sections[group]
        section.add_argument(flag, default=argparse.SUPPRESS, help=help_text, **keywords)


def add_corpus_argument(parser: Parser) -> None:
    parser.add_argument(
        "corpus",
        nargs="+",
        help="files, directories, glob patterns, a data set such as text8, or - for standard input",
    )


def add_document_arguments(parser: Parser) -> None:
    add_corpus_argument(parser)
    parser.add_argument(
        "--id", metavar="COLUMN", help="the column of document ids (default: FILE:ROW)"
    )
    parser.add_argument(
        "--weighting", choices=WEIGHTINGS, help="how words are weighted (default: whitened)"
    )
    add_option_flags(parser, extra_options=DOCUMENT_LAYOUT_OPTIONS)


def add_model_arguments(parser: Parser) -> None:
    parser.add_argument("model", help="a wordvane, word2vec, GloVe, fastText or gensim file")
    _add_loading_arguments(parser)


def add_model_comparison_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--compare",
        action="append",
        default=[],
        metavar="MODEL",
        help="show this model beside the first; may be repeated",
    )


def add_model_group_arguments(parser: Parser, second_group_help: str) -> None:
    """Add arguments for the models of one corpus, and `--to` for those of a second corpus."""
    parser.add_argument("model", nargs="+", help="models of one corpus, as from train --runs")
    parser.add_argument("--to", nargs="+", default=[], metavar="MODEL", help=second_group_help)
    _add_loading_arguments(parser)


def _add_loading_arguments(parser: Parser) -> None:
    parser.add_argument("--limit", type=int, metavar="N", help="load only the first N words")
    parser.add_argument(
        "--model-encoding",
        default="utf-8",
        metavar="NAME",
        help="the encoding of the words in another tool's file",
    )


def add_label_arguments(parser: Parser) -> None:
    section = parser.add_argument_group("labels")
    section.add_argument(
        "--labels", metavar="FILE", help="a table with a key and its title in each row"
    )
    section.add_argument(
        "--label-columns",
        nargs=2,
        default=["1", "2"],
        metavar=("KEY", "TITLE"),
        help="the two columns, by name or number (default: 1 2)",
    )
    section.add_argument(
        "--label-encoding", default="utf-8", metavar="NAME", help="the table's encoding"
    )
    section.add_argument("--label-separator", metavar="MARK", help="the table's cell separator")


def add_recency_argument(parser: Parser) -> None:
    """Add `--recency`, the decay factor for the weights of older items in a history."""
    parser.add_argument(
        "--recency",
        type=float,
        metavar="X",
        help="an item's weight relative to the next; 1 ignores order (default: from the model)",
    )


def add_output_argument(parser: Parser, help_text: str = "the file to write") -> None:
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help=help_text)


def add_quiet_argument(parser: Parser) -> None:
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def add_json_argument(parser: Parser, help_text: str = "print JSON") -> None:
    parser.add_argument("--json", action="store_true", help=help_text)


def add_table_output_arguments(parser: Parser, required_flag: str) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=f"with {required_flag}: the .csv or .parquet file to write (default: print CSV)",
    )
    add_quiet_argument(parser)


def add_result_arguments(parser: Parser) -> None:
    parser.add_argument("-k", type=int, default=10, help="the number of results (default: 10)")
    add_json_argument(parser)


def add_search_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--method", choices=["add", "mul"], default="add", help="3CosAdd or 3CosMul"
    )
    parser.add_argument(
        "--within", type=int, metavar="N", help="search only the N most frequent words"
    )
    parser.add_argument(
        "--exclude", nargs="+", default=[], metavar="WORD", help="omit these from the results"
    )
    add_result_arguments(parser)
    add_label_arguments(parser)
