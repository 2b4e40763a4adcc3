from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_corpus_argument,
    add_option_flags,
    add_output_argument,
    get_user_options,
)
from wordvane.cli.output import print_corpus_summary
from wordvane.options.declarations import READING_OPTION_GROUP


def add_arguments(parser: Parser) -> None:
    add_corpus_argument(parser)
    add_output_argument(parser)
    add_option_flags(parser, READING_OPTION_GROUP, extra_options=("workers", "preset"))


def run_command(arguments: Arguments) -> None:
    from wordvane import prepare
    from wordvane.readers.sources import PathPatterns

    options = get_user_options(arguments)
    print_corpus_summary(
        prepare(PathPatterns(arguments.corpus), output=arguments.output, **options)
    )
