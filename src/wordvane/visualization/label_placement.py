"""Greedy placement of labels near their points, without overlaps.

A label that is not adjacent to its point is connected to it by a leader line. No label covers a
point, another label or a leader line. Boxes are given as their centers and half sizes.
"""

import numpy as np

from wordvane.runtime.progress import report_progress
from wordvane.search.top_k import Array

# The directions from a point to its label, by preference: right, left, up, down, then diagonals.
_CANDIDATE_ANGLES = np.radians(
    [0, 180, 90, 270, 45, 135, 315, 225, 22, 158, 338, 202, 68, 112, 292, 248]
)
_CANDIDATE_DIRECTIONS = np.column_stack([np.cos(_CANDIDATE_ANGLES), np.sin(_CANDIDATE_ANGLES)])
# The same directions, scaled to end on the edge of a square with half size 1.
_BOX_EDGE_OFFSETS = _CANDIDATE_DIRECTIONS / np.abs(_CANDIDATE_DIRECTIONS).max(axis=1, keepdims=True)
# The gaps between a point and its label that are tried, in label heights.
_CANDIDATE_DISTANCES = np.array([0, 0.5, 1, 1.75, 2.5, 3.5, 4.5, 6, 7.5, 9])
# Limits on retrying label placement: the number of attempts, and the labels over all attempts.
_MAX_ATTEMPTS = 12
_MAX_TOTAL_PLACEMENTS = 10_000


def place_labels(
    points: Array, label_sizes: Array, area_size: Array, dot_radius: float, obstacles: Array
) -> Array:
    """Return the center of each point's label, or NaN where there is no room for it.

    Earlier points get the better positions. Labels stay inside `area_size`, a width and a height,
    and also avoid the points in `obstacles`.
    """
    order = np.arange(len(points))
    attempts = []
    for _ in range(np.clip(_MAX_TOTAL_PLACEMENTS // len(points), 1, _MAX_ATTEMPTS)):
        centers = np.empty(points.shape)
        centers[order] = _place_labels_greedily(
            points[order], label_sizes[order], area_size, dot_radius, obstacles
        )
        attempts.append(centers)
        is_placed = ~np.isnan(centers[order, 0])
        if is_placed.all():
            break
        # Labels that found no room go first in the next attempt.
        order = np.concatenate([order[~is_placed], order[is_placed]])
    return min(attempts, key=lambda centers: np.isnan(centers).sum())


def _place_labels_greedily(
    points: Array, label_sizes: Array, area_size: Array, dot_radius: float, obstacles: Array
) -> Array:
    """Give each label in turn its first candidate position that collides with nothing."""
    # The boxes are the dots, followed by the labels. Unplaced labels are NaN, and overlap nothing.
    dots = np.concatenate([points, obstacles])
    centers = np.concatenate([dots, np.full(points.shape, np.nan)])
    half_sizes = np.concatenate([np.full(dots.shape, dot_radius), label_sizes / 2])
    box_bounds = np.concatenate([centers - half_sizes, centers + half_sizes], axis=1).T.copy()
    leader_lines = np.full((len(points), 2, 2), np.nan)
    leader_bounds = np.full((4, len(points)), np.nan)
    for index, (point, half_size) in enumerate(zip(points, label_sizes / 2, strict=True)):
        report_progress(index / len(points), "placing labels")
        gaps = (_CANDIDATE_DISTANCES * 2 * half_size[1])[:, None, None] * _CANDIDATE_DIRECTIONS
        candidates = (point + _BOX_EDGE_OFFSETS * (half_size + 1.3 * dot_radius) + gaps).reshape(
            -1, 2
        )
        search_radius = np.abs(candidates - point).max(axis=0) + half_size
        search_region = point - search_radius, point + search_radius

        nearby_boxes = _find_overlapping_boxes(box_bounds, *search_region)
        distances = np.abs(candidates[:, None] - centers[nearby_boxes])
        overlaps_box = (distances < half_size + half_sizes[nearby_boxes]).all(axis=2).any(axis=1)
        is_inside = ((candidates >= half_size) & (candidates <= area_size - half_size)).all(axis=1)
        candidates = candidates[is_inside & ~overlaps_box]

        nearby_labels = nearby_boxes[nearby_boxes >= len(dots)]
        line_ends, needs_line = compute_leader_line_ends(point, candidates, half_size, dot_radius)
        line_crosses_label = _compute_line_box_intersections(
            point, line_ends[:, None], centers[nearby_labels], half_sizes[nearby_labels]
        ).any(axis=1)
        nearby_lines = leader_lines[_find_overlapping_boxes(leader_bounds, *search_region)]
        covers_line = _compute_line_box_intersections(
            nearby_lines[:, 0], nearby_lines[:, 1], candidates[:, None], half_size
        ).any(axis=1)
        is_valid = ~covers_line & ~(line_crosses_label & needs_line)
        if not is_valid.any():
            continue

        best = is_valid.argmax()
        center = centers[len(dots) + index] = candidates[best]
        box_bounds[:, len(dots) + index] = *(center - half_size), *(center + half_size)
        if needs_line[best]:
            leader_lines[index] = point, line_ends[best]
            leader_bounds[:, index] = (
                *leader_lines[index].min(axis=0),
                *leader_lines[index].max(axis=0),
            )
    return centers[len(dots) :]


def _find_overlapping_boxes(bounds: Array, low_corner: Array, high_corner: Array) -> Array:
    """Return the indices of the boxes that overlap a rectangle.

    `bounds` has four rows (left, bottom, right, top), which is many times faster than one row
    for each box.
    """
    left, bottom, right, top = bounds
    overlaps_in_x = (left < high_corner[0]) & (right > low_corner[0])
    return np.flatnonzero(overlaps_in_x & (bottom < high_corner[1]) & (top > low_corner[1]))


def compute_leader_line_ends(
    points: Array, centers: Array, half_sizes: Array, dot_radius: float
) -> tuple[Array, Array]:
    """Return each label's nearest position to its point, and whether the gap needs a line."""
    ends = np.clip(points, centers - half_sizes, centers + half_sizes)
    return ends, np.hypot(*(ends - points).T) > 2.5 * dot_radius


def _compute_line_box_intersections(
    starts: Array, ends: Array, centers: Array, half_sizes: Array
) -> Array:
    """Return whether line segments intersect boxes, by the separating axis theorem.

    The axes to test are x, y and the segment's normal.
    """
    half_segments = (ends - starts) / 2
    offsets = (starts + ends) / 2 - centers
    overlaps_in_x_and_y = (np.abs(offsets) < half_sizes + np.abs(half_segments)).all(axis=-1)
    normal_offsets = np.abs(
        half_segments[..., 0] * offsets[..., 1] - half_segments[..., 1] * offsets[..., 0]
    )
    normal_extents = (half_sizes * np.abs(half_segments[..., ::-1])).sum(axis=-1)
    return overlaps_in_x_and_y & (normal_offsets < normal_extents)
