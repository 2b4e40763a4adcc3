"""Readers for the files that gensim saves. They parse pickles without executing them."""
