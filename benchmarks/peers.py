"""Train with a baseline library in a process of its own, from a text file to saved vectors.

    python peers.py LIBRARY CORPUS OUTPUT OPTIONS

LIBRARY is gensim or fasttext, and OPTIONS is a JSON object of wordvane's training options.
"""

import json
import sys

_GENSIM_PARAMETER_NAMES = {"dim": "vector_size", "learning_rate": "alpha"}


def train_with_gensim(corpus_path, output_path, options):
    from gensim.models import Word2Vec

    parameters = {_GENSIM_PARAMETER_NAMES.get(name, name): value for name, value in options.items()}
    parameters.pop("preset", None)  # The benchmarks pass only "classic", which is gensim's default.
    parameters["sg"] = int(parameters.pop("architecture", None) == "skipgram")
    if parameters.pop("objective", None) == "hierarchical":
        parameters |= {"hs": 1, "negative": 0}
    model = Word2Vec(corpus_file=corpus_path, **parameters)
    model.wv.save_word2vec_format(output_path, binary=True)


def train_with_fasttext(corpus_path, output_path, options):
    import fasttext

    model = fasttext.train_unsupervised(
        corpus_path, "skipgram", thread=options["workers"], verbose=0
    )
    model.save_model(output_path)


if __name__ == "__main__":
    library, corpus_path, output_path, options_json = sys.argv[1:]
    train_model = {"gensim": train_with_gensim, "fasttext": train_with_fasttext}[library]
    train_model(corpus_path, output_path, json.loads(options_json))
