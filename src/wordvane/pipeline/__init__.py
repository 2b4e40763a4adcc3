"""The steps between the public functions and training: options, setup, model assembly, output."""
