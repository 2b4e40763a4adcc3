"""The output layer of a model, and its remapping when the vocabulary changes."""

from dataclasses import dataclass, field, replace

import numpy as np

from wordvane.runtime.array_types import AnyArray, Float32Array, Int64Array
from wordvane.storage.embedding_data import Key
from wordvane.storage.native.container import Tensors
from wordvane.storage.tree_conversion import compute_leaf_vectors, compute_node_vectors


@dataclass(frozen=True)
class OutputWeights:
    """The weights of a model other than its word vectors.

    Attributes:
        tensors: The arrays by name, as in `Model.weights`. Empty if there is no output layer.
        words: The word that each row belongs to.
        counts: The word counts from which the Huffman tree was built.
        is_hierarchical: Whether the output rows are the nodes of a hierarchical softmax.
    """

    tensors: Tensors = field(default_factory=dict)
    words: list[Key] = field(default_factory=list)
    counts: Int64Array = field(default_factory=lambda: np.zeros(0, np.int64))
    is_hierarchical: bool = False

    def remap_to_vocabulary(self, words: list[Key], counts: Int64Array) -> "OutputWeights":
        """Return the weights with their rows reordered for `words`. New words get zeros."""
        has_same_tree = not self.is_hierarchical or np.array_equal(counts, self.counts)
        if not self.tensors or (words == self.words and has_same_tree):
            return self
        from wordvane.training.embedding_extractor import VOCABULARY_AXIS_BY_TENSOR

        old_row_by_word = {word: row for row, word in enumerate(self.words)}
        old_rows = np.array([old_row_by_word.get(word, -1) for word in words], np.int64)
        tensors = dict(self.tensors)
        # In a hierarchical softmax, each output row is an inner node of the Huffman tree, which
        # depends on the vocabulary. The rows are therefore first converted to one vector per word.
        if self.is_hierarchical:
            old_tree = build_huffman_tree(self.counts)
            tensors["outputs"] = compute_leaf_vectors(*old_tree, tensors["outputs"][0])[None]
        for name in tensors.keys() & VOCABULARY_AXIS_BY_TENSOR.keys():
            tensors[name] = _gather_rows(tensors[name], old_rows, VOCABULARY_AXIS_BY_TENSOR[name])
        if self.is_hierarchical:
            new_tree = build_huffman_tree(counts)
            tensors["outputs"] = compute_node_vectors(*new_tree, tensors["outputs"][0])[None]
        return replace(self, tensors=tensors, words=list(words), counts=counts.copy())


def _gather_rows(tensor: AnyArray, rows: Int64Array, axis: int) -> AnyArray:
    """Select `rows` along `axis`. A negative index selects a row of zeros."""
    selected = tensor.take(rows, axis)
    np.moveaxis(selected, axis, 0)[rows < 0] = 0
    return selected


def build_huffman_tree(counts: Int64Array) -> tuple[Int64Array, AnyArray]:
    """Return the offsets and the entries (2 * node + branch) of all words' Huffman paths.

    The import is deferred because it loads Numba, which queries do not need.
    """
    from wordvane.training.sampling_tables import build_huffman_paths

    return build_huffman_paths(counts)


def compute_sentence_log_probabilities(
    sentences: list[Int64Array],
    input_vectors: AnyArray,
    node_vectors: AnyArray,
    counts: Int64Array,
    window: int,
    is_skipgram: bool,
) -> Float32Array:
    """Sum the hierarchical softmax log probabilities of each sentence's words given their context.

    Every word uses the full `window`, without the random shrinking of training.
    """
    path_offsets, paths = build_huffman_tree(counts)
    log_probabilities = np.zeros(len(sentences), np.float32)
    for sentence_index, rows in enumerate(sentences):
        if len(rows) < 2:
            continue
        for position, target in enumerate(rows.tolist()):
            left_context = rows[max(0, position - window) : position]
            context = input_vectors[np.append(left_context, rows[position + 1 :][:window])]
            hidden = context if is_skipgram else context.mean(axis=0)
            path = paths[path_offsets[target] : path_offsets[target + 1]]
            logits = hidden @ node_vectors[path >> 1].T
            losses = np.logaddexp(0, np.where(path & 1, logits, -logits))
            log_probabilities[sentence_index] -= losses.sum()
    return log_probabilities
