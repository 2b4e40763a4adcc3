"""gensim's WikiCorpus, and placeholders for its bag-of-words classes."""

from wordvane.compat.gensim._internal.unsupported import register_unsupported_module
from wordvane.compat.gensim.corpora import wikicorpus
from wordvane.compat.gensim.corpora.wikicorpus import WikiCorpus

dictionary = register_unsupported_module(
    f"{__name__}.dictionary",
    "For bags of words, use gensim itself or scikit-learn's CountVectorizer.",
)
Dictionary = dictionary.Dictionary
MmCorpus = dictionary.MmCorpus

__all__ = ["WikiCorpus", "wikicorpus"]
