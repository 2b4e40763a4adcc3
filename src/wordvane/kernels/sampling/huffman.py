"""Construction of the Huffman tree that hierarchical softmax uses."""

from wordvane.kernels.compiler.jit import compile_entry_point
from wordvane.runtime.array_types import Int32Array, Int64Array


@compile_entry_point
def build_huffman_tree(weights: Int64Array, parent_links: Int32Array, depths: Int32Array) -> None:
    """Build a Huffman tree in place with the two-queue algorithm.

    For n leaves, the last n entries of `weights` hold their counts in descending order. The first
    n - 1 entries become the inner nodes, also in descending order, so node 0 is the root.
    `parent_links[node]` is set to 2 * parent + branch, where branch is 0 or 1.
    """
    inner_node_count = len(weights) // 2
    next_leaf = len(weights) - 1
    next_inner_node = inner_node_count - 1
    for parent in range(inner_node_count - 1, -1, -1):
        weights[parent] = 0
        for branch in range(2):
            if next_leaf >= inner_node_count and (
                next_inner_node == parent or weights[next_leaf] <= weights[next_inner_node]
            ):
                child = next_leaf
                next_leaf -= 1
            else:
                child = next_inner_node
                next_inner_node -= 1
            weights[parent] += weights[child]
            parent_links[child] = 2 * parent + branch
    depths[0] = 0
    for child in range(1, len(weights)):
        depths[child] = depths[parent_links[child] >> 1] + 1


@compile_entry_point
def fill_huffman_paths(
    parent_links: Int32Array, path_starts: Int64Array, paths: Int32Array
) -> None:
    """Write the parent links from each leaf up to the root, starting at `path_starts[leaf]`."""
    leaf_count = len(path_starts) - 1
    for leaf in range(leaf_count):
        node = leaf_count - 1 + leaf
        for index in range(path_starts[leaf], path_starts[leaf + 1]):
            paths[index] = parent_links[node]
            node = parent_links[node] >> 1
