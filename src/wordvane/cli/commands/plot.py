from pathlib import Path
from typing import TYPE_CHECKING

from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_label_arguments,
    add_model_comparison_arguments,
    add_output_argument,
    reject_unused_flags,
)
from wordvane.cli.inputs import get_model_paths, load_labels, load_vectors, resolve_query_keys
from wordvane.errors import OptionError
from wordvane.options.declarations import PROJECTION_METHODS
from wordvane.runtime.progress import track_step

if TYPE_CHECKING:
    from wordvane.vectors.queries import Vectors

_SCATTER_PLOT_FLAGS = "top", "neighbours", "arrow", "path", "method", "unit_circle", "labels"


def add_arguments(parser: Parser) -> None:
    add_model_comparison_arguments(parser)
    parser.add_argument("word", nargs="*", help="the words to draw (default: the most frequent)")
    add_output_argument(parser, "the .png, .svg or .pdf file to write")
    parser.add_argument(
        "--title",
        action="append",
        default=[],
        metavar="TEXT",
        help="a title; repeat it for each model",
    )
    parser.add_argument(
        "--path", action="store_true", help="draw each word's path through the models in one map"
    )
    parser.add_argument("--loss", action="store_true", help="draw the loss curve instead of a map")
    parser.add_argument(
        "--top", type=int, default=300, metavar="N", help="draw the N most frequent words"
    )
    parser.add_argument(
        "--neighbours", type=int, default=0, metavar="N", help="also draw N neighbours of each word"
    )
    parser.add_argument(
        "--arrow",
        nargs=2,
        action="append",
        default=[],
        metavar=("FROM", "TO"),
        help="draw an arrow between two words; may be repeated",
    )
    parser.add_argument(
        "--method", choices=PROJECTION_METHODS, default="auto", help="the projection"
    )
    parser.add_argument("--unit-circle", action="store_true", help="scale each point to length 1")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="the seed of the map")
    add_label_arguments(parser)


def run_command(arguments: Arguments) -> None:
    """Save the training loss curve with --loss, or else a 2-D scatter plot of words."""
    with track_step("drawing"):
        if arguments.loss:
            _draw_loss_curve(arguments)
        else:
            _draw_scatter_plot(arguments)


def _draw_loss_curve(arguments: Arguments) -> None:
    from wordvane.visualization.loss_plot import plot_loss

    reject_unused_flags(arguments, "with --loss", *_SCATTER_PLOT_FLAGS)
    if arguments.word:
        raise OptionError(
            f"--loss plots the training loss and accepts no words, but got {arguments.word[0]!r}. "
            "Remove it or, to plot another model, use --compare."
        )
    plot_loss(_load_titled_models(arguments), output=arguments.output)


def _draw_scatter_plot(arguments: Arguments) -> None:
    """Draw the 2-D scatter plot of words that the command-line arguments describe."""
    from wordvane.reporting.key_labels import LabelIndex
    from wordvane.visualization.map_plot import plot

    if arguments.word or arguments.arrow:
        reject_unused_flags(arguments, "when words are named", "top")
    models = _load_titled_models(arguments)
    first_model = next(iter(models.values()))
    labels = load_labels(arguments)
    label_index = LabelIndex({})
    for vectors in models.values():
        label_index.labels_by_key.update(LabelIndex.from_labels(vectors, labels).labels_by_key)
    arrows = [resolve_query_keys(first_model, pair, label_index) for pair in arguments.arrow]
    plot(
        models,
        resolve_query_keys(first_model, arguments.word, label_index),
        top=arguments.top,
        neighbours=arguments.neighbours,
        arrows=[(start, end) for start, end in arrows],
        path=arguments.path,
        method=arguments.method,
        unit_circle=arguments.unit_circle,
        labels=labels,
        seed=arguments.seed,
        output=arguments.output,
    )


def _load_titled_models(arguments: Arguments) -> dict[str, "Vectors"]:
    """Return the models by title. The default is the file name, or the path if names repeat."""
    paths = get_model_paths(arguments)
    titles = arguments.title
    if not titles:
        file_names = [Path(path).name for path in paths]
        titles = file_names if len(set(file_names)) == len(paths) else paths
    elif not len(titles) == len(set(titles)) == len(paths):
        raise OptionError(
            f"Pass a different --title for each model: expected {len(paths)} distinct titles, "
            f"but got {titles}."
        )
    return {title: load_vectors(arguments, path) for title, path in zip(titles, paths, strict=True)}
