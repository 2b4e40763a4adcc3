"""Fast, repeatable word2vec for English, Chinese and item sequences."""

import importlib
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wordvane.errors import (
    CorpusError,
    FileError,
    FormatError,
    OptionError,
    QueryError,
    SetupError,
    StopTraining,
    TrainingError,
    UnknownWordError,
    WordvaneError,
    WordvaneWarning,
)

if TYPE_CHECKING:
    from wordvane.analysis.alignment import align
    from wordvane.analysis.evaluation import evaluate
    from wordvane.analysis.semantic_axis import axis
    from wordvane.analysis.semantic_change import compare
    from wordvane.api.embed import embed
    from wordvane.api.pairs import pairs
    from wordvane.api.prepare import prepare
    from wordvane.api.replicates import train_runs
    from wordvane.api.train import train
    from wordvane.corpus.encoded_corpus import Corpus
    from wordvane.corpus.time_split import split_by_time
    from wordvane.model import Model
    from wordvane.reporting.key_labels import labelled, read_labels
    from wordvane.reporting.ranking_tables import save_neighbours
    from wordvane.training.trainer import Progress
    from wordvane.vectors.queries import Vectors, load
    from wordvane.visualization.axis_plot import plot_axis
    from wordvane.visualization.explorer.page import explore
    from wordvane.visualization.loss_plot import plot_loss
    from wordvane.visualization.map_plot import plot

__version__ = "0.3.0.dev0"

# The module of each public name. It is imported on first use, so that queries never load Numba.
_LAZY_EXPORTS = {
    "Corpus": "corpus.encoded_corpus",
    "Model": "model",
    "Progress": "training.trainer",
    "Vectors": "vectors.queries",
    "align": "analysis.alignment",
    "axis": "analysis.semantic_axis",
    "compare": "analysis.semantic_change",
    "embed": "api.embed",
    "evaluate": "analysis.evaluation",
    "explore": "visualization.explorer.page",
    "labelled": "reporting.key_labels",
    "load": "vectors.queries",
    "pairs": "api.pairs",
    "plot": "visualization.map_plot",
    "plot_axis": "visualization.axis_plot",
    "plot_loss": "visualization.loss_plot",
    "prepare": "api.prepare",
    "read_labels": "reporting.key_labels",
    "save_neighbours": "reporting.ranking_tables",
    "split_by_time": "corpus.time_split",
    "train": "api.train",
    "train_runs": "api.replicates",
}


def _list_public_names() -> list[str]:
    """Return the names for `import *`, omitting those that need an extra that is not installed."""
    names = [name for name, value in globals().items() if _is_exception_class(value)]
    for name in _LAZY_EXPORTS:
        with suppress(SetupError):
            __getattr__(name)
            names.append(name)
    return sorted(names)


def _is_exception_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Exception)


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return _list_public_names()
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'wordvane' has no attribute {name!r}")
    return getattr(importlib.import_module(f"wordvane.{_LAZY_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    # help() reads every listed attribute, so the functions that need the plot extra are omitted.
    names = [name for name, module in _LAZY_EXPORTS.items() if "visualization" not in module]
    return sorted({*globals(), *names})
