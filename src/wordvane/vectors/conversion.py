"""Conversion of the `model` argument of public functions to `Vectors`."""

import os
from typing import TYPE_CHECKING

from wordvane.errors import OptionError
from wordvane.io.streams import PathLike
from wordvane.vectors.queries import Vectors, load

if TYPE_CHECKING:
    from wordvane.model import Model

type ModelSource = Model | Vectors | PathLike


def to_vectors(model: ModelSource) -> Vectors:
    """Return the vectors of a Model, a Vectors object itself, or the vectors in a file."""
    if isinstance(model, str | os.PathLike):
        return load(model)
    vectors = getattr(model, "vectors", model)
    if not isinstance(vectors, Vectors):
        raise OptionError(f"Expected a Model, Vectors or a file path, not {model!r:.60}.")
    return vectors
