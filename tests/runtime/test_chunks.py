"""Slicing of arrays into chunks."""

import pytest

from wordvane.runtime.chunks import ROW_CHUNK_SIZE, iterate_slices


@pytest.mark.parametrize(
    ("length", "expected_bounds"),
    [(0, []), (2, [(0, 2)]), (6, [(0, 3), (3, 6)]), (7, [(0, 3), (3, 6), (6, 7)])],
)
def test_slices_cover_the_range_and_end_at_its_length(length, expected_bounds):
    assert list(iterate_slices(length, 3)) == [slice(*bounds) for bounds in expected_bounds]


def test_the_default_chunk_size_is_row_chunk_size():
    stops = [chunk.stop for chunk in iterate_slices(ROW_CHUNK_SIZE + 1)]
    assert stops == [ROW_CHUNK_SIZE, ROW_CHUNK_SIZE + 1]
