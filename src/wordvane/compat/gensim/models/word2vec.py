"""gensim's Word2Vec: training, prediction, saving and loading."""

import logging
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np

from wordvane.compat.gensim._internal import native_files
from wordvane.compat.gensim._internal.errors import NoModelError
from wordvane.compat.gensim._internal.keyed_vectors_base import KeyLike
from wordvane.compat.gensim._internal.model_base import compute_total_loss
from wordvane.compat.gensim._internal.output_weights import (
    OutputWeights,
    compute_sentence_log_probabilities,
)
from wordvane.compat.gensim._internal.paths import (
    PathOrFile,
    provide_output_path,
    resolve_input_path,
)
from wordvane.compat.gensim._internal.sentence_readers import (
    MAX_WORDS_IN_BATCH,
    LineSentence,
    PathLineSentences,
    Sentences,
    Text8Corpus,
)
from wordvane.compat.gensim._internal.unsupported import validate_gensim_arguments
from wordvane.compat.gensim._internal.vocabulary_mixin import VocabularyMixin
from wordvane.compat.gensim._internal.vocabulary_rules import TrimRule
from wordvane.compat.gensim.matutils import argsort
from wordvane.compat.gensim.models.keyedvectors import FastTextKeyedVectors, KeyedVectors
from wordvane.compat.gensim.utils import call_on_class_only
from wordvane.errors import TrainingError
from wordvane.io.streams import PathLike
from wordvane.model import Model
from wordvane.runtime.array_types import Float32Array
from wordvane.runtime.option_syntax import format_option
from wordvane.search.query_types import Neighbours
from wordvane.storage.gensim.model_reader import (
    GENSIM_COMPAT_TENSORS,
    SYN1NEG_TENSOR,
    build_output_tensors,
)
from wordvane.storage.gensim.settings import DEFAULT_GENSIM_SETTINGS, convert_options_to_settings
from wordvane.storage.loading import find_native_path

if TYPE_CHECKING:  # The corpus modules load Numba, which queries do not need.
    from wordvane.corpus.encoded_corpus import Corpus

__all__ = ["KeyedVectors", "LineSentence", "PathLineSentences", "Text8Corpus", "Word2Vec"]

logger = logging.getLogger(__name__)

FAST_VERSION = 1  # Programs test this constant to check that the training code is compiled.


