"""Kernels that compute losses and gradients, and update the parameters."""
