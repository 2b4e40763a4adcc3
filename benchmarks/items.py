"""Compare recommendations on public event logs with standard baselines, and measure their speed.

Two parts need additional files in the items/ subdirectory of the data directory:

- sessions: the RecSys Challenge 2015's clicks (Yoochoose), yoochoose-clicks-100k_train_full.txt and
  _test.txt in data/rsc15/prepared of github.com/rn5l/session-rec;
- films: MovieLens 100K (GroupLens), dataset/ml-100k/ml-100k.inter of github.com/RUCAIBox/RecBole.
"""

import itertools
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from gensim.models import Word2Vec
from scipy import sparse

import wordvane
from common import (
    DATA_DIRECTORY,
    measure_min_seconds,
    print_table_header,
    print_table_row,
    run_benchmarks,
    run_wordvane,
)
from wordvane.recommendation.hit_rate import (
    compute_hit_rate_and_ndcg,
    encode_item_sequences,
    evaluate_hit_rates,
    make_hold_out_cases,
)
from wordvane.recommendation.recommender import Recommender, build_basket_matrix
from wordvane.runtime.chunks import iterate_slices
from wordvane.training.config import FULL_SEQUENCE_WINDOW

RETAIL_COLUMNS = {"column": "StockCode", "group": "InvoiceNo"}
TOP_K = 10
RECENCY_GRID = 1.0, 0.8, 0.5, 0.2
CASES_PER_CHUNK = 2000  # This limits the size of the dense matrix of scores.


def require_data_file(name):
    """Return the path of the item dataset `name`, or exit if it does not exist."""
    path = DATA_DIRECTORY / "items" / name
    if not path.exists():
        sys.exit(f"{path} does not exist. The docstring of benchmarks/items.py lists the sources.")
    return path


class HoldOutSplit:
    """Training sequences and test cases, encoded with the vocabulary of `recommender`.

    The baselines are dense matrices, in which entry [i, j] scores candidate j given basket item i.
    """

    def __init__(self, recommender, train_sequences, test_sequences, hold_out, seeds):
        self.item_count = len(recommender.vectors)
        self.is_ordered = hold_out == "last"
        self.train_sequences = [
            [row for row in sequence if row >= 0]
            for sequence in encode_item_sequences(recommender, train_sequences)
        ]
        test_rows = encode_item_sequences(recommender, test_sequences)
        seed_cases = [make_hold_out_cases(test_rows, hold_out, seed) for seed in seeds]
        self.input_baskets = [basket for cases in seed_cases for basket in cases.input_baskets]
        self.target_rows = np.concatenate([cases.target_rows for cases in seed_cases])

    def evaluate_matrix(self, item_scores, recency):
        """Return the hit rate, NDCG and catalogue coverage of the matrix `item_scores`."""
        basket_matrix = build_basket_matrix(self.input_baskets, recency, self.item_count)
        # Rows are sorted by frequency, so this breaks ties in favour of popular items.
        tie_penalties = 1e-12 * np.arange(self.item_count)
        rankings = []
        for chunk in iterate_slices(len(self.input_baskets), CASES_PER_CHUNK):
            baskets = basket_matrix[chunk]
            scores = baskets @ item_scores - tie_penalties
            scores[baskets.tocoo().coords] = -np.inf
            top_rows = np.argpartition(-scores, TOP_K, axis=1)[:, :TOP_K]
            order = np.argsort(-np.take_along_axis(scores, top_rows, 1), axis=1)
            rankings.append(np.take_along_axis(top_rows, order, 1))
        recommended_rows = np.concatenate(rankings)
        hit_rate, ndcg = compute_hit_rate_and_ndcg(recommended_rows, self.target_rows)
        return hit_rate, ndcg, len(np.unique(recommended_rows)) / self.item_count


def fit_ease(split, l2_penalty):
    """Return the item-to-item weights of EASE (Steck, 2019), a ridge regression in closed form."""
    baskets = [list(set(sequence)) for sequence in split.train_sequences]
    interactions = build_basket_matrix(baskets, 1.0, split.item_count)
    gram_matrix = (interactions.T @ interactions).toarray()
    precision = np.linalg.inv(gram_matrix + l2_penalty * np.eye(split.item_count, dtype=np.float32))
    return -precision / np.diag(precision)


