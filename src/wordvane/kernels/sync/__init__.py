"""Kernels that synchronize the workers and merge their private copies of the weights."""
