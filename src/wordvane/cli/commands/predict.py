from wordvane.cli.arguments import Arguments, Parser, add_label_arguments, add_result_arguments
from wordvane.cli.inputs import load_key_labels, resolve_query_keys
from wordvane.cli.output import print_ranking


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", help="a file from wordvane train")
    parser.add_argument("word", nargs="+", help="the context; _ marks the word to predict")
    add_result_arguments(parser)
    add_label_arguments(parser)


def run_command(arguments: Arguments) -> None:
    from wordvane.model import Model

    model = Model.load(arguments.model)
    labels = load_key_labels(arguments, model.vectors)
    keys = resolve_query_keys(model.vectors, arguments.word, labels)
    context = [None if key == "_" else key for key in keys]
    print_ranking(model.predict(context, arguments.k), "probability", arguments.json, labels)
