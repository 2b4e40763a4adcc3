"""A 2-D scatter plot of how words move through the models of consecutive time periods."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wordvane.analysis.alignment import align
from wordvane.analysis.model_groups import find_shared_rows
from wordvane.errors import OptionError
from wordvane.reporting.key_labels import LabelIndex
from wordvane.runtime.option_syntax import format_option
from wordvane.search.top_k import Array, compute_cosine, normalize_l2
from wordvane.storage.embedding_data import Key
from wordvane.vectors.queries import Vectors
from wordvane.visualization.model_selection import raise_unknown_word_error, validate_word_count
from wordvane.visualization.panels import PROJECTION_DISPLAY_NAMES, Note, Panel
from wordvane.visualization.projection import project_to_2d
from wordvane.visualization.style import COLOR_PALETTE, TEXT_COLOR, get_palette_color

_DEFAULT_NEIGHBOUR_COUNT = 6
# A word's movement is compared with that of this many words of similar frequency.
_BASELINE_WORD_COUNT = 200
_SHARED_NEIGHBOUR_COLOR = COLOR_PALETTE[-1]
_SHARED_NEIGHBOUR_NOTE = "Grey: a neighbour in several periods, at the mean of its positions."


class _PlotPoint(NamedTuple):
    label: Key
    vector: Array
    color: str


def build_trajectory_panel(
    vectors_by_name: dict[str, Vectors],
    labels_by_name: dict[str, LabelIndex],
    words: list[Key],
    neighbour_count: int,
    method: str,
    seed: int,
) -> Panel:
    """Return a scatter plot of each word and its neighbours in every period that has the word.

    `vectors_by_name` has one model per time period. All are aligned with the last one.
    """
    if len(vectors_by_name) < 2 or not words:
        raise OptionError(
            f"{format_option('path', True)} needs at least one word and two different models in "
            f"chronological order. Words: {len(words)}; models: {len(vectors_by_name)}."
        )
    *earlier_models, last_model = vectors_by_name.values()
    aligned_models = [*(align(vectors, last_model) for vectors in earlier_models), last_model]
    periods = dict(zip(vectors_by_name, aligned_models, strict=True))
    word_points: list[_PlotPoint] = []
    # Maps each neighbouring word to its plotted point in each time period (by model name) in which
    # it is among a query word's nearest neighbours.
    neighbour_points: dict[Key, dict[str, _PlotPoint]] = {}
    arrows: list[tuple[int, int]] = []
    notes = []
    for word in dict.fromkeys(words):
        # Plot the word only for the time periods whose vocabulary contains it. A vector composed
        # from character n-grams would wrongly suggest that the word occurred in that period's
        # corpus.
        periods_with_word = [name for name, vectors in periods.items() if word in vectors]
        if not periods_with_word:
            raise_unknown_word_error(vectors_by_name, word)
        word_label = labels_by_name[periods_with_word[0]].get_display_label(word)
        arrows += pairwise(range(len(word_points), len(word_points) + len(periods_with_word)))
        for index, (name, vectors) in enumerate(periods.items()):
            color = get_palette_color(index)
            point_label = f"{word_label} ({name})"
            if name not in periods_with_word:
                notes.append(Note(f"{point_label}: not in this model", color))
                continue
            word_points.append(_PlotPoint(point_label, normalize_l2(vectors[word]), color))
            ranking = vectors.most_similar([word], topn=neighbour_count or _DEFAULT_NEIGHBOUR_COUNT)
            labels = {key: labels_by_name[name].get_display_label(key) for key, _ in ranking}
            notes.append(Note(f"{point_label}: {', '.join(map(str, labels.values()))}", color))
            for key, label in labels.items():
                if vectors.row(key) not in map(vectors.find, words):
                    point = _PlotPoint(label, normalize_l2(vectors[key]), color)
                    neighbour_points.setdefault(key, {})[name] = point
        for earlier, later in pairwise(periods_with_word):
            distance = _describe_distance(word, periods[earlier], periods[later])
            notes.append(Note(f"{word_label}, {distance}", TEXT_COLOR))
    if any(len(by_period) > 1 for by_period in neighbour_points.values()):
        notes.append(Note(_SHARED_NEIGHBOUR_NOTE, _SHARED_NEIGHBOUR_COLOR))
    points = word_points + [
        _merge_points(list(by_period.values())) for by_period in neighbour_points.values()
    ]
    validate_word_count(len(points))
    projection = "pca" if method == "auto" else method
    point_labels = [point.label for point in points]
    return Panel(
        title=f"{' → '.join(periods)} · aligned · {PROJECTION_DISPLAY_NAMES[projection]}",
        words=point_labels,
        labels=point_labels,
        points=project_to_2d(np.array([point.vector for point in points]), projection, seed),
        colors=[point.color for point in points],
        highlight_count=len(word_points),
        arrows=arrows,
        has_axes=projection == "raw",
        notes=notes,
        arrow_color=TEXT_COLOR,
        highlight_font_scale=1.2,
    )


def _describe_distance(word: Key, earlier: Vectors, later: Vectors) -> str:
    """Describe the word's cosine distance between two models, and that of equally common words.

    The baseline is needed because every word moves between two models, and the plot has no scale.
    """
    shared_rows = find_shared_rows([earlier, later])
    rank_differences = np.abs(shared_rows[0] - earlier.row(word))
    earlier_rows, later_rows = shared_rows[
        :, np.argsort(rank_differences, kind="stable")[:_BASELINE_WORD_COUNT]
    ]
    cosines = (
        normalize_l2(earlier.matrix[earlier_rows]) * normalize_l2(later.matrix[later_rows])
    ).sum(axis=1)
    distance = 1 - compute_cosine(earlier[word], later[word])
    return f"distance {distance:.2f}; words as frequent move {1 - np.median(cosines):.2f}"


def _merge_points(points: list[_PlotPoint]) -> _PlotPoint:
    """Merge a word's points from several time periods into one grey point at their mean."""
    if len(points) == 1:
        return points[0]
    mean_vector = np.mean([point.vector for point in points], axis=0)
    return _PlotPoint(points[0].label, mean_vector, _SHARED_NEIGHBOUR_COLOR)
