from pathlib import Path

from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_label_arguments,
    add_model_arguments,
    add_output_argument,
    add_quiet_argument,
)
from wordvane.cli.inputs import load_labels, load_vectors
from wordvane.runtime.progress import track_step


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    add_output_argument(parser, "the HTML file to write")
    parser.add_argument(
        "--top", type=int, default=10_000, metavar="N", help="show the N most frequent words"
    )
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="the seed of the map")
    add_quiet_argument(parser)
    add_label_arguments(parser)


def run_command(arguments: Arguments) -> None:
    """Write an interactive HTML page for browsing the model's words."""
    with track_step("starting"):
        from wordvane.visualization.explorer.page import explore

    explore(
        {Path(arguments.model).name: load_vectors(arguments)},
        top=arguments.top,
        labels=load_labels(arguments),
        seed=arguments.seed,
        progress=not arguments.quiet,
        output=arguments.output,
    )
