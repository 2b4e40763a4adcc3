"""Vector lookup, nearest-neighbour search and document embedding."""
