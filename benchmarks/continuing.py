"""Measure continued training from a full model, and from a file that has only its vectors."""

from statistics import median

import wordvane
from common import (
    CLASSIC_OPTIONS,
    EVALUATION_SETS,
    WORK_DIRECTORY,
    compute_quality_scores,
    extract_corpus_file,
    format_quality_scores,
    print_table_header,
    print_table_row,
    run_benchmarks,
)

TEST_WORDS = "film", "island", "language", "school", "emperor", "ship", "energy", "court", "music"
INITIAL_OPTIONS = {
    "no options": {},
    "classic CBOW": CLASSIC_OPTIONS,
    "classic skip-gram": CLASSIC_OPTIONS | {"architecture": "skipgram"},
}
INITIAL_LINE_COUNT = 80_000


def continue_training(lines, start_from):
    return wordvane.train(lines, start_from=start_from, workers=2, progress=False).vectors


def compute_synonym_rank(word, paragraphs, start_from):
    """Replace `word` by a new synonym in 60 paragraphs, and continue training on them.

    Returns the rank of `word` among the neighbours of the synonym, where 1 is the nearest.
    """
    synonym = "renamed" + word
    matching_paragraphs = [tokens for tokens in paragraphs if word in tokens][:60]
    lines = [
        " ".join(synonym if token == word else token for token in tokens)
        for tokens in matching_paragraphs
    ]
    vectors = continue_training(lines, start_from)
    neighbours = [neighbour for neighbour, _ in vectors.most_similar(synonym, topn=len(vectors))]
    return neighbours.index(word) + 1


def compare_starting_points():
    """Print how well new words are learned, and the quality scores before and after training."""
    lines = extract_corpus_file().read_text().splitlines()
    initial_corpus = wordvane.prepare(lines[-INITIAL_LINE_COUNT:])
    new_lines = lines[:-INITIAL_LINE_COUNT]
    new_paragraphs = [line.split() for line in new_lines]
    vectors_path = WORK_DIRECTORY / "start.bin"
    rank_headers = "median rank of the synonym", "worst rank", f"rank for {TEST_WORDS[-1]}"
    print_table_header("initial model", "continued from", *rank_headers, *EVALUATION_SETS)
    for label, options in INITIAL_OPTIONS.items():
        model = wordvane.train(initial_corpus, progress=False, **options)
        model.vectors.save(vectors_path, "word2vec-binary")
        score_cells = format_quality_scores(compute_quality_scores(model.vectors))
        print_table_row(label, "(before)", "", "", "", *score_cells)
        starting_points = {"the model": model, "`.bin`": wordvane.load(vectors_path)}
        for start_label, start in starting_points.items():
            ranks = [compute_synonym_rank(word, new_paragraphs, start) for word in TEST_WORDS]
            vectors = continue_training(new_lines[-8000:], start)
            score_cells = format_quality_scores(compute_quality_scores(vectors))
            print_table_row(label, start_label, median(ranks), max(ranks), ranks[-1], *score_cells)


if __name__ == "__main__":
    run_benchmarks({"starts": compare_starting_points})
