"""Kernels that generate training examples and their negative samples."""
