"""Errors for the gensim arguments, attributes, classes and modules that wordvane lacks.

Each error names what to use instead.
"""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import NoReturn

from wordvane.compat.gensim._internal.errors import ArgumentError, UnsupportedError
from wordvane.runtime.option_syntax import format_option

_NO_SUPPORTED_VALUE = object()

# The only supported value of each argument, and the remedy for any other value.
_RESTRICTED_ARGUMENTS: dict[str, tuple[object, str]] = {
    "size": (_NO_SUPPORTED_VALUE, "gensim 4 renamed it to vector_size."),
    "iter": (_NO_SUPPORTED_VALUE, "gensim 4 renamed it to epochs."),
    "sentences": (_NO_SUPPORTED_VALUE, "gensim 4 renamed it to corpus_iterable in this method."),
    "common_terms": (_NO_SUPPORTED_VALUE, "gensim 4 renamed it to connector_words."),
    "cbow_mean": (1, "CBOW always uses the mean of the context vectors. Set cbow_mean=1."),
    "null_word": (0, "Add a padding word with wv.add_vector instead."),
    "word_ngrams": (1, "Join words with Phrases before training instead."),
    "word_count": (0, "To resume training, use wordvane.train(checkpoint=...)."),
    "indexer": (None, "Search is always exact. For speed, use wv.native.most_similar_batch."),
    "append": (False, "Combine the vectors with add_vectors, and then save them once."),
    "similarity_function": ("most_similar", "Call most_similar_cosmul for each question instead."),
    "lemmatize": (False, "Lemmatize the tokens in tokenizer_func instead."),
}
# These arguments are accepted and ignored, because they do not affect gensim's results either.
_IGNORED_ARGUMENTS = {
    "progress_per", "queue_factor", "report_delay", "separately", "sep_limit", "ignore",
    "pickle_protocol", "hashfxn", "mapfile_path", "rethrow", "chunksize",
}  # fmt: skip

_ATTRIBUTE_REPLACEMENTS = {
    "vocab": "key_to_index and get_vecattr(word, 'count')",
    "index2word": "index_to_key",
    "index2entity": "index_to_key",
    "syn0": "wv.vectors",
    "syn0norm": "wv.get_normed_vectors()",
    "vectors_norm": "wv.get_normed_vectors()",
    "syn0_lockf": "wv.vectors_lockf",
    "size": "vector_size",
    "iter": "epochs",
    "vocabulary": "the attributes of the model, such as min_count",
    "trainables": "the attributes of the model, such as syn1neg",
    "random": "seed",
    "cum_table": "ns_exponent and the word counts, which define the noise distribution",
    "buckets_word": "fasttext.ft_ngram_hashes",
    **{name: f"FastText({name}=...)" for name in ("min_n", "max_n", "bucket")},
    "lifecycle_events": "logging at level INFO, or the model's train_count and total_train_time",
    "add_lifecycle_event": "logging, or the model's comment attribute, which is saved with it",
    "accuracy": "wv.evaluate_word_analogies",
}
_METHOD_REPLACEMENTS = {
    name: f"wv.{name}"
    for name in (
        "most_similar", "similarity", "doesnt_match", "n_similarity", "save_word2vec_format",
    )
}  # fmt: skip


def validate_gensim_arguments(arguments: Mapping[str, object]) -> None:
    """Raise ArgumentError if any of `arguments` is unknown or has an unsupported value."""
    for name in sorted(arguments.keys() - _IGNORED_ARGUMENTS):
        supported_value, remedy = _RESTRICTED_ARGUMENTS.get(
            name, (_NO_SUPPORTED_VALUE, "Check the spelling of the parameter.")
        )
        if arguments[name] != supported_value:
            argument = format_option(name, arguments[name])
            raise ArgumentError(f"{argument} is not supported. {remedy}")


class GensimBase:
    """Base class whose instances raise an error when an unsupported attribute is read or set."""

    def __setattr__(self, name: str, value: object) -> None:
        # A user's subclass may use these names for its own attributes.
        if name in _ATTRIBUTE_REPLACEMENTS and type(self).__module__.startswith("wordvane."):
            raise UnsupportedError(
                f"Setting {name} has no effect in wordvane. Use {_ATTRIBUTE_REPLACEMENTS[name]}."
            )
        if name in ("cbow_mean", "null_word", "word_ngrams"):
            validate_gensim_arguments({name: value})
        super().__setattr__(name, value)


class _UnsupportedAttribute:
    """A descriptor that raises an error naming the attribute's replacement.

    Defining `__getattr__` on GensimBase instead would slow down every attribute lookup.
    """

    def __init__(self, name: str, replacement: str) -> None:
        self._name = name
        self._replacement = replacement

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise UnsupportedError(
            f"{owner.__name__} has no attribute {self._name} in wordvane. Use {self._replacement}."
        )


for _name, _replacement in (_ATTRIBUTE_REPLACEMENTS | _METHOD_REPLACEMENTS).items():
    setattr(GensimBase, _name, _UnsupportedAttribute(_name, _replacement))


class _UnsupportedClassMeta(type):
    """Metaclass of placeholders that raise UnsupportedError on any use."""

    migration_hint: str

    def _raise_unsupported(cls, *arguments: object, **keywords: object) -> NoReturn:
        raise UnsupportedError(f"wordvane does not provide {cls.__name__}. {cls.migration_hint}")

    # A placeholder may also replace a function or a collection, such as STOPWORDS.
    __call__ = __getattr__ = __iter__ = __contains__ = _raise_unsupported


def make_unsupported_class(name: str, remedy: str) -> type:
    """Return a placeholder that can be imported, and raises an error with `remedy` when used.

    Programs often import more names than they use, so the import itself must not fail.
    """
    return _UnsupportedClassMeta(name, (), {"migration_hint": remedy})


def register_unsupported_module(name: str, remedy: str) -> ModuleType:
    """Create an importable module in which every public name is an unsupported class."""

    def get_placeholder(attribute: str) -> type:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return make_unsupported_class(attribute, remedy)

    module = sys.modules[name] = ModuleType(name, remedy)
    vars(module)["__getattr__"] = get_placeholder
    package_name, _, module_name = name.rpartition(".")
    setattr(sys.modules[package_name], module_name, module)
    return module
