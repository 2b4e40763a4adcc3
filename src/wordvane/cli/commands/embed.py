from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_document_arguments,
    add_model_arguments,
    add_output_argument,
    add_quiet_argument,
    get_user_options,
)
from wordvane.cli.inputs import load_vectors


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    add_document_arguments(parser)
    add_output_argument(parser)
    add_quiet_argument(parser)


def run_command(arguments: Arguments) -> None:
    from wordvane.api.embed import embed
    from wordvane.readers.sources import PathPatterns

    embed(
        load_vectors(arguments),
        PathPatterns(arguments.corpus),
        id=arguments.id,
        output=arguments.output,
        weighting=arguments.weighting,
        progress=not arguments.quiet,
        **get_user_options(arguments),
    )
