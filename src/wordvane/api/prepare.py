"""The public function `prepare`, which tokenizes a corpus once for repeated training."""

from dataclasses import replace
from typing import Unpack

from wordvane.corpus.encoded_corpus import Corpus
from wordvane.corpus.encoder import collect_input_files, encode_corpus
from wordvane.io.atomic_writes import validate_output_path
from wordvane.io.streams import PathLike
from wordvane.options.conflicts import reject_unused_options
from wordvane.options.declarations import Options
from wordvane.options.keywords import PrepareOptions
from wordvane.pipeline.option_resolution import resolve_options
from wordvane.pipeline.setup import open_training_corpus, require_tokens
from wordvane.readers.sources import CorpusSource

PREPARE_OPTION_NAMES = PrepareOptions.__optional_keys__


def prepare(
    corpus: CorpusSource, *, output: PathLike | None = None, **options: Unpack[PrepareOptions]
) -> Corpus:
    """Read and tokenize a corpus once, so that it can be trained on many times.

    Args:
        corpus: Any corpus that `train` accepts.
        output: A path to save the prepared corpus to.
        **options: The reading options, `preset` and `workers`.

    Returns:
        The prepared corpus. Iterating over it yields each document's tokens.

    Raises:
        OptionError: An option is invalid, or does not apply to reading.
        CorpusError: The corpus cannot be read, or `output` is set and the corpus has no tokens.
        FileError: A file cannot be read or written.

    Example:
        corpus = wordvane.prepare("corpus.txt", phrases=True)
        corpus.words(5)
    """
    training_names = Options.from_keywords(options).origins.keys() - PREPARE_OPTION_NAMES
    training_options = {name: value for name, value in options.items() if name in training_names}
    reject_unused_options(training_options, "on reading a corpus", "pass it to train")
    corpus, resolved = open_training_corpus(corpus, resolve_options(options))
    input_paths = collect_input_files(resolved, corpus)
    if output is not None:
        validate_output_path(output, input_paths)
    prepared = replace(encode_corpus(corpus, resolved), inputs=input_paths)
    if output is not None:
        require_tokens(prepared)
        prepared.save(output)
    return prepared