def fit_windowed_cooccurrence(split, window, popularity_exponent, backward_weight):
    """Return normalized counts of item pairs within `window`, with a linear decay by distance.

    Pairs in reverse order count `backward_weight` times. Each count is divided by the candidate's
    total to the power `popularity_exponent`, and the basket item's to the complementary power.
    """
    shape = split.item_count, split.item_count
    pair_counts = sparse.csr_array(shape, dtype=np.float32)
    item_rows = np.concatenate(split.train_sequences).astype(int)
    lengths = [len(sequence) for sequence in split.train_sequences]
    sequence_ids = np.repeat(np.arange(len(lengths)), lengths)
    for distance in range(1, window + 1):
        offsets = np.flatnonzero(sequence_ids[distance:] == sequence_ids[:-distance])
        weights = np.full(len(offsets), 1 - (distance - 1) / window, np.float32)
        coordinates = item_rows[offsets], item_rows[offsets + distance]
        pair_counts += sparse.csr_array((weights, coordinates), shape)
    counts = (pair_counts + backward_weight * pair_counts.T).toarray()
    row_totals = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    column_totals = np.maximum(counts.sum(axis=0), 1)
    return counts / row_totals ** (1 - popularity_exponent) / column_totals**popularity_exponent


def evaluate_tuned_baseline(fit_baseline, grid, validation_split, test_split):
    """Return the test metrics of the `grid` entry with the best hit rate on `validation_split`."""
    recencies = RECENCY_GRID if validation_split.is_ordered else [1.0]
    hit_rates = {}
    for hyperparameters in grid:
        item_scores = fit_baseline(validation_split, *hyperparameters)
        for recency in recencies:
            hit_rate, _, _ = validation_split.evaluate_matrix(item_scores, recency)
            hit_rates[hyperparameters, recency] = hit_rate
    hyperparameters, recency = max(hit_rates, key=hit_rates.get)
    return test_split.evaluate_matrix(fit_baseline(test_split, *hyperparameters), recency)


def train_item_model(sequences, **options):
    return wordvane.train(sequences, preset="items", workers=2, progress=False, **options)


def train_recommender(sequences, **options):
    model = train_item_model(sequences, **options)
    return Recommender(model.vectors, model.weights)


def train_gensim_vectors(sequences, options):
    """Train gensim's skip-gram with the equivalents of a wordvane model's `options`."""
    is_unordered = options["window"] == "all"
    return Word2Vec(
        list(sequences),
        sg=1,
        vector_size=options["dim"],
        window=FULL_SEQUENCE_WINDOW if is_unordered else options["window"],
        shrink_windows=not is_unordered,
        negative=options["negative"],
        ns_exponent=options["noise_exponent"],
        alpha=options["learning_rate"],
        sample=0,
        min_count=options["min_count"],
        epochs=options["epochs"],
        workers=options["workers"],
    ).wv


def expand_prefixes(sequences):
    """Return each prefix of two or more items whose last item does not occur earlier in it."""
    return [
        items[: index + 1]
        for items in sequences
        for index in range(1, len(items))
        if items[index] not in items[:index]
    ]


def print_metrics_row(label, metrics):
    hit_rate, ndcg, coverage = metrics
    print_table_row(label, f"{hit_rate:.3f}", f"{ndcg:.3f}", f"{coverage:.0%}")


