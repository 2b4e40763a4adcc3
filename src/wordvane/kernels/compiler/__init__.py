"""Numba compilation, caching and SIMD intrinsics."""
