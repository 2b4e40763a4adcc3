"""The messages of a training run: its corpus and options, its progress, and its result."""

import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from wordvane.errors import UnknownWordError
from wordvane.options.declarations import (
    ORIGIN_CHOSEN,
    ORIGIN_GIVEN,
    ORIGIN_INHERITED,
    ORIGIN_PREPARED,
    ORIGIN_PRESET,
)
from wordvane.reporting.progress_display import PlainTextRenderer, ProgressRenderer
from wordvane.reporting.summaries import (
    describe_corpus,
    describe_option_origins,
    describe_read_report,
    describe_tokenizer,
    describe_vocabulary,
    escape_control_characters,
    format_count,
    format_summary_lines,
    get_training_length,
)
from wordvane.runtime.option_syntax import format_option
from wordvane.tokenization.key_resolver import KeyResolver, parse_key
from wordvane.tokenization.suggestions import build_unknown_word_hint
from wordvane.tokenization.tokenizer import Tokenizer
from wordvane.vectors.queries import Vectors

if TYPE_CHECKING:
    from wordvane.training.trainer import Progress

type WatchOption = int | str | Iterable[Any] | None

_ORIGIN_HEADINGS = {
    ORIGIN_PRESET: "From the preset",
    ORIGIN_INHERITED: "From start_from",
    ORIGIN_PREPARED: "From the prepared corpus",
    ORIGIN_CHOSEN: "Chosen",
}
_WATCH_CANDIDATE_COUNT = 100  # `watch=n` samples from this many of the most frequent words.
_WATCH_NEIGHBOUR_COUNT = 8


class TrainingReporter:
    """Writes the start summary, progress and result of one training run.

    The nearest neighbours of the words in `watch` are shown even if `shows_progress` is false.
    """

    def __init__(
        self, renderer: ProgressRenderer, shows_progress: bool, watch: WatchOption
    ) -> None:
        self._renderer = renderer
        self._watch_renderer = renderer if shows_progress else PlainTextRenderer()
        self._watch = watch
        self._watched_words: list[Any] = []
        self._last_decile = 0
        self._start_time = time.perf_counter()
        self._words_per_second = 0.0

    def report_start(
        self, metadata: dict[str, Any], tokenizer: Tokenizer, words: list[Any]
    ) -> None:
        """Describe the corpus, the vocabulary, and the options that the user did not pass."""
        seed = metadata["options"]["seed"]
        self._watched_words = _resolve_watched_words(self._watch, words, tokenizer, seed)
        corpus_summary = metadata["corpus"]
        lines = [
            f"Corpus: {describe_corpus(corpus_summary)}",
            *format_summary_lines(describe_read_report(corpus_summary)),
            *format_summary_lines(describe_tokenizer(tokenizer.restrict_to_words(words))),
            f"Vocabulary: {describe_vocabulary(corpus_summary, len(words))}",
        ]
        for origin, description in describe_option_origins(metadata).items():
            if origin != ORIGIN_GIVEN:
                heading = _ORIGIN_HEADINGS[origin]
                lines.append(escape_control_characters(f"{heading}: {description}"))
        for line in lines:
            self._renderer.write_line(line)

    def report_progress(self, progress: "Progress") -> None:
        """Update the bar, and print the neighbours of the `watch` words at every 10% of the run."""
        self._words_per_second = progress.words_per_second
        fields = [
            f"epoch {progress.epoch}" if progress.step is None else f"step {progress.step:,}",
            *_format_losses({"loss": progress.loss, "held-out": progress.held_out_loss}),
            f"rate {progress.learning_rate:.2g}",
            _format_speed(progress.words_per_second),
            f"{_format_duration(progress.seconds_left)} left",
        ]
        self._renderer.update_bar(progress.fraction, "  ".join(fields))
        decile = int(10 * progress.fraction)
        if self._watched_words and self._last_decile < decile < 10:
            self._last_decile = decile
            self._show_neighbours(progress.vectors)

    def report_end(self, vectors: Vectors) -> None:
        """Print the `watch` words' neighbours, and the run's length, speed and final loss."""
        if self._watched_words:
            self._show_neighbours(vectors)
        metadata = vectors.about
        last_epoch = metadata["history"][-1]
        length, unit = get_training_length(metadata)
        # A run that `steps` limits may be shorter than one epoch. The epoch's mean would then
        # include the high initial loss, so the last point of the loss curve is used.
        final_loss = metadata["curve"][-1][1] if unit == "step" else last_epoch["loss"]
        fields = [
            f"Trained {metadata['options']['architecture']}, dim {vectors.dim}, for "
            f"{format_count(length, unit)} at {_format_speed(self._words_per_second)}",
            *_format_losses({"loss": final_loss, "held-out loss": last_epoch["held_out_loss"]}),
            f"{_format_duration(time.perf_counter() - self._start_time)} in all",
        ]
        self._renderer.write_line("; ".join(fields))

    def _show_neighbours(self, vectors: Vectors) -> None:
        neighbour_lists = vectors.most_similar_batch(self._watched_words, _WATCH_NEIGHBOUR_COUNT)
        for word, neighbours in zip(self._watched_words, neighbour_lists, strict=True):
            names = ", ".join(str(neighbour) for neighbour, _ in neighbours)
            self._watch_renderer.write_line(escape_control_characters(f"  {word}: {names}"))


def _resolve_watched_words(
    watch: WatchOption, words: list[Any], tokenizer: Tokenizer, seed: int
) -> list[Any]:
    """Return the words whose neighbours are printed during training.

    They are those that `watch` lists or, if it is a number, a sample of the frequent words.
    """
    if watch is None:
        return []
    if isinstance(watch, int):
        candidate_count = min(len(words), max(_WATCH_CANDIDATE_COUNT, watch))
        indices = np.random.default_rng(seed).permutation(candidate_count)[:watch]
        return [words[index] for index in indices]
    resolver = KeyResolver(words, tokenizer)
    keys = []
    for word in _parse_word_list(watch, words) if isinstance(watch, str) else watch:
        key = word if word in resolver.index else parse_key(str(word), resolver.has_integer_keys)
        if key not in resolver.index:
            key = resolver.resolve_word(str(word))
        if key is None:
            raise UnknownWordError(
                f"{format_option('watch')} contains {word!r}, which is not in the vocabulary."
                + build_unknown_word_hint(str(word), resolver)
            )
        keys.append(key)
    return keys


def _parse_word_list(text: str, words: list[Any]) -> list[str]:
    """Split `text` at commas, and then at spaces unless the whole field is one of `words`."""
    fields = [field.strip() for field in text.split(",")]
    return [word for field in fields for word in ([field] if field in words else field.split())]


def _format_losses(losses: Mapping[str, float | None]) -> list[str]:
    return [f"{name} {loss:.3f}" for name, loss in losses.items() if loss is not None]


def _format_speed(words_per_second: float) -> str:
    if words_per_second >= 1e6:
        return f"{words_per_second / 1e6:.1f}M words/s"
    return f"{words_per_second:,.0f} words/s"


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
