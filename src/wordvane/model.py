"""The public class `Model`: word vectors together with the other trained weights."""

import io
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, Unpack

import numpy as np

from wordvane.corpus.vocabulary import Vocabulary
from wordvane.errors import OptionError, QueryError
from wordvane.io.streams import PathLike
from wordvane.options.declarations import LAYOUT_OPTIONS, ORIGIN_GIVEN, Options
from wordvane.options.keywords import LayoutOptions
from wordvane.options.value_types import UNLIMITED, make_integer_type
from wordvane.runtime.option_syntax import format_option
from wordvane.search.query_types import Neighbours, RecommendOptions
from wordvane.search.top_k import Array, select_top_k
from wordvane.storage.embedding_data import Key, estimate_zipf_counts
from wordvane.storage.loading import read_model
from wordvane.storage.native import model_file
from wordvane.storage.native.container import Tensors
from wordvane.storage.tree_conversion import compute_node_vectors
from wordvane.tokenization.key_resolver import parse_key
from wordvane.training.loss_history import Epoch, deserialize_epoch
from wordvane.vectors.queries import Vectors

if TYPE_CHECKING:
    from wordvane.readers.sources import CorpusSource
    from wordvane.recommendation.hit_rate import ItemScore
    from wordvane.recommendation.recommender import Recommender
    from wordvane.training.prediction import Predictor

# The assumed count of the rarest word of a file without counts. It is most tools' min_count.
_ASSUMED_MIN_COUNT = 5


