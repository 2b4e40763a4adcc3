from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_model_comparison_arguments,
    add_option_flags,
    add_recency_argument,
    add_result_arguments,
    get_user_options,
    reject_unused_flags,
)
from wordvane.cli.inputs import get_model_paths, load_vectors_and_weights, resolve_basket_options
from wordvane.cli.output import print_json, print_table
from wordvane.errors import OptionError
from wordvane.options.declarations import LAYOUT_OPTIONS, Options
from wordvane.runtime.progress import track_step

if TYPE_CHECKING:
    from wordvane.analysis.evaluation import Score
    from wordvane.recommendation.hit_rate import ItemScore
    from wordvane.vectors.queries import Vectors

# The flags that apply only to --items. --encoding also applies to the evaluation sets.
_ITEM_FLAGS = (
    "known",
    "hold_out",
    "recency",
    "k",
    "seed",
    *(name for name in LAYOUT_OPTIONS if name != "encoding"),
)


def add_arguments(parser: Parser) -> None:
    add_model_comparison_arguments(parser)
    parser.add_argument(
        "sets",
        nargs="*",
        metavar="set",
        help="a file of analogies or rated pairs, or a name such as google",
    )
    parser.add_argument(
        "--top", type=int, default=300_000, metavar="N", help="use only the N most frequent words"
    )
    section = parser.add_argument_group("items")
    section.add_argument(
        "--items", metavar="CORPUS", help="test sequences; one item of each is held out"
    )
    section.add_argument(
        "--known", metavar="CORPUS", help="the training sequences, for fitting the baselines"
    )
    section.add_argument(
        "--hold-out",
        choices=["random", "last"],
        help="the item to hold out (default: last if the model was trained on ordered sequences)",
    )
    add_recency_argument(parser)
    add_option_flags(parser, extra_options=(*LAYOUT_OPTIONS, "seed"))
    add_result_arguments(parser)


def run_command(arguments: Arguments) -> None:
    """Score each model on evaluation data sets, and on held-out items if --items is set."""
    from wordvane.analysis.evaluation import score_dataset
    from wordvane.analysis.evaluation_sets import read_evaluation_dataset
    from wordvane.recommendation.hit_rate import evaluate_hit_rates
    from wordvane.recommendation.recommender import Recommender

    if not arguments.sets and not arguments.items:
        raise OptionError(
            "There is nothing to evaluate. Name an evaluation data set, such as google, or pass "
            "--items."
        )
    if not arguments.items:
        reject_unused_flags(arguments, "without --items", *_ITEM_FLAGS)
    if not arguments.sets:
        reject_unused_flags(arguments, "with only --items", "top")
    options = Options.from_keywords(get_user_options(arguments))
    datasets = [read_evaluation_dataset(name, options.encoding) for name in arguments.sets]
    dataset_scores: dict[str, list[Score]] = {}
    item_scores: dict[str, list[ItemScore]] = {}
    hold_out = arguments.hold_out
    for path in get_model_paths(arguments):
        with track_step(f"scoring {path}"):
            vectors, weights = load_vectors_and_weights(arguments, path)
            dataset_scores[path] = [
                score_dataset(vectors, dataset, arguments.top) for dataset in datasets
            ]
            if arguments.items:
                test, known = _read_sequences(arguments, vectors)
                item_scores[path] = evaluate_hit_rates(
                    Recommender(vectors, weights),
                    test,
                    arguments.k,
                    hold_out,
                    options.seed,
                    known,
                    arguments.recency,
                )
                # Later models reuse the first one's `hold_out` mode (last or random item), so that
                # all get the same test cases.
                hold_out = item_scores[path][0].settings["hold_out"]
    if arguments.json:
        print_json(
            [
                {"model": path, "scores": [*map(asdict, [*scores, *item_scores.get(path, ())])]}
                for path, scores in dataset_scores.items()
            ]
        )
        return
    if datasets:
        _print_dataset_scores(dataset_scores)
    for index, (path, scores) in enumerate(item_scores.items()):
        if datasets or index:
            print()
        _print_item_scores(path, scores, arguments.known is not None)


def _read_sequences(arguments: Arguments, vectors: "Vectors") -> list[Any]:
    """Return the test sequences of --items, and the training sequences of --known or None."""
    from wordvane.corpus.encoder import encode_corpus, open_corpus, validate_options_for_corpora
    from wordvane.readers.baskets import inherit_order_option
    from wordvane.readers.sources import CorpusFiles
    from wordvane.tokenization.tokenizer import Tokenizer

    corpora = [open_corpus(arguments.items), open_corpus(arguments.known)]
    options = resolve_basket_options(arguments)
    validate_options_for_corpora(
        options.reset_values("encoding") if arguments.sets else options, *corpora
    )
    tokenizer = vectors.data.tokenizer
    if not tokenizer or tokenizer.name == "tokens":
        tokenizer = Tokenizer("whitespace", lowercase=False)
    model_options = vectors.about.get("options", {})
    return [
        encode_corpus(corpus, inherit_order_option(model_options, corpus, options), tokenizer)
        if isinstance(corpus, CorpusFiles)
        else corpus
        for corpus in corpora
    ]


def _print_item_scores(path: str, scores: list["ItemScore"], has_known: bool) -> None:
    """Print the hit rates of the model at `path` and of the baseline recommenders.

    `has_known` is whether --known supplied the training sequences. A score's `catalogue` is the
    fraction of items ever recommended, and `counted_in` names item-kNN's training data.
    """
    model_score, knn_score, _ = scores
    rows = (
        [score.name, f"{score.value:.3f}", f"{score.ndcg:.3f}", f"{score.catalogue:.0%}"]
        for score in scores
    )
    print_table([[path, model_score.measure, "NDCG", "catalogue"], *rows])
    held_out_item = "the last" if model_score.settings["hold_out"] == "last" else "a random"
    print(
        f"Cases: {model_score.covered:,}/{model_score.total:,} sequences of two items or more, "
        f"with {held_out_item} item held out. "
        f"A hit rate may be off by {2 * model_score.standard_error:.3f} by chance."
    )
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in model_score.left_out.items())
    print(f"Left out: {reasons or 'none'}")
    settings = knn_score.settings
    parameters = ", ".join(f"{name} {settings[name]}" for name in ("discount", "power", "recency"))
    advice = "" if has_known else " For a fair comparison, pass the training sequences as --known."
    print(f"item-kNN: {parameters}; tuned and counted in {settings['counted_in']}.{advice}")


def _print_dataset_scores(scores_by_model: dict[str, list["Score"]]) -> None:
    """Print a row for each data set and each of its sections, and two columns for each model."""
    header = ["set", "measure"]
    rows: dict[tuple[int, int], list[str]] = {}
    for path, scores in scores_by_model.items():
        header += [path, "covered"]
        for dataset_index, dataset_score in enumerate(scores):
            for section_index, score in enumerate([dataset_score, *dataset_score.sections]):
                name = f"  {score.name}" if section_index else score.name
                row = rows.setdefault((dataset_index, section_index), [name, score.measure])
                row.append("-" if score.value is None else f"{score.value:.3f}")
                row.append(f"{score.covered:,}/{score.total:,}")
    print_table([header, *rows.values()], first_numeric_column=2)
