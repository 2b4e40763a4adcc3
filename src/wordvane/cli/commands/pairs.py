from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_corpus_argument,
    add_json_argument,
    add_option_flags,
    get_user_options,
)
from wordvane.cli.output import print_json, track_output_step
from wordvane.options.declarations import OPTION_GROUPS, RUNTIME_OPTION_GROUP
from wordvane.reporting.summaries import escape_control_characters


def add_arguments(parser: Parser) -> None:
    add_corpus_argument(parser)
    add_json_argument(parser, "print a JSON object for each example")
    add_option_flags(parser, *(group for group in OPTION_GROUPS if group != RUNTIME_OPTION_GROUP))


def run_command(arguments: Arguments) -> None:
    """Print the (input words, target word) training examples of the corpus."""
    from wordvane import pairs
    from wordvane.readers.sources import PathPatterns

    examples = pairs(PathPatterns(arguments.corpus), **get_user_options(arguments))
    with track_output_step("the examples"):
        for inputs, target in examples:
            if arguments.json:
                print_json({"inputs": inputs, "target": target})
            else:
                print(escape_control_characters(f"({', '.join(map(str, inputs))}) -> {target}"))
