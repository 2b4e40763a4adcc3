"""The result type that the evaluations of word vectors and of recommendations share."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    """A model's result on an evaluation set, as `evaluate` returns it.

    Attributes:
        name: The name of the evaluation set or of its section.
        measure: The name of the metric: accuracy, spearman or hit rate.
        value: The metric over the covered questions, or None if there are too few of them.
        covered: The number of questions whose words are all in the vocabulary.
        total: The number of questions in the set.
        sections: A Score for each section of an analogy set.
    """

    name: str
    measure: str
    value: float | None
    covered: int
    total: int
    sections: tuple["Score", ...] = ()

    @property
    def coverage(self) -> float:
        """The fraction of the questions that were scored."""
        return self.covered / max(1, self.total)
