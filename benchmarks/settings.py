"""Measure training speed with unusual options and corpora, compared with gensim where possible."""

from itertools import product
from statistics import median

import numpy as np

from common import (
    AVX2_ENVIRONMENT,
    CLASSIC_OPTIONS,
    extract_corpus_file,
    measure_training_speed,
    prepare_cached_corpus,
    print_table_header,
    print_table_row,
    run_benchmarks,
    train_with_baseline,
    train_with_wordvane,
    warm_up_kernels,
    write_documents,
    write_large_vocabulary_corpus,
)

LINE_COUNT = 40_000  # This many lines of the corpus have 3.1M tokens.
ARCHITECTURES = "skipgram", "cbow"
COMPARISON_HEADINGS = "skip-gram, s", "speedup over gensim", "CBOW, s", "speedup over gensim"


def compare_with_gensim(label, corpus_path, extra_options, **environment):
    """Print each architecture's median time over three processes, and its speedup over gensim."""
    cells = []
    for architecture in ARCHITECTURES:
        options = CLASSIC_OPTIONS | {"architecture": architecture} | extra_options
        runs = [train_with_wordvane(corpus_path, options, **environment) for _ in range(3)]
        seconds = median(run.elapsed_seconds for run in runs)
        gensim_seconds = train_with_baseline("gensim", corpus_path, options).elapsed_seconds
        cells += [seconds, gensim_seconds / seconds]
    print_table_row(label, *cells)


def benchmark_hyperparameters():
    warm_up_kernels()
    corpus_path = extract_corpus_file(max_lines=13_000)
    print_table_header("1M tokens", *COMPARISON_HEADINGS)
    grid = {"dim": (16, 50, 128, 300, 1000), "window": (2, 15), "negative": (1, 15, 25)}
    for option_name, values in grid.items():
        for value in values:
            compare_with_gensim(f"{option_name} {value}", corpus_path, {option_name: value})


def benchmark_corpus_shapes():
    warm_up_kernels()
    print_table_header("corpus", *COMPARISON_HEADINGS)
    tokens = extract_corpus_file(max_lines=LINE_COUNT).read_text().split()
    compare_with_gensim("three-word documents, 3M tokens", write_documents(tokens, 3), {})
    word_ids = np.random.default_rng(0).zipf(1.2, 3_000_000) % 200
    tokens = [f"w{word_id}" for word_id in word_ids]
    compare_with_gensim("200 words, 3M tokens", write_documents(tokens, 50), {})
    options = {"min_count": 1, "epochs": 2}
    compare_with_gensim("2M words, 4M tokens, 2 epochs", write_large_vocabulary_corpus(), options)
    compare_with_gensim("50,000 tokens", extract_corpus_file(max_lines=640), {})


def benchmark_avx2_kernels():
    """Restrict the kernels to AVX2. This is only informative on a CPU with AVX-512."""
    warm_up_kernels(**AVX2_ENVIRONMENT)
    corpus_path = extract_corpus_file(max_lines=LINE_COUNT)
    print_table_header("corpus", *COMPARISON_HEADINGS)
    compare_with_gensim("AVX2 kernels, 3M tokens", corpus_path, {}, **AVX2_ENVIRONMENT)


def benchmark_objectives():
    """Time each objective and optimizer. gensim is omitted, as it has no softmax or Adagrad."""
    corpus = prepare_cached_corpus(max_lines=LINE_COUNT)
    print_table_header(
        "training loop, M words/s", "skip-gram", "with Adagrad", "CBOW", "with Adagrad"
    )
    for objective in ("negative", "hierarchical", "sampled-softmax", "softmax"):
        label = objective
        options = {"objective": objective, "epochs": 1, "sample": 1e-3, "workers": 2}
        if objective == "softmax":
            label += ", 2,000 words"
            options["max_vocab"] = 2000
        speeds = []
        for architecture, optimizer in product(ARCHITECTURES, ("sgd", "adagrad")):
            _, speed = measure_training_speed(
                corpus, architecture=architecture, optimizer=optimizer, **options
            )
            speeds.append(speed / 1e6)
        print_table_row(label, *speeds)


if __name__ == "__main__":
    run_benchmarks(
        {
            "sizes": benchmark_hyperparameters,
            "corpora": benchmark_corpus_shapes,
            "objectives": benchmark_objectives,
            "avx2": benchmark_avx2_kernels,
        },
        default_parts=["sizes", "corpora", "objectives"],
    )
