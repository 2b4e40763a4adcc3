"""Loading of a model group (several training runs on one corpus), and shared vocabulary."""

import warnings
from collections.abc import Sequence

import numpy as np

from wordvane.errors import OptionError, QueryError, WordvaneWarning
from wordvane.options.declarations import ORIGIN_CHOSEN
from wordvane.runtime.option_syntax import format_option, is_command_line
from wordvane.search.top_k import Array
from wordvane.storage.embedding_data import Key
from wordvane.vectors.conversion import ModelSource, to_vectors
from wordvane.vectors.queries import Vectors

type ModelGroupSource = ModelSource | Sequence[ModelSource]


def list_models(models: ModelGroupSource) -> list[ModelSource]:
    """Return one model, or a list or tuple of models, as a non-empty list."""
    model_list = list(models) if isinstance(models, list | tuple) else [models]
    if not model_list:
        raise OptionError("The list of models is empty. Pass at least one model.")
    return model_list  # type: ignore[return-value]


def load_model_group(models: ModelGroupSource) -> list[Vectors]:
    """Load models of one corpus, and warn if they differ in more than their random seeds."""
    group = list(map(to_vectors, list_models(models)))
    if len(group) > 1 and len({vectors.fingerprint for vectors in group}) < len(group):
        runs = "train --runs" if is_command_line() else "train_runs"
        raise QueryError(
            "Two models of one corpus are identical, so the random variation between training "
            "runs cannot be measured. Pass each model once, and train them with different seeds, "
            f"as {runs} does."
        )
    if warning := _describe_training_difference(group):
        warnings.warn(warning, WordvaneWarning, stacklevel=3)
    return group


def _describe_training_difference(group: list[Vectors]) -> str | None:
    """Return a warning if the models differ in their corpus, or in an option that a user set."""
    document_counts = {
        vectors.about["corpus"]["documents"] for vectors in group if "corpus" in vectors.about
    }
    if len(document_counts) > 1:
        second_group = "--to" if is_command_line() else "the second group"
        return (
            "The models of a group were trained on different corpora, so that difference counts "
            f"as noise. Pass the other corpus's models as {second_group}."
        )
    option_sets = [{"dim": vectors.dim} | vectors.about.get("options", {}) for vectors in group]
    user_option_names = {
        name
        for vectors in group
        for name, origin in vectors.about.get("origins", {}).items()
        if origin != ORIGIN_CHOSEN
    }
    for name in sorted({"dim", *user_option_names} - {"seed", "workers", "device"}):
        values = {str(options[name]) for options in option_sets if name in options}
        if len(values) > 1:
            return (
                f"The models of a group differ in {format_option(name)} "
                f"({', '.join(sorted(values))}), and that difference counts as noise. "
                "Check that they were trained with the same options."
            )
    return None


def match_word_rows(vectors: Vectors, words: Sequence[Key]) -> Array:
    """Return the row in `vectors` of each of `words`, or -1. No row is matched twice."""
    rows = np.array([vectors.index.get(word, -1) for word in words], np.int64)
    unmatched_words = {
        index: word
        for index in np.flatnonzero(rows < 0).tolist()
        if isinstance(word := words[index], str)
    }
    keys = vectors.key_resolver.resolve_tokens(list(unmatched_words.values()))
    matched_rows = set(rows.tolist())
    for index, key in zip(unmatched_words, keys, strict=True):
        if key is not None and vectors.index[key] not in matched_rows:
            rows[index] = vectors.index[key]
            matched_rows.add(vectors.index[key])
    return rows


def find_shared_rows(models: Sequence[Vectors]) -> Array:
    """Return a (model, word) array of the rows of the words that all `models` have.

    The words are in the first model's order.
    """
    rows = np.array([match_word_rows(vectors, models[0].words) for vectors in models])
    return rows[:, (rows >= 0).all(axis=0)]


def compute_mean_counts(group: Sequence[Vectors], shared_rows: Array) -> Array | None:
    """Return each word's mean corpus count over the models in `group`, or None without counts.

    `shared_rows[i]` has the row indices of the words in the i-th model.
    """
    counts = [
        vectors.counts[rows]
        for vectors, rows in zip(group, shared_rows, strict=True)
        if vectors.counts is not None
    ]
    return np.mean(counts, axis=0).round().astype(np.int64) if counts else None
