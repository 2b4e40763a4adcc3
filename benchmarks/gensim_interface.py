"""Compare the speed of the same scripts with gensim and with wordvane.compat.gensim.

Each script runs as a separate process, which imports the library and reads the corpus into Python
lists before it does the measured work.
"""

import json
import sys

from common import (
    WORK_DIRECTORY,
    compute_quality_scores,
    extract_corpus_file,
    format_quality_scores,
    measure_process,
    print_table_header,
    print_table_row,
    run_benchmarks,
)

COMPAT_PACKAGE = "wordvane.compat.gensim"
LIBRARIES = "gensim", COMPAT_PACKAGE
SCRIPT_HEADER = """
import json, sys, time
from {library} import models
sentences = [line.split() for line in open(sys.argv[1], encoding="utf-8")]
"""
TRAINING_SCRIPT = """
model = models.{class_name}(sentences, workers=2, **{settings})
model.wv.save_word2vec_format(sys.argv[2], binary=True)
"""
PHRASES_SCRIPT = """
start_time = time.perf_counter()
phrases = models.Phrases(sentences, connector_words=models.phrases.ENGLISH_CONNECTOR_WORDS).freeze()
print(len(phrases.phrasegrams), sum(len(phrases[sentence]) for sentence in sentences))
print(time.perf_counter() - start_time, file=sys.stderr)
"""
QUERIES_SCRIPT = """
wv = models.KeyedVectors.load_word2vec_format(sys.argv[2], binary=True, limit={limit})
words = wv.index_to_key[:1000]
seconds = {{}}
for name, call_count, run_query in [
    ("wv[word]", 1000, lambda a, b: wv[a]),
    ("similarity", 1000, lambda a, b: wv.similarity(a, b)),
    ("n_similarity", 1000, lambda a, b: wv.n_similarity([a, b, "one"], [b, "two", "three"])),
    ("most_similar", 100, lambda a, b: wv.most_similar(a)),
]:
    for _ in range(7):
        start_time = time.perf_counter()
        for a, b in zip(words[:call_count], words[::-1]):
            run_query(a, b)
        seconds[name] = min(seconds.get(name, 1), (time.perf_counter() - start_time) / call_count)
print(json.dumps(seconds))
"""
# Each model is (label, class name, settings).
SKIPGRAM = "skip-gram", "Word2Vec", {"sg": 1}
CBOW = "CBOW", "Word2Vec", {}
FASTTEXT = "FastText", "FastText", {}
SUBSET_LINE_COUNT = 40_000  # gensim needs minutes to train some models on the whole corpus.
WARM_UP_LINE_COUNT = 300
VECTORS_PATH = WORK_DIRECTORY / "gensim-interface.bin"


def run_script(library, script, corpus):
    source = SCRIPT_HEADER.format(library=library) + script
    return measure_process(sys.executable, "-c", source, corpus, VECTORS_PATH)


def run_training_script(library, class_name, settings, max_lines=None):
    script = TRAINING_SCRIPT.format(class_name=class_name, settings=settings)
    return run_script(library, script, extract_corpus_file(max_lines=max_lines))


def format_comparison(gensim_process, wordvane_process):
    """Return the table cells for both durations, their ratio, and both peak memory sizes."""
    gensim_seconds = gensim_process.elapsed_seconds
    wordvane_seconds = wordvane_process.elapsed_seconds
    memory = f"{gensim_process.peak_megabytes:,.0f} / {wordvane_process.peak_megabytes:,.0f}"
    return gensim_seconds, wordvane_seconds, gensim_seconds / wordvane_seconds, memory


def compare_training(models_and_line_counts):
    for class_name in "Word2Vec", "FastText":  # Compile the kernels before measuring.
        run_training_script(COMPAT_PACKAGE, class_name, {}, WARM_UP_LINE_COUNT)
    print_table_header(
        "script", "lines", "gensim s", "wordvane s", "ratio", "MB", "analogies", "WordSim"
    )
    for (label, class_name, settings), line_count in models_and_line_counts:
        processes, scores = [], []
        for library in LIBRARIES:
            processes.append(run_training_script(library, class_name, settings, line_count))
            scores.append(format_quality_scores(compute_quality_scores(VECTORS_PATH)))
        score_cells = [" / ".join(pair) for pair in zip(*scores, strict=True)]
        comparison = format_comparison(*processes)
        print_table_row(label, line_count or "all", *comparison, *score_cells[:2])


def benchmark_training():
    """Compare CBOW on the whole corpus, and skip-gram and FastText on a subset."""
    compare_training([(SKIPGRAM, SUBSET_LINE_COUNT), (FASTTEXT, SUBSET_LINE_COUNT), (CBOW, None)])


def benchmark_whole_corpus():
    """Compare skip-gram and FastText on the whole corpus, which takes gensim over five minutes."""
    compare_training([(SKIPGRAM, None), (FASTTEXT, None)])


def benchmark_phrases():
    """Compare the learning, freezing and applying of phrases."""
    run_script(COMPAT_PACKAGE, PHRASES_SCRIPT, extract_corpus_file(max_lines=WARM_UP_LINE_COUNT))
    corpus = extract_corpus_file()
    processes = [run_script(library, PHRASES_SCRIPT, corpus) for library in LIBRARIES]
    print_table_header("script", "gensim s", "wordvane s", "ratio", "MB", "phrases and tokens")
    counts = " / ".join(process.stdout.strip() for process in processes)
    print_table_row("Phrases: learn, freeze, apply", *format_comparison(*processes), counts)
    seconds = [float(process.stderr.split()[-1]) for process in processes]
    print_table_row("the same, after the text is read", *seconds, seconds[0] / seconds[1], "", "")


def benchmark_queries():
    """Compare the time per query for a small and a large vocabulary."""
    if not VECTORS_PATH.exists():
        run_training_script(COMPAT_PACKAGE, "Word2Vec", {"epochs": 1})
    print_table_header("query", "words", "gensim µs", "wordvane µs", "ratio")
    corpus = extract_corpus_file(max_lines=WARM_UP_LINE_COUNT)
    for word_count in 2_000, 60_000:
        script = QUERIES_SCRIPT.format(limit=word_count)
        gensim_seconds, wordvane_seconds = (
            json.loads(run_script(library, script, corpus).stdout) for library in LIBRARIES
        )
        for name in gensim_seconds:
            times = 1e6 * gensim_seconds[name], 1e6 * wordvane_seconds[name]
            print_table_row(name, f"{word_count:,}", *times, times[0] / times[1])


if __name__ == "__main__":
    run_benchmarks(
        {
            "training": benchmark_training,
            "phrases": benchmark_phrases,
            "queries": benchmark_queries,
            "whole_corpus": benchmark_whole_corpus,
        },
        default_parts=["training", "phrases", "queries"],
    )
