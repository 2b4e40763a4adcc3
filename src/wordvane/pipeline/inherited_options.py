"""The options that continued training inherits from the pretrained model in `start_from`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from wordvane.corpus.vocabulary import UNK_TOKEN
from wordvane.errors import OptionError
from wordvane.model import Model
from wordvane.options.conflicts import reject_unused_options
from wordvane.options.declarations import (
    EXAMPLES_OPTION_GROUP,
    MODEL_OPTION_GROUP,
    ORIGIN_CHOSEN,
    ORIGIN_GIVEN,
    TOKENIZER_OPTIONS,
    Options,
    get_option_names,
)
from wordvane.pipeline.option_resolution import resolve_options
from wordvane.runtime.option_syntax import format_option, format_value, is_command_line
from wordvane.vectors.queries import Vectors

_INHERITED_OPTION_NAMES = (
    *get_option_names(EXAMPLES_OPTION_GROUP, MODEL_OPTION_GROUP),
    *TOKENIZER_OPTIONS,
    *("min_count", "unk", "optimizer", "batch_size", "learning_rate", "schedule", "weight_decay"),
)
# A vocabulary is case-sensitive if over this fraction of its most frequent words has capitals.
_MIN_CASED_WORD_RATIO = 0.02
_CASE_DETECTION_WORD_COUNT = 10_000


def resolve_training_options(user_options: Mapping[str, Any]) -> tuple[Options, Model | None]:
    """Return the merged options of a run, and the loaded model of `start_from` if it is set."""
    if user_options.get("start_from") is None:
        return resolve_options(user_options), None
    model = _load_pretrained_model(user_options["start_from"])
    inherited = _get_inherited_options(model.vectors)
    options = resolve_options(user_options, inherited)
    _validate_vocabulary_options(options, inherited, model.vectors)
    _validate_model_options(options, inherited, model.vectors, user_options)
    return options, model


def _load_pretrained_model(source: object) -> Model:
    if isinstance(source, str | os.PathLike):
        return Model.load(source)
    if isinstance(source, Vectors):
        return Model(source, {})
    if isinstance(source, Model):
        return source
    raise OptionError(
        f"{format_option('start_from')} must be a file, a Model or Vectors, "
        f"not {format_value(source)}."
    )


def _get_inherited_options(vectors: Vectors) -> Options:
    """Return the options that continued training takes from the pretrained `vectors`.

    They come from its metadata, `about`. Each value keeps its origin, which says for example
    whether the user passed it or it was chosen automatically.
    """
    recorded_values = vectors.about.get("options", {})
    recorded_origins = vectors.about.get("origins", {})
    values = {
        name: recorded_values[name] for name in _INHERITED_OPTION_NAMES if name in recorded_values
    }
    if values.get("weight_decay") and recorded_origins.get("learning_rate") == ORIGIN_CHOSEN:
        # The automatically chosen learning rate suits random initial weights, not trained ones.
        del values["learning_rate"]
    if not vectors.data.tokenizer and _is_cased_vocabulary(vectors.words):
        values["lowercase"] = False
    if not recorded_values:  # Another tool wrote the file.
        values["add_outputs"] = False  # Words that the new corpus lacks then keep their vectors.
        if ngrams := vectors.data.subwords:
            values["subwords"] = True
            values["min_ngram"] = max(1, ngrams.min_ngram)
            values["max_ngram"] = ngrams.max_ngram
    options = Options().replace_values(ORIGIN_GIVEN, values | {"dim": vectors.dim})
    origins = {}
    for name in options.origins:
        assumed_origin = ORIGIN_CHOSEN if options.is_default(name) else ORIGIN_GIVEN
        origins[name] = recorded_origins.get(name, assumed_origin)
    return replace(options, origins=origins)


def _is_cased_vocabulary(words: Sequence[object]) -> bool:
    sample = [str(word) for word in words[:_CASE_DETECTION_WORD_COUNT] if word != UNK_TOKEN]
    return sum(word != word.lower() for word in sample) > _MIN_CASED_WORD_RATIO * len(sample)


def _validate_vocabulary_options(options: Options, inherited: Options, vectors: Vectors) -> None:
    """Reject options that would remove pretrained words, or that `fixed_vocab` would ignore."""
    adds_unk = options.unk and UNK_TOKEN not in vectors.index
    if options.max_vocab and options.max_vocab < len(vectors) + adds_unk:
        unk_note = f", and {UNK_TOKEN} is added" if adds_unk else ""
        command = "export --top" if is_command_line() else "wordvane.load(path, limit=...)"
        raise OptionError(
            f"{format_option('max_vocab', options.max_vocab)} is too small: all {len(vectors):,} "
            f"words of {format_option('start_from')} are kept{unk_note}. Raise it, or first "
            f"reduce the vocabulary with {command}."
        )
    if options.fixed_vocab:
        names = ["min_count", "init", "unk"] if adds_unk else ["min_count", "init"]
        changed_options = {
            name: getattr(options, name)
            for name in names
            if options.origins.get(name) == ORIGIN_GIVEN
            and getattr(options, name) != getattr(inherited, name)
        }
        context = f"with {format_option('fixed_vocab')}, which adds no words"
        reject_unused_options(changed_options, context, f"remove {format_option('fixed_vocab')}")


def _validate_model_options(
    options: Options, inherited: Options, vectors: Vectors, user_options: Mapping[str, object]
) -> None:
    """Reject options that contradict the dimension, architecture or tokenizer of `vectors`."""
    start_from = format_option("start_from")
    if options.dim != vectors.dim:
        raise OptionError(
            f"{format_option('dim', options.dim)} differs from the dimension of {start_from}, "
            f"which is {vectors.dim}. Remove {format_option('dim')}."
        )
    gensim_settings = vectors.about.get("gensim", {})
    sums_context = not gensim_settings.get("cbow_mean", 1) and not gensim_settings.get("sg")
    if sums_context and "architecture" not in user_options:
        raise OptionError(
            f"{start_from} was trained with gensim's cbow_mean=0, which sums the context vectors, "
            f"but wordvane averages them. To continue anyway, set {format_option('architecture')}."
        )
    if tokenizer := vectors.data.tokenizer:
        conflicts = tokenizer.find_conflicting_options(options, inherited.to_record())
        if conflict := next(iter(conflicts), None):
            name = conflict if conflict in user_options else "preset"
            raise OptionError(
                f"The requested tokenization conflicts with the tokenizer of {start_from}. "
                f"Remove {format_option(name, getattr(options, name))}."
            )
