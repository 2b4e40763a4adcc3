"""Drawing of 2-D scatter plots of words side by side, each with a title, labels and notes.

All lengths are in typographic points.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from rich.console import Console
from rich.text import Text

from wordvane.errors import WordvaneWarning
from wordvane.search.top_k import Array
from wordvane.storage.embedding_data import Key
from wordvane.visualization.label_placement import compute_leader_line_ends, place_labels
from wordvane.visualization.style import (
    COLOR_PALETTE,
    GRID_COLOR,
    TEXT_COLOR,
    FontSelector,
    StandaloneFigure,
)

_POINTS_PER_INCH = 72
# The width of one Latin letter. A Han character is twice as wide.
_TITLE_CHARACTER_WIDTH = 6.2
_NOTE_CHARACTER_WIDTH = 5.2
_AXES_MARGIN = 36
_TITLE_HEIGHT = 30
_NOTE_FONT_SIZE = 9
_NOTE_LINE_HEIGHT = 13
_MAX_NOTE_LENGTH = 300
# The total width and height around the outermost points that is reserved for their labels.
_LABEL_PADDING = [110, 50]
# A translucent background dims any arrow that passes under a label.
_LABEL_BACKGROUND_STYLE = {"color": "white", "alpha": 0.8, "pad": 0, "linewidth": 0}
_ARROW_STYLE = {"arrowstyle": "-|>", "shrinkA": 4, "shrinkB": 4, "linewidth": 1}
PROJECTION_DISPLAY_NAMES = {"tsne": "t-SNE", "pca": "PCA", "raw": "raw coordinates"}


class Note(NamedTuple):
    """A line of caption text under a scatter plot."""

    text: str
    color: str


@dataclass(frozen=True)
class Panel:
    """One 2-D scatter plot of words, as a subplot of a figure.

    `words`, `labels`, `points` and `colors` have an entry for each point.
    """

    title: str
    words: list[Key]
    labels: list[Key]
    points: Array
    colors: list[str]
    highlight_count: int  # The first points get larger dots and labels.
    arrows: list[tuple[int, int]]  # Each arrow has the indices of its tail and its head.
    has_axes: bool
    notes: Sequence[Note] = ()
    arrow_color: str = COLOR_PALETTE[1]
    highlight_font_scale: float = 1.5


def draw_panels(panels: list[Panel], has_unit_circle: bool) -> Figure:
    """Draw scatter plots in a row, in a figure whose size grows with the number of points."""
    point_count = max(len(panel.labels) for panel in panels)
    font_size = float(np.interp(point_count, [30, 300, 2_000], [11, 8, 6.5]))
    plot_height = max(330, 4.6 * font_size * np.sqrt(point_count))
    plot_width = plot_height * (1 if panels[0].has_axes else 1.3)
    plot_size = np.array([plot_width, plot_height])
    margin = _AXES_MARGIN if any(panel.has_axes for panel in panels) else 8
    fonts = FontSelector(
        [
            *(panel.title for panel in panels),
            *(label for panel in panels for label in panel.labels),
            *(note.text for panel in panels for note in panel.notes),
        ]
    )
    note_lines = [_wrap_notes(panel.notes, plot_width, fonts) for panel in panels]
    notes_height = _NOTE_LINE_HEIGHT * max(map(len, note_lines))
    width = len(panels) * (plot_width + 2 * margin)
    height = plot_height + margin + _TITLE_HEIGHT + notes_height
    figure = StandaloneFigure((width / _POINTS_PER_INCH, height / _POINTS_PER_INCH))
    for index, (panel, lines) in enumerate(zip(panels, note_lines, strict=True)):
        left = index / len(panels) + margin / width
        bottom = (margin + notes_height) / height
        axes = figure.add_axes((left, bottom, plot_width / width, plot_height / height))
        title = Text(fonts.format_label(panel.title, _MAX_NOTE_LENGTH))
        title.truncate(int(plot_width / _TITLE_CHARACTER_WIDTH), overflow="ellipsis")
        axes.set_title(
            title.plain, loc="left", color=TEXT_COLOR, fontsize=11, **fonts.text_properties
        )
        for line_number, (text, color) in enumerate(lines, 1):
            baseline = (notes_height - line_number * _NOTE_LINE_HEIGHT + 6) / height
            figure.text(
                left, baseline, text, color=color, size=_NOTE_FONT_SIZE, **fonts.text_properties
            )
        if panel.labels:
            _configure_axes(axes, panel, plot_size, has_unit_circle)
            _draw_panel_content(axes, panel, plot_size, font_size, fonts)
        else:
            axes.set(xticks=[], yticks=[])
        axes.spines[:].set(color=GRID_COLOR, linewidth=0.6)
    return figure


def _wrap_notes(notes: Sequence[Note], width: float, fonts: FontSelector) -> list[Note]:
    """Wrap a plot's captions into lines that fit in `width` typographic points."""
    line_length = int(width / _NOTE_CHARACTER_WIDTH)
    return [
        Note(line.plain.rstrip(), color)
        for text, color in notes
        for line in Text(fonts.format_label(text, _MAX_NOTE_LENGTH)).wrap(Console(), line_length)
    ]


