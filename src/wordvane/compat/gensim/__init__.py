"""gensim 4's API for word vectors, with its module layout. See docs/migration.md."""

from wordvane.compat.gensim import corpora, matutils, models, utils
from wordvane.compat.gensim._internal.sentence_readers import (
    LineSentence,
    PathLineSentences,
    Text8Corpus,
)
from wordvane.compat.gensim._internal.unsupported import register_unsupported_module
from wordvane.compat.gensim.models import FastText, KeyedVectors, Phrases, Word2Vec
from wordvane.compat.gensim.models.callbacks import CallbackAny2Vec

__version__ = "4.4.0"  # This is the emulated gensim version, which programs test.

_SIMILARITIES_HINT = (
    "Use wordvane.Vectors.nearest_documents or most_similar_batch, or gensim itself."
)
downloader = register_unsupported_module(
    f"{__name__}.downloader",
    "Download the file, and open it with KeyedVectors.load_word2vec_format.",
)
similarities = register_unsupported_module(f"{__name__}.similarities", _SIMILARITIES_HINT)
_PARSING_HINT = "Use utils.simple_preprocess or wordvane.train(stop_words=...), or gensim itself."
_SCRIPTS_HINT = (
    "KeyedVectors.load_word2vec_format opens GloVe files without conversion. Use the command "
    "'wordvane export' to convert a file, and 'wordvane train' to train."
)
for _module in "parsing", "parsing.preprocessing", "parsing.porter":
    register_unsupported_module(f"{__name__}.{_module}", _PARSING_HINT)
for _module in "", ".glove2word2vec", ".word2vec2tensor", ".word2vec_standalone":
    register_unsupported_module(f"{__name__}.scripts{_module}", _SCRIPTS_HINT)

__all__ = [
    "CallbackAny2Vec",
    "FastText",
    "KeyedVectors",
    "LineSentence",
    "PathLineSentences",
    "Phrases",
    "Text8Corpus",
    "Word2Vec",
    "corpora",
    "matutils",
    "models",
    "utils",
]
