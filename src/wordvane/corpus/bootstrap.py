"""Bootstrap resampling of the documents of a corpus."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wordvane.corpus.encoded_corpus import Corpus, sort_by_frequency
from wordvane.corpus.token_ids import ID_CHUNK_SIZE, write_ids
from wordvane.errors import CorpusError
from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.runtime.array_types import Int32Array
from wordvane.runtime.option_syntax import format_option
from wordvane.tokenization.array_segments import concatenate_ranges

_MIN_DOCUMENT_COUNT = 20


def resample_documents(corpus: Corpus, seed: int) -> Corpus:
    """Return a bootstrap sample: as many documents as `corpus` has, drawn with replacement.

    Sampled tokens keep their counts from the original corpus. Otherwise rare words that were drawn
    repeatedly would pass the `min_count` filter, and their unstable vectors would be mistaken for
    changes of meaning.
    """
    if corpus.documents < _MIN_DOCUMENT_COUNT:
        raise CorpusError(
            f"Resampling needs {_MIN_DOCUMENT_COUNT} documents, but the corpus has "
            f"{corpus.documents}. Put each paragraph on its own line, or pass "
            f"{format_option('resample', False)} to vary only the seed."
        )
    offsets = corpus.document_offsets
    sample = np.random.default_rng(seed).integers(len(offsets) - 1, size=len(offsets) - 1)
    lengths = offsets[sample + 1] - offsets[sample]
    chunk_starts = np.flatnonzero(np.diff(lengths.cumsum() // ID_CHUNK_SIZE)) + 1
    is_token_sampled = np.zeros(len(corpus.counts), bool)

    def iterate_sampled_chunks() -> Iterator[Int32Array]:
        for indices in np.split(sample, chunk_starts):
            chunk = corpus.ids[concatenate_ranges(offsets[indices], offsets[indices + 1])]
            is_token_sampled[chunk[chunk != END_OF_DOCUMENT]] = True
            yield chunk

    ids = write_ids(iterate_sampled_chunks())
    ids, tokens, counts = sort_by_frequency(ids, corpus.tokens, corpus.counts * is_token_sampled)
    return replace(corpus, ids=ids, tokens=tokens, counts=counts)
