"""Conversion of a model to the JSON data that is embedded in the explorer's page.

The page contains two sets of words. The *mapped* words are the most frequent ones, and are always
drawn. The *extra* words are their less frequent neighbours. Those can be searched and selected too,
but are drawn only while they are selected or in the list of neighbours.
"""

import base64
from typing import Any

import numpy as np

from wordvane.reporting.key_labels import LabelIndex
from wordvane.reporting.summaries import describe_model, escape_control_characters
from wordvane.runtime.progress import track_step
from wordvane.search.neighbours import find_neighbours
from wordvane.search.top_k import Array, find_nearest_rows, normalize_l2
from wordvane.storage.embedding_data import Key
from wordvane.tokenization.character_classes import EMOJI_VARIATION_SELECTOR
from wordvane.tokenization.key_resolver import KeyResolver
from wordvane.vectors.queries import Vectors
from wordvane.visualization.explorer.example_analogy import find_example_analogy
from wordvane.visualization.projection import (
    assign_clusters,
    project_onto_principal_components,
    project_to_2d,
)

_NEIGHBOUR_COUNT = 10
# Each cluster has one hue, as an angle in the OKLCH colour space.
_CLUSTER_HUES = 255, 50, 145, 15, 300, 85, 340, 195, 115, 225
# These limits keep a page of 10,000 mapped words under 8 MB.
_MAX_BYTES_PER_VECTOR = 300
_EXTRA_WORDS_PER_MAPPED_WORD = 2
_MIN_EXTRA_WORD_LIMIT = 20_000
# A test case for each string normalization in word_lookup.js: a query, and a vocabulary key that it
# matches only after that normalization. The HTML page enables a normalization if the model's
# KeyResolver passes its test case.
_NORMALIZER_PROBES = {
    "composeUnicode": ("e\u0301", "é"),
    "stripVariationSelectors": ("❤" + EMOJI_VARIATION_SELECTOR, "❤"),
    "foldCompatibilityForms": ("ａ’ａ", "a'a"),
    "joinWithUnderscores": ("a b", "a_b"),
    "convertToLowercase": ("A", "a"),
    "replaceUnderscores": ("a_b", "a b"),
}


def build_page_data(
    vectors: Vectors, titles: LabelIndex, mapped_count: int, seed: int
) -> dict[str, Any]:
    """Return the data that model.js reads, for a map of the first `mapped_count` words."""
    if "documents" in vectors.about:
        key_kind = "documents"
    else:
        key_kind = "items" if vectors.key_resolver.has_item_keys else "words"
    with track_step(f"finding the neighbours of {mapped_count:,} {key_kind}"):
        rows, neighbours, cosines, is_exact = _build_neighbour_lists(vectors, mapped_count)
    words = [vectors.words[row] for row in rows]
    matrix = vectors.matrix[rows]
    with track_step("laying out the map"):
        points, clusters, projected_count = _compute_map_layout(matrix, mapped_count, seed)
    has_analogies = key_kind != "documents" and mapped_count > 3
    captions = [titles.get_display_label(word) for word in words[:mapped_count]]
    word_titles = [titles.labels_by_key.get(word, "") for word in words] if titles else []
    return {
        "keyKind": key_kind,
        "vocabularySize": len(vectors),
        "mappedCount": mapped_count,
        "words": list(map(escape_control_characters, words)),
        "titles": list(map(escape_control_characters, word_titles)),
        **_build_key_lookup_data(vectors.key_resolver, words),
        "points": _encode_array(points, "<f4"),
        "projectedCount": projected_count,
        "clusters": _encode_array(clusters, "u1"),
        "clusterHues": _CLUSTER_HUES,
        "neighbours": _encode_array(neighbours, "<u2" if len(rows) <= 2**16 else "<u4"),
        "cosineThousandths": _encode_array((cosines.astype(np.float64) * 1000).round(), "<i2"),
        "hasExactNeighbours": _encode_array(is_exact, "u1"),
        "vectors": _quantize_vectors(matrix[:mapped_count]) if has_analogies else None,
        "exampleAnalogy": find_example_analogy(vectors, captions) if has_analogies else [],
        "modelSummary": [
            [heading, escape_control_characters(text)]
            for heading, text in describe_model(vectors.data)
        ],
        **_build_loss_data(vectors.about),
    }


def _build_neighbour_lists(
    vectors: Vectors, mapped_count: int
) -> tuple[Array, Array, Array, Array]:
    """Select the page's words, and find each one's nearest neighbours among them.

    Returns:
        The model rows of the page's words; each word's neighbours, as indices into those rows;
        their cosine similarities; and whether each word's neighbours are known to be the nearest
        in the whole vocabulary.
    """
    all_rows = np.arange(len(vectors))
    topn = min(_NEIGHBOUR_COUNT, len(vectors) - 1)
    if len(vectors) <= (1 + _EXTRA_WORDS_PER_MAPPED_WORD) * mapped_count:
        neighbour_rows, cosines = find_neighbours(vectors, all_rows, topn, None)
        return all_rows, neighbour_rows, cosines, np.ones(len(vectors), bool)

    neighbour_rows, cosines = find_neighbours(vectors, all_rows[:mapped_count], topn, None)
    # Collect the neighbours that are not among the `mapped_count` plotted words. The transpose
    # lists every word's nearest neighbour first, then every second nearest, and so on. Truncating
    # to `max_extra_count` therefore drops the lowest-ranked neighbours.
    unmapped_rows = neighbour_rows.T[mapped_count <= neighbour_rows.T]
    max_extra_count = max(_MIN_EXTRA_WORD_LIMIT, _EXTRA_WORDS_PER_MAPPED_WORD * mapped_count)
    extra_rows = list(dict.fromkeys(unmapped_rows.tolist()))[:max_extra_count]
    page_rows = np.array([*range(mapped_count), *sorted(extra_rows)])

    # The page includes only the words in `page_rows`. Search among those for the neighbours of the
    # words in `extra_rows`, and of any word that has a true neighbour outside `page_rows`.
    padding = 0, len(extra_rows)
    is_exact = np.pad(np.isin(neighbour_rows, page_rows).all(axis=1), padding)
    neighbour_rows = np.pad(neighbour_rows, (padding, (0, 0)))
    cosines = np.pad(cosines, (padding, (0, 0)))
    if not is_exact.all():
        neighbour_rows[~is_exact], cosines[~is_exact] = find_neighbours(
            vectors, page_rows[~is_exact], topn, page_rows
        )
    return page_rows, np.searchsorted(page_rows, neighbour_rows), cosines, is_exact


