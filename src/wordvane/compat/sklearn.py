"""A scikit-learn transformer that converts documents to vectors."""

import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from wordvane.errors import WordvaneWarning, require_extra
from wordvane.options.conflicts import reject_unused_options
from wordvane.options.declarations import OPTION_DEFAULTS, WEIGHTINGS, Options
from wordvane.options.value_types import BOOLEAN_TYPE, make_choice_type
from wordvane.runtime.array_types import AnyArray, Float32Array
from wordvane.runtime.option_syntax import format_option
from wordvane.search.document_embedding import describe_unknown_documents
from wordvane.search.top_k import normalize_l2
from wordvane.tokenization.document_types import is_missing, to_document_list
from wordvane.vectors.conversion import ModelSource, to_vectors

with require_extra("sklearn", "DocumentVectorizer"):
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils import Tags
    from sklearn.utils.validation import check_is_fitted

_TRAINING_PARAMETERS = *OPTION_DEFAULTS, "progress", "callbacks", "output"
_PARAMETERS = "vectors", "weighting", "scale", *_TRAINING_PARAMETERS
# A linear classifier benefits from more dimensions than a nearest-neighbour search does.
_DEFAULT_DIM = 256
# For a corpus below this many characters, `min_count` defaults to 1, because a rare word may be the
# only feature by which a short text can be classified.
_SMALL_CORPUS_CHARACTER_LIMIT = 10**7
_ESTIMATED_CHARACTERS_PER_TOKEN = 6
# This L2 norm suits the default regularization of scikit-learn's linear models.
_OUTPUT_ROW_NORM = 4
# The mean document vector is shrunk toward zero as if there were this many more zero vectors.
# The mean of a few documents is unreliable, and centring a single one would make it zero.
_CENTRE_PRIOR_COUNT = 10


class DocumentVectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Converts documents to vectors, using word vectors that are pretrained or learned in `fit`.

    A document without any known word becomes a row of zeros, with a warning.

    Args:
        vectors: A Model, Vectors or path to use instead of training.
        weighting: How words are weighted, as in `Vectors.embed`.
        scale: Whether to centre the rows on the documents of `fit`, and scale them to equal length.
        **options: Any options of `wordvane.train`. None leaves an option unset.

    Attributes:
        vectors: The constructor's argument.
        weighting: The constructor's argument.
        scale: The constructor's argument.
        vectors_: The Vectors in use, after `fit`.
        centre_: The vector that `scale` subtracts from each unit-length row, after `fit`.

    Raises:
        OptionError: The name of an option is unknown.

    Example:
        from wordvane.compat.sklearn import DocumentVectorizer

        features = DocumentVectorizer("model.wv").fit_transform(["read a file", "write a string"])
    """

    def __init__(
        self,
        vectors: ModelSource | None = None,
        weighting: str | None = None,
        scale: bool = True,
        **options: object,
    ) -> None:
        self.vectors = vectors
        self.weighting = weighting
        self.scale = scale
        for name in _TRAINING_PARAMETERS:
            setattr(self, name, None)
        self.set_params(**options)

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """Override scikit-learn's inspection of `__init__`, which cannot see into `**options`."""
        return list(_PARAMETERS)

    def set_params(self, **params: object) -> Self:
        """Set parameters by name.

        Args:
            **params: Any parameters of the constructor.

        Returns:
            The vectorizer itself.

        Raises:
            OptionError: A name is unknown.

        Example:
            from wordvane.compat.sklearn import DocumentVectorizer

            vectorizer = DocumentVectorizer().set_params(dim=64, weighting="sif")
        """
        # Options raises an error for an unknown name, and suggests the closest valid one.
        Options.from_keywords(dict.fromkeys(params.keys() - _PARAMETERS))
        return super().set_params(**params)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        defaults = DocumentVectorizer().get_params(deep=False)
        arguments = ", ".join(
            f"{name}={value!r}"
            for name, value in self.get_params(deep=False).items()
            if value is not defaults[name]
        )
        return f"{type(self).__name__}({arguments:.{N_CHAR_MAX}})"

    def fit(self, X: Iterable[Any], y: object = None) -> Self:
        """Train word vectors unless `vectors` is set, and compute the centre of the documents.

        Args:
            X: Texts, lists of tokens, or a table with one column of them.
            y: Ignored.

        Returns:
            The vectorizer itself.

        Raises:
            OptionError: A parameter is invalid, or is a training option although `vectors` is set.
            CorpusError: The documents contain too little text to train on.

        Example:
            from wordvane.compat.sklearn import DocumentVectorizer

            vectorizer = DocumentVectorizer(vectors).fit(["read a file", "write a string"])
        """
        self._fit_and_embed_documents(_extract_documents(X))
        return self

    def fit_transform(self, X: Iterable[Any], y: object = None) -> Float32Array:
        """Call `fit` and then `transform`, but embed the documents only once.

        Args:
            X: Texts, lists of tokens, or a table with one column of them.
            y: Ignored.

        Returns:
            A matrix with one row for each document.

        Example:
            from wordvane.compat.sklearn import DocumentVectorizer

            features = DocumentVectorizer(vectors).fit_transform(["read a file", "write a string"])
        """
        return self._postprocess_embeddings(self._fit_and_embed_documents(_extract_documents(X)))

    def transform(self, X: Iterable[Any]) -> Float32Array:
        """Convert documents to vectors.

        Args:
            X: Texts, lists of tokens, or a table with one column of them.

        Returns:
            A matrix with one row for each document.

        Raises:
            NotFittedError: `fit` has not been called.

        Example:
            from wordvane.compat.sklearn import DocumentVectorizer

            vectorizer = DocumentVectorizer(vectors).fit(["read a file", "write a string"])
            features = vectorizer.transform(["file path"])
        """
        check_is_fitted(self)
        return self._postprocess_embeddings(self._embed_documents(_extract_documents(X)))

    def _fit_and_embed_documents(self, documents: list[Any]) -> Float32Array:
        BOOLEAN_TYPE.validate_value("scale", self.scale)
        if self.weighting is not None:
            make_choice_type(*WEIGHTINGS).validate_value("weighting", self.weighting)
        user_options = {
            name: value
            for name in _TRAINING_PARAMETERS
            if (value := getattr(self, name)) is not None
        }
        if self.vectors is None:
            from wordvane.api.train import train

            options = _choose_default_options(documents, user_options) | user_options
            self.vectors_ = train(documents, **options).vectors
        else:
            unused_options = {
                name: value
                for name, value in user_options.items()
                if value != OPTION_DEFAULTS.get(name, value)
            }
            reject_unused_options(
                unused_options,
                f"when {format_option('vectors')} is set",
                f"pass the vectors as {format_option('start_from')} to train them further",
            )
            self.vectors_ = to_vectors(self.vectors)
        embeddings = self._embed_documents(documents)
        unit_rows = normalize_l2(embeddings[~np.isnan(embeddings[:, 0])])
        row_sum = unit_rows.sum(axis=0, dtype=np.float64).astype(np.float32)
        self.centre_ = row_sum / (len(unit_rows) + _CENTRE_PRIOR_COUNT)
        return embeddings

    def _embed_documents(self, documents: list[Any]) -> Float32Array:
        return self.vectors_.embed(documents, weighting=self.weighting, unknown="nan")

    def _postprocess_embeddings(self, embeddings: Float32Array) -> Float32Array:
        """Centre and normalize the rows if `scale` is set, and zero those without known words."""
        is_unknown = np.isnan(embeddings[:, 0])
        if is_unknown.any():
            message = f"{describe_unknown_documents(~is_unknown)} Their vectors are set to zero."
            warnings.warn(message, WordvaneWarning, stacklevel=4)
        embeddings[is_unknown] = 0
        if self.scale:
            embeddings = _OUTPUT_ROW_NORM * normalize_l2(normalize_l2(embeddings) - self.centre_)
            embeddings[is_unknown] = 0
        return embeddings

    def get_feature_names_out(self, input_features: object = None) -> AnyArray:
        """Return the names of the output columns.

        Args:
            input_features: Ignored.

        Returns:
            An array of "wordvane0", "wordvane1" and so on.

        Example:
            from wordvane.compat.sklearn import DocumentVectorizer

            names = DocumentVectorizer(vectors).fit(["read a file"]).get_feature_names_out()
        """
        check_is_fitted(self)
        return np.array([f"wordvane{index}" for index in range(self.vectors_.dim)], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


def _choose_default_options(documents: list[Any], user_options: dict[str, Any]) -> dict[str, Any]:
    """Return training defaults for classification, unless a preset or a model supplies them."""
    if "preset" in user_options or "start_from" in user_options:
        return {"progress": False}
    documents = [document for document in documents if not is_missing(document) and len(document)]
    has_integer_tokens = bool(documents) and not isinstance(documents[0][0], str)
    character_count = sum(
        len(document) * (1 if isinstance(document, str) else _ESTIMATED_CHARACTERS_PER_TOKEN)
        for document in documents
    )
    return {
        "progress": False,
        "dim": _DEFAULT_DIM,
        "subwords": not has_integer_tokens,  # Subwords give misspelled words a vector.
        "min_count": 1 if character_count < _SMALL_CORPUS_CHARACTER_LIMIT else None,
    }


def _extract_documents(X: Iterable[Any]) -> list[Any]:
    """Return the documents as a list. A ColumnTransformer may pass them as a one-column table."""
    is_single_column = getattr(X, "shape", ())[1:] == (1,)
    return to_document_list(np.asarray(X, object)[:, 0] if is_single_column else X)
