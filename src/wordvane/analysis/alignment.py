"""Rotation of one model's vectors into another model's vector space."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wordvane.analysis.model_groups import find_shared_rows
from wordvane.errors import FormatError, OptionError, QueryError, WordvaneWarning
from wordvane.io.streams import PathLike, read_lines
from wordvane.runtime.option_syntax import format_option, format_value
from wordvane.search.top_k import Array, normalize_l2
from wordvane.storage.embedding_data import Key
from wordvane.tokenization.key_resolver import parse_key
from wordvane.vectors.conversion import ModelSource, to_vectors
from wordvane.vectors.queries import Vectors

type WordPairs = Mapping[Key, Key] | Iterable[Sequence[Key]]

# A rotation is fitted on at most this many of the most frequent shared words (the anchors).
# The vectors of rarer words are too imprecise to improve it.
MAX_ANCHOR_COUNT = 10_000
_RECOMMENDED_ANCHORS_PER_DIM = 2.5


def solve_procrustes(source: Array, target: Array) -> Array:
    """Return the orthogonal matrix R that minimizes |source @ R - target| (Schönemann, 1966)."""
    left, _, right = np.linalg.svd((source.T @ target).astype(np.float64), full_matrices=False)
    return (left @ right).astype(np.float32)


def align(model: ModelSource, to: ModelSource, *, pairs: WordPairs | None = None) -> Vectors:
    """Rotate the vectors of `model` into the space of `to`, by orthogonal Procrustes.

    The vectors' lengths and cosine similarities do not change.

    Args:
        model: The `Model`, `Vectors` or file to rotate.
        to: The `Model`, `Vectors` or file that defines the target space.
        pairs: Pairs of a word of `model` and the corresponding word of `to`, such as its
            translation. By default, the rotation is fitted on the words that both models have.

    Returns:
        The rotated vectors, without an output layer.

    Raises:
        QueryError: The models differ in `dim`, or there are fewer than `dim` known pairs.
        OptionError: An entry of `pairs` is not a pair.

    Example:
        aligned = wordvane.align("other.wv", to=model)
        print(aligned.similarity("file", vectors["file"]))
    """
    source = to_vectors(model)
    target = to_vectors(to)
    if source.dim != target.dim:
        raise QueryError(
            f"Vectors of dim {source.dim} cannot be aligned with vectors of dim {target.dim}. "
            f"Train both models with the same {format_option('dim')}."
        )
    if pairs is None:
        target_rows, source_rows = find_shared_rows([target, source])[:, :MAX_ANCHOR_COUNT]
    else:
        source_rows, target_rows = _find_pair_rows(pairs, source, target)
    anchor_kind = "shared words" if pairs is None else "pairs of distinct, known words"
    _validate_anchor_count(
        min(len(set(source_rows)), len(set(target_rows))), source.dim, anchor_kind
    )
    rotation = solve_procrustes(
        normalize_l2(source.matrix[source_rows]), normalize_l2(target.matrix[target_rows])
    )
    data = source.data
    metadata = dict(data.metadata)
    if "documents" in metadata:
        # Rotated document vectors cannot be compared with queries that the original model embeds,
        # so that model's fingerprint is removed.
        metadata["documents"] = metadata["documents"] | {"model": "none"}
    aligned = replace(
        data,
        matrix=data.matrix @ rotation,
        subwords=data.subwords and replace(data.subwords, matrix=data.subwords.matrix @ rotation),
        metadata=metadata,
        is_derived=True,
        input_paths=[*data.input_paths, *target.data.input_paths],
    )
    return Vectors(aligned)


def _find_pair_rows(pairs: WordPairs, source: Vectors, target: Vectors) -> Array:
    """Return the source rows and the target rows of the distinct pairs that both models know."""
    entries = pairs.items() if isinstance(pairs, Mapping) else pairs
    pair_rows = []
    for pair in entries if isinstance(entries, Iterable) else [entries]:
        if isinstance(pair, str) or np.shape(pair) != (2,):
            raise OptionError(
                f"Each entry of {format_option('pairs')} must be a word of the first model and a "
                f"word of the second, not {format_value(pair)}."
            )
        source_row = source.find(parse_key(pair[0], source.has_integer_keys))
        target_row = target.find(parse_key(pair[1], target.has_integer_keys))
        pair_rows.append((source_row, target_row))
    known_rows = [rows for rows in pair_rows if None not in rows]
    if 0 < len(known_rows) < len(pair_rows):
        warnings.warn(
            f"{len(pair_rows) - len(known_rows):,} of {len(pair_rows):,} pairs were skipped, "
            "because they contain an unknown word.",
            WordvaneWarning,
            stacklevel=3,
        )
    return np.unique(np.array(known_rows, np.int64).reshape(-1, 2), axis=0).T


def _validate_anchor_count(count: int, dim: int, anchor_kind: str) -> None:
    """Raise or warn if `count` anchors, the word pairs that a rotation is fitted on, are few."""
    if count < dim:
        raise QueryError(
            f"Aligning vectors of dim {dim} needs at least {dim} {anchor_kind}, but there are "
            f"{count:,}. Pass more {format_option('pairs')}, each with the first model's word "
            f"first, or train with a lower {format_option('dim')}."
        )
    if count < _RECOMMENDED_ANCHORS_PER_DIM * dim:
        warnings.warn(
            f"{count:,} {anchor_kind} are few for aligning vectors of dim {dim}. The rotation will "
            "overfit them, and align other words less accurately.",
            WordvaneWarning,
            stacklevel=3,
        )


def read_anchor_pairs(path: PathLike) -> list[list[str]]:
    """Read two words from each line, separated by a tab, a comma, a semicolon or spaces."""
    # Imported here because it loads PyArrow.
    from wordvane.readers.tables.delimited import parse_delimited_lines

    lines = {
        number: line for number, line in enumerate(read_lines(path, FormatError), 1) if line.strip()
    }
    # A vertical bar is not a separator, because it occurs in tagged words such as house|NOUN.
    _, rows = parse_delimited_lines(list(lines.values()), str(path), "\t,;")
    pairs = [list(filter(None, cells)) for cells in rows]
    for (number, line), pair in zip(lines.items(), pairs, strict=True):
        if len(pair) != 2:
            raise FormatError(
                f"{path}, line {number}: expected two words, not {format_value(line)}."
            )
    return pairs
