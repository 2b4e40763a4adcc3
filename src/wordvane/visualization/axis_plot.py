"""A dot plot of words on an axis between opposite words."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.figure import Figure

from wordvane.analysis.model_groups import ModelGroupSource, load_model_group
from wordvane.analysis.semantic_axis import Poles, project_groups_on_axis
from wordvane.errors import OptionError
from wordvane.io.streams import PathLike
from wordvane.runtime.option_syntax import format_option
from wordvane.search.query_types import to_term_list
from wordvane.storage.embedding_data import Key
from wordvane.visualization.style import (
    GRID_COLOR,
    TEXT_COLOR,
    FontSelector,
    StandaloneFigure,
    get_palette_color,
    save_figure,
    validate_figure_path,
)

_MAX_AXIS_WORDS = 200
_MAX_POLE_LABEL_LENGTH = 32


def plot_axis(
    models: ModelGroupSource | Mapping[str, ModelGroupSource],
    poles: Poles,
    words: Iterable[Key],
    *,
    output: PathLike | None = None,
) -> Figure:
    """Draw words' scores on the direction between opposite words, as dots with 95% intervals.

    Args:
        models: A model, a list of models of one corpus, or a mapping from names to such lists,
            each of which gets its own colour.
        poles: Pairs of a positive word and a negative word, which define the axis.
        words: The words to draw, at most 200.
        output: A .png, .svg or .pdf file to save the figure to.

    Returns:
        The Matplotlib figure.

    Raises:
        OptionError: There are no words or too many, or `output` has another extension.
        UnknownWordError: A model lacks a word of `poles`, or no list has one of `words`.

    Example:
        wordvane.plot_axis(model, [("read", "write")], ["file", "data"], output="axis.png")
    """
    models_by_name = models if isinstance(models, Mapping) else {"": models}
    groups = {str(name): load_model_group(group) for name, group in models_by_name.items()}
    keys = to_term_list(words, True)
    pole_pairs = to_term_list(poles)
    if not 1 <= len(keys) <= _MAX_AXIS_WORDS:
        raise OptionError(
            f"{format_option('words')} needs 1 to {_MAX_AXIS_WORDS} words, not {len(keys):,}."
        )
    validate_figure_path(output, [vectors for group in groups.values() for vectors in group])
    group_placings = list(project_groups_on_axis(groups, pole_pairs, keys).values())
    mean_scores = [
        np.mean([placing.score for placing in placings if placing])
        for placings in zip(*group_placings, strict=True)
    ]
    order = np.argsort(mean_scores)
    positive_pole, negative_pole = (
        ", ".join(str(pair[end]) for pair in pole_pairs) for end in (0, 1)
    )
    fonts = FontSelector([*keys, negative_pole, positive_pole, *groups])
    height = 1.2 + len(keys) * (0.2 + 0.08 * len(groups))
    figure = StandaloneFigure((6.4, height), layout="constrained")
    axes = figure.add_subplot()

    legend_handles = []
    for group_index, placings in enumerate(group_placings):
        color = get_palette_color(group_index)
        # Each corpus's dots get their own small vertical offset, so that they do not overlap.
        y_offset = 0.6 * ((group_index + 0.5) / len(groups) - 0.5)
        placing_by_y = {
            line - y_offset: placing
            for line, index in enumerate(order)
            if (placing := placings[index])
        }
        scores = [placing.score for placing in placing_by_y.values()]
        legend_handles.append(axes.scatter(scores, list(placing_by_y), 22, color, zorder=3))
        intervals = [
            (y, placing.low, placing.high)
            for y, placing in placing_by_y.items()
            if placing.low is not None
        ]
        if intervals:
            heights, lows, highs = np.array(intervals).T
            axes.hlines(heights, lows, highs, color, linewidth=1.2)

    x_label = "cosine with the axis"
    if any(len(group) > 1 for group in groups.values()):
        x_label += ", with 95% intervals"
    x_limit = max(map(abs, axes.get_xlim()))
    axes.set(xlim=(-x_limit, x_limit), ylim=(-0.6, len(keys) - 0.4), xlabel=x_label)
    word_labels = [fonts.format_label(keys[index]) for index in order]
    axes.set_yticks(range(len(keys)), word_labels, **fonts.text_properties)
    axes.axvline(0, color=GRID_COLOR, linewidth=0.8)
    axes.grid(axis="y", color=GRID_COLOR, alpha=0.3, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    title_style = {"color": TEXT_COLOR, "fontsize": 10, **fonts.text_properties}
    axes.set_title(
        f"← {fonts.format_label(negative_pole, _MAX_POLE_LABEL_LENGTH)}", loc="left", **title_style
    )
    axes.set_title(
        f"{fonts.format_label(positive_pole, _MAX_POLE_LABEL_LENGTH)} →", loc="right", **title_style
    )
    if any(groups):
        names = list(map(fonts.format_label, groups))
        legend = figure.legend(
            legend_handles, names, loc="outside lower center", ncols=3, edgecolor="none"
        )
        for text in legend.get_texts():
            text.set(**fonts.text_properties)
    return save_figure(figure, output)
