import sys

from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_corpus_argument,
    add_json_argument,
    add_option_flags,
    get_user_options,
)
from wordvane.cli.output import print_corpus_summary, print_json, track_output_step
from wordvane.options.declarations import READING_OPTION_GROUP
from wordvane.reporting.summaries import escape_control_characters


def add_arguments(parser: Parser) -> None:
    add_corpus_argument(parser)
    add_json_argument(parser, "print a JSON list for each document")
    add_option_flags(parser, READING_OPTION_GROUP, extra_options=("workers", "preset"))


def run_command(arguments: Arguments) -> None:
    from wordvane import prepare
    from wordvane.pipeline.setup import require_tokens
    from wordvane.readers.sources import PathPatterns

    corpus = prepare(PathPatterns(arguments.corpus), **get_user_options(arguments))
    require_tokens(corpus)
    print_corpus_summary(corpus)
    with track_output_step("the tokens"):
        if arguments.json:
            for document in corpus:
                print_json(document)
        else:
            escaped_words = [escape_control_characters(word) for word in corpus.words()]
            sys.stdout.writelines(corpus.iterate_text(escaped_words))
