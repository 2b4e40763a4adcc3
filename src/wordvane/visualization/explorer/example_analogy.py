"""Selection of the example analogy that the explorer suggests."""

from collections.abc import Sequence

import numpy as np

from wordvane.search.top_k import find_nearest_rows, normalize_l2
from wordvane.storage.embedding_data import Key
from wordvane.vectors.queries import Vectors

_STANDARD_ANALOGIES = [
    "man king woman queen",
    "france paris italy rome",
    "中國 北京 日本 東京",
    "法國 巴黎 英國 倫敦",
    "父親 母親 兒子 女兒",
    "北部 南部 東部 西部",
    "read reading write writing",
    "he his she her",
]
# If the model solves no standard analogy, one is searched for among this many frequent words.
_MAX_SEARCH_WORDS = 600
_MAX_CANDIDATES = 30


def find_example_analogy(vectors: Vectors, captions: Sequence[Key]) -> list[int]:
    """Return the rows of a, b and c for an analogy a : b :: c : d that the model solves.

    `captions` has the title or key of each word on the map, and only those words are used.
    If the model solves no candidate, the result is the first three rows.
    """
    mapped_count = len(captions)
    standard_candidates = [
        [row for word in analogy.split() if (row := vectors.find(word)) is not None]
        for analogy in _STANDARD_ANALOGIES
    ]
    for rows in standard_candidates + _find_analogy_candidates(vectors, captions):
        if len(set(rows)) == 4 and max(rows) < mapped_count:
            a, b, c, expected = (vectors.words[row] for row in rows)
            if vectors.analogy(a, b, c, 1, within=mapped_count)[0][0] == expected:
                return rows[:3]
    return [0, 1, 2]


def _find_analogy_candidates(vectors: Vectors, captions: Sequence[Key]) -> list[list[int]]:
    """Return lists of rows [a, b, c, d], where b is a's nearest neighbour and d is c's.

    They are sorted by the cosine similarity of the offsets b - a and d - c, highest first.
    """
    # Prefer words to numbers, punctuation and single characters.
    word_rows = [
        row for row, text in enumerate(map(str, captions)) if len(text) > 1 and text[0].isalpha()
    ]
    rows = np.array(word_rows if len(word_rows) > 3 else range(len(captions)))[:_MAX_SEARCH_WORDS]
    unit_vectors = normalize_l2(vectors.matrix[rows])
    inverse_norms = np.ones(len(rows), np.float32)
    # Column 0 of the search result is the word itself.
    nearest = find_nearest_rows(unit_vectors, inverse_norms, unit_vectors, 2)[0][:, 1]
    offsets = normalize_l2(unit_vectors[nearest] - unit_vectors)
    # Score each pair of words once, and skip pairs that have the same nearest neighbour.
    offset_cosines = np.triu(offsets @ offsets.T, 1) * (nearest[:, None] != nearest)
    best_pairs = np.argsort(-offset_cosines, axis=None, kind="stable")[:_MAX_CANDIDATES]
    first, second = np.divmod(best_pairs, len(rows))
    return rows[np.column_stack([first, nearest[first], second, nearest[second]])].tolist()
