import os
import sys

from wordvane.cli.arguments import Arguments, Parser, add_option_flags, get_user_options
from wordvane.cli.output import print_read_report
from wordvane.errors import OptionError
from wordvane.options.declarations import LAYOUT_OPTIONS
from wordvane.reporting.summaries import escape_control_characters, format_count
from wordvane.runtime.progress import track_step


def add_arguments(parser: Parser) -> None:
    parser.add_argument("log", nargs="+", help="tables with a row for each event")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        nargs=2,
        metavar=("EARLIER", "LATER"),
        help="the two prepared corpora to write",
    )
    parser.add_argument("--time", metavar="NAME", help="the time column, if there is no --order")
    parser.add_argument("--at", metavar="TIME", help="the time at which the later part starts")
    parser.add_argument(
        "--later",
        type=float,
        metavar="X",
        help="instead of --at: the fraction of events in the later part (default: 0.2)",
    )
    log_options = tuple(name for name in LAYOUT_OPTIONS if name not in ("cells", "document"))
    add_option_flags(parser, extra_options=log_options)


def run_command(arguments: Arguments) -> None:
    """Split an event log by time, and save the earlier and later parts as prepared corpora."""
    from wordvane.corpus.time_split import split_by_time
    from wordvane.io.atomic_writes import validate_output_path
    from wordvane.readers.sources import find_files

    files = find_files(arguments.log)
    earlier_path, later_path = arguments.output
    if os.path.realpath(earlier_path) == os.path.realpath(later_path):
        raise OptionError(
            f"The outputs {earlier_path} and {later_path} are one file. Give them different names."
        )
    for path in arguments.output:
        validate_output_path(path, files)
    with track_step("splitting the log"):
        corpora = split_by_time(
            files,
            time=arguments.time,
            at=arguments.at,
            later=arguments.later,
            **get_user_options(arguments),
        )
    print_read_report(corpora[0].findings)
    for path, corpus in zip(arguments.output, corpora, strict=True):
        corpus.save(path)
        sequences = format_count(len(corpus), "sequence")
        events = format_count(int(corpus.counts.sum()), "event")
        first_time, last_time = corpus.findings["times"]
        summary = f"{path}: {sequences} and {events}, from {first_time} to {last_time}"
        print(escape_control_characters(summary), file=sys.stderr)
