"""Readers that turn files and Python objects into documents."""
