"""Compare the speed of loading, saving and querying vectors with gensim's."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors

import wordvane
from common import (
    DATA_DIRECTORY,
    WORK_DIRECTORY,
    extract_corpus_file,
    measure_min_seconds,
    measure_process,
    print_table_header,
    print_table_row,
    run_benchmarks,
)

ANALOGIES_PATH = DATA_DIRECTORY / "eval" / "questions-words.txt"
# Loads and queries a model, then prints the peak resident set size in KiB.
PEAK_MEMORY_SCRIPT = """
import sys, wordvane
vectors = wordvane.load(sys.argv[1])
vectors.most_similar("king")
vectors.most_similar_batch(vectors.words[:1000])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def build_operations(vectors, keyed_vectors, directory):
    """Map the label of each operation to a wordvane function and its gensim equivalent.

    The operations must run in order, because "text load" reads the file that "text save" writes.
    """
    documents = extract_corpus_file(max_lines=10_000).read_text().splitlines()
    query_words = list(vectors.words[:1000])
    text_path = directory / "vectors.txt"
    binary_path = directory / "vectors.bin"
    vectors.save(binary_path, "word2vec-binary")
    return {
        "text save": (
            lambda: vectors.save(text_path, "word2vec-text"),
            lambda: keyed_vectors.save_word2vec_format(text_path),
        ),
        "text load": (
            lambda: wordvane.load(text_path),
            lambda: KeyedVectors.load_word2vec_format(text_path),
        ),
        "binary load": (
            lambda: wordvane.load(binary_path),
            lambda: KeyedVectors.load_word2vec_format(binary_path, binary=True),
        ),
        "one query": (
            lambda: vectors.most_similar("king"),
            lambda: keyed_vectors.most_similar("king"),
        ),
        "one analogy by 3CosMul": (
            lambda: vectors.analogy("man", "king", "woman", method="mul"),
            lambda: keyed_vectors.most_similar_cosmul(["king", "woman"], ["man"]),
        ),
        "one similarity": (
            lambda: vectors.similarity("king", "queen"),
            lambda: keyed_vectors.similarity("king", "queen"),
        ),
        "one vector": (lambda: vectors["king"], lambda: keyed_vectors["king"]),
        "1,000 queries": (
            lambda: vectors.most_similar_batch(query_words),
            lambda: [keyed_vectors.most_similar(word) for word in query_words],
        ),
        "analogies, top 30,000": (
            lambda: wordvane.evaluate(vectors, ANALOGIES_PATH, top=30_000),
            lambda: keyed_vectors.evaluate_word_analogies(ANALOGIES_PATH, restrict_vocab=30_000),
        ),
        "10,000 documents": (
            lambda: vectors.embed(documents),
            lambda: [keyed_vectors.get_mean_vector(text.split()) for text in documents],
        ),
    }


def compare_operations(word_count, dim, repeat_count):
    """Time each operation on random vectors, keyed by the corpus's words and then by fillers."""
    words = wordvane.prepare(extract_corpus_file()).words(word_count)
    words += [f"w{index}" for index in range(word_count - len(words))]
    matrix = np.random.default_rng(0).standard_normal((word_count, dim), np.float32)
    vectors = wordvane.Vectors.from_matrix(words, matrix)
    keyed_vectors = KeyedVectors(dim)
    keyed_vectors.add_vectors(words, matrix)
    print_table_header(f"{word_count:,} x {dim}", "wordvane, s", "gensim, s", "speedup")
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        operations = build_operations(vectors, keyed_vectors, Path(directory))
        for label, (call_wordvane, call_gensim) in operations.items():
            is_fast = label.startswith("one")
            seconds = measure_min_seconds(call_wordvane, 100 if is_fast else repeat_count)
            gensim_seconds = measure_min_seconds(call_gensim, 100 if is_fast else 1)
            print_table_row(label, seconds, gensim_seconds, gensim_seconds / seconds)
        model_path = Path(directory, "vectors.wv")
        vectors.save(model_path)
        result = measure_process(sys.executable, "-c", PEAK_MEMORY_SCRIPT, model_path)
    memory_ratio = 1024 * int(result.stdout) / matrix.nbytes
    print(f"\nThe peak memory of a querying process is {memory_ratio:.2f} times the matrix size.")


if __name__ == "__main__":
    run_benchmarks(
        {
            "small": partial(compare_operations, word_count=68_000, dim=100, repeat_count=3),
            "large": partial(compare_operations, word_count=1_000_000, dim=300, repeat_count=1),
        }
    )