def _compute_map_layout(matrix: Array, mapped_count: int, seed: int) -> tuple[Array, Array, int]:
    """Return each word's point in [-1, 1], each word's cluster, and the number of projected words.

    Vectors of dim 2 are all used as points. Otherwise t-SNE projects the mapped words, and each
    extra word is placed at a small random offset from its anchor, the most similar mapped word.
    """
    unit_vectors = normalize_l2(matrix)
    inverse_norms = np.ones(mapped_count, np.float32)
    anchor_rows = find_nearest_rows(
        unit_vectors[:mapped_count], inverse_norms, unit_vectors[mapped_count:], 1
    )[0].ravel()
    if matrix.shape[1] == 2:
        projected_count = len(matrix)
        points = project_to_2d(matrix, "raw", seed)
    else:
        projected_count = mapped_count
        points = project_to_2d(matrix[:mapped_count], "tsne", seed)
        offset_scale = 0.15 * (np.ptp(points, axis=0).max() or 1) / np.sqrt(mapped_count)
        offsets = np.random.default_rng(seed).normal(0, offset_scale, (len(anchor_rows), 2))
        points = np.concatenate([points, points[anchor_rows] + offsets])
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    points /= np.abs(points).max() or 1
    clusters = assign_clusters(matrix[:mapped_count], len(_CLUSTER_HUES), seed)
    return points, np.concatenate([clusters, clusters[anchor_rows]]), projected_count


def _build_key_lookup_data(resolver: KeyResolver, words: list[Key]) -> dict[str, object]:
    """Return the data with which word_lookup.js maps a query to a word as `resolver` does.

    "normalizers" names the string normalizations to apply, such as Unicode composition. "aliases"
    has a [spelling, word index] pair for alternative spellings that they do not cover.
    """
    index_by_word = {word: index for index, word in enumerate(words)}
    unstyled_emoji = [
        word.removesuffix(EMOJI_VARIATION_SELECTOR)
        for word in words
        if isinstance(word, str) and word.endswith(EMOJI_VARIATION_SELECTOR)
    ]
    aliases = resolver.find_aliases(words) | resolver.resolve_variants(unstyled_emoji)
    return {
        "normalizers": [
            name
            for name, (query, key) in _NORMALIZER_PROBES.items()
            if KeyResolver([key], resolver.tokenizer, resolver.has_item_keys).resolve_word(query)
        ],
        "aliases": [
            [escape_control_characters(alias), index_by_word[key]]
            for alias, key in aliases.items()
            if key in index_by_word
        ],
    }


def _build_loss_data(metadata: dict[str, Any]) -> dict[str, object]:
    """Return the loss curve: by step if the `steps` option limited training, and else by epoch."""
    if steps := metadata.get("curve_steps"):
        losses = [(step, loss) for step, (_, loss) in zip(steps, metadata["curve"], strict=True)]
    else:
        losses = [(epoch["epoch"], epoch["loss"]) for epoch in metadata.get("history", [])]
    return {
        "lossCaptionName": "lossOverSteps" if steps else "lossOverEpochs",
        "lossCurve": [[position, f"{loss:.3f}"] for position, loss in losses if loss is not None],
    }


def _quantize_vectors(matrix: Array) -> list[str]:
    """Encode each row's direction in at most _MAX_BYTES_PER_VECTOR bytes.

    The values are int16 if that fits, and otherwise int8. PCA first shortens rows that are too
    long even for int8.
    """
    unit_vectors = normalize_l2(matrix)
    if unit_vectors.shape[1] > _MAX_BYTES_PER_VECTOR:
        unit_vectors = project_onto_principal_components(unit_vectors, _MAX_BYTES_PER_VECTOR)
    dtype = "<i2" if 2 * unit_vectors.shape[1] <= _MAX_BYTES_PER_VECTOR else "i1"
    max_magnitudes = np.abs(unit_vectors).max(axis=1, keepdims=True).clip(1e-30)
    return _encode_array((unit_vectors / max_magnitudes * np.iinfo(dtype).max).round(), dtype)


def _encode_array(values: Array, dtype: str) -> list[str]:
    """Convert `values` to `dtype`, and return [dtype name, Base64 bytes] for `decodeArray`."""
    array = values.astype(dtype)
    return [array.dtype.name, base64.b64encode(array.tobytes()).decode()]
