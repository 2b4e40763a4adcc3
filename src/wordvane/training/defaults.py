"""Defaults that depend on the corpus. docs/defaults.md has the measurements behind them."""

import math
from collections.abc import Sequence

import numpy as np

from wordvane.corpus.encoded_corpus import Corpus
from wordvane.corpus.vocabulary import count_eligible_tokens
from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.options.declarations import ORIGIN_CHOSEN, Options
from wordvane.runtime.array_types import Int64Array
from wordvane.runtime.process_group import ProcessGroup
from wordvane.runtime.resources import count_available_cpus
from wordvane.training.config import FULL_SEQUENCE_WINDOW
from wordvane.training.objectives import get_objective
from wordvane.training.parameters import uses_context_mean
from wordvane.training.sampling_tables import compute_keep_probabilities

# These are the option values with the best measured quality for each architecture. CBOW's window is
# `Objective.default_cbow_window`.
_CBOW_DEFAULTS: dict[str, float] = {"negative": 10}
_SKIPGRAM_DEFAULTS: dict[str, float] = {"window": 10, "negative": 5, "noise_exponent": 0.5}
_FULL_WINDOWS_RADIUS = 5  # With `full_windows`, a larger radius would skip short documents.
_ADAGRAD_BATCH_SIZE = 128  # TensorFlow's word2vec tutorial uses this size.
_MAX_STABLE_REPEATS = 3  # The learning rate is reduced if a word occurs more often in its window.
# This caps the default `learning_rate` when training continues from a pretrained model with
# `weight_decay`. Pretrained words receive only a fraction of that decay, which is too little
# regularization for a higher learning rate.
_MAX_FINE_TUNING_LEARNING_RATE = 0.02

# Each `_BY_SIZE` table has the best measured value for a corpus of each of these token counts.
# Other corpus sizes are interpolated.
_REFERENCE_TOKEN_COUNTS = 5e3, 5e4, 5e5, 2.4e6, 17e6
_WEIGHT_DECAY_BY_SIZE = {"cbow": (0, 4, 5.5, 7, 10), "skipgram": (0, 4, 8, 10, 10)}
_WEIGHT_DECAY_EPOCHS_BY_SIZE = {"cbow": (200, 180, 65, 35, 15), "skipgram": (200, 140, 45, 20, 20)}
_SUBWORD_EPOCHS_BY_SIZE = 200, 63, 36, 24, 18
_DEFAULT_EPOCHS_BY_SIZE = 200, 63, 20, 20, 20

_MIN_REGULARIZING_DECAY = 3  # With less weight decay, additional epochs do not improve the vectors.
# The default `weight_decay` is at most c / _COUNT_PER_DECAY_UNIT, where c is the token-weighted
# median word count: half of the corpus's tokens belong to words that occur at least c times.
_COUNT_PER_DECAY_UNIT = 12
# The default weight decay is scaled from 0% to 100% as the median word count rises over this range.
_DECAY_MEDIAN_COUNT_RANGE = 2, 4
_MAX_TOTAL_TOKENS = 300e6  # This limits the number of epochs times the size of the corpus.
_FINE_TUNING_EPOCHS = 5  # More epochs would overwrite what the pretrained vectors encode.


