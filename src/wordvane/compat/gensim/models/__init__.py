"""gensim's models of word vectors, and placeholders for its other models."""

from wordvane.compat.gensim._internal.unsupported import register_unsupported_module
from wordvane.compat.gensim.models import callbacks, fasttext, keyedvectors, phrases, word2vec
from wordvane.compat.gensim.models.fasttext import FastText
from wordvane.compat.gensim.models.keyedvectors import KeyedVectors
from wordvane.compat.gensim.models.phrases import Phrases
from wordvane.compat.gensim.models.word2vec import Word2Vec

_DOC2VEC_HINT = "For document vectors, train Word2Vec and use model.wv.native.embed(documents)."
_TOPIC_MODEL_HINT = (
    "For topic models, use gensim itself or scikit-learn's LatentDirichletAllocation or NMF."
)
_TFIDF_HINT = "Use gensim itself or scikit-learn's TfidfVectorizer."

for _module, _class_name, _remedy in (
    ("doc2vec", "Doc2Vec", _DOC2VEC_HINT),
    ("ldamodel", "LdaModel", _TOPIC_MODEL_HINT),
    ("ldamulticore", "LdaMulticore", _TOPIC_MODEL_HINT),
    ("ldaseqmodel", "LdaSeqModel", _TOPIC_MODEL_HINT),
    ("lsimodel", "LsiModel", _TOPIC_MODEL_HINT),
    ("hdpmodel", "HdpModel", _TOPIC_MODEL_HINT),
    ("atmodel", "AuthorTopicModel", _TOPIC_MODEL_HINT),
    ("ensemblelda", "EnsembleLda", _TOPIC_MODEL_HINT),
    ("nmf", "Nmf", _TOPIC_MODEL_HINT),
    ("coherencemodel", "CoherenceModel", _TOPIC_MODEL_HINT),
    ("tfidfmodel", "TfidfModel", _TFIDF_HINT),
):
    globals()[_module] = register_unsupported_module(f"{__name__}.{_module}", _remedy)
    globals()[_class_name] = getattr(globals()[_module], _class_name)

__all__ = [
    "FastText",
    "KeyedVectors",
    "Phrases",
    "Word2Vec",
    "callbacks",
    "fasttext",
    "keyedvectors",
    "phrases",
    "word2vec",
]
