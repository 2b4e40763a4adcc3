from wordvane.cli.arguments import Arguments, Parser, add_model_arguments
from wordvane.cli.inputs import load_vectors
from wordvane.options.declarations import EXPORT_FORMATS


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "output",
        nargs="?",
        help="the file to write, or - for standard output; a directory for --format projector",
    )
    parser.add_argument(
        "-o", "--output", dest="output_flag", metavar="FILE", help="the output, as a flag"
    )
    parser.add_argument("--format", required=True, choices=EXPORT_FORMATS)
    parser.add_argument("--float16", action="store_true", help="store half-precision numbers")
    parser.add_argument("--top", type=int, metavar="N", help="keep the N most frequent words")
    parser.add_argument(
        "--replace-spaces",
        metavar="TEXT",
        help="the replacement for white space that the format cannot store in a word",
    )


def run_command(arguments: Arguments) -> None:
    outputs = [path for path in (arguments.output, arguments.output_flag) if path is not None]
    if len(outputs) != 1:
        arguments.parser.error("Name one file to write, either after the model or with -o.")
    load_vectors(arguments).save(
        outputs[0],
        arguments.format,
        float16=arguments.float16,
        top=arguments.top,
        replace_spaces=arguments.replace_spaces,
    )
