"""Measure Chinese word segmentation: its accuracy, its effect on the vectors, and its speed.

terms/ has two model-labelled lists of 100 names and terms, each selected from the frequent strings
of one file of transcripts. The segmenter was tuned on the earlier list and on UD Chinese PUD.
"""

import logging
import tempfile
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import jieba
import numpy as np
from gensim.models import Word2Vec

import wordvane
from common import (
    BENCHMARK_DIRECTORY,
    DATA_DIRECTORY,
    SEEDS,
    WORK_DIRECTORY,
    extract_corpus_file,
    load_evaluation_set,
    measure_min_seconds,
    print_table_header,
    print_table_row,
    run_benchmarks,
    run_wordvane,
)
from wordvane.analysis.evaluation import score_dataset
from wordvane.analysis.evaluation_sets import SimilarityDataset
from wordvane.tokenization.key_resolver import KeyResolver

TOKENIZER_OPTIONS = {
    "version 1": {"tokenizer_version": 1},
    "no terms": {"terms": False},
    "default": {},
}
VOCABULARY_LIMIT = 10**6  # This is larger than any of the vocabularies, so every word is scored.


def count_unsplit_terms(period, options):
    """Count the terms of `period` that are a single token in most of their occurrences."""
    path = extract_corpus_file(f"zh/transcripts-{period}")
    text = path.read_text("utf-8")
    corpus = wordvane.prepare(path, **options)
    resolver = KeyResolver(corpus.words(), corpus.tokenizer)
    unsplit_count = 0
    for term in (BENCHMARK_DIRECTORY / "terms" / f"{period}.txt").read_text("utf-8").split():
        key = resolver.resolve_word(term)
        if key is not None and 2 * corpus.counts[resolver.index[key]] > text.count(term):
            unsplit_count += 1
    return unsplit_count


def compute_word_spans(words):
    """Return the set of the (start, end) character offsets of consecutive `words`."""
    return set(pairwise([0, *accumulate(map(len, words))]))


def compute_word_f1(options):
    """Return the F1 score of the segmentation against the gold words of UD Chinese GSD."""
    lines = (DATA_DIRECTORY / "zh" / "ud_gsd.hant.seg.txt").read_text("utf-8").splitlines()
    gold_sentences = list(wordvane.prepare(lines, tokenizer="words"))
    predicted_sentences = wordvane.prepare([line.replace(" ", "") for line in lines], **options)
    # The tokenizer drops punctuation, but the score counts each mark as a correct word.
    punctuation_count = len(" ".join(lines).split()) - sum(map(len, gold_sentences))
    correct_count = punctuation_count
    total_count = 2 * punctuation_count
    for gold_words, predicted_words in zip(gold_sentences, predicted_sentences, strict=True):
        correct_count += len(compute_word_spans(gold_words) & compute_word_spans(predicted_words))
        total_count += len(gold_words) + len(predicted_words)
    return 2 * correct_count / total_count


def measure_segmentation_accuracy():
    print_table_header("tokenizer", "unsplit terms, tuning list", "later list", "word F1")
    for label, options in TOKENIZER_OPTIONS.items():
        counts = [count_unsplit_terms(period, options) for period in ("2015-2018", "2020-2026")]
        print_table_row(label, *counts, compute_word_f1(options))


def compute_mean_correlation(runs, dataset):
    return np.mean([score_dataset(vectors, dataset, VOCABULARY_LIMIT).value for vectors in runs])


def compare_similarity_scores():
    """Train on the output of two tokenizer versions, and print the mean scores of three seeds."""
    labels = "version 1", "default"
    run_groups = []
    for label in labels:
        corpus = wordvane.prepare(extract_corpus_file("zh/wiki-hant"), **TOKENIZER_OPTIONS[label])
        run_groups.append([wordvane.train(corpus, seed=s, progress=False).vectors for s in SEEDS])
    coverage_headers = [f"coverage, {label}" for label in labels]
    print_table_header("data set", "shared pairs", *labels, *coverage_headers)
    for name in ("zh-wordsim240", "zh-wordsim297"):
        dataset = load_evaluation_set(name)
        shared_dataset = SimilarityDataset(name, [], [])
        for pair, rating in zip(dataset.pairs, dataset.ratings, strict=True):
            if all(word in runs[0] for runs in run_groups for word in pair):
                shared_dataset.pairs.append(pair)
                shared_dataset.ratings.append(rating)
        print_table_row(
            name,
            len(shared_dataset.pairs),
            *(compute_mean_correlation(runs, shared_dataset) for runs in run_groups),
            *(score_dataset(runs[0], dataset, VOCABULARY_LIMIT).coverage for runs in run_groups),
        )


def measure_segmentation_speed():
    """Time segmentation against jieba, then measure `wordvane prepare` at two corpus sizes."""
    path = extract_corpus_file("zh/laws-hant")
    text = path.read_text("utf-8")
    jieba.setLogLevel(logging.ERROR)
    jieba.initialize()
    wordvane.prepare(["預熱"])  # Load the dictionary and the kernels before timing.
    jieba_seconds = measure_min_seconds(
        lambda: Word2Vec().scan_vocab(map(jieba.lcut, text.splitlines())), 1
    )
    print_table_header("13.7M characters", "seconds", "speedup over jieba and scan_vocab")
    for label, options in TOKENIZER_OPTIONS.items():
        seconds = measure_min_seconds(partial(wordvane.prepare, path, workers=2, **options), 2)
        print_table_row(label, seconds, jieba_seconds / seconds)

    print_table_header("wordvane prepare", "seconds", "peak MB")
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        input_path = Path(directory, "text.txt")
        for copy_count in (1, 10):
            input_path.write_text(text * copy_count, "utf-8")
            result = run_wordvane("prepare", input_path, "-o", Path(directory, "out"))
            print_table_row(f"{copy_count} x", result.elapsed_seconds, round(result.peak_megabytes))


if __name__ == "__main__":
    run_benchmarks(
        {
            "words": measure_segmentation_accuracy,
            "similarity": compare_similarity_scores,
            "speed": measure_segmentation_speed,
        }
    )
