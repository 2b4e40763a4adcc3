"""Training of weights on an encoded corpus."""
