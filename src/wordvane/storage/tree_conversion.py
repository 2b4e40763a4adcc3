"""Conversion of hierarchical softmax weights from one binary tree to another.

Tools break ties between word counts differently, so their Huffman trees differ. To first order, a
word's log probability is a constant plus the dot product of the hidden vector and the word's leaf
vector, which is half the signed sum of the node vectors on its path. Conversely, a node vector is
the mean leaf vector of its first subtree minus that of its second, where each level of depth
halves a leaf's weight. Converting through leaf vectors restores every node that both trees share,
and gives the best linear estimate of the others.

A tree is two arrays. `paths[path_offsets[word] : path_offsets[word + 1]]` are the edges from a
word's leaf to the root, each encoded as 2 * node + branch.
"""

from typing import TYPE_CHECKING

import numpy as np

from wordvane.runtime.array_types import AnyArray, Float32Array, Int64Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def compute_leaf_vectors(
    path_offsets: Int64Array, paths: AnyArray, node_vectors: AnyArray
) -> Float32Array:
    """Convert hierarchical softmax node vectors to one tree-independent vector per word.

    A word's vector is half the signed sum of the node vectors on its path to the root.
    """
    weights = np.full(len(paths), 0.5)
    return _build_signed_path_matrix(path_offsets, paths, weights, len(node_vectors)) @ node_vectors


def compute_node_vectors(
    path_offsets: Int64Array, paths: AnyArray, leaf_vectors: AnyArray
) -> Float32Array:
    """Convert one vector per word to the node vectors of a hierarchical softmax tree.

    A tree has one inner node fewer than it has words, so the result has one unused row.
    """
    heights = np.arange(len(paths)) - np.repeat(path_offsets[:-1], np.diff(path_offsets))
    path_matrix = _build_signed_path_matrix(path_offsets, paths, 0.5**heights, len(leaf_vectors))
    return path_matrix.T @ leaf_vectors


def _build_signed_path_matrix(
    path_offsets: Int64Array, paths: AnyArray, weights: AnyArray, node_count: int
) -> "csr_array":
    """Return a sparse words-by-nodes matrix with `weights` on each word's path to the root.

    A weight is negated where the path takes the node's second branch.
    """
    from scipy.sparse import csr_array

    values = np.where(paths & 1, -weights, weights).astype(np.float32)
    shape = (len(path_offsets) - 1, node_count)
    matrix = csr_array((values, paths >> 1, path_offsets), shape=shape)
    matrix.check_format()  # An invalid node index would make a product read out of bounds.
    return matrix
