from wordvane.cli.arguments import Arguments, Parser, add_json_argument, add_model_arguments
from wordvane.cli.inputs import load_vectors
from wordvane.cli.output import print_model_json, print_table
from wordvane.reporting.summaries import describe_model


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    add_json_argument(parser)


def run_command(arguments: Arguments) -> None:
    vectors = load_vectors(arguments)
    if arguments.json:
        print_model_json(vectors)
    else:
        print_table(describe_model(vectors.data), first_numeric_column=2)
