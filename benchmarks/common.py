"""Helpers for all benchmarks: corpora, process measurement, quality scores and Markdown tables."""

import json
import lzma
import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from itertools import batched, islice
from pathlib import Path

import numpy as np
import psutil

import wordvane
from wordvane.analysis.evaluation import score_dataset
from wordvane.analysis.evaluation_sets import read_evaluation_dataset
from wordvane.kernels.compiler.jit import describe_instruction_set

BENCHMARK_DIRECTORY = Path(__file__).parent
DATA_DIRECTORY = Path(
    os.environ.get("WORDVANE_DATA") or BENCHMARK_DIRECTORY.parents[1] / "shared" / "data"
)
WORK_DIRECTORY = BENCHMARK_DIRECTORY / "work"
MODEL_PATH = WORK_DIRECTORY / "wordvane.wv"
BASELINE_MODEL_PATH = WORK_DIRECTORY / "baseline.bin"
# `make bench-env` creates this environment.
FASTTEXT_PYTHON = BENCHMARK_DIRECTORY.parent / ".venv-fasttext/bin/python"
# This maps column headings to dataset names. The analogy dataset must come first.
EVALUATION_SETS = {
    "analogies": "questions-words",
    "WordSim": "wordsim353",
    "SimLex": "simlex999",
    "MEN": "men",
    "rare words": "rare-words",
}
# Each evaluation uses only this many of the most frequent words.
ANALOGY_VOCABULARY_SIZE = 30_000
SIMILARITY_VOCABULARY_SIZE = 300_000
SEEDS = 1, 2, 3
CLASSIC_OPTIONS = {"preset": "classic", "workers": 2}
AVX2_ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt",
}
_MEMORY_POLL_SECONDS = 0.02


def extract_corpus_file(name="en/wiki17m", max_lines=None):
    """Decompress the corpus `name`, or its first `max_lines` lines, once, and return the path."""
    archive_path = DATA_DIRECTORY / f"{name}.txt.xz"
    text_path = WORK_DIRECTORY / f"{Path(name).name}{max_lines or ''}.txt"
    if not archive_path.exists():
        sys.exit(
            f"{archive_path} does not exist. Set WORDVANE_DATA to the data directory that "
            "docs/performance.md describes."
        )
    if not text_path.exists():
        WORK_DIRECTORY.mkdir(exist_ok=True)
        temporary_path = text_path.with_suffix(".part")
        with lzma.open(archive_path) as archive, open(temporary_path, "wb") as text_file:
            text_file.writelines(islice(archive, max_lines))
        temporary_path.rename(text_path)
    return text_path


def write_documents(tokens, document_length):
    """Write `tokens` to a file with `document_length` tokens per line, and return its path."""
    WORK_DIRECTORY.mkdir(exist_ok=True)
    path = WORK_DIRECTORY / "synthetic.txt"
    documents = batched(tokens, document_length)
    path.write_text("".join(" ".join(document) + "\n" for document in documents))
    return path


def write_large_vocabulary_corpus():
    """Write a corpus of 4M tokens with 2M distinct words, and return its path."""
    word_count = 2_000_000
    rng = np.random.default_rng(0)
    word_ids = np.append(np.arange(word_count), rng.zipf(1.2, word_count) % word_count)
    return write_documents([f"w{word_id}" for word_id in rng.permutation(word_ids)], 50)


@cache
def prepare_cached_corpus(name="en/wiki17m", max_lines=None):
    return wordvane.prepare(extract_corpus_file(name, max_lines))


@dataclass
class ProcessMeasurement:
    elapsed_seconds: float
    peak_megabytes: float  # This is resident memory, excluding memory-mapped files.
    stdout: str
    stderr: str


def measure_process(*command, **environment):
    """Run `command` with the variables in `environment`, and measure its time and peak memory.

    Inherited OPENBLAS_* variables are removed, because they could slow down a baseline library.
    """
    inherited_environment = {
        name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")
    }
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        peak_bytes = 0
        start_time = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, command)],
            env=inherited_environment | environment,
            stdout=stdout,
            stderr=stderr,
        )
        while True:
            memory = psutil.Process(process.pid).memory_info()
            peak_bytes = max(peak_bytes, memory.rss - getattr(memory, "shared", 0))
            try:
                exit_code = process.wait(_MEMORY_POLL_SECONDS)
                break
            except subprocess.TimeoutExpired:
                continue
        elapsed_seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if exit_code:
            sys.exit(f"{command} failed with exit code {exit_code}:\n{stderr.read()[-3000:]}")
        return ProcessMeasurement(elapsed_seconds, peak_bytes / 1e6, stdout.read(), stderr.read())


