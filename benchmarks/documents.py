"""Compare document vectors with TF-IDF, and measure the speed of `wordvane embed`."""

import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
from gensim.test.utils import datapath
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

import wordvane
from common import (
    DATA_DIRECTORY,
    WORK_DIRECTORY,
    extract_corpus_file,
    print_table_header,
    print_table_row,
    run_benchmarks,
    run_wordvane,
)
from wordvane.compat.sklearn import DocumentVectorizer
from wordvane.options.declarations import WEIGHTINGS
from wordvane.search.top_k import normalize_l2

SUBSET_LINE_COUNT = 40_000  # These lines of Wikipedia have 3M tokens.


def evaluate_banking77():
    """Print the accuracy of logistic regression and of nearest-neighbour classification."""
    train_set = pd.read_csv(DATA_DIRECTORY / "text" / "banking77-train.csv")
    test_set = pd.read_csv(DATA_DIRECTORY / "text" / "banking77-test.csv")
    print_table_header("Banking77, features for logistic regression", "accuracy")
    for label, vectorizer, inverse_regularization in (
        ("DocumentVectorizer()", DocumentVectorizer(), 1),
        ("TF-IDF", TfidfVectorizer(), 1),
        ("TF-IDF, C=20", TfidfVectorizer(), 20),
        ("both", make_union(DocumentVectorizer(), TfidfVectorizer()), 1),
    ):
        classifier = LogisticRegression(C=inverse_regularization, max_iter=1000)
        pipeline = make_pipeline(vectorizer, classifier).fit(train_set.text, train_set.category)
        print_table_row(label, pipeline.score(test_set.text, test_set.category))

    def compute_accuracy(train_matrix, test_matrix):
        nearest_indices = np.asarray((test_matrix @ train_matrix.T).argmax(axis=1)).ravel()
        return (train_set.category.to_numpy()[nearest_indices] == test_set.category).mean()

    text_columns = train_set.text, test_set.text
    vectors = wordvane.train(train_set.text, progress=False).vectors
    print_table_header("Banking77, class of the nearest training question", "accuracy")
    for weighting in WEIGHTINGS:
        matrices = [
            normalize_l2(vectors.embed(texts, weighting=weighting, unknown="zeros"))
            for texts in text_columns
        ]
        print_table_row(weighting, compute_accuracy(*matrices))
    tfidf = TfidfVectorizer().fit(train_set.text)
    print_table_row("TF-IDF", compute_accuracy(*map(tfidf.transform, text_columns)))


def evaluate_lee_similarities():
    """Correlate cosines with the human ratings of Lee, Pincombe and Welsh's 50 documents."""
    texts = Path(datapath("lee.cor")).read_text("latin-1").splitlines()
    pair_indices = np.triu_indices(50, 1)
    ratings = np.loadtxt(datapath("similarities0-1.txt"))[pair_indices]
    corpus_paths = {
        "Wikipedia, 3M tokens": extract_corpus_file(max_lines=SUBSET_LINE_COUNT),
        "news, 60,000 tokens": Path(datapath("lee_background.cor")),
    }
    print_table_header("Pearson correlation, by training corpus", *WEIGHTINGS, "TF-IDF")
    for label, path in corpus_paths.items():
        vectors = wordvane.train(path, progress=False).vectors
        matrices = [normalize_l2(vectors.embed(texts, weighting=name)) for name in WEIGHTINGS]
        tfidf = TfidfVectorizer().fit(path.read_text("utf-8").splitlines())
        matrices.append(tfidf.transform(texts).toarray())
        correlations = [
            stats.pearsonr((matrix @ matrix.T)[pair_indices], ratings).statistic
            for matrix in matrices
        ]
        print_table_row(label, *correlations)


def measure_embedding_speed():
    corpus_path = extract_corpus_file(max_lines=SUBSET_LINE_COUNT)
    words = corpus_path.read_text().split()
    texts = [" ".join(words[start : start + 30]) for start in range(0, len(words) - 30, 30)]
    print_table_header("wordvane embed, documents of 30 words", "seconds", "peak MB")
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        model_path = Path(directory, "model.wv")
        csv_path = Path(directory, "documents.csv")
        output_path = Path(directory, "documents.wv")
        wordvane.train(corpus_path, epochs=1, output=model_path, progress=False)
        for row_count in (10**4, 10**5, 10**6):
            frame = pd.DataFrame({"text": islice(cycle(texts), row_count)})
            frame.to_csv(csv_path, index_label="id")
            result = run_wordvane("embed", model_path, csv_path, "--id", "id", "-o", output_path)
            print_table_row(f"{row_count:,}", result.elapsed_seconds, round(result.peak_megabytes))


if __name__ == "__main__":
    run_benchmarks(
        {
            "banking": evaluate_banking77,
            "lee": evaluate_lee_similarities,
            "speed": measure_embedding_speed,
        }
    )
