"""Processing of large arrays in chunks, which bounds the size of temporary arrays."""

from collections.abc import Iterator

ROW_CHUNK_SIZE = 1 << 14


def iterate_slices(length: int, chunk_size: int = ROW_CHUNK_SIZE) -> Iterator[slice]:
    """Yield consecutive slices of at most `chunk_size` indices that cover `range(length)`."""
    for start in range(0, length, chunk_size):
        yield slice(start, min(length, start + chunk_size))
