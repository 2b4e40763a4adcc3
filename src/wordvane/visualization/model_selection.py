"""Loading and naming of the models in a figure, and lookup of the words to draw in each."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from wordvane.analysis.model_groups import ModelGroupSource, list_models
from wordvane.errors import OptionError, UnknownWordError
from wordvane.runtime.option_syntax import format_value
from wordvane.storage.embedding_data import Key
from wordvane.vectors.conversion import ModelSource, to_vectors
from wordvane.vectors.queries import Vectors

type NamedModels = ModelGroupSource | Mapping[str, ModelSource]

MAX_MAP_WORDS = 10_000


def load_named_vectors(models: NamedModels) -> dict[str, Vectors]:
    """Return each model's vectors by its name. Repeated default names get a number."""
    if isinstance(models, Mapping):
        return {str(name): to_vectors(model) for name, model in models.items()}
    sources = list_models(models)
    loaded_vectors = list(map(to_vectors, sources))
    names = list(map(_get_default_name, sources, loaded_vectors))
    name_counts = Counter(names)
    return {
        name if name_counts[name] == 1 else f"{name} {number}".strip(): vectors
        for number, (name, vectors) in enumerate(zip(names, loaded_vectors, strict=True), 1)
    }


def _get_default_name(source: ModelSource, vectors: Vectors) -> str:
    """Return the file name or, for a model in memory, the name of its architecture."""
    if isinstance(source, str | os.PathLike):
        return Path(source).name
    architecture = vectors.about.get("options", {}).get("architecture")
    return {"cbow": "CBOW", "skipgram": "skip-gram"}.get(architecture, "")


def has_vector(vectors: Vectors, word: Key) -> bool:
    """Return whether `word` is in the vocabulary, or can be composed from subwords."""
    try:
        vectors[word]
    except UnknownWordError:
        return False
    return True


def resolve_keys_per_model(
    vectors_by_name: dict[str, Vectors], words: list[Key]
) -> dict[str, dict[Key, Key]]:
    """For each model, map the words that have a vector in it to their keys in that model."""
    keys_by_model = {
        name: {
            word: vectors.words[vectors.row(word)] if word in vectors else word
            for word in words
            if has_vector(vectors, word)
        }
        for name, vectors in vectors_by_name.items()
    }
    for word in words:
        if not any(word in key_by_word for key_by_word in keys_by_model.values()):
            raise_unknown_word_error(vectors_by_name, word)
    return keys_by_model


def raise_unknown_word_error(vectors_by_name: dict[str, Vectors], word: Key) -> None:
    """Raise UnknownWordError for a word that no model has, with the first model's suggestions."""
    name, vectors = next(iter(vectors_by_name.items()))
    try:
        vectors.row(word)
    except UnknownWordError as error:
        if len(vectors_by_name) == 1:
            raise
        raise UnknownWordError(f"No model has {format_value(word)}. {name}: {error}") from None


def validate_word_count(count: int) -> None:
    """Raise OptionError if `count` words are too many for one scatter plot."""
    if count > MAX_MAP_WORDS:
        raise OptionError(
            f"A map can show at most {MAX_MAP_WORDS:,} words, not {count:,}. Draw fewer words."
        )
