"""Compare wordvane with gensim end to end, from uncompressed text to a saved model."""

import json
from functools import partial
from statistics import median

import numpy as np

from common import (
    BASELINE_MODEL_PATH,
    CLASSIC_OPTIONS,
    EVALUATION_SETS,
    MODEL_PATH,
    SEEDS,
    WORK_DIRECTORY,
    compute_quality_scores,
    extract_corpus_file,
    format_quality_scores,
    measure_min_seconds,
    measure_training_speed,
    prepare_cached_corpus,
    print_table_header,
    print_table_row,
    run_benchmarks,
    run_wordvane,
    train_with_baseline,
    train_with_wordvane,
    warm_up_kernels,
)
from wordvane.runtime.resources import count_available_cpus

# An example has 6 outputs (the target and 5 negative samples). Each output takes 3 vector
# operations (the score and two gradients), with 2 FLOPs for each of 100 dimensions.
FLOPS_PER_EXAMPLE = 6 * 3 * 2 * 100


def compare_with_gensim(title, architectures=("skipgram", "cbow"), **extra_options):
    """Print the time, memory and quality of both libraries, and save the times as JSON.

    wordvane runs once per seed. gensim runs once between those runs, because the speed of a shared
    machine varies over time.
    """
    corpus_path = extract_corpus_file()
    seconds_by_architecture = {}
    warm_up_kernels()
    print_table_header(title, "seconds", "speedup over gensim", "peak MB", *EVALUATION_SETS)
    for architecture in architectures:
        options = CLASSIC_OPTIONS | {"architecture": architecture} | extra_options
        runs = []
        seed_scores = []
        for seed in SEEDS:
            runs.append(train_with_wordvane(corpus_path, options | {"seed": seed}))
            seed_scores.append(compute_quality_scores(MODEL_PATH))
            if seed == SEEDS[0]:
                gensim_run = train_with_baseline("gensim", corpus_path, options)
        gensim_seconds = gensim_run.elapsed_seconds
        seconds = median(run.elapsed_seconds for run in runs)
        print_table_row(
            f"gensim {architecture}",
            gensim_seconds,
            1,
            round(gensim_run.peak_megabytes),
            *format_quality_scores(compute_quality_scores(BASELINE_MODEL_PATH)),
        )
        print_table_row(
            f"wordvane {architecture}",
            seconds,
            gensim_seconds / seconds,
            round(max(run.peak_megabytes for run in runs)),
            *format_quality_scores(np.mean(seed_scores, axis=0)),
        )
        seconds_by_architecture[architecture] = {"gensim": gensim_seconds, "wordvane": seconds}
    (WORK_DIRECTORY / f"{title}.json").write_text(json.dumps(seconds_by_architecture))


def measure_sgemm_flops(size=3000):
    """Return the FLOP/s of multiplying two square float32 matrices with `size` rows."""
    matrix = np.ones((size, size), np.float32)
    return 2 * size**3 / measure_min_seconds(lambda: matrix @ matrix)


def benchmark_two_workers():
    """Compare the training loop's speed with 1 and 2 workers, and its FLOP/s with SGEMM's."""
    corpus = prepare_cached_corpus()
    print_table_header(
        "training loop", "1 worker, M words/s", "2 workers", "speedup", "fraction of SGEMM FLOP/s"
    )
    for architecture in ("skipgram", "cbow"):
        options = CLASSIC_OPTIONS | {"architecture": architecture, "epochs": 2}
        speeds_by_worker_count = {1: [], 2: []}
        for worker_count in (1, 2, 1, 2):
            model, speed = measure_training_speed(corpus, **options | {"workers": worker_count})
            speeds_by_worker_count[worker_count].append(speed)
        serial_speed, parallel_speed = map(median, speeds_by_worker_count.values())
        examples_per_token = model.history[0].examples / len(corpus.ids)
        flops = parallel_speed * examples_per_token * FLOPS_PER_EXAMPLE
        print_table_row(
            architecture,
            serial_speed / 1e6,
            parallel_speed / 1e6,
            parallel_speed / serial_speed,
            f"{flops / measure_sgemm_flops():.0%}",
        )


def benchmark_core_scaling():
    """Time the training loop with 1, 2, 4... workers, then compare with gensim on all cores."""
    cpu_count = count_available_cpus()
    warm_up_kernels()
    corpus = prepare_cached_corpus()
    print_table_header("workers", "skip-gram, M words/s", "CBOW", "default options")
    for exponent in range(cpu_count.bit_length()):
        worker_count = 2**exponent
        speeds = []
        for options in (CLASSIC_OPTIONS | {"architecture": "skipgram"}, CLASSIC_OPTIONS, {}):
            _, speed = measure_training_speed(corpus, **options | {"workers": worker_count})
            speeds.append(speed / 1e6)
        print_table_row(worker_count, *speeds)
    compare_with_gensim("all cores", workers=cpu_count)


def benchmark_corpus_scaling():
    """Train on the corpus and on ten copies of it, with the same vocabulary."""
    original_path = extract_corpus_file()
    repeated_path = WORK_DIRECTORY / "tenfold.txt"
    repeated_path.write_bytes(original_path.read_bytes() * 10)
    print_table_header("CBOW, 5 epochs", "seconds", "peak MB")
    for label, corpus_path, min_count in [
        ("17M tokens", original_path, 5),
        ("170M tokens, same vocabulary", repeated_path, 50),
    ]:
        options = CLASSIC_OPTIONS | {"architecture": "cbow", "min_count": min_count}
        measurement = train_with_wordvane(corpus_path, options)
        print_table_row(label, measurement.elapsed_seconds, round(measurement.peak_megabytes))
    repeated_path.unlink()


def benchmark_startup():
    """Time commands whose duration is mostly process startup."""
    small_corpus_path = extract_corpus_file(max_lines=640)
    print_table_header("command", "seconds")
    warm_up_kernels()
    seconds = median(train_with_wordvane(small_corpus_path, {}).elapsed_seconds for _ in range(3))
    print_table_row("train on 50,000 tokens", seconds)
    train_with_wordvane(extract_corpus_file(), CLASSIC_OPTIONS | {"epochs": 1})
    for arguments in (["--help"], ["similar", MODEL_PATH, "king"], ["info", MODEL_PATH]):
        seconds = median(run_wordvane(*arguments).elapsed_seconds for _ in range(5))
        print_table_row(arguments[0], seconds)


if __name__ == "__main__":
    run_benchmarks(
        {
            "negative": partial(compare_with_gensim, "negative"),
            "hierarchical": partial(compare_with_gensim, "hierarchical", objective="hierarchical"),
            "wide": partial(compare_with_gensim, "dim 300", ["cbow"], dim=300),
            "threads": benchmark_two_workers,
            "cores": benchmark_core_scaling,
            "tenfold": benchmark_corpus_scaling,
            "starts": benchmark_startup,
        },
        default_parts=["negative"],
    )
