"""Conversion of documents to tokens, and of tokens to vocabulary keys."""
