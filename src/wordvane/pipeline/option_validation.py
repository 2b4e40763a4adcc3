"""Rejection of option combinations that are contradictory, or that a device cannot train."""

from collections.abc import Iterator

from wordvane.errors import OptionError
from wordvane.options.conflicts import make_exclusion_error
from wordvane.options.declarations import ORIGIN_GIVEN, Options
from wordvane.options.value_types import UNLIMITED
from wordvane.runtime.option_syntax import format_option
from wordvane.tokenization.tokenizer import BUILT_IN_TOKENIZERS
from wordvane.training.objectives import get_objective

_MAX_GPU_WINDOW = 24

_OPTION_PREREQUISITES = {
    "phrase_threshold": "phrases",
    "order": "group",
    "date_format": "order",
    "min_ngram": "subwords",
    "max_ngram": "subwords",
    "fixed_vocab": "start_from",
    "freeze": "start_from",
    "checkpoint_every": "checkpoint",
}


def _format_current(options: Options, name: str) -> str:
    """Return the option `name` with its value in `options`, for a message."""
    return format_option(name, getattr(options, name))


def _make_conflict_error(options: Options, *names: str) -> OptionError:
    return make_exclusion_error(**{name: getattr(options, name) for name in names})


def find_ineffective_options(options: Options) -> dict[str, tuple[str, str]]:
    """Map each option that would be ignored to two phrases for its error message.

    They are the reason, such as "without subwords", and the remedy, such as "set subwords".
    """
    objective = get_objective(options)
    reasons = {
        name: (f"without {format_option(required)}", f"set {format_option(required)}")
        for name, required in _OPTION_PREREQUISITES.items()
        if options.is_default(required)
    }

    def mark_option_ineffective(name: str, cause: str, remedy: str = "") -> None:
        """Record that the option `name` is ignored because of the value of the option `cause`."""
        reasons[name] = f"with {_format_current(options, cause)}", remedy

    for name in "negative", "noise_exponent":
        if name not in objective.supported_options:
            mark_option_ineffective(name, "objective")
    if options.architecture == "skipgram":
        mark_option_ineffective(
            "flatten", "architecture", f"use {format_option('architecture', 'cbow')}"
        )
    elif options.word_order:
        mark_option_ineffective("flatten", "word_order", f"remove {format_option('word_order')}")
    # add_outputs adds each word's output vector to its input vector, so it needs exactly one.
    if options.word_order:
        mark_option_ineffective(
            "add_outputs", "word_order", f"remove {format_option('word_order')}"
        )
    elif not objective.has_word_outputs:
        mark_option_ineffective("add_outputs", "objective", "use another objective")
    if options.subwords and options.spelling:
        mark_option_ineffective("spelling", "subwords", f"remove {format_option('subwords')}")
    if options.schedule == "constant":
        mark_option_ineffective(
            "min_learning_rate", "schedule", f"use {format_option('schedule', 'linear')}"
        )
    return reasons


def validate_option_combinations(options: Options) -> None:
    _validate_window_options(options)
    _validate_reading_options(options)
    _validate_learning_options(options)
    if options.device != "cpu" and (feature := next(_find_gpu_limitations(options), None)):
        raise OptionError(
            f"The GPU cannot train {feature}. Change the options named here, or use "
            f"{format_option('device', 'cpu')}."
        )


def _validate_window_options(options: Options) -> None:
    if isinstance(options.window, int) and (options.num_skips or 0) > 2 * options.window:
        raise OptionError(
            f"{_format_current(options, 'num_skips')} exceeds the {2 * options.window} context "
            f"words of {_format_current(options, 'window')}. Lower {format_option('num_skips')}, "
            f"or raise {format_option('window')}."
        )
    if not options.fixed_window and options.origins.get("fixed_window") == ORIGIN_GIVEN:
        # These options always use the whole window instead of a random radius.
        for name in "num_skips", "full_windows":
            if getattr(options, name):
                raise _make_conflict_error(options, name, "fixed_window")
        if options.window == "all":
            raise _make_conflict_error(options, "window", "fixed_window")
    if options.window == "all" and (options.word_order or options.full_windows):
        name = "word_order" if options.word_order else "full_windows"
        raise _make_conflict_error(options, "window", name)