def compare_recommenders(
    title, train_sequences, test_sequences, tuning_sequences, seeds=(1,), **options
):
    """Print the metrics of wordvane and of each baseline, averaged over the hold-out `seeds`.

    `tuning_sequences` is a (training, validation) split of `train_sequences`, on which the
    baselines' hyperparameters are selected.
    """
    recommender = train_recommender(train_sequences, **options)
    vectors = recommender.vectors
    hold_out = "last" if recommender.is_ordered else "random"
    make_cases = expand_prefixes if recommender.is_ordered else list
    test_cases = make_cases(test_sequences)
    test_split = HoldOutSplit(recommender, train_sequences, test_cases, hold_out, seeds)
    tuning_train, validation_sequences = tuning_sequences
    validation_split = HoldOutSplit(
        train_recommender(tuning_train, **options),
        tuning_train,
        make_cases(validation_sequences),
        hold_out,
        seeds,
    )

    def compute_mean_metrics(candidate, known_sequences=None):
        """Return {method name: mean metrics} for `candidate` and the built-in baselines."""
        metrics_by_method = {}
        for seed in seeds:
            for score in evaluate_hit_rates(
                candidate, test_cases, TOP_K, hold_out, seed, known_sequences, recommender.recency
            ):
                metrics = score.value, score.ndcg, score.catalogue
                metrics_by_method.setdefault(score.name, []).append(metrics)
        return {method: np.mean(metrics, axis=0) for method, metrics in metrics_by_method.items()}

    def report_cosine_recommender(label, item_vectors):
        print_metrics_row(label, compute_mean_metrics(Recommender(item_vectors, {}))["recommend"])

    def report_tuned_baseline(label, fit_baseline, *axes):
        grid = itertools.product(*axes)
        metrics = evaluate_tuned_baseline(fit_baseline, grid, validation_split, test_split)
        print_metrics_row(label, metrics)

    case_count = len(test_split.input_baskets) // len(seeds)
    heading = f"{title}: {case_count:,} cases, {test_split.item_count:,} items"
    print_table_header(heading, f"hit rate at {TOP_K}", "NDCG", "catalogue coverage")
    built_in_metrics = compute_mean_metrics(recommender, train_sequences)
    print_metrics_row("wordvane", built_in_metrics["recommend"])
    report_cosine_recommender("wordvane, vectors only", vectors)
    report_tuned_baseline("EASE", fit_ease, (10, 30, 100, 300, 1000, 3000))
    if recommender.is_ordered:
        axes = (2, 5, 10, 20, 40), (0, 0.2, 0.5), (0, 1)
        report_tuned_baseline("windowed co-occurrence", fit_windowed_cooccurrence, *axes)
    print_metrics_row("item-kNN", built_in_metrics["item-kNN"])
    gensim_matrix = train_gensim_vectors(train_sequences, vectors.about["options"])[vectors.words]
    gensim_vectors = wordvane.Vectors.from_matrix(vectors.words, gensim_matrix)
    report_cosine_recommender("gensim vectors, with recommend", gensim_vectors)
    unit_matrix = gensim_vectors.unit_length().matrix
    cosine_metrics = test_split.evaluate_matrix(unit_matrix @ unit_matrix.T, recommender.recency)
    print_metrics_row("gensim vectors, with most_similar", cosine_metrics)
    print_metrics_row("most popular", built_in_metrics["most popular"])


def benchmark_retail():
    train_path = require_data_file("retail-train.csv.xz")
    test_path = require_data_file("retail-test.csv.xz")
    splits = (
        wordvane.prepare(train_path, preset="items", **RETAIL_COLUMNS),
        wordvane.prepare(test_path, preset="items", **RETAIL_COLUMNS),
        wordvane.split_by_time(train_path, time="InvoiceDate", **RETAIL_COLUMNS),
    )
    compare_recommenders("retail, min_count=5", *splits, seeds=range(5), min_count=5)
    compare_recommenders("retail, all items", *splits, seeds=range(5))


def split_baskets(baskets):
    """Return (training baskets, test baskets), with every fifth basket in the test set."""
    return [basket for index, basket in enumerate(baskets) if index % 5], baskets[::5]


def benchmark_groceries():
    lines = require_data_file("groceries_baskets.txt").read_text().splitlines()
    train_baskets, test_baskets = split_baskets([line.split() for line in lines])
    tuning_baskets = split_baskets(train_baskets)
    compare_recommenders("groceries", train_baskets, test_baskets, tuning_baskets, seeds=range(20))


def benchmark_click_sessions():
    columns = {"column": "ItemId", "group": "SessionId", "order": "Time"}
    train_path = require_data_file("yoochoose-clicks-100k_train_full.txt")
    test_path = require_data_file("yoochoose-clicks-100k_test.txt")
    compare_recommenders(
        "Yoochoose clicks, next item",
        wordvane.prepare(train_path, preset="items", **columns),
        wordvane.prepare(test_path, preset="items", **columns),
        wordvane.split_by_time(train_path, **columns),
    )


