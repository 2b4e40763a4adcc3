from pathlib import Path

from wordvane.cli.arguments import Arguments, Parser, add_model_arguments, add_output_argument
from wordvane.cli.inputs import load_vectors
from wordvane.runtime.progress import track_step


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--to", required=True, metavar="MODEL", help="the model to align with")
    add_output_argument(parser)
    parser.add_argument(
        "--pairs",
        metavar="FILE",
        help="a table of corresponding words, one from each model (default: the shared words)",
    )


def run_command(arguments: Arguments) -> None:
    """Rotate one model's vectors into the vector space of the model in --to, and save them."""
    from wordvane.analysis.alignment import align, read_anchor_pairs
    from wordvane.io.atomic_writes import validate_output_path

    input_paths = [Path(path) for path in (arguments.model, arguments.to, arguments.pairs) if path]
    validate_output_path(arguments.output, input_paths)
    pairs = None if arguments.pairs is None else read_anchor_pairs(arguments.pairs)
    source = load_vectors(arguments)
    target = load_vectors(arguments, arguments.to)
    with track_step("aligning"):
        aligned = align(source, target, pairs=pairs)
    aligned.save(arguments.output)