def _validate_reading_options(options: Options) -> None:
    if options.group is not None and options.cells not in (None, "text"):
        raise _make_conflict_error(options, "cells", "group")
    if options.cells in ("row", "rest") and options.column is not None:
        raise _make_conflict_error(options, "cells", "column")
    if options.dictionary is not None and options.tokenizer not in ("auto", *BUILT_IN_TOKENIZERS):
        raise OptionError(
            f"{format_option('dictionary')} needs a tokenizer that segments words, not "
            f"{_format_current(options, 'tokenizer')}. Remove one of the two options."
        )
    if options.terms and options.tokenizer not in ("auto", "chinese"):
        raise OptionError(
            f"{format_option('terms')} needs {format_option('tokenizer', 'chinese')}, not "
            f"{_format_current(options, 'tokenizer')}. Remove one of the two options."
        )
    if options.tokenizer_version == 1:
        for name in "terms", "variants":
            if getattr(options, name):
                raise _make_conflict_error(options, "tokenizer_version", name)
        if options.tokenizer == "icu":
            raise _make_conflict_error(options, "tokenizer_version", "tokenizer")


def _validate_learning_options(options: Options) -> None:
    if get_objective(options).get_min_vocabulary_size(options) > (options.max_vocab or UNLIMITED):
        raise OptionError(
            f"{_format_current(options, 'objective')} cannot draw {options.negative} distinct "
            f"words from a vocabulary of {options.max_vocab}. Lower {format_option('negative')}, "
            f"or raise {format_option('max_vocab')}."
        )
    if options.steps and options.batch_size is None and options.optimizer == "sgd":
        raise OptionError(
            f"{_format_current(options, 'steps')} counts batches, so it needs "
            f"{format_option('batch_size')}. Set that too, or use {format_option('epochs')}."
        )
    for lower, upper in ("min_learning_rate", "learning_rate"), ("min_ngram", "max_ngram"):
        minimum, maximum = getattr(options, lower), getattr(options, upper)
        if minimum is not None and maximum is not None and minimum > maximum:
            raise OptionError(
                f"{format_option(lower, minimum)} is above {format_option(upper, maximum)}. "
                "Lower the first, or raise the second."
            )
    if options.distributed and (options.steps or options.batch_size == "all"):
        name = "steps" if options.steps else "batch_size"
        raise OptionError(
            f"{format_option('distributed')} does not support {_format_current(options, name)}. "
            f"Use {format_option('epochs')}, and a number for {format_option('batch_size')}."
        )


def _find_gpu_limitations(options: Options) -> Iterator[str]:
    """Yield a description of each requested feature that the GPU kernels do not implement."""
    objective = get_objective(options)
    objective_text = _format_current(options, "objective")
    is_batched = options.batch_size or options.optimizer != "sgd"
    if not objective.gpu_kernel_name:
        yield objective_text
    if options.word_order:
        yield f"with {format_option('word_order')}"
    if options.dim > objective.max_gpu_dim:
        yield f"{objective_text} with {format_option('dim')} above {objective.max_gpu_dim:,}"
    if objective.gpu_kernel_name != "negative":
        if not is_batched:
            yield f"{objective_text} without {format_option('batch_size')}"
        return
    if is_batched:
        name = "batch_size" if options.batch_size else "optimizer"
        yield f"{objective_text} with {_format_current(options, name)}"
    if options.window == "all" or (options.window or 0) > _MAX_GPU_WINDOW:
        yield f"{objective_text} with {format_option('window')} above {_MAX_GPU_WINDOW}"
    for name in "num_skips", "full_windows", "flatten", "hidden_bias":
        if getattr(options, name):
            yield f"{objective_text} with {format_option(name)}"