def format_cli_flags(options):
    """Convert a dict of training options to command-line flags."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]


def run_wordvane(*arguments, **environment):
    """Run the wordvane command, and return its ProcessMeasurement."""
    return measure_process(sys.executable, "-m", "wordvane", *arguments, **environment)


def run_torchrun(rank_count, *arguments):
    """Run `rank_count` processes on this machine, and return the launcher's ProcessMeasurement."""
    launcher = sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"
    return measure_process(
        *launcher, f"--nproc-per-node={rank_count}", *arguments, GLOO_SOCKET_IFNAME="lo"
    )


def train_with_wordvane(corpus_path, options, **environment):
    """Train in a subprocess that writes MODEL_PATH, and return its ProcessMeasurement."""
    flags = format_cli_flags(options)
    return run_wordvane("train", corpus_path, "-o", MODEL_PATH, *flags, **environment)


def train_with_baseline(library, corpus_path, options):
    """Train with "gensim" or "fasttext" in a subprocess that writes BASELINE_MODEL_PATH.

    Return its ProcessMeasurement.
    """
    python = FASTTEXT_PYTHON if library == "fasttext" else sys.executable
    script = BENCHMARK_DIRECTORY / "peers.py"
    return measure_process(
        python, script, library, corpus_path, BASELINE_MODEL_PATH, json.dumps(options)
    )


def warm_up_kernels(**environment):
    """Fill the kernel cache, so that later measurements exclude compilation."""
    corpus_path = extract_corpus_file(max_lines=300)
    for options in ({}, {"objective": "hierarchical"}, {"subwords": True}):
        train_with_wordvane(corpus_path, {"epochs": 1, **options}, **environment)


def measure_min_seconds(function, repeats=3):
    """Call `function` `repeats` times, and return the shortest duration in seconds."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_training_speed(corpus, **options):
    """Train in this process, and return the model and the training loop's words per second."""
    speeds = []

    def record_speed(progress):
        speeds.append(progress.words_per_second)

    model = wordvane.train(corpus, progress=False, callbacks=record_speed, **options)
    return model, speeds[-1]


@cache
def load_evaluation_set(name):
    return read_evaluation_dataset(DATA_DIRECTORY / "eval" / f"{name}.txt")


def compute_quality_scores(vectors):
    """Return the analogy accuracy in percent, then each similarity set's Spearman correlation.

    `vectors` may also be the Path of a model file.
    """
    if isinstance(vectors, Path):
        vectors = wordvane.load(vectors)
    analogy_set, *similarity_sets = map(load_evaluation_set, EVALUATION_SETS.values())
    accuracy = score_dataset(vectors, analogy_set, ANALOGY_VOCABULARY_SIZE).value
    correlations = [
        score_dataset(vectors, dataset, SIMILARITY_VOCABULARY_SIZE).value
        for dataset in similarity_sets
    ]
    return [100 * accuracy, *correlations]


def format_quality_scores(scores):
    accuracy, *correlations = scores
    return [f"{accuracy:.1f}", *(f"{correlation:.3f}" for correlation in correlations)]


def print_table_header(*headings):
    print("\n| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|", flush=True)


def print_table_row(*cells):
    """Print a row of a Markdown table. Floats get three significant digits."""
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def run_benchmarks(functions_by_part, default_parts=None):
    """Run the parts named on the command line, or else `default_parts`, or else all parts."""
    parts = sys.argv[1:] or default_parts or list(functions_by_part)
    for part in parts:
        if part not in functions_by_part:
            sys.exit(f"Unknown part {part!r}. Choose from {', '.join(functions_by_part)}.")
    print(
        f"{os.cpu_count()} CPUs, {describe_instruction_set()}, Python {platform.python_version()}"
    )
    for part in parts:
        functions_by_part[part]()
