"""Measure how well `compare` detects swapped words, its false positives, and its speed."""

import tempfile
from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np

import wordvane
from common import (
    WORK_DIRECTORY,
    extract_corpus_file,
    print_table_header,
    print_table_row,
    run_benchmarks,
    run_wordvane,
)


def measure_swap_detection():
    """Split the corpus in two, swap ten pairs of words in one half, and compare the halves."""
    paragraphs = extract_corpus_file().read_text().splitlines()
    rng = np.random.default_rng(2027)
    is_old = rng.random(len(paragraphs)) < 0.5
    old_half = list(compress(paragraphs, is_old))
    new_half = list(compress(paragraphs, ~is_old))

    word_counts = Counter(word for paragraph in paragraphs for word in paragraph.split())
    candidates = [word for word, count in word_counts.items() if 100 <= count <= 1000]
    swapped_words = rng.choice(candidates, 20, replace=False)
    swaps = dict(zip(swapped_words.tolist(), np.roll(swapped_words, 10).tolist(), strict=True))
    swapped_half = [" ".join(swaps.get(word, word) for word in text.split()) for text in new_half]

    def count_detected_swaps(comparison):
        return sum(change.word in swaps for change in comparison[:30])

    print_table_header("models per half", "of 20 swapped words, in the top 30", "marked as changed")
    models = [wordvane.train(half, progress=False) for half in (old_half, swapped_half)]
    print_table_row("one", count_detected_swaps(wordvane.compare(*models)), "")
    old_runs = wordvane.train_runs(old_half, progress=False)
    for label, half in {"three": swapped_half, "three, no swap": new_half}.items():
        comparison = wordvane.compare(old_runs, wordvane.train_runs(half, progress=False))
        changed_cell = f"{comparison.changed:,} of {len(comparison):,}"
        print_table_row(label, count_detected_swaps(comparison), changed_cell)


def count_false_positives():
    """Count the words that are marked as changed between random halves of a short text."""
    paragraphs = extract_corpus_file().read_text().splitlines()
    rng = np.random.default_rng(2027)
    print_table_header("paragraphs", "shared words", "marked as changed")
    for start, paragraph_count in ((10_000, 600), (60_000, 600), (120_000, 2000)):
        excerpt = np.array(paragraphs[start : start + paragraph_count], object)
        shuffled = rng.permutation(excerpt).tolist()
        comparison = wordvane.compare(
            wordvane.train_runs(shuffled[0::2], progress=False),
            wordvane.train_runs(shuffled[1::2], progress=False),
        )
        print_table_row(paragraph_count, len(comparison), comparison.changed)


def measure_comparison_speed():
    """Measure `wordvane compare` on two noisy copies of one random matrix."""
    rng = np.random.default_rng(0)
    words = [f"w{index}" for index in range(100_000)]
    shared_matrix = rng.normal(size=(len(words), 100))
    print_table_header("two models of 100,000 words", "seconds", "peak MB")
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        old_path = Path(directory, "old.wv")
        new_path = Path(directory, "new.wv")
        csv_path = Path(directory, "changes.csv")
        for path in (old_path, new_path):
            matrix = shared_matrix + rng.normal(size=shared_matrix.shape)
            wordvane.Vectors.from_matrix(words, matrix).save(path)
        flags_by_label = {
            "printed table": [],
            "CSV of 1,000 words": ["-k", "1000", "-o", csv_path],
            "CSV of all words, with their neighbours": ["-o", csv_path],
        }
        for label, flags in flags_by_label.items():
            result = run_wordvane("compare", old_path, "--to", new_path, *flags)
            print_table_row(label, result.elapsed_seconds, round(result.peak_megabytes))


if __name__ == "__main__":
    run_benchmarks(
        {
            "swaps": measure_swap_detection,
            "small": count_false_positives,
            "speed": measure_comparison_speed,
        }
    )
