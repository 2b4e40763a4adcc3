"""Triton kernels. The loss kernels sum negative gradients, which `apply_gradients` applies.

Triton 3.6 miscompiled an equivalent form of one kernel, so test changes on a real GPU.
"""
