"""Suggestions for misspelled option names."""

import difflib
from collections.abc import Collection

# The equivalent option for each parameter name of gensim and of TensorFlow's word2vec tutorial.
_THIRD_PARTY_OPTION_NAMES = {
    "alpha": "learning_rate",
    "embedding_size": "dim",
    "iter": "epochs",
    "num_sampled": "negative",
    "num_steps": "steps",
    "sg": "architecture",
    "size": "dim",
    "skip_window": "window",
    "vector_size": "dim",
    "vocabulary_size": "max_vocab",
}


def suggest_option_name(name: str, valid_names: Collection[str]) -> str | None:
    """Return the entry of `valid_names` that is equivalent or most similar to `name`, if any."""
    if _THIRD_PARTY_OPTION_NAMES.get(name) in valid_names:
        return _THIRD_PARTY_OPTION_NAMES[name]
    matches = difflib.get_close_matches(name, list(valid_names), n=1)
    return matches[0] if matches else None
