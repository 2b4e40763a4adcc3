"""Evaluation, alignment and comparison of trained models."""
