"""Score fastText, and wordvane's defaults for architectures and corpora that recipe.py omits."""

import logging
import warnings

import jieba
from gensim.models import Word2Vec
from gensim.test.utils import datapath

import wordvane
from common import (
    BASELINE_MODEL_PATH,
    EVALUATION_SETS,
    SIMILARITY_VOCABULARY_SIZE,
    compute_quality_scores,
    extract_corpus_file,
    format_quality_scores,
    load_evaluation_set,
    measure_training_speed,
    prepare_cached_corpus,
    print_table_header,
    print_table_row,
    run_benchmarks,
    train_with_baseline,
)
from wordvane.analysis.evaluation import score_dataset
from wordvane.analysis.evaluation_sets import SimilarityDataset
from wordvane.pipeline.collapse import compute_mean_cosine


def evaluate_fasttext():
    """Train and score fastText's skip-gram with its defaults, which takes about ten minutes."""
    print_table_header("17M tokens, whole process", "seconds", *EVALUATION_SETS)
    result = train_with_baseline("fasttext", extract_corpus_file(), {"workers": 2})
    scores = compute_quality_scores(BASELINE_MODEL_PATH)
    print_table_row("fastText", result.elapsed_seconds, *format_quality_scores(scores))


def evaluate_default_skipgram():
    print_table_header("17M tokens, skip-gram's defaults", "M words per second", *EVALUATION_SETS)
    model, words_per_second = measure_training_speed(
        prepare_cached_corpus(), architecture="skipgram", workers=2
    )
    scores = compute_quality_scores(model.vectors)
    print_table_row("one seed", words_per_second / 1e6, *format_quality_scores(scores))


def select_covered_pairs(dataset, models):
    """Return the subset of a similarity data set whose pairs all of `models` can score."""
    subset = SimilarityDataset(dataset.name, [], [])
    for pair, rating in zip(dataset.pairs, dataset.ratings, strict=True):
        single_pair = SimilarityDataset(dataset.name, [pair], [rating])
        if all(
            score_dataset(model, single_pair, SIMILARITY_VOCABULARY_SIZE).covered
            for model in models
        ):
            subset.pairs.append(pair)
            subset.ratings.append(rating)
    return subset


def compare_chinese_quality():
    """Compare wordvane's defaults with gensim's defaults on text that jieba segments."""
    jieba.setLogLevel(logging.ERROR)
    path = extract_corpus_file("zh/wiki-hant")
    sentences = [jieba.lcut(line) for line in path.read_text("utf-8").splitlines()]
    keyed_vectors = Word2Vec(sentences, workers=2).wv
    gensim_vectors = wordvane.Vectors.from_matrix(keyed_vectors.index_to_key, keyed_vectors.vectors)
    wordvane_vectors = wordvane.train(path, progress=False).vectors
    models = gensim_vectors, wordvane_vectors
    print_table_header("Traditional Chinese", "shared pairs", "jieba and gensim", "wordvane")
    for name in ("zh-wordsim240", "zh-wordsim297"):
        dataset = select_covered_pairs(load_evaluation_set(name), models)
        correlations = [
            score_dataset(model, dataset, SIMILARITY_VOCABULARY_SIZE).value for model in models
        ]
        print_table_row(name, len(dataset.pairs), *correlations)
    for word in ("臺灣", "大學", "音樂"):
        print(word, *dict(wordvane_vectors.most_similar(word)))


def inspect_small_news_model():
    """Print the mean cosine and some neighbours, to show whether a small corpus collapses."""
    vectors = wordvane.train(datapath("lee_background.cor"), progress=False).vectors
    print(f"\nMean cosine on 60,000 tokens of news: {compute_mean_cosine(vectors):.2f}")
    for word in ("palestinian", "cricket", "fire", "government"):
        print(word, *dict(vectors.most_similar(word, topn=6)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", wordvane.WordvaneWarning)
    run_benchmarks(
        {
            "fasttext": evaluate_fasttext,
            "skipgram": evaluate_default_skipgram,
            "chinese": compare_chinese_quality,
            "news": inspect_small_news_model,
        }
    )
