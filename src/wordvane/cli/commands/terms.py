from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_corpus_argument,
    add_option_flags,
    get_user_options,
)
from wordvane.cli.output import print_corpus_summary
from wordvane.options.declarations import READING_OPTION_GROUP, Options


def add_arguments(parser: Parser) -> None:
    add_corpus_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="the file to write (default: standard output)",
    )
    add_option_flags(parser, READING_OPTION_GROUP, extra_options=("workers",))


def run_command(arguments: Arguments) -> None:
    """Learn the terms of a Chinese corpus, and write them as a word segmentation dictionary."""
    from wordvane import prepare
    from wordvane.corpus.encoder import collect_input_files, open_corpus
    from wordvane.io.atomic_writes import validate_output_path
    from wordvane.readers.sources import PathPatterns
    from wordvane.storage.export import write_dictionary

    files = open_corpus(PathPatterns(arguments.corpus))
    options = get_user_options(arguments)
    validate_output_path(
        arguments.output, collect_input_files(Options.from_keywords(options), files)
    )
    corpus = prepare(files, **options)
    print_corpus_summary(corpus)
    write_dictionary(corpus.tokenizer, arguments.output)
