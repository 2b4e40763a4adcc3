"""Vectorized search for many strings in one text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wordvane.runtime.array_types import BoolArray, Int64Array
from wordvane.tokenization.array_segments import compute_lengths
from wordvane.tokenization.character_classes import CodePointArray, to_code_points

_CODE_POINT_BIT_COUNT = 21


class Matches(NamedTuple):
    """The start offset, the stop offset and the index of the matched entry, for each match."""

    starts: Int64Array
    stops: Int64Array
    entry_indices: Int64Array

    @classmethod
    def concatenate_matches(cls, parts: Iterable["Matches"]) -> "Matches":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select_matches(self, selection: BoolArray | Int64Array) -> "Matches":
        return Matches(*(column[selection] for column in self))

    def select_leftmost_longest(self) -> "Matches":
        """Return non-overlapping matches, chosen from left to right and preferring the longest."""
        matches = self.select_matches(np.lexsort((-self.stops, self.starts)))
        spans = zip(matches.starts.tolist(), matches.stops.tolist(), strict=True)
        selected_indices = []
        previous_stop = 0
        for index, (start, stop) in enumerate(spans):
            if start >= previous_stop:
                selected_indices.append(index)
                previous_stop = stop
        return matches.select_matches(np.array(selected_indices, np.int64))


class TrieMatcher:
    """A trie of `entries` that is descended from all text offsets at once, one level at a time."""

    def __init__(self, entries: Sequence[str]) -> None:
        code_points = to_code_points("".join(entries))
        lengths = compute_lengths(entries)
        starts = lengths.cumsum() - lengths
        active_entries = np.flatnonzero(lengths)
        self._is_first_character = np.zeros(1 << _CODE_POINT_BIT_COUNT, bool)
        self._is_first_character[code_points[starts[active_entries]]] = True
        # Each level has its sorted edges, packed as (parent node, character), and the index of the
        # entry that ends with each edge, or -1. A node is the index of the edge that leads to it.
        self._levels: list[tuple[Int64Array, Int64Array]] = []
        nodes = np.zeros(len(active_entries), np.int64)
        while len(active_entries):
            depth = len(self._levels)
            edges = nodes << _CODE_POINT_BIT_COUNT | code_points[starts[active_entries] + depth]
            edges, nodes = np.unique(edges, return_inverse=True)
            is_complete = lengths[active_entries] == depth + 1
            entry_by_node = np.full(len(edges), -1)
            entry_by_node[nodes[is_complete]] = active_entries[is_complete]
            self._levels.append((edges, entry_by_node))
            active_entries, nodes = active_entries[~is_complete], nodes[~is_complete]

    def find_matches(
        self, code_points: CodePointArray, can_start: BoolArray | bool = True
    ) -> Matches:
        """Return every occurrence that begins where `can_start` is true, including overlaps."""
        starts = np.flatnonzero(self._is_first_character.take(code_points) & can_start)
        nodes = np.zeros(len(starts), np.int64)
        matches = [Matches(*np.zeros((3, 0), np.int64))]
        padded = np.append(code_points, np.zeros(len(self._levels), code_points.dtype))
        for depth, (edges, entry_by_node) in enumerate(self._levels):
            next_edges = nodes << _CODE_POINT_BIT_COUNT | padded[starts + depth]
            nodes = np.minimum(np.searchsorted(edges, next_edges), len(edges) - 1)
            has_edge = edges[nodes] == next_edges
            starts, nodes = starts[has_edge], nodes[has_edge]
            if not len(starts):
                break
            prefixes = Matches(starts, starts + depth + 1, entry_by_node[nodes])
            matches.append(prefixes.select_matches(prefixes.entry_indices >= 0))
        return Matches.concatenate_matches(matches)
