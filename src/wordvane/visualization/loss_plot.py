"""A plot of the loss during training."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wordvane.errors import QueryError
from wordvane.io.streams import PathLike
from wordvane.visualization.model_selection import NamedModels, load_named_vectors
from wordvane.visualization.style import (
    GRID_COLOR,
    FontSelector,
    StandaloneFigure,
    get_palette_color,
    save_figure,
    validate_figure_path,
)


def plot_loss(models: NamedModels, *, output: PathLike | None = None) -> Figure:
    """Draw the mean loss per example during training, and the held-out loss if it was measured.

    The x axis counts steps if the option `steps` limited every run, and otherwise epochs.

    Args:
        models: A `Model`, `Vectors` or path, a list of them, or a mapping from names to them.
        output: A .png, .svg or .pdf file to save the figure to.

    Returns:
        The Matplotlib figure.

    Raises:
        QueryError: A model has no recorded loss, as with another tool's file.
        OptionError: `output` has another extension.

    Example:
        wordvane.plot_loss(model, output="loss.png")
    """
    vectors_by_name = load_named_vectors(models)
    validate_figure_path(output, vectors_by_name.values())
    fonts = FontSelector(vectors_by_name)
    figure = StandaloneFigure((6.4, 4), layout="constrained")
    axes = figure.add_subplot()
    legend_labels = []
    uses_steps = all(vectors.about.get("curve_steps") for vectors in vectors_by_name.values())
    for index, (name, vectors) in enumerate(vectors_by_name.items()):
        curve = vectors.about.get("curve")
        if not curve:
            raise QueryError(
                f"{name or 'The model'} records no loss history. Load the original model file "
                "written by wordvane's training, not an export of its vectors."
            )
        color = get_palette_color(index)
        epochs, losses = zip(*curve, strict=True)
        x_values = vectors.about["curve_steps"] if uses_steps else epochs
        axes.plot(
            x_values, losses, color=color, linewidth=1.2, marker="." if len(curve) < 20 else ""
        )
        legend_labels.append(fonts.format_label(name))
        held_out_points = [
            (np.interp(epoch["epoch"], (0, *epochs), (0, *x_values)), epoch["held_out_loss"])
            for epoch in vectors.about.get("history", [])
            if epoch["held_out_loss"] is not None
        ]
        if held_out_points:
            marker = "o" if len(held_out_points) <= 40 else ""
            axes.plot(
                *zip(*held_out_points, strict=True), "--", color=color, marker=marker, markersize=4
            )
            legend_labels.append(f"{fonts.format_label(name)}, held out")
    axes.set(
        xlabel="steps" if uses_steps else "epochs", ylabel="mean loss per example", xlim=(0, None)
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    if uses_steps:
        axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color=GRID_COLOR, alpha=0.4, linewidth=0.6)
    legend = axes.legend(axes.get_lines(), legend_labels, edgecolor="none", framealpha=1)
    for text in legend.get_texts():
        text.set(**fonts.text_properties)
    return save_figure(figure, output)
