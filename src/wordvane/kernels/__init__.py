"""Numba kernels, which operate on arrays and scalars and never on strings or `Options`."""
