"""The implementation of `Word2Vec.train` on top of `wordvane.train`."""

import logging
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wordvane.api.train import train
from wordvane.compat.gensim._internal.errors import translate_option_names
from wordvane.compat.gensim._internal.model_base import Word2VecBase, compute_total_loss
from wordvane.compat.gensim._internal.subword_mixin import SubwordMixin, compute_array_digest
from wordvane.corpus.encoded_corpus import Corpus
from wordvane.corpus.token_ids import compute_max_document_length
from wordvane.errors import InsufficientDataError, OptionError, StopTraining, WordvaneWarning
from wordvane.model import Model
from wordvane.options.declarations import TOKENIZER_OPTIONS
from wordvane.storage.embedding_data import Key
from wordvane.storage.gensim.settings import MAX_WINDOW
from wordvane.training.trainer import Progress
from wordvane.vectors.queries import Vectors

logger = logging.getLogger(__name__)


class TrainingSession:
    """One call of `Word2Vec.train`, including its callbacks.

    `wordvane.train` works on a copy of the weights. When a callback modifies the model, the
    session therefore stops that call, and starts another for the remaining epochs.
    """

    def __init__(
        self, model: Word2VecBase, corpus: Corpus, callbacks: Sequence[object],
        corpus_fraction: float,
    ) -> None:  # fmt: skip
        """Prepare to train `model` on `corpus`.

        `corpus_fraction` is the size of `corpus` relative to the whole text over which the learning
        rate decays.
        """
        self._gensim_model = model
        self._corpus = corpus
        self._callbacks = callbacks
        self._corpus_fraction = corpus_fraction
        self._token_count = int(corpus.counts.sum())
        self._epoch_count = model.epochs
        self._completed_epoch_count = 0
        self._is_model_modified = False

    def run_training(self) -> tuple[int, int]:
        """Train, and return the numbers of in-vocabulary tokens and of all tokens processed."""
        model = self._gensim_model
        logger.info(
            "training model with %s workers on %d vocabulary and %d features",
            model.workers, len(model.wv), model.vector_size,
        )  # fmt: skip
        start_time = self._epoch_start_time = time.perf_counter()
        model.running_training_loss = 0.0
        self._invoke_callbacks("on_train_begin")
        self._invoke_callbacks("on_epoch_begin")
        known_token_count = 0
        try:
            known_token_count = self._train_remaining_epochs()
            while self._is_model_modified:
                known_token_count = self._train_remaining_epochs()
        except InsufficientDataError as error:
            # gensim raises no error here, and the examples in its documentation rely on that.
            warnings.warn(f"The model is unchanged. {error}", WordvaneWarning, stacklevel=4)
        elapsed_seconds = time.perf_counter() - start_time
        model.train_count += 1
        model.total_train_time += elapsed_seconds
        total_token_count = self._token_count * self._epoch_count
        logger.info("training on %d raw words took %.1fs", total_token_count, elapsed_seconds)
        self._invoke_callbacks("on_train_end")
        return known_token_count * self._epoch_count, total_token_count

    def _invoke_callbacks(self, method_name: str) -> None:
        for callback in self._callbacks:
            if hasattr(callback, method_name):
                getattr(callback, method_name)(self._gensim_model)

    def _train_remaining_epochs(self) -> int:
        """Train until the last epoch ends or a callback modifies the model.

        Returns the number of the corpus's tokens that are in the vocabulary.
        """
        self._is_model_modified = False
        initial_model = self._gensim_model.model
        # The corpus is already tokenized, so it and the model are given the same tokenizer
        # settings, which keeps `train` from reporting a conflict.
        initial_data = replace(initial_model.vectors.data, tokenizer=self._corpus.tokenizer)
        model_options = initial_data.metadata["options"]
        tokenizer_options = {name: model_options[name] for name in TOKENIZER_OPTIONS}
        with translate_option_names():
            trained_model = train(
                replace(self._corpus, options=self._corpus.options | tokenizer_options),
                start_from=Model(Vectors(initial_data), initial_model.weights),
                fixed_vocab=True,
                callbacks=[self._handle_epoch_end],
                progress=False,
                **self._build_training_options(),
            )
        if not self._callbacks:  # With callbacks, the weights were copied after each epoch.
            self._gensim_model._copy_trained_weights(trained_model)
            self._gensim_model.running_training_loss = compute_total_loss(trained_model)
        return trained_model.vectors.about["corpus"]["covered_tokens"]

    def _build_training_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `wordvane.train` for the remaining epochs."""
        model = self._gensim_model
        epoch_count, completed_count = self._epoch_count, self._completed_epoch_count
        options = model._build_native_options()
        start_rate, end_rate = options["learning_rate"], options["min_learning_rate"]
        # The learning rate decays linearly over all epochs. If the corpus is only `corpus_fraction`
        # of the size that the caller declared, gensim stops that far through the last epoch's
        # decay, so the final learning rate is raised to match.
        end_rate += (start_rate - end_rate) * (1 - self._corpus_fraction) / epoch_count
        options |= {
            "learning_rate": start_rate + (end_rate - start_rate) * completed_count / epoch_count,
            "min_learning_rate": min(start_rate, end_rate),
            "epochs": epoch_count - completed_count,
            "seed": (options["seed"] + model.train_count + (completed_count << 32)) % 2**63,
            "weight_decay": 0.0,
            "freeze": self._get_frozen_words(),
        }
        # Programs pass a huge window to use the whole sentence as the context.
        if model.window != "all" and model.window > MAX_WINDOW:
            max_distance = compute_max_document_length(self._corpus.ids) - 1
            options["window"] = max(1, min(MAX_WINDOW, max_distance))
        return options

    def _get_frozen_words(self) -> list[Key] | None:
        """Return the words whose entry in `vectors_lockf` is 0."""
        wv = self._gensim_model.wv
        lock_factors = np.resize(wv.vectors_lockf, len(wv))  # gensim also repeats a shorter array.
        invalid_factors = lock_factors[~np.isin(lock_factors, (0, 1))]
        if len(invalid_factors):
            raise OptionError(
                f"vectors_lockf contains {invalid_factors[0]}, which is not supported. Use 0 to "
                "freeze a word's vector, and 1 to train it."
            )
        for name in "vectors_vocab_lockf", "vectors_ngrams_lockf":
            if (np.asarray(getattr(wv, name, 1)) != 1).any():
                raise OptionError(
                    f"All values of {name} must be 1. To freeze words, use vectors_lockf."
                )
        return [wv.index_to_key[row] for row in np.flatnonzero(lock_factors == 0)] or None

    def _handle_epoch_end(self, progress: Progress) -> None:
        model = self._gensim_model
        elapsed_seconds = time.perf_counter() - self._epoch_start_time
        logger.info(
            "EPOCH %d: training on %d raw words took %.1fs, %.0f words/s, mean loss %.4f",
            self._completed_epoch_count, self._token_count, elapsed_seconds,
            self._token_count / elapsed_seconds, progress.loss or 0,
        )  # fmt: skip
        self._completed_epoch_count += 1
        model.min_alpha_yet_reached = progress.learning_rate
        if self._callbacks:
            model._copy_trained_weights(progress.model)
            model.running_training_loss += compute_total_loss(progress.model, first_epoch=-1)
            fingerprint = self._compute_model_fingerprint()
            self._invoke_callbacks("on_epoch_end")
            if self._completed_epoch_count < self._epoch_count:
                self._invoke_callbacks("on_epoch_begin")
                self._is_model_modified = self._compute_model_fingerprint() != fingerprint
        self._epoch_start_time = time.perf_counter()
        if self._is_model_modified:
            raise StopTraining

    def _compute_model_fingerprint(self) -> object:
        """Return a value that changes if a callback modifies anything that affects training."""
        model = self._gensim_model
        wv = model.wv
        arrays = [wv.vectors, wv.vectors_lockf, wv.expandos.get("count", ())]
        arrays += model._output_weights.tensors.values()
        if isinstance(wv, SubwordMixin) and wv._subword_digest:
            arrays += [wv.vectors_vocab, wv.vectors_ngrams]
        digests = list(map(compute_array_digest, arrays))
        return digests, model._build_native_options(), list(wv.index_to_key)
