"""Implementations of the gensim and scikit-learn interfaces on top of wordvane."""
