"""Measure training with the default options, optionally compared with an earlier release.

    python recipe.py [--old CHECKOUT] [PART...]

CHECKOUT is a source tree of the earlier release. Times are for a complete process with 2 workers.
Scores are means over three seeds, unless the row gives another number of seeds.
"""

import sys
import tempfile
from functools import partial
from itertools import combinations
from pathlib import Path
from statistics import median

import numpy as np

import wordvane
from common import (
    ANALOGY_VOCABULARY_SIZE,
    CLASSIC_OPTIONS,
    EVALUATION_SETS,
    MODEL_PATH,
    SEEDS,
    SIMILARITY_VOCABULARY_SIZE,
    WORK_DIRECTORY,
    compute_quality_scores,
    extract_corpus_file,
    format_cli_flags,
    format_quality_scores,
    load_evaluation_set,
    measure_training_speed,
    prepare_cached_corpus,
    print_table_header,
    print_table_row,
    run_benchmarks,
    run_torchrun,
    train_with_baseline,
    train_with_wordvane,
    write_large_vocabulary_corpus,
)
from wordvane.analysis.evaluation import score_dataset

TWO_WORKERS = {"workers": 2}
SCORE_HEADINGS = [*EVALUATION_SETS, "semantic analogies"]
# These environment variables select each release's source code. --old adds an entry.
ENVIRONMENT_BY_RELEASE = {"current": {}}


def compute_scores(vectors):
    """Return the scores of SCORE_HEADINGS. The last is the semantic analogy accuracy in percent."""
    analogy_set = load_evaluation_set("questions-words")
    sections = score_dataset(vectors, analogy_set, ANALOGY_VOCABULARY_SIZE).sections
    semantic_sections = [
        section for section in sections if section.covered and not section.name.startswith("gram")
    ]
    semantic_accuracy = np.average(
        [section.value for section in semantic_sections],
        weights=[section.covered for section in semantic_sections],
    )
    return [*compute_quality_scores(vectors), 100 * semantic_accuracy]


def format_mean_scores(seed_scores):
    *quality_scores, semantic_accuracy = np.mean(seed_scores, axis=0)
    return [*format_quality_scores(quality_scores), f"{semantic_accuracy:.1f}"]


def compile_kernels(corpus_path, options, **environment):
    """Train on the start of the corpus, so that later runs with `options` find cached kernels."""
    sample_path = WORK_DIRECTORY / "warm-up.txt"
    sample_path.write_text(corpus_path.read_text("utf-8")[:200_000], "utf-8")
    train_with_wordvane(sample_path, options | {"epochs": 1}, **environment)


def train_releases(corpus_path, options, earlier_release_seeds=SEEDS):
    """Return {release: (median seconds, the vectors of each seed)}.

    The releases alternate, because the speed of a shared machine varies over time.
    """
    options = options | TWO_WORKERS
    durations = {release: [] for release in ENVIRONMENT_BY_RELEASE}
    models = {release: [] for release in ENVIRONMENT_BY_RELEASE}
    for environment in ENVIRONMENT_BY_RELEASE.values():
        compile_kernels(corpus_path, options, **environment)
    for seed in SEEDS:
        for release, environment in ENVIRONMENT_BY_RELEASE.items():
            if release == "current" or seed in earlier_release_seeds:
                run = train_with_wordvane(corpus_path, options | {"seed": seed}, **environment)
                durations[release].append(run.elapsed_seconds)
                model_path = MODEL_PATH.replace(WORK_DIRECTORY / f"{release}-{seed}.wv")
                models[release].append(wordvane.load(model_path))
    return {release: (median(durations[release]), models[release]) for release in models}


def report_english_scores(title, results):
    """Print the time and the mean scores of each release in the result of `train_releases`."""
    current_seconds, _ = results["current"]
    print_table_header(title, "seeds", "seconds", "time relative to current", *SCORE_HEADINGS)
    for release, (seconds, models) in results.items():
        score_cells = format_mean_scores([compute_scores(vectors) for vectors in models])
        print_table_row(release, len(models), seconds, seconds / current_seconds, *score_cells)


def benchmark_default_options():
    report_english_scores("default options, 17M tokens", train_releases(extract_corpus_file(), {}))


def benchmark_subwords():
    results = train_releases(extract_corpus_file(), {"subwords": True}, SEEDS[:1])
    report_english_scores("subwords, 17M tokens", results)


def compute_neighbour_overlap(models):
    """Return the mean fraction of a word's 10 nearest neighbours that two models share."""
    neighbour_sets = [
        [{key for key, _ in vectors.most_similar(word)} for word in vectors.words[2000:2300]]
        for vectors in models
    ]
    overlap_sizes = [
        len(first & second)
        for first_sets, second_sets in combinations(neighbour_sets, 2)
        for first, second in zip(first_sets, second_sets, strict=True)
    ]
    return np.mean(overlap_sizes) / 10


def benchmark_small_corpus():
    results = train_releases(extract_corpus_file(max_lines=30_000), {})
    report_english_scores("default options, 30,000 lines", results)
    print_table_header("words ranked 2,000 to 2,300", "top-10 overlap between two seeds")
    for release, (_, models) in results.items():
        print_table_row(release, f"{compute_neighbour_overlap(models):.0%}")


