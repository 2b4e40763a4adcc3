"""Readers and writers of model and vector files."""