class Word2Vec(VocabularyMixin):
    """A word2vec model with gensim's parameters and defaults. With a corpus, it trains at once.

    `wv` has the word vectors, and `model` returns the same weights as a `wordvane.Model`.

    Args:
        sentences: The corpus, as lists of tokens.
        corpus_file: A text file with one sentence per line, instead of `sentences`.
        vector_size: The dimension of the vectors.
        alpha: The initial learning rate, which decays linearly to `min_alpha`.
        window: The maximum distance between a word and its context words.
        min_count: The minimum count of a word in the vocabulary.
        max_vocab_size: The same as `max_final_vocab`, because counting is exact.
        sample: The frequency threshold for subsampling, or 0 to disable it.
        seed: The seed of all random numbers.
        workers: The number of training threads.
        min_alpha: The final learning rate.
        sg: 1 for skip-gram, or 0 for CBOW.
        hs: 1 for a hierarchical softmax, or 0 for negative sampling.
        negative: The number of negative samples for each example.
        ns_exponent: The exponent of the word counts in the negative sampling distribution.
        cbow_mean: Only 1 is supported for CBOW.
        hashfxn: Ignored.
        epochs: The number of passes over the corpus.
        null_word: Only 0 is supported.
        trim_rule: As for `build_vocab`.
        sorted_vocab: Whether to sort the vocabulary by descending count.
        batch_words: Ignored.
        compute_loss: Ignored, because the loss is always computed.
        callbacks: Objects with the methods of `CallbackAny2Vec`.
        comment: A string that is saved with the model.
        max_final_vocab: The maximum number of words, which is enforced by raising `min_count`.
        shrink_windows: Whether to draw each word's window size from 1 to `window`.

    Raises:
        OptionError: An argument is invalid or not supported.
        CorpusError: The corpus cannot be read.
        TrainingError: No word occurs `min_count` times, or training diverged.
    """

    wv: KeyedVectors
    # `load` returns this class for a model with n-grams. The fasttext module sets it to FastText.
    _subword_model_class: ClassVar[type["Word2Vec"]]

    def __init__(
        self, sentences: Sentences | None = None, corpus_file: PathLike | None = None,
        vector_size: int = 100, alpha: float = 0.025, window: int = 5, min_count: int = 5,
        max_vocab_size: int | None = None, sample: float = 1e-3, seed: int = 1, workers: int = 3,
        min_alpha: float = 1e-4, sg: int = 0, hs: int = 0, negative: int = 5,
        ns_exponent: float = 0.75, cbow_mean: int = 1, hashfxn: object = hash, epochs: int = 5,
        null_word: int = 0, trim_rule: TrimRule | None = None, sorted_vocab: int = 1,
        batch_words: int = MAX_WORDS_IN_BATCH, compute_loss: bool = False,
        callbacks: Sequence[object] = (), comment: str | None = None,
        max_final_vocab: int | None = None, shrink_windows: bool = True, **kwargs: object,
    ) -> None:  # fmt: skip
        validate_gensim_arguments(kwargs)
        if "wv" not in vars(self):  # FastText and `load` set it beforehand.
            self.wv = KeyedVectors(vector_size)
        self.sg = int(sg)
        self.hs = int(hs)
        self.negative = int(negative)
        self.ns_exponent = ns_exponent
        self.alpha = self.min_alpha_yet_reached = float(alpha)
        self.min_alpha = float(min_alpha)
        self.epochs = epochs
        self.window = int(window)
        self.shrink_windows = bool(shrink_windows)
        self.sample = sample
        self.min_count = self.effective_min_count = min_count
        self.max_vocab_size = max_vocab_size
        self.max_final_vocab = max_final_vocab
        self.cbow_mean = int(cbow_mean or bool(sg))  # Skip-gram accepts any value.
        self.null_word = null_word
        self.sorted_vocab = sorted_vocab
        self.batch_words = batch_words
        self.seed = seed
        self.workers = int(workers)
        self.compute_loss = compute_loss
        self.comment = comment
        self.corpus_count = self.corpus_total_words = self.train_count = 0
        self.running_training_loss = self.total_train_time = 0.0
        self.raw_vocab = {}
        self._output_weights = self._unused_syn1neg_weights = OutputWeights()
        vars(self)["load"] = call_on_class_only
        self._validate_settings()
        if sentences is not None or corpus_file is not None:
            corpus = self._read_corpus(sentences, corpus_file, is_first=True)
            self._build_vocabulary_from_corpus(corpus, trim_rule)
            self._train_on_corpus(corpus, callbacks)
        elif trim_rule or callbacks:
            logger.warning(
                "trim_rule and callbacks have no effect without a corpus. Pass trim_rule to "
                "build_vocab, and callbacks to train."
            )

    def __repr__(self) -> str:
        size = f"vocab={len(self.wv)}, vector_size={self.vector_size}"
        return f"{type(self).__name__}<{size}, alpha={self.alpha}>"

    def train(
        self, corpus_iterable: Sentences | None = None, corpus_file: PathLike | None = None,
        total_examples: int | None = None, total_words: int | None = None,
        epochs: int | None = None, start_alpha: float | None = None,
        end_alpha: float | None = None, word_count: int = 0, queue_factor: int = 2,
        report_delay: float = 1.0, compute_loss: bool = False, callbacks: Sequence[object] = (),
        **kwargs: object,
    ) -> tuple[int, int]:  # fmt: skip
        """Train the current vocabulary on a corpus.

        Args:
            corpus_iterable: The sentences, each a list of tokens. They are iterated only once.
            corpus_file: A text file with one sentence per line, instead of `corpus_iterable`.
            total_examples: The number of sentences over which the learning rate decays, by
                default that of the corpus.
            total_words: The same, as a number of tokens.
            epochs: The number of passes over the corpus, by default the model's.
            start_alpha: A new value for `alpha`.
            end_alpha: A new value for `min_alpha`.
            word_count: Only 0 is supported.
            queue_factor: Ignored.
            report_delay: Ignored.
            compute_loss: Ignored, because the loss is always computed.
            callbacks: Objects with the methods of `CallbackAny2Vec`.

        Returns:
            The numbers of in-vocabulary tokens and of all tokens, summed over the epochs.

        Raises:
            OptionError: An argument or a setting of the model is invalid.
            TrainingError: The model has no vocabulary, or training diverged.
        """
        validate_gensim_arguments(kwargs | {"word_count": word_count})
        self.alpha = start_alpha or self.alpha
        self.min_alpha = end_alpha or self.min_alpha
        self.epochs = self.epochs if epochs is None else epochs
        self.compute_loss = compute_loss
        corpus = self._read_corpus(corpus_iterable, corpus_file)
        corpus_fraction = 1.0
        if total_examples and corpus_file is None:
            corpus_fraction = (corpus.documents + corpus.empty_documents) / total_examples
        elif total_words:
            corpus_fraction = int(corpus.counts.sum()) / total_words
        return self._train_on_corpus(corpus, callbacks, min(1.0, corpus_fraction))

    def _train_on_corpus(
        self, corpus: "Corpus", callbacks: Sequence[object] | None, corpus_fraction: float = 1.0
    ) -> tuple[int, int]:
        from wordvane.compat.gensim._internal.training_session import TrainingSession

        if not self.wv.key_to_index:
            raise TrainingError(
                "The model has no vocabulary. Call build_vocab first, on a corpus with words that "
                f"occur at least {format_option('min_count', self.min_count)} times."
            )
        self._validate_settings()
        validate_gensim_arguments({"cbow_mean": self.cbow_mean or self.sg})
        if self.hs and self.negative > 0:
            logger.warning(
                "Both hierarchical softmax and negative sampling are activated. wordvane trains "
                "only the hierarchical softmax. Set hs=0 to use negative sampling."
            )
        if self.train_count and self.alpha > self.min_alpha_yet_reached:
            logger.info("Effective 'alpha' higher than previous training cycles")
        return TrainingSession(self, corpus, list(callbacks or ()), corpus_fraction).run_training()

    def get_latest_training_loss(self) -> float:
        """Return the loss summed over all examples since the last call of `train` began."""
        return self.running_training_loss

    def predict_output_word(
        self, context_words_list: Sequence[KeyLike], topn: int = 10
    ) -> Neighbours | None:
        """Return the most probable centre words for a context.

        Args:
            context_words_list: The context words. Unknown ones are skipped.
            topn: The maximum number of results.

        Returns:
            (word, probability) pairs in descending order, or None if no context word is known.

        Raises:
            TrainingError: The model has no output layer.
        """
        wv = self.wv
        tensors = self._sync_output_weights().tensors
        if not tensors:
            raise TrainingError("The model has no output layer to predict with. Call train first.")
        rows = [wv.get_index(word) for word in context_words_list if wv.has_index_for(word)]
        if not rows:
            logger.warning("None of the context words is in the vocabulary.")
            return None
        # gensim predicts with softmax(syn1neg @ mean of the context's word vectors). That requires
        # negative sampling weights (syn1neg), and word vectors that equal the input layer's
        # weights. Other models, which lack syn1neg or store a separate "inputs" tensor, use
        # Model.predict.
        if "inputs" in tensors or not hasattr(self, "syn1neg"):
            return self.model.predict([wv.index_to_key[row] for row in rows], topn)
        logits = self.syn1neg @ wv.vectors[rows].mean(axis=0)
        probabilities = np.exp(logits - logits.max())
        probabilities /= probabilities.sum()
        top_rows = argsort(probabilities, topn, reverse=True)
        return [(wv.index_to_key[row], float(probabilities[row])) for row in top_rows]

    def score(
        self, sentences: Sentences, total_sentences: int = 10**6, **kwargs: object
    ) -> Float32Array:
        """Return the log probability of each sentence under the hierarchical softmax.

        Args:
            sentences: Lists of tokens. Unknown tokens are skipped.
            total_sentences: The maximum number of sentences to score.

        Raises:
            TrainingError: The model was not trained with hs=1.
        """
        validate_gensim_arguments(kwargs)
        model = self.model
        if not self._output_weights.is_hierarchical:
            raise TrainingError(
                "score needs a model trained with hs=1. With negative sampling, use "
                "model.model.loss(sentences)."
            )
        row_by_word = self.wv.key_to_index
        sentence_rows = [
            np.array([row_by_word[word] for word in sentence if word in row_by_word], np.int64)
            for sentence in islice(sentences, total_sentences)
        ]
        counts = model.vocabulary.counts
        return compute_sentence_log_probabilities(
            sentence_rows, model.inputs, self.syn1, counts, self.window, bool(self.sg)
        )

    def init_sims(self, replace: bool = False) -> None:
        """Cache the vectors' norms or, with `replace`, scale the vectors to unit length."""
        self.wv.init_sims(replace)

    def save(self, fname_or_handle: PathOrFile, *args: object, **kwargs: object) -> None:
        """Save the model as one file in wordvane's format, which gensim cannot open.

        Args:
            fname_or_handle: A path or an open binary file. gensim's other arguments are ignored.

        Raises:
            FormatError: `wv.key_to_index` does not match `wv.index_to_key`.
            WordvaneError: The path is one of the corpus files.
        """
        validate_gensim_arguments(kwargs)
        with provide_output_path(fname_or_handle) as path:
            if self.wv.key_to_index:
                model = self.model
                extra_tensors = native_files.build_extra_tensors(self.wv)
                if self._unused_syn1neg_weights.words == self.wv.index_to_key:
                    extra_tensors[SYN1NEG_TENSOR] = self.syn1neg
                Model(model.vectors, model.weights | extra_tensors).save(path)
            else:
                native_files.write_header_only_file(
                    path, self.wv, gensim=self._get_gensim_settings()
                )
        logger.info("saved %s", fname_or_handle)

    @classmethod
    def load(cls, fname: PathOrFile, mmap: str | None = None, **kwargs: object) -> Self:
        """Load a model that wordvane or gensim saved. A model with n-grams becomes a FastText.

        Args:
            fname: A path or an open binary file.
            mmap: If set, the arrays of a wordvane file stay memory-mapped and read-only.

        Raises:
            FileNotFoundError: The file does not exist.
            FormatError: The file is corrupt, or contains only vectors.
        """
        validate_gensim_arguments(kwargs)
        logger.info("loading %s from %s", cls.__name__, fname)
        source = resolve_input_path(fname)
        header = native_files.read_header_only_file(source)
        if header and "gensim" in header:
            wv = KeyedVectors._from_header_only_file(header)
            return cls._from_keyed_vectors(wv, header["gensim"])
        native_model = Model.load(source)
        data, tensors = native_model.vectors.data, native_model.weights
        if "outputs" not in tensors and "gensim" not in data.metadata:
            raise NoModelError(f"{fname} contains only vectors. Open it with KeyedVectors.load.")
        wv = KeyedVectors._from_embedding_data(data, tensors, mmap)
        if find_native_path(source) is None:
            wv._allow_source_overwrite(is_full_model=True)
        settings = data.metadata.get("gensim") or _derive_gensim_settings(native_model)
        model = cls._from_keyed_vectors(wv, settings)
        if "outputs" in tensors:
            model._output_weights = _extract_output_weights(native_model, mmap)
        if SYN1NEG_TENSOR in tensors:
            syn1neg_tensors = build_output_tensors(tensors[SYN1NEG_TENSOR])
            model._unused_syn1neg_weights = OutputWeights(syn1neg_tensors, data.words)
        return model

    @classmethod
    def _from_keyed_vectors(cls, wv: KeyedVectors, settings: Mapping[str, object]) -> Self:
        """Create a model without an output layer, bypassing the constructor of any subclass."""
        model_class: type[Word2Vec] = cls
        if isinstance(wv, FastTextKeyedVectors) and not issubclass(cls, cls._subword_model_class):
            model_class = cls._subword_model_class
        model = model_class.__new__(model_class)
        model.wv = wv
        Word2Vec.__init__(model)
        # Writing to vars() bypasses the validation in __setattr__, so that a model that was saved
        # with an unsupported training setting, such as cbow_mean=0, can still be loaded and
        # queried.
        names = (DEFAULT_GENSIM_SETTINGS.keys() & settings.keys()) - {"vector_size"}
        vars(model).update({name: settings[name] for name in names})
        return cast(Self, model)


def _extract_output_weights(model: Model, mmap: str | None) -> OutputWeights:
    tensors = {
        name: np.require(model.weights[name], requirements=() if mmap else "W")
        for name in model.weights.keys() - GENSIM_COMPAT_TENSORS
    }
    is_hierarchical = model.options["objective"] == "hierarchical"
    return OutputWeights(tensors, model.vectors.words, model.vocabulary.counts, is_hierarchical)


def _derive_gensim_settings(model: Model) -> dict[str, Any]:
    """Return the gensim settings that correspond to a model from `wordvane.train`."""
    corpus_statistics = model.vectors.about["corpus"]
    return convert_options_to_settings(model.options) | {
        "corpus_count": corpus_statistics["documents"] + corpus_statistics["empty_documents"],
        "corpus_total_words": corpus_statistics["tokens"],
        "train_count": 1 if model.history else 0,
        "running_training_loss": compute_total_loss(model),
    }
