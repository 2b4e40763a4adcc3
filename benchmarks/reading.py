"""Compare the time to read and encode a corpus with the time gensim takes to count its words."""

import tempfile
from functools import partial
from pathlib import Path

from gensim.models import Phrases, Word2Vec
from gensim.models.word2vec import LineSentence
from gensim.utils import simple_preprocess

import wordvane
from common import (
    WORK_DIRECTORY,
    extract_corpus_file,
    measure_min_seconds,
    print_table_header,
    print_table_row,
    run_benchmarks,
    run_wordvane,
)


def scan_tokenized_text(path):
    Word2Vec().scan_vocab(LineSentence(path))


def scan_raw_text(path):
    Word2Vec().scan_vocab(map(simple_preprocess, path.read_text("utf-8").splitlines()))


def scan_with_phrases(path):
    phrases = Phrases(LineSentence(path)).freeze()
    Word2Vec().scan_vocab(phrases[LineSentence(path)])


def compare_reading_speed():
    tokenized_path = extract_corpus_file()
    raw_path = extract_corpus_file("en/wiki-raw")
    wordvane.prepare(["warm up"])
    print_table_header("corpus; gensim's method", "wordvane, s", "gensim, s", "speedup")
    for label, path, options, scan_with_gensim in (
        (
            "whitespace; scan_vocab",
            tokenized_path,
            {"tokenizer": "whitespace"},
            scan_tokenized_text,
        ),
        ("raw English; simple_preprocess", raw_path, {}, scan_raw_text),
        ("phrases; Phrases, applied", tokenized_path, {"phrases": True}, scan_with_phrases),
    ):
        seconds = measure_min_seconds(partial(wordvane.prepare, path, workers=2, **options))
        gensim_seconds = measure_min_seconds(partial(scan_with_gensim, path), 1)
        print_table_row(label, seconds, gensim_seconds, gensim_seconds / seconds)


def generate_test_inputs(text):
    """Yield a label and the content of each input file, one at a time to limit memory use."""
    yield "17M tokens", text
    yield "17M tokens on one line", text.replace("\n", " ")
    yield "10M distinct tokens", "".join(f"t{n} " if n % 20 else f"t{n}\n" for n in range(10**7))
    yield "5M three-word lines", "".join(f"a{n % 999} b{n % 777} c\n" for n in range(5 * 10**6))


def measure_prepare_command(label, input_path):
    result = run_wordvane("prepare", input_path, "-o", input_path.parent / "out")
    print_table_row(label, result.elapsed_seconds, round(result.peak_megabytes))


def measure_input_shapes():
    """Measure `wordvane prepare` with extreme line lengths, vocabulary sizes and file counts."""
    text = extract_corpus_file().read_text()
    print_table_header("wordvane prepare", "seconds", "peak MB")
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        input_path = Path(directory, "text.txt")
        for label, content in generate_test_inputs(text):
            input_path.write_text(content)
            measure_prepare_command(label, input_path)
        input_directory = Path(directory, "files")
        input_directory.mkdir()
        for index, line in enumerate(text.splitlines()[:50_000]):
            (input_directory / f"{index}.txt").write_text(line)
        measure_prepare_command("50,000 small files", input_directory)


if __name__ == "__main__":
    run_benchmarks({"speed": compare_reading_speed, "shapes": measure_input_shapes})
