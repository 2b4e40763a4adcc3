"""Test the GPU kernels, then compare their speed with all CPU cores and with plain PyTorch."""

import subprocess
import sys
from statistics import median

import wordvane
from common import (
    BENCHMARK_DIRECTORY,
    CLASSIC_OPTIONS,
    EVALUATION_SETS,
    compute_quality_scores,
    extract_corpus_file,
    format_quality_scores,
    measure_min_seconds,
    measure_training_speed,
    prepare_cached_corpus,
    print_table_header,
    print_table_row,
    run_benchmarks,
    train_with_wordvane,
)
from plain_torch import use_plain_torch_backend

# A short run with these settings compiles the kernels before a measurement.
WARM_UP_LINE_COUNT = 2000
WARM_UP_OPTIONS = {"epochs": 20}


def run_gpu_tests():
    test_path = BENCHMARK_DIRECTORY.parent / "tests/training/test_gpu.py"
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-n", "auto", test_path], check=True)


def report_speed_and_quality(label, device, options, run_count=1):
    """Print the median speed of `run_count` training runs, and the first run's quality scores."""
    warm_up_corpus = prepare_cached_corpus(max_lines=WARM_UP_LINE_COUNT)
    measure_training_speed(warm_up_corpus, device=device, **options | WARM_UP_OPTIONS)
    corpus = prepare_cached_corpus()
    runs = [measure_training_speed(corpus, device=device, **options) for _ in range(run_count)]
    models, speeds = zip(*runs, strict=True)
    scores = compute_quality_scores(models[0].vectors)
    print_table_row(label, median(speeds) / 1e6, *format_quality_scores(scores))


def benchmark_training_speed():
    classic_options = CLASSIC_OPTIONS | {"dim": 128, "workers": None}
    print_table_header("17M tokens", "M words/s", *EVALUATION_SETS)
    for label, options, includes_plain_torch in [
        ("skip-gram", classic_options | {"architecture": "skipgram"}, True),
        ("CBOW", classic_options | {"architecture": "cbow"}, True),
        ("default options", {}, False),
        ("subwords", {"subwords": True}, False),
    ]:
        report_speed_and_quality(f"{label}, GPU", "cuda", options, run_count=3)
        report_speed_and_quality(f"{label}, CPU", "cpu", options)
        if includes_plain_torch:
            with use_plain_torch_backend():
                report_speed_and_quality(f"{label}, plain PyTorch", "cuda", options)


def measure_training_seconds(step_count, **options):
    """Return the seconds that `step_count` batches take, after a run that compiles the kernels."""
    corpus = prepare_cached_corpus()
    wordvane.train(corpus, steps=20, progress=False, **options)
    return measure_min_seconds(
        lambda: wordvane.train(corpus, steps=step_count, progress=False, **options), repeats=1
    )


def benchmark_softmax_objectives():
    full_softmax_options = {"architecture": "skipgram", "objective": "softmax", "batch_size": 128}
    print_table_header("seconds to train on a prepared corpus", "GPU", "CPU")
    for label, options, step_count in [
        ("tensorflow-tutorial", {"preset": "tensorflow-tutorial"}, 100_000),
        ("full softmax, 2,000 batches", full_softmax_options, 2000),
    ]:
        gpu_seconds = measure_training_seconds(step_count, device="cuda", **options)
        cpu_seconds = measure_training_seconds(step_count, device="cpu", **options)
        print_table_row(label, gpu_seconds, cpu_seconds)


def benchmark_end_to_end():
    warm_up_path = extract_corpus_file(max_lines=WARM_UP_LINE_COUNT)
    print_table_header("default options, from text to a saved model", "seconds")
    for device in ("cuda", "cpu"):
        train_with_wordvane(warm_up_path, {"device": device} | WARM_UP_OPTIONS)
        measurement = train_with_wordvane(extract_corpus_file(), {"device": device})
        print_table_row(device, measurement.elapsed_seconds)


if __name__ == "__main__":
    run_benchmarks(
        {
            "check": run_gpu_tests,
            "speed": benchmark_training_speed,
            "softmaxes": benchmark_softmax_objectives,
            "process": benchmark_end_to_end,
        }
    )
