"""Two-dimensional scatter plots of words (maps), with a label for each word."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from matplotlib.figure import Figure

from wordvane.errors import OptionError, QueryError
from wordvane.io.streams import PathLike
from wordvane.options.conflicts import make_exclusion_error, reject_unused_options
from wordvane.options.declarations import PROJECTION_METHODS
from wordvane.options.value_types import make_choice_type, make_integer_type
from wordvane.reporting.key_labels import LabelIndex, LabelSource, to_label_mapping
from wordvane.reporting.summaries import format_count
from wordvane.runtime.option_syntax import format_option
from wordvane.search.query_types import to_term_list
from wordvane.search.top_k import normalize_l2
from wordvane.storage.embedding_data import Key
from wordvane.vectors.queries import Vectors
from wordvane.visualization.model_selection import (
    MAX_MAP_WORDS,
    NamedModels,
    has_vector,
    load_named_vectors,
    resolve_keys_per_model,
    validate_word_count,
)
from wordvane.visualization.panels import PROJECTION_DISPLAY_NAMES, Note, Panel, draw_panels
from wordvane.visualization.projection import align_points, assign_clusters, project_to_2d
from wordvane.visualization.style import (
    COLOR_PALETTE,
    TEXT_COLOR,
    get_palette_color,
    save_figure,
    validate_figure_path,
)
from wordvane.visualization.trajectories import build_trajectory_panel


def plot(
    models: NamedModels,
    words: Iterable[Key] = (),
    *,
    top: int = 300,
    neighbours: int = 0,
    arrows: Sequence[tuple[Key, Key]] = (),
    path: bool = False,
    method: str = "auto",
    unit_circle: bool = False,
    labels: LabelSource | None = None,
    seed: int = 1,
    output: PathLike | None = None,
) -> Figure:
    """Draw a 2-D scatter plot (a map) in which similar words lie close together.

    Args:
        models: A `Model`, `Vectors` or path. A list of them, or a mapping from names to them, is
            drawn side by side.
        words: The words to draw. By default, the `top` most frequent words are drawn.
        top: The number of words to draw if `words` and `arrows` are empty.
        neighbours: The number of neighbours to draw for each of `words`.
        arrows: Pairs of words to connect with an arrow.
        path: Whether to treat `models` as consecutive periods, and draw each word's path through
            them in one aligned map.
        method: "tsne", "pca" or "raw". "auto" is "raw" at dim 2, "pca" with `arrows` or `path`
            because t-SNE does not preserve directions, and otherwise "tsne".
        unit_circle: Whether to scale every point to length 1.
        labels: A mapping from words to the titles to draw instead, or a file for `read_labels`.
        seed: The random seed of t-SNE and of the clusters.
        output: A .png, .svg or .pdf file to save the figure to.

    Returns:
        The Matplotlib figure.

    Raises:
        OptionError: An option is invalid, or the map would have over 10,000 words.
        UnknownWordError: No model has one of `words`.

    Example:
        wordvane.plot(model, ["file", "error"], neighbours=5, output="map.png")
    """
    make_choice_type(*PROJECTION_METHODS).validate_value("method", method)
    make_integer_type(1, MAX_MAP_WORDS).validate_value("top", top)
    make_integer_type(0, MAX_MAP_WORDS).validate_value("neighbours", neighbours)
    make_integer_type(0, 2**63 - 1).validate_value("seed", seed)
    if any(isinstance(pair, str) or len(pair) != 2 for pair in arrows):
        raise OptionError(
            f"{format_option('arrows', arrows)} must list pairs, such as [('man', 'king')]."
        )
    if path and arrows:
        raise make_exclusion_error(path=True, arrows=arrows[0])
    if path and unit_circle:
        raise make_exclusion_error(path=True, unit_circle=True)
    query_words = [*to_term_list(words, True), *(word for pair in arrows for word in pair)]
    if neighbours and not query_words:
        reject_unused_options({"neighbours": neighbours}, "without words", "name some words")
    vectors_by_name = load_named_vectors(models)
    labels = None if labels is None else to_label_mapping(labels)
    validate_figure_path(output, vectors_by_name.values(), getattr(labels, "input_paths", ()))
    labels_by_name = {
        name: LabelIndex.from_labels(vectors, labels) for name, vectors in vectors_by_name.items()
    }
    if path:
        panel = build_trajectory_panel(
            vectors_by_name, labels_by_name, query_words, neighbours, method, seed
        )
        return save_figure(draw_panels([panel], has_unit_circle=False), output)

    query_words = list(dict.fromkeys(query_words)) or _find_shared_words(
        list(vectors_by_name.values()), top
    )
    keys_by_model = resolve_keys_per_model(vectors_by_name, query_words)
    if neighbours:
        colors = {word: get_palette_color(index) for index, word in enumerate(query_words)}
    else:
        max_cluster_count = 1 if arrows else len(COLOR_PALETTE)
        colors = _assign_cluster_colors(vectors_by_name, keys_by_model, max_cluster_count, seed)
    panels: list[Panel] = []
    for name, vectors in vectors_by_name.items():
        key_by_word = keys_by_model[name]
        query_word_by_key = _map_neighbours_to_query_words(vectors, key_by_word, neighbours)
        keys = list(query_word_by_key)
        validate_word_count(len(keys))
        default_method = "raw" if vectors.dim == 2 else "pca" if arrows else "tsne"
        projection = default_method if method == "auto" else method
        points = project_to_2d(vectors[keys], projection, seed) if keys else np.zeros((0, 2))
        title_parts = name, format_count(len(keys), "word"), PROJECTION_DISPLAY_NAMES[projection]
        panel = Panel(
            title=" · ".join(filter(None, title_parts)),
            words=keys,
            labels=list(map(labels_by_name[name].get_display_label, keys)),
            points=normalize_l2(points) if unit_circle else points,
            colors=[colors[word] for word in query_word_by_key.values()],
            highlight_count=len(set(key_by_word.values())) if neighbours else 0,
            arrows=[
                (keys.index(key_by_word[tail]), keys.index(key_by_word[head]))
                for tail, head in arrows
                if tail in key_by_word and head in key_by_word
            ],
            has_axes=projection == "raw" or unit_circle,
            notes=_build_vocabulary_notes(name, vectors_by_name, labels_by_name, query_words),
        )
        panels.append(_align_panel(panel, panels[0]) if panels else panel)
    return save_figure(draw_panels(panels, unit_circle), output)


def _assign_cluster_colors(
    vectors_by_name: dict[str, Vectors],
    keys_by_model: dict[str, dict[Key, Key]],
    max_cluster_count: int,
    seed: int,
) -> dict[Key, str]:
    """Color the words by their k-means cluster in the first model that has any of them.

    Words that this model lacks get the text color.
    """
    name = next(name for name in vectors_by_name if keys_by_model[name])
    key_by_word = keys_by_model[name]
    cluster_count = min(max_cluster_count, max(1, round(np.sqrt(len(key_by_word) / 2))))
    clusters = assign_clusters(
        vectors_by_name[name][list(key_by_word.values())], cluster_count, seed
    )
    colors = {word: TEXT_COLOR for words in keys_by_model.values() for word in words}
    return colors | dict(zip(key_by_word, map(get_palette_color, clusters.tolist()), strict=True))


def _build_vocabulary_notes(
    name: str,
    vectors_by_name: dict[str, Vectors],
    labels_by_name: dict[str, LabelIndex],
    words: list[Key],
) -> list[Note]:
    """Return notes that list the words which the model `name` lacks, or which only it has."""
    if len(vectors_by_name) == 1:
        return []
    labels_by_heading: dict[str, list[str]] = {}
    for word in words:
        models_with_word = [other for other, vectors in vectors_by_name.items() if word in vectors]
        if models_with_word == [name]:
            heading = "Only in this model"
        elif name in models_with_word:
            continue
        elif has_vector(vectors_by_name[name], word):
            heading = "Not in this model, and placed by spelling"
        else:
            heading = "Not in this model"
        label = (
            labels_by_name[models_with_word[0]].get_display_label(word)
            if models_with_word
            else word
        )
        labels_by_heading.setdefault(heading, []).append(str(label))
    return [
        Note(f"{heading}: {', '.join(labels)}", TEXT_COLOR)
        for heading, labels in labels_by_heading.items()
    ]


def _align_panel(panel: Panel, reference: Panel) -> Panel:
    """Rotate the points of the subplot `panel` to match those of the same words in `reference`.

    The orientation of a t-SNE or PCA projection is arbitrary.
    """
    reference_indices = {word: index for index, word in enumerate(reference.words)}
    shared_indices = [index for index, word in enumerate(panel.words) if word in reference_indices]
    if panel.has_axes or not shared_indices:
        return panel
    targets = reference.points[[reference_indices[panel.words[index]] for index in shared_indices]]
    return replace(panel, points=align_points(panel.points, panel.points[shared_indices], targets))


def _find_shared_words(models: list[Vectors], max_count: int) -> list[Key]:
    shared_words = (word for word in models[0] if all(word in vectors for vectors in models))
    words = list(islice(shared_words, max_count))
    if not words:
        raise QueryError("The models have no word in common. Draw them one at a time.")
    return words


def _map_neighbours_to_query_words(
    vectors: Vectors, key_by_word: dict[Key, Key], neighbour_count: int
) -> dict[Key, Key]:
    """Map each query word's key, and each of its neighbours, to the most similar query word."""
    query_word_by_key = {key: word for word, key in key_by_word.items()}
    if not neighbour_count:
        return query_word_by_key
    rankings = vectors.most_similar_batch(query_word_by_key, neighbour_count)
    matches = [
        (cosine, key, word)
        for word, ranking in zip(query_word_by_key.values(), rankings, strict=True)
        for key, cosine in ranking
    ]
    for _, key, word in sorted(matches, key=lambda match: -match[0]):
        query_word_by_key.setdefault(key, word)
    return query_word_by_key
