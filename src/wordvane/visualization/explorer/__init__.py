"""The explorer: one self-contained HTML page for browsing a model."""