def _configure_axes(axes: Axes, panel: Panel, plot_size: Array, has_unit_circle: bool) -> None:
    """Set the axis limits to contain all points. Visible axes get the same scale in x and y."""
    extent = np.array([[-1, -1], [1, 1]]) if has_unit_circle else panel.points
    low = extent.min(axis=0)
    high = extent.max(axis=0)
    data_range = np.maximum(high - low, 1e-3 * (high - low).max() or 1)
    units_per_point = data_range / (plot_size - _LABEL_PADDING)
    half_range = (units_per_point.max() if panel.has_axes else units_per_point) * plot_size / 2
    center = (low + high) / 2
    x_limits, y_limits = zip(center - half_range, center + half_range, strict=True)
    axes.set(xlim=x_limits, ylim=y_limits)
    axes.tick_params(color=GRID_COLOR, labelsize=8)
    if not panel.has_axes:
        axes.set(xticks=[], yticks=[])
    if has_unit_circle:
        axes.add_patch(Circle((0, 0), 1, fill=False, color=GRID_COLOR, linewidth=0.6))


def _draw_panel_content(
    axes: Axes, panel: Panel, plot_size: Array, font_size: float, fonts: FontSelector
) -> None:
    """Draw the dots, arrows, labels and leader lines of one scatter plot."""
    origin, far_corner = np.array([axes.get_xlim(), axes.get_ylim()]).T
    scale = plot_size / (far_corner - origin)
    positions = (panel.points - origin) * scale
    dot_radius = font_size / 5
    colors = np.array(panel.colors)
    is_highlighted = np.arange(len(positions)) < panel.highlight_count
    dot_areas = (2 * dot_radius * np.where(is_highlighted, 1.5, 1)) ** 2
    axes.scatter(panel.points[:, 0], panel.points[:, 1], dot_areas, colors, linewidths=0, zorder=3)

    # Sample 60 points along each arrow as obstacles for label placement, so that labels avoid it.
    arrow_points = [np.zeros((0, 2))]
    for tail, head in panel.arrows:
        style = _ARROW_STYLE | {"color": panel.arrow_color}
        axes.annotate("", tuple(panel.points[head]), tuple(panel.points[tail]), arrowprops=style)
        arrow_points.append(np.linspace(positions[tail], positions[head], 60))

    font_sizes = font_size * np.where(is_highlighted, panel.highlight_font_scale, 1)
    text_style = {
        "ha": "center",
        "va": "center",
        "bbox": _LABEL_BACKGROUND_STYLE,
        **fonts.text_properties,
    }
    texts = [
        axes.text(0, 0, fonts.format_label(label), color=color, fontsize=size, **text_style)
        for label, color, size in zip(panel.labels, colors, font_sizes, strict=True)
    ]
    pixel_sizes = np.array([text.get_window_extent().size for text in texts])
    # The padding allows for font hinting, which changes a text's size with the resolution.
    label_sizes = pixel_sizes * _POINTS_PER_INCH / axes.figure.dpi * [1.04, 1] + [
        font_size / 4,
        font_size / 10,
    ]
    centers = place_labels(
        positions, label_sizes, plot_size, dot_radius, np.concatenate(arrow_points)
    )
    line_ends, needs_line = compute_leader_line_ends(
        positions, centers, label_sizes / 2, dot_radius
    )
    leader_lines = np.stack([positions, line_ends], axis=1)[needs_line] / scale + origin
    axes.add_collection(
        LineCollection(
            list(leader_lines), colors=colors[needs_line].tolist(), linewidths=0.4, alpha=0.6
        )
    )
    for text, center in zip(texts, centers / scale + origin, strict=True):
        if np.isnan(center[0]):
            text.remove()
        else:
            text.set_position(center)
    if unlabeled_count := int(np.isnan(centers[:, 0]).sum()):
        warnings.warn(
            f"{unlabeled_count:,} of {len(texts):,} points are too crowded for a label. "
            "Draw fewer words.",
            WordvaneWarning,
            stacklevel=4,
        )