def benchmark_chinese():
    results = train_releases(extract_corpus_file("zh/wiki-hant"), {})
    datasets = [load_evaluation_set(name) for name in ("zh-wordsim240", "zh-wordsim297")]
    print_table_header(
        "default options, Traditional Chinese", "seconds", "WordSim-240", "WordSim-297"
    )
    for release, (seconds, models) in results.items():
        cells = []
        for dataset in datasets:
            scores = [
                score_dataset(vectors, dataset, SIMILARITY_VOCABULARY_SIZE) for vectors in models
            ]
            cells.append(f"{np.mean([score.value for score in scores]):.3f}")
        print_table_row(release, seconds, *cells)


def benchmark_two_workers():
    corpus = prepare_cached_corpus()
    speedups = []
    for _ in range(3):
        _, serial_speed = measure_training_speed(corpus, workers=1, epochs=3)
        _, parallel_speed = measure_training_speed(corpus, workers=2, epochs=3)
        speedups.append(parallel_speed / serial_speed)
    print_table_header("2 workers compared with 1", "speedup")
    print_table_row("training loop, 3 epochs", median(speedups))


def benchmark_peak_memory():
    corpus_path = write_large_vocabulary_corpus()
    base_options = TWO_WORKERS | {"min_count": 1, "epochs": 1}
    print_table_header("2M words, peak GB", "classic", "no preset")
    for release, environment in ENVIRONMENT_BY_RELEASE.items():
        peak_gigabytes = []
        for options in (CLASSIC_OPTIONS | base_options, base_options):
            compile_kernels(corpus_path, options, **environment)
            run = train_with_wordvane(corpus_path, options, **environment)
            peak_gigabytes.append(run.peak_megabytes / 1e3)
        print_table_row(release, *peak_gigabytes)
    gensim_run = train_with_baseline("gensim", corpus_path, base_options)
    print_table_row("gensim", gensim_run.peak_megabytes / 1e3, "")


def benchmark_compilation():
    """Measure how much longer training takes with an empty kernel cache."""
    corpus_path = extract_corpus_file(max_lines=640)
    print_table_header("first run with default options", "compilation seconds")
    for release, environment in ENVIRONMENT_BY_RELEASE.items():
        with tempfile.TemporaryDirectory() as cache_directory:
            variables = environment | {"WORDVANE_CACHE": cache_directory}
            runs = [train_with_wordvane(corpus_path, TWO_WORKERS, **variables) for _ in range(3)]
        cold_seconds, *warm_seconds = (run.elapsed_seconds for run in runs)
        print_table_row(release, cold_seconds - min(warm_seconds))


def report_parallel_quality(title, corpus_path, options, worker_counts, rank_counts, seeds):
    """Print the scores for one worker, each of `worker_counts`, and each of `rank_counts`."""
    print_table_header(title, "seeds", *SCORE_HEADINGS)
    for worker_count in (1, *worker_counts):
        seed_scores = []
        for seed in seeds:
            run_options = options | {"workers": worker_count, "seed": seed}
            model = wordvane.train(corpus_path, progress=False, **run_options)
            seed_scores.append(compute_scores(model.vectors))
        print_table_row(f"workers={worker_count}", len(seeds), *format_mean_scores(seed_scores))
    for rank_count in rank_counts:
        seed_scores = []
        for seed in seeds:
            flags = format_cli_flags(options | {"workers": 1, "seed": seed})
            run_torchrun(
                rank_count, "-m", "wordvane", "train", corpus_path, "-o", MODEL_PATH, *flags
            )
            seed_scores.append(compute_scores(wordvane.load(MODEL_PATH)))
        print_table_row(f"{rank_count} ranks", len(seeds), *format_mean_scores(seed_scores))


def benchmark_parallel_quality(worker_counts=(), rank_counts=(), seeds=SEEDS[:1]):
    corpus_path = extract_corpus_file()
    report_parallel_quality("default options", corpus_path, {}, worker_counts, rank_counts, seeds)


def benchmark_three_ranks():
    lines = extract_corpus_file().read_text().splitlines(keepends=True)
    corpus_path = WORK_DIRECTORY / "last-lines.txt"
    corpus_path.write_text("".join(lines[-100_000:]))
    options = CLASSIC_OPTIONS | {"architecture": "skipgram"}
    title = "classic skip-gram, the last 100,000 lines"
    report_parallel_quality(
        title, corpus_path, options, worker_counts=(), rank_counts=(3,), seeds=SEEDS
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--old"]:
        source_directory = Path(sys.argv[2]).absolute() / "src"
        ENVIRONMENT_BY_RELEASE["earlier"] = {"PYTHONPATH": str(source_directory)}
        del sys.argv[1:3]
    default_benchmarks = {
        "default": benchmark_default_options,
        "small": benchmark_small_corpus,
        "chinese": benchmark_chinese,
        "subwords": benchmark_subwords,
        "threads": benchmark_two_workers,
        "memory": benchmark_peak_memory,
        "compiling": benchmark_compilation,
    }
    optional_benchmarks = {
        "workers": partial(benchmark_parallel_quality, worker_counts=(16, 64)),
        "ranks": partial(benchmark_parallel_quality, rank_counts=(3, 8)),
        "shared": partial(
            benchmark_parallel_quality, worker_counts=(16, 64), rank_counts=(3, 8), seeds=SEEDS
        ),
        "three_ranks": benchmark_three_ranks,
    }
    run_benchmarks(default_benchmarks | optional_benchmarks, default_parts=list(default_benchmarks))