def choose_defaults(
    options: Options, corpus: Corpus, process_group: ProcessGroup, pretrained_word_count: int = 0
) -> Options:
    """Return `options` with a value for each unset option. Later choices depend on earlier ones."""
    objective = get_objective(options)
    token_count = int(corpus.counts.sum())
    cpus_per_rank = max(1, count_available_cpus() // process_group.local_world_size)
    options = _fill_defaults(
        options,
        architecture="skipgram" if options.num_skips and not options.flatten else "cbow",
        min_count=_choose_min_count(corpus.counts),
        workers=min(process_group.gather_objects(cpus_per_rank)),
        batch_size=_ADAGRAD_BATCH_SIZE if options.optimizer == "adagrad" else None,
        add_outputs=objective.has_word_outputs and not options.word_order,
    )
    corpus_word_count = count_eligible_tokens(corpus.counts, options)
    word_count = max(corpus_word_count, pretrained_word_count)
    options = _choose_window_and_negatives(options, word_count)

    is_regularized = not (corpus.integer_tokens or options.subwords) and options.start_from is None
    weight_decay = 0.0
    if is_regularized:
        weight_decay = _choose_weight_decay(options, corpus.counts[:corpus_word_count], token_count)
    options = _fill_defaults(
        options,
        spelling=float(is_regularized),
        weight_decay=weight_decay,
        sample=_choose_sample_threshold(word_count),
    )
    options = _fill_defaults(options, epochs=_choose_epoch_count(options, token_count))

    if options.learning_rate is None:
        repeats = max(process_group.gather_objects(_estimate_window_repeats(options, corpus)))
        learning_rate = max(_choose_learning_rate(options, repeats), options.min_learning_rate or 0)
        options = _fill_defaults(options, learning_rate=learning_rate)
    if options.schedule == "linear":
        options = _fill_defaults(options, min_learning_rate=min(1e-4, options.learning_rate or 0))
    return options


def _fill_defaults(options: Options, **values: object) -> Options:
    return options.fill_unset_values(ORIGIN_CHOSEN, values)


def compute_min_window(options: Options) -> int:
    """Return the smallest window radius that holds `num_skips` context words."""
    return math.ceil((options.num_skips or 0) / 2)


def _choose_window_and_negatives(options: Options, word_count: int) -> Options:
    objective = get_objective(options)
    needs_fixed_window = options.num_skips or options.full_windows or options.window == "all"
    if needs_fixed_window and not options.fixed_window:
        options = options.replace_values(ORIGIN_CHOSEN, {"fixed_window": True})
    if options.architecture == "skipgram":
        values = dict(_SKIPGRAM_DEFAULTS)
    else:
        values = _CBOW_DEFAULTS | {"window": objective.default_cbow_window}
    window = _FULL_WINDOWS_RADIUS if options.full_windows else values["window"]
    if objective.is_softmax:  # A sampled softmax draws its negatives without replacement.
        values["negative"] = min(values["negative"], max(2, word_count))
    values = {name: values[name] for name in objective.supported_options if name in values}
    return _fill_defaults(options, window=max(window, compute_min_window(options)), **values)


def _choose_min_count(counts: Int64Array) -> int:
    """Return the default `min_count`: the largest value up to 5 that keeps 85% of the tokens.

    A huge corpus gets a higher value, 1 for every 10**8 tokens.
    """
    token_count = int(counts.sum())
    min_count = 5
    while min_count > 1 and counts[counts >= min_count].sum() < 0.85 * token_count:
        min_count -= 1
    return max(min_count, token_count // 10**8)


def _choose_sample_threshold(word_count: int) -> float:
    """Return the default `sample`, the word frequency that sets where subsampling starts.

    It is the mean frequency of `word_count` words, at least 1e-4, to one significant digit.
    """
    return float(f"{max(1e-4, 1 / max(2, word_count)):.0e}")


def _interpolate_by_corpus_size(token_count: int, values: Sequence[float]) -> float:
    return float(np.interp(math.log(token_count), np.log(_REFERENCE_TOKEN_COUNTS), values))


def _choose_weight_decay(options: Options, counts: Int64Array, token_count: int) -> float:
    """Return the default weight decay, which grows with the corpus size.

    It is 0 for the objectives and options whose best decay has not been measured.

    In natural language, rare words are trained mostly against the well-trained vectors of frequent
    words. If nearly all words are rare, as in a corpus of ids, weight decay would shrink the
    vectors faster than training grows them. The result is therefore reduced if the median word
    count is low.
    """
    is_measured = options.objective == "negative" and not (options.batch_size or options.word_order)
    if not is_measured or not len(counts):
        return 0.0
    cumulative_counts = counts.cumsum()
    median_token_count = counts[cumulative_counts.searchsorted(cumulative_counts[-1] / 2)]
    median_word_count = counts[len(counts) // 2]
    decay_by_size = _WEIGHT_DECAY_BY_SIZE[options.architecture or "cbow"]
    decay = _interpolate_by_corpus_size(token_count, decay_by_size)
    decay = min(decay, median_token_count / _COUNT_PER_DECAY_UNIT)
    decay *= np.interp(median_word_count, _DECAY_MEDIAN_COUNT_RANGE, (0, 1))
    return round(float(decay), 1) if decay >= 1 else 0.0


def _choose_epoch_count(options: Options, token_count: int) -> int | None:
    """Return many epochs for a small corpus, which needs them to converge, and 3 for a huge one."""
    if options.steps:
        return None
    epochs_by_size: Sequence[int] = _DEFAULT_EPOCHS_BY_SIZE
    if (options.weight_decay or 0) >= _MIN_REGULARIZING_DECAY:
        epochs_by_size = _WEIGHT_DECAY_EPOCHS_BY_SIZE[options.architecture or "cbow"]
    elif options.subwords and uses_context_mean(options):
        epochs_by_size = _SUBWORD_EPOCHS_BY_SIZE
    epochs = math.exp(_interpolate_by_corpus_size(token_count, list(map(math.log, epochs_by_size))))
    if options.start_from is not None:
        epochs = _FINE_TUNING_EPOCHS
    return round(max(3, min(epochs, _MAX_TOTAL_TOKENS / token_count)))


def _estimate_window_repeats(options: Options, corpus: Corpus) -> float:
    """Estimate how often a word occurs in its own window, itself included. In prose it is 1.2."""
    starts = range(0, len(corpus.ids), max(1024, len(corpus.ids) // 32))
    ids = np.concatenate([[END_OF_DOCUMENT], *(corpus.ids[i : i + 1024] for i in starts)])
    keep_probabilities = compute_keep_probabilities(corpus.counts, options.sample)
    keep_probabilities = keep_probabilities * (corpus.counts >= (options.min_count or 1))
    is_sampled = np.random.default_rng(0).random(len(ids)) < keep_probabilities[ids]
    is_kept = (ids != END_OF_DOCUMENT) & is_sampled
    words = ids[is_kept]
    documents = (ids == END_OF_DOCUMENT).cumsum()[is_kept]
    window = FULL_SEQUENCE_WINDOW if options.window == "all" else options.window_radius
    repeat_count = 0.0
    for distance in range(1, min(window, 4 * FULL_SEQUENCE_WINDOW) + 1):
        is_same_word = words[distance:] == words[:-distance]
        is_same_document = documents[distance:] == documents[:-distance]
        window_probability = 1 if options.fixed_window else 1 - (distance - 1) / window
        repeat_count += np.count_nonzero(is_same_word & is_same_document) * window_probability
    return 1 + 2 * repeat_count / max(1, len(words))


def _choose_learning_rate(options: Options, window_repeats: float) -> float:
    """Return the default initial learning rate for the optimizer, architecture and batch size.

    `window_repeats` is the mean number of times that a word occurs in its own context window.
    """
    if options.optimizer == "adagrad" or options.batch_size == "all":
        return 1.0
    rate = 0.05 if options.architecture == "cbow" else 0.025
    if options.batch_size:  # A batch applies the mean of its gradients instead of their sum.
        return min(1.0, rate * options.batch_size)
    if options.start_from is not None and options.weight_decay:
        rate = min(rate, _MAX_FINE_TUNING_LEARNING_RATE)
    # A word's vector gets one update for each of its occurrences in a context window. The learning
    # rate is reduced if words repeat often, so that the sum of those updates does not overshoot.
    return float(f"{rate * min(1, _MAX_STABLE_REPEATS / window_repeats):.2g}")
