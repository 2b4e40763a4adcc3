"""Item recommendation from vectors, and its evaluation."""