class Model:
    """A trained model, which `train` returns and `Model.load` opens.

    Attributes:
        vectors: The words and their vectors, which answer most queries.
        weights: The output layer and the other arrays that further training needs, by name.
            docs/file-format.md lists them.

    Example:
        model = wordvane.Model.load("model.wv")
        model.vectors.most_similar("file", topn=3)
    """

    def __init__(self, vectors: Vectors, weights: Tensors) -> None:
        self.vectors = vectors
        self.weights = weights

    @classmethod
    def load(cls, path: PathLike | IO[Any]) -> "Model":
        """Open a model of wordvane or gensim, or any other vector file.

        Args:
            path: A path or an open file.

        Returns:
            The model. If the file has only vectors, the model has no output layer.

        Raises:
            FileError: The file cannot be read.
            FormatError: The file is corrupt, or its format is not supported.

        Example:
            model = wordvane.Model.load("model.wv")
        """
        data, weights = read_model(path)
        if "leaves" in weights and data.counts is not None:
            # Another tool's hierarchical softmax is converted to wordvane's Huffman tree.
            from wordvane.training.sampling_tables import build_huffman_paths

            tree = build_huffman_paths(data.counts)
            weights["outputs"] = compute_node_vectors(*tree, weights.pop("leaves"))[None]
        return cls(Vectors(data), weights)

    @classmethod
    def from_edited_vectors(cls, vectors: Vectors, weights: Tensors) -> "Model":
        """Return a model whose trained `weights` are updated to match edited or added `vectors`."""
        from wordvane.training.embedding_extractor import refit_weights

        return cls(vectors, refit_weights(weights, vectors.data) if weights else {})

    def save(self, path: PathLike) -> None:
        """Write the whole model to one file, which supports queries and further training.

        Args:
            path: The output file. An existing file is replaced atomically.

        Raises:
            FileError: The file cannot be written, or is one of the inputs of training.

        Example:
            model.save("copy.wv")
        """
        data = self.vectors.data
        model_file.validate_model_output_path(path, data, "outputs" in self.weights)
        model_file.write_model_file(path, data, self.weights)

    def __repr__(self) -> str:
        return f"<Model of {len(self.vectors):,} words, dim {self.vectors.dim}>"

    if not TYPE_CHECKING:  # A type checker that saw __getattr__ would accept any attribute.

        def __getattr__(self, name: str) -> Any:
            is_query = name == "wv" or (hasattr(Vectors, name) and not name.startswith("_"))
            hint = " Use model.vectors for queries." if is_query else ""
            raise AttributeError(f"A Model has no attribute {name!r}.{hint}")

        def __getitem__(self, word: object) -> Any:
            raise TypeError(f"A Model is not subscriptable. Use model.vectors[{word!r:.60}].")

        __iter__ = None  # This stops Python from iterating through __getitem__.

    def __copy__(self) -> "Model":
        """Return a shallow copy without the serialization that `__reduce__` would cause."""
        return Model(self.vectors, self.weights)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle as a `Model.load` call on the model serialized in the .wv file format.

        Attributes that this format does not store are pickled separately as the object's state.
        """
        file = io.BytesIO(model_file.serialize_model(self.vectors.data, self.weights))
        return _PublicFunction("wordvane:Model.load"), (file,), self.vectors.__getstate__()

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.vectors.__setstate__(state)

    @property
    def options(self) -> dict[str, Any]:
        """The training options, including those chosen automatically, as keywords of `train`."""
        options = self.vectors.about.get("options", {})
        tokenizer = self.vectors.data.tokenizer
        return options | (tokenizer.to_options() if options and tokenizer else {})

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The `words`, and the `counts` that further training uses.

        If the file had no counts, they are estimated from the order of the words by Zipf's law.
        """
        words, counts = self.vectors.words, self.vectors.counts
        if counts is None:
            counts = estimate_zipf_counts(len(words), _ASSUMED_MIN_COUNT * len(words))
            return Vocabulary(words, counts.astype(np.int64))
        return Vocabulary(words, counts.astype(np.int64) + self.weights.get("assumed_counts", 0))

    @property
    def history(self) -> list[Epoch]:
        """The loss of each epoch. The list is empty for a model that another tool trained."""
        return [deserialize_epoch(record) for record in self.vectors.about.get("history", ())]

    @property
    def inputs(self) -> Array:
        """The input layer's raw weights, from which the vectors are computed."""
        return self.weights.get("inputs", self.vectors.matrix)

    def predict(self, context: Sequence[Key | None], topn: int = 10) -> Neighbours:
        """Return the most probable target words for a context.

        Args:
            context: A text or a list of words. One entry may be None to mark the position of the
                target, which a model that was trained with `word_order` requires.
            topn: The maximum number of results.

        Returns:
            (word, probability) pairs by descending probability.

        Raises:
            QueryError: `context` has no word or several None entries, or the model has no output
                layer.
            UnknownWordError: A word of `context` is not in the vocabulary.

        Example:
            model.predict(["read", None, "file"], topn=3)
        """
        make_integer_type(1, UNLIMITED).validate_value("topn", topn)
        keys = self._resolve_keys(context)
        positions = [position for position, key in enumerate(keys) if key is not None]
        if not positions or len(keys) - len(positions) > 1:
            raise QueryError(
                "A context must have at least one word, and at most one None to mark the target."
            )
        offsets = [position - keys.index(None) if None in keys else 0 for position in positions]
        inputs = self.inputs[[self.vectors.row(keys[position]) for position in positions]]
        probabilities = self._predictor.compute_probabilities(inputs, offsets)
        top_rows, _ = select_top_k(iter([probabilities[None]]), min(topn, len(probabilities)))
        return [(self.vectors.words[row], float(probabilities[row])) for row in top_rows[0]]

    def _resolve_keys(self, context: Sequence[Key | None]) -> list[Any]:
        """Return the vocabulary key of each word of `context`. Unknown words are unchanged."""
        vectors = self.vectors
        words = vectors.key_resolver.resolve_text(context) if isinstance(context, str) else context
        keys = [parse_key(word, vectors.has_integer_keys) for word in words]
        return [key if (row := vectors.find(key)) is None else vectors.words[row] for key in keys]

    @cached_property
    def _predictor(self) -> "Predictor":
        from wordvane.training.prediction import Predictor

        return Predictor(self.weights, self.vocabulary.counts, self._get_training_options())

    def _get_training_options(self) -> Options:
        """Return the recorded options without those that describe the corpus or the device."""
        if "outputs" not in self.weights:
            raise QueryError(
                "These vectors have no output layer, which prediction and loss require. Load the "
                "original model file written by training, not an export of its vectors."
            )
        return Options(**self.vectors.about["options"]).reset_values(*LAYOUT_OPTIONS, "device")

    def loss(self, corpus: "CorpusSource", **reading: Unpack[LayoutOptions]) -> float:
        """Return the model's mean loss per example on a corpus, without changing the model.

        Args:
            corpus: Any corpus that `train` accepts.
            **reading: The options that locate documents, such as `column` and `encoding`.

        Returns:
            The loss, on the same scale as in `history`.

        Raises:
            CorpusError: The corpus cannot be read, or yields no example of known words.
            OptionError: An option is invalid, or is one that the model determines.
            QueryError: The model has no output layer.

        Example:
            model.loss("more.txt")
        """
        from wordvane.corpus.encoder import apply_corpus_options, encode_corpus, open_corpus
        from wordvane.training.held_out_loss import compute_corpus_loss
        from wordvane.training.parameters import Weights

        if unsupported := Options.from_keywords(reading).origins.keys() - LAYOUT_OPTIONS:
            raise OptionError(
                f"The model determines {format_option(min(unsupported))}. loss accepts only "
                f"{', '.join(map(format_option, LAYOUT_OPTIONS))}."
            )
        options = self._get_training_options().replace_values(ORIGIN_GIVEN, reading)
        corpus = open_corpus(corpus)
        apply_corpus_options(options, corpus)  # This rejects options that do not fit the corpus.
        tokenizer = self.vectors.data.tokenizer
        encoded = encode_corpus(corpus, options, tokenizer, base_words=self.vectors.words)
        weights = Weights.from_tensors(self.weights | {"inputs": self.inputs})
        return compute_corpus_loss(weights, encoded, options, self.vocabulary)

    def recommend(
        self, items: Key | Iterable[Key], topn: int = 10, **search: Unpack[RecommendOptions]
    ) -> Neighbours:
        """Return the items that are most likely to occur with a basket or to follow a history.

        The results exclude `items`. Unknown items are skipped with a warning.

        Args:
            items: An item, a basket, or a history with its latest item last.
            topn: The maximum number of results.
            **search: `within` restricts the results to some items, or to that number of the most
                frequent ones. `exclude` removes some items. `recency` is the weight of an item
                relative to the next one in `items`, and defaults to a value that suits the model.

        Returns:
            (item, score) pairs by descending score.

        Raises:
            QueryError: `items` is empty.
            UnknownWordError: No entry of `items` is in the vocabulary.

        Example:
            wordvane.Model.load("items.wv").recommend(["item 0", "item 1"], topn=3)
        """
        return self._recommender.recommend_items(items, topn, **search)

    def recommend_batch(
        self, baskets: Iterable[Iterable[Key]], topn: int = 10, **search: Unpack[RecommendOptions]
    ) -> list[Neighbours]:
        """Apply `recommend` to many baskets at once.

        Args:
            baskets: The baskets or histories, for example a `Corpus` from `prepare`.
            topn: The maximum number of results per basket.
            **search: `within`, `exclude` and `recency`, as for `recommend`.

        Returns:
            A list of (item, score) pairs for each basket. It is empty if no item is known.

        Raises:
            QueryError: `baskets` is a single item, a mapping or a data frame.

        Example:
            wordvane.Model.load("items.wv").recommend_batch([["item 0"], ["item 1", "item 2"]])
        """
        return self._recommender.recommend_batch(baskets, topn, **search)

    @cached_property
    def _recommender(self) -> "Recommender":
        from wordvane.recommendation.recommender import Recommender

        return Recommender(self.vectors, self.weights)

    def hit_rate(
        self,
        sequences: Iterable[Sequence[Key]],
        k: int = 10,
        *,
        hold_out: str | None = None,
        seed: int = 1,
        known: Iterable[Sequence[Key]] | None = None,
        recency: float | None = None,
    ) -> list["ItemScore"]:
        """Measure how often an item held out of a sequence is in the top `k` recommendations.

        Args:
            sequences: The test baskets or histories.
            k: The number of recommendations per sequence.
            hold_out: Which item is held out: "random" or "last". The default is "last" for a
                model of histories, and "random" otherwise.
            seed: The seed for the choice of random items.
            known: The training sequences, from which the baselines take their counts. Without
                them, item-kNN is cross-validated on `sequences`.
            recency: The weight of an item relative to the next one, as for `recommend`.

        Returns:
            The scores of `recommend` and of two baselines: item-kNN and the most popular items.

        Raises:
            OptionError: An argument is invalid.
            CorpusError: No sequence has two or more items that the model knows.

        Example:
            items = wordvane.Model.load("items.wv")
            items.hit_rate([["item 0", "item 1"], ["item 2", "item 3"]], k=3)
        """
        from wordvane.recommendation.hit_rate import evaluate_hit_rates

        return evaluate_hit_rates(self._recommender, sequences, k, hold_out, seed, known, recency)


@dataclass(frozen=True)
class _PublicFunction:
    """A function that pickles as its public name, not as the module that happens to define it."""

    name: str

    def __call__(self, *arguments: object) -> object:
        return pkgutil.resolve_name(self.name)(*arguments)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle as `pkgutil.resolve_name(self.name)`, which imports the function by its name."""
        return pkgutil.resolve_name, (self.name,)