def benchmark_movielens():
    events = pd.read_csv(require_data_file("ml-100k.inter"), sep="\t")
    events.columns = "user", "film", "rating", "time"
    columns = {"column": "film", "group": "user", "order": "time"}
    train_sequences, test_sequences = wordvane.split_by_time(events, **columns)
    test_start_time = int(test_sequences.findings["times"][0])
    tuning_sequences = wordvane.split_by_time(events[events["time"] < test_start_time], **columns)
    compare_recommenders("MovieLens, next item", train_sequences, test_sequences, tuning_sequences)


def benchmark_speed():
    """Time training on the retail log, compared with gensim, and then batch recommendation."""
    log_path = require_data_file("retail-train.csv.xz")
    corpus = wordvane.prepare(log_path, preset="items", **RETAIL_COLUMNS)
    baskets = list(corpus)
    model = train_item_model(corpus)
    gensim_seconds = measure_min_seconds(
        partial(train_gensim_vectors, baskets, model.options), repeats=1
    )
    print_table_header("training on the retail log, 2 workers", "seconds", "speedup over gensim")
    print_table_row(f"gensim, all pairs within {FULL_SEQUENCE_WINDOW}", gensim_seconds, "")
    for label, options in [("same settings", {"num_skips": 64}), ("items preset", {})]:
        seconds = measure_min_seconds(partial(train_item_model, corpus, **options))
        print_table_row(f"wordvane, {label}", seconds, gensim_seconds / seconds)

    def recommend_without_cache(query_baskets):
        Recommender(model.vectors, model.weights).recommend_batch(query_baskets, TOP_K)

    print_table_header("recommendations with an empty cache", "seconds")
    for basket_count in 1, 10_000, 100_000:
        query_baskets = list(itertools.islice(itertools.cycle(baskets), basket_count))
        seconds = measure_min_seconds(partial(recommend_without_cache, query_baskets))
        print_table_row(f"{basket_count:,} baskets of the retail log", seconds)


def multiply_in_blocks(queries, matrix, block_shape):
    """Compute and discard `queries @ matrix.T`, in blocks of `block_shape`."""
    block_height, block_width = block_shape
    block = np.empty(block_shape, np.float32)
    for rows in iterate_slices(len(queries), block_height):
        for columns in iterate_slices(len(matrix), block_width):
            np.matmul(queries[rows], matrix[columns].T, out=block)


def benchmark_all_neighbours():
    """Compare `wordvane similar --all` with the matrix product alone, at its best block shape."""
    item_count = 100_000
    matrix = np.random.default_rng(0).standard_normal((item_count, 100), np.float32)
    vectors = wordvane.Vectors.from_matrix([f"item{row}" for row in range(item_count)], matrix)

    def measure_product_seconds(block_shape, query_count=4000, repeats=2):
        queries = matrix[:query_count]
        return measure_min_seconds(
            partial(multiply_in_blocks, queries, matrix, block_shape), repeats
        )

    block_shapes = [(500, 1000), (1000, 1000), (2000, 2000), (1000, 10_000), (1000, item_count)]
    best_shape = min(block_shapes, key=measure_product_seconds)
    product_seconds = measure_product_seconds(best_shape, item_count, repeats=1)
    print_table_header(
        "neighbours of 100,000 x 100", "seconds", "relative to the product", "peak MB"
    )
    print_table_row("matrix product only", product_seconds, "", "")
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "random.wv")
        vectors.save(model_path)
        for suffix in "csv", "parquet":
            output_path = Path(directory, f"neighbours.{suffix}")
            run = run_wordvane("similar", model_path, "--all", "-o", output_path)
            print_table_row(
                f"similar --all, {suffix}",
                run.elapsed_seconds,
                run.elapsed_seconds / product_seconds,
                round(run.peak_megabytes),
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", wordvane.WordvaneWarning)
    run_benchmarks(
        {
            "retail": benchmark_retail,
            "groceries": benchmark_groceries,
            "sessions": benchmark_click_sessions,
            "films": benchmark_movielens,
            "speed": benchmark_speed,
            "neighbours": benchmark_all_neighbours,
        }
    )
