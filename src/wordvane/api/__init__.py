"""The public functions that take a corpus: train, prepare, pairs, embed and train_runs."""
