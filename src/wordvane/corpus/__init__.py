"""Encoding of tokenized documents as arrays of token ids, and operations on those arrays."""
