"""Errors of the gensim interface.

Each class also derives from the built-in exception that gensim raises in the same situation, so
that the `except` clauses of gensim programs keep working.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from wordvane.errors import (
    FormatError,
    InsufficientDataError,
    OptionError,
    QueryError,
    TrainingError,
    WordvaneError,
)

_GENSIM_NAME_BY_OPTION = {
    "dim": "vector_size",
    "learning_rate": "alpha",
    "min_learning_rate": "min_alpha",
    "noise_exponent": "ns_exponent",
    "min_ngram": "min_n",
    "max_ngram": "max_n",
    "max_vocab": "max_final_vocab",
}
# A name in quotes is a value, such as a word of the corpus, and is not translated.
_OPTION_NAME_PATTERN = re.compile(rf"(?<!['\"])\b(?:{'|'.join(_GENSIM_NAME_BY_OPTION)})\b")


class UnsupportedError(WordvaneError, AttributeError):
    """A gensim feature that wordvane lacks, or provides under another name, was used."""


class ArgumentError(OptionError, TypeError):
    """An argument has the wrong type or is not supported."""


class EmptyListError(QueryError, ZeroDivisionError):
    """A similarity was requested for an empty list of words."""


class NoModelError(FormatError, AttributeError):
    """A file contains only vectors, but a trainable model was expected."""


class ClassifierError(FormatError, NotImplementedError):
    """A file contains a supervised fastText model, which cannot be trained further."""


@contextmanager
def translate_option_names() -> Iterator[None]:
    """Replace wordvane's option names by gensim's parameter names in errors from the block."""
    try:
        yield
    except (OptionError, TrainingError, InsufficientDataError) as error:
        message = _OPTION_NAME_PATTERN.sub(lambda name: _GENSIM_NAME_BY_OPTION[name[0]], str(error))
        error.args = (message,)
        raise
