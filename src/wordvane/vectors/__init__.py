"""The public `Vectors` class and its queries. Nothing in this package imports Numba."""
