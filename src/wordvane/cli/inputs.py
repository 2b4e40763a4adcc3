"""Loading of the models, labels and keys that command-line arguments name.

Imports are inside the functions so that `--help` does not load NumPy.
"""

import glob
import os
from typing import TYPE_CHECKING, Any

from wordvane.cli.arguments import Arguments, get_user_options, reject_unused_flags
from wordvane.runtime.option_syntax import use_command_line_syntax

if TYPE_CHECKING:
    from wordvane.options.declarations import Options
    from wordvane.reporting.key_labels import LabelIndex
    from wordvane.storage.embedding_data import Key
    from wordvane.storage.native.container import Tensors
    from wordvane.vectors.queries import Vectors

# The flag for each parameter of `read_labels`.
_LABEL_FLAGS = {
    "columns": "--label-columns",
    "column": "--label-columns",
    "group": "--label-columns",
    "encoding": "--label-encoding",
    "separator": "--label-separator",
}


def get_model_paths(arguments: Arguments) -> list[str]:
    return [arguments.model, *arguments.compare]


def load_vectors(arguments: Arguments, path: str | None = None) -> "Vectors":
    """Load `path`, which defaults to the `model` argument."""
    from wordvane.vectors.queries import load

    with use_command_line_syntax({"encoding": "--model-encoding"}):
        return load(
            path or arguments.model, limit=arguments.limit, encoding=arguments.model_encoding
        )


def load_vectors_and_weights(
    arguments: Arguments, path: str | None = None
) -> tuple["Vectors", "Tensors"]:
    """Load the vectors, and the other trained weights if the file is a complete native model."""
    from wordvane.storage.loading import find_native_path
    from wordvane.storage.native.model_file import read_model_file
    from wordvane.vectors.queries import Vectors

    if arguments.limit is None and (native_path := find_native_path(path or arguments.model)):
        data, weights = read_model_file(native_path)
        return Vectors(data), weights
    return load_vectors(arguments, path), {}


def load_model_groups(arguments: Arguments) -> tuple[list["Vectors"], list["Vectors"]]:
    """Load the models of two corpora: the positional arguments, and those after `--to`."""

    def load_group(patterns: list[str]) -> list["Vectors"]:
        """Load the vectors of every file that matches one of the glob `patterns`."""
        return [
            load_vectors(arguments, path)
            for pattern in patterns
            for path in _expand_pattern(pattern)
        ]

    return load_group(arguments.model), load_group(arguments.to)


def _expand_pattern(pattern: str) -> list[str]:
    """Expand a glob pattern, because Windows shells pass patterns on unexpanded."""
    if os.path.exists(pattern):
        return [pattern]
    return sorted(glob.glob(pattern)) or [pattern]


def load_labels(arguments: Arguments) -> dict["Key", str] | None:
    from wordvane.reporting.key_labels import read_labels

    if arguments.labels is None:
        reject_unused_flags(
            arguments, "without --labels", "label_columns", "label_encoding", "label_separator"
        )
        return None
    with use_command_line_syntax(_LABEL_FLAGS):
        return read_labels(
            arguments.labels,
            columns=arguments.label_columns,
            encoding=arguments.label_encoding,
            separator=arguments.label_separator,
        )


def load_key_labels(arguments: Arguments, vectors: "Vectors") -> "LabelIndex":
    from wordvane.reporting.key_labels import LabelIndex

    return LabelIndex.from_labels(vectors, load_labels(arguments))


def resolve_query_keys(
    vectors: "Vectors", words: list[str], labels: "LabelIndex | None" = None
) -> list["Key"]:
    """Convert command-line words to keys. A word that is not a key is looked up as a title."""
    from wordvane.tokenization.key_resolver import parse_key

    keys = [parse_key(word, vectors.has_integer_keys) for word in words]
    return [labels.find_key(key) if labels and key not in vectors else key for key in keys]


def get_search_options(
    arguments: Arguments, vectors: "Vectors", labels: "LabelIndex"
) -> dict[str, Any]:
    """Return the keywords for `Vectors.most_similar` and `Vectors.analogy`."""
    return {
        "topn": arguments.k,
        "method": arguments.method,
        "within": arguments.within,
        "exclude": resolve_query_keys(vectors, arguments.exclude, labels),
    }


def resolve_basket_options(arguments: Arguments) -> "Options":
    """Return the options for reading a file as sequences of items."""
    from wordvane.pipeline.option_resolution import resolve_options

    return resolve_options(get_user_options(arguments) | {"preset": "items"})
