import argparse
import os

from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_corpus_argument,
    add_option_flags,
    add_output_argument,
    get_user_options,
    reject_unused_flags,
)
from wordvane.cli.output import print_model_json
from wordvane.errors import OptionError
from wordvane.options.declarations import OPTION_GROUPS

_COMMON_OPTIONS = (
    "preset",
    "encoding",
    "column",
    "min_count",
    "architecture",
    "dim",
    "subwords",
    "epochs",
)
_INTRODUCTION = """

  wordvane train corpus.txt -o model.wv
  wordvane train reviews.csv --column text --dim 200 -o model.wv

Only -o is required: wordvane chooses the rest to suit the corpus, and prints
what it chose. Most runs need nothing beyond the first list of options."""


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s CORPUS [CORPUS ...] -o MODEL [options]"
    parser.description = f"{parser.description}{_INTRODUCTION}"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    add_corpus_argument(parser)
    add_output_argument(parser, "the model file to write")
    add_option_flags(parser, *OPTION_GROUPS, extra_options=_COMMON_OPTIONS)
    section = parser.add_argument_group("results")
    section.add_argument("--quiet", action="store_true", help="show no progress")
    section.add_argument("--json", action="store_true", help="print a description of the model")
    section.add_argument(
        "--runs",
        type=int,
        metavar="N",
        help="train N models for wordvane compare; m.wv becomes m-1.wv, m-2.wv, ...",
    )
    section.add_argument(
        "--resample",
        action=argparse.BooleanOptionalAction,
        help="with --runs: sample each run's documents with replacement (default: yes)",
    )


def run_command(arguments: Arguments) -> None:
    from wordvane import train, train_runs
    from wordvane.io.atomic_writes import is_standard_output
    from wordvane.readers.sources import PathPatterns

    if arguments.json and is_standard_output(arguments.output):
        raise OptionError(
            f"--output {arguments.output} and --json would share standard output. Pass only one."
        )
    options = get_user_options(arguments)
    # torchrun sets WORLD_SIZE and RANK in each process that it starts.
    options.setdefault("distributed", int(os.environ.get("WORLD_SIZE", 1)) > 1)
    options |= {"output": arguments.output, "progress": not arguments.quiet}
    corpus = PathPatterns(arguments.corpus)
    if arguments.runs is not None:
        reject_unused_flags(arguments, "with --runs", "json")
        train_runs(corpus, arguments.runs, resample=arguments.resample is not False, **options)
        return
    reject_unused_flags(arguments, "without --runs", "resample")
    model = train(corpus, **options)
    is_first_rank = not options["distributed"] or int(os.environ.get("RANK", 0)) == 0
    if arguments.json and is_first_rank:
        print_model_json(model.vectors)
