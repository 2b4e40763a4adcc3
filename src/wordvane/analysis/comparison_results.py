"""The result types of `compare`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, overload

import numpy as np

from wordvane.errors import UnknownWordError
from wordvane.runtime.option_syntax import format_option, format_value
from wordvane.search.top_k import Array
from wordvane.storage.embedding_data import Key
from wordvane.vectors.queries import Vectors

# Results are built lazily in chunks of this size, because each needs a neighbour search.
_RESULT_CHUNK_SIZE = 256


@dataclass(frozen=True)
class Change:
    """How much a word's meaning differs between the models of an old and a new corpus.

    Attributes:
        word: The word.
        change: The number of standard deviations by which `distance`, minus `noise`, exceeds that
            of words with a similar frequency.
        distance: The word's cosine distance between the old and the new models, after alignment.
        noise: The same distance between models of one corpus, which is the random variation
            between training runs. It is None if each corpus has one model.
        is_changed: Whether the change clearly exceeds that variation, or None if `noise` is None.
        old_count: The word's count in the old corpus, or None if the files have no counts.
        new_count: The same for the new corpus.
        old_neighbours: Its nearest words in the first old model.
        new_neighbours: Its nearest words in the first new model.
    """

    word: Key
    change: float
    distance: float
    noise: float | None
    is_changed: bool | None
    old_count: int | None
    new_count: int | None
    old_neighbours: list[Key]
    new_neighbours: list[Key]


@dataclass(frozen=True)
class Stability:
    """How well several models of one corpus agree on a word's neighbours.

    Attributes:
        word: The word.
        stability: The mean fraction of its neighbours that two models share.
        noise: Its mean cosine distance between two models, after alignment.
        count: Its count in the corpus, or None if the files have no counts.
        neighbours: The neighbours that every model has.
    """

    word: Key
    stability: float
    noise: float
    count: int | None
    neighbours: list[Key]


class Comparison(Sequence[Any]):
    """The result of `compare`: a sequence of `Change` rows, or of `Stability` rows.

    A row's neighbours are computed when the row is first read.

    Attributes:
        only_old: The words that only the old models have, as (word, count) by descending count.
        only_new: The same for the new models.
        changed: The number of rows with `is_changed`, or None if each corpus has one model.
        stability: The rows' mean stability, or None if two corpora were compared.
    """

    def __init__(
        self, reference: Vectors, sorted_rows: Array, build_results: Callable[[slice], list[Any]]
    ) -> None:
        """Store the order of the results, and the function that builds them on demand.

        `sorted_rows` has the row index in `reference` of each result's word. `build_results`
        returns the results in a slice of that order.
        """
        self._reference = reference
        self._sorted_rows = sorted_rows
        self._build_results = build_results
        self._get_chunk = cache(
            lambda start: build_results(slice(start, start + _RESULT_CHUNK_SIZE))
        )
        self.only_old: list[tuple[Key, int | None]] = []
        self.only_new: list[tuple[Key, int | None]] = []
        self.changed: int | None = None
        self.stability: float | None = None

    def of(self, word: Key) -> Any:
        """Return the comparison's result for one word.

        Args:
            word: A word that every model has.

        Returns:
            Its `Change` or `Stability`.

        Raises:
            UnknownWordError: A model lacks `word`.

        Example:
            print(wordvane.compare(model, "other.wv").of("file").distance)
        """
        positions = np.flatnonzero(self._sorted_rows == self._reference.find(word))
        if len(positions):
            return self[int(positions[0])]
        hint = ""
        for group, words in ("old", self.only_old), ("new", self.only_new):
            if word in dict(words):
                hint = f" Only {group} models have it."
        raise UnknownWordError(
            f"{format_value(word)} is not in every model, so it was not compared.{hint} A model "
            f"omits a word whose count is below {format_option('min_count')}, or that does not "
            "occur in the documents sampled for its training run."
        )

    def __len__(self) -> int:
        return len(self._sorted_rows)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            positions = range(len(self))[index]
            if len(positions) > _RESULT_CHUNK_SIZE:
                return self._build_results(index)
            return [self[position] for position in positions]
        position = range(len(self))[index]
        offset = position % _RESULT_CHUNK_SIZE
        return self._get_chunk(position - offset)[offset]

    def __repr__(self) -> str:
        first_words = ", ".join(f"{row.word!r:.30}" for row in self[:5])
        return f"<Comparison of {len(self):,} words: {first_words}>"
