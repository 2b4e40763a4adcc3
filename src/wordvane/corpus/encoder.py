"""Reading, tokenizing and encoding of any corpus in a single pass."""

import io
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordvane.corpus.batching import (
    BaseVocabulary,
    BlockWithTokenizer,
    iterate_blocks_with_tokenizer,
)
from wordvane.corpus.encoded_corpus import Corpus, sort_by_frequency
from wordvane.corpus.partitioning import partition_prepared_corpus, read_partition
from wordvane.corpus.phrase_learning import apply_phrases, learn_phrases
from wordvane.corpus.token_ids import write_ids
from wordvane.errors import CorpusError, OptionError
from wordvane.io.streams import STDIO_PATH, resolve_encoding
from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.options.declarations import (
    LAYOUT_OPTIONS,
    ORIGIN_INHERITED,
    ORIGIN_PREPARED,
    ORIGIN_PRESET,
    READING_OPTION_GROUP,
    TOKENIZER_OPTIONS,
    Options,
    get_option_names,
)
from wordvane.readers.layout import ReadReport
from wordvane.readers.registry import validate_layout_options
from wordvane.readers.sources import CorpusFiles, CorpusSource, get_corpus_kind, resolve_paths
from wordvane.readers.token_counter import TokenCounter, find_token_spans, has_integer_tokens
from wordvane.runtime.array_types import Int32Array, Int64Array
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.process_group import SINGLE_PROCESS, ProcessGroup
from wordvane.runtime.progress import report_progress, track_step
from wordvane.storage.native import container
from wordvane.tokenization import arrow_arrays
from wordvane.tokenization.chinese.variants import VariantIndex
from wordvane.tokenization.document_types import get_token_type, translate_surrogate_errors
from wordvane.tokenization.key_resolver import KeyResolver
from wordvane.tokenization.tokenizer import Tokenizer, filter_entries_by_words

# The Chinese script of a prepared corpus is detected from this many of its most frequent words.
_SCRIPT_DETECTION_WORD_COUNT = 10_000


def open_corpus(corpus: CorpusSource) -> CorpusSource:
    """Expand paths to a list of files, or load the tokenized corpus if the path is a saved one.

    A corpus that is not given as paths is returned unchanged.
    """
    corpus = resolve_paths(corpus)
    if isinstance(corpus, CorpusFiles) and len(corpus) == 1 and container.is_container(corpus[0]):
        return Corpus.load(corpus[0])
    return corpus


def collect_input_files(options: Options, *corpora: object) -> list[Path]:
    """Return the absolute paths of the corpus files, and of word lists that `options` names."""
    word_lists = options.stop_words, options.dictionary, options.freeze
    paths = [Path(source) for source in word_lists if isinstance(source, str | os.PathLike)]
    paths += [path for corpus in corpora for path in _find_source_files(corpus)]
    return [path if path is STDIO_PATH else path.absolute() for path in paths]


def _find_source_files(corpus: object) -> Sequence[Path]:
    if isinstance(corpus, Corpus):
        return corpus.inputs
    if isinstance(corpus, CorpusFiles):
        return corpus
    # gensim's LineSentence has its path or file in `source`. In a data frame, that attribute may be
    # a column instead.
    source = getattr(corpus, "source", corpus)
    path = getattr(source, "name", None) if isinstance(source, io.IOBase) else source
    if isinstance(path, str | os.PathLike) and os.path.exists(path):
        return [Path(path), *Path(path).rglob("*")]
    return []


def validate_options_for_corpora(options: Options, *corpora: CorpusSource | None) -> None:
    """Raise OptionError for a parsing option, such as `column`, that none of `corpora` can use.

    This runs before reading. An already tokenized `Corpus` accepts the option values that it was
    read with.
    """
    sources = [source for source in corpora if source is not None]
    record = options.to_record()
    satisfied_names = [
        name
        for name in LAYOUT_OPTIONS
        for source in sources
        if isinstance(source, Corpus) and source.options.get(name) == record[name]
    ]
    kinds = [
        "prepared" if isinstance(source, Corpus) else get_corpus_kind(source) for source in sources
    ]
    validate_layout_options(options.reset_values(*satisfied_names), kinds)


def apply_corpus_options(
    options: Options, corpus: CorpusSource, *other_corpora: CorpusSource | None
) -> Options:
    """Validate `options`, and fill in unset tokenizer options if `corpus` is already tokenized.

    The returned options take those values from the options that the `Corpus` was tokenized with. A
    tokenizer option that is set to a conflicting value raises OptionError.
    """
    validate_options_for_corpora(options, corpus, *other_corpora)
    if not isinstance(corpus, Corpus):
        return options
    conflicts = corpus.tokenizer.find_conflicting_options(options, corpus.options)
    if conflicts:
        name = conflicts[0]
        option = format_option(name, getattr(options, name))
        if options.origins[name] == ORIGIN_PRESET:
            option += f", which {format_option('preset', options.preset)} sets"
        elif options.origins[name] == ORIGIN_INHERITED:
            option += f", which the model of {format_option('start_from')} requires"
        raise OptionError(
            f"The prepared corpus was not tokenized with {option}. Prepare it again with that "
            "option, or pass the original text."
        )
    prepared_values = {name: corpus.options[name] for name in TOKENIZER_OPTIONS}
    return options.fill_unset_values(ORIGIN_PREPARED, prepared_values)


def encode_corpus(
    corpus: CorpusSource,
    options: Options,
    tokenizer: Tokenizer | None = None,
    process_group: ProcessGroup = SINGLE_PROCESS,
    base_words: Sequence[object] = (),
    can_learn_terms: bool = False,
) -> Corpus:
    """Read `corpus`, and return it as token ids.

    Args:
        corpus: Paths, a data frame, documents in memory, or a prepared corpus.
        options: The layout and tokenizer options.
        tokenizer: The tokenizer of an existing model, which is used instead of a new one.
        process_group: The ranks that share the work. The returned ids are this rank's partition,
            and all other attributes describe the whole corpus.
        base_words: The vocabulary of an existing model. Spelling variants are mapped to it.
        can_learn_terms: Whether new Chinese terms are learned even if there is an existing model.
    """
    resolve_encoding(options.encoding)
    corpus = open_corpus(corpus)
    if isinstance(corpus, Corpus):
        _validate_prepared_corpus(corpus, tokenizer, base_words)
        if base_words:
            corpus = _merge_spelling_variants(corpus, base_words, options.variants)
        return partition_prepared_corpus(corpus, process_group)
    report = ReadReport()
    is_new_model = not tokenizer and not base_words
    base = BaseVocabulary(tokenizer, base_words, can_learn_terms or is_new_model)
    with (
        track_step("reading the corpus"),
        translate_surrogate_errors(),
        closing(read_partition(corpus, options, process_group, report)) as fragments,
    ):
        blocks = iterate_blocks_with_tokenizer(fragments, options, base, process_group)
        encoded = _encode_blocks(blocks, options, process_group)
        encoded = _merge_spelling_variants(encoded, base_words, options.variants)
    # `findings` stores the parsing settings of the input files, and the counts of skipped rows.
    encoded = replace(encoded, findings=_gather_read_reports(report, options, process_group))
    if tokenizer is not None:
        return (
            apply_phrases(encoded, tokenizer.phrases, process_group)
            if tokenizer.phrases
            else encoded
        )
    if options.phrases and encoded.integer_tokens:
        raise CorpusError(
            f"{format_option('phrases', True)} needs string tokens, but the corpus has integers. "
            "Convert them with str()."
        )
    if options.phrases and len(encoded):
        with track_step("learning phrases"):
            phrases = learn_phrases(encoded, options.phrase_threshold, process_group)
            return apply_phrases(encoded, phrases, process_group)
    return encoded


def _validate_prepared_corpus(
    corpus: Corpus, model_tokenizer: Tokenizer | None, model_words: Sequence[object]
) -> None:
    """Raise CorpusError if the tokens of `corpus` would not match an existing model's words."""
    if model_tokenizer and not _is_compatible_tokenizer(corpus.tokenizer, model_tokenizer):
        raise CorpusError(
            "The prepared corpus and the model were tokenized with different options. Pass the "
            "original text instead of the prepared corpus."
        )
    if model_script := model_words and VariantIndex(model_words).dominant_script:
        corpus_script = VariantIndex(corpus.words(_SCRIPT_DETECTION_WORD_COUNT)).dominant_script
        if corpus_script and corpus_script != model_script:
            raise CorpusError(
                f"The prepared corpus is in {corpus_script} Chinese, but the model is in "
                f"{model_script} Chinese. Pass the original text, which is converted when read."
            )


def _is_compatible_tokenizer(corpus_tokenizer: Tokenizer, model_tokenizer: Tokenizer) -> bool:
    """Return whether both tokenizers produce the same tokens for the model's vocabulary.

    A model stores only those learned phrases and Chinese terms that are in its vocabulary, so its
    tokenizer may have a subset of the corpus tokenizer's.
    """
    phrases, terms = model_tokenizer.phrases, model_tokenizer.terms
    return (
        set(phrases) <= set(corpus_tokenizer.phrases)
        and filter_entries_by_words(terms, (term for term, _ in corpus_tokenizer.terms)) == terms
        and replace(corpus_tokenizer, phrases=phrases, terms=terms) == model_tokenizer
    )


def _gather_read_reports(
    local_report: ReadReport, options: Options, process_group: ProcessGroup
) -> dict[str, Any]:
    """Merge the parsing settings and skipped row counts of all processes into one dict.

    The dict becomes `Corpus.findings`, the metadata about the input files. Its "layouts" entry
    lists the distinct parsing settings (format, separator, columns) of those files.

    Raise OptionError if a parsing option was set that applies to none of the files.
    """
    report = ReadReport()
    local_contents: list[Any] = [local_report.layouts, local_report.skip_counts]
    for layouts, skip_counts in process_group.gather_objects(local_contents):
        report.skip_counts.update(skip_counts)
        for layout in layouts:
            report.add_layout(layout)
    # If there is also a validation corpus (`held_out`), an option that the training corpus does not
    # use may be meant for that one, so it is not rejected.
    if options.held_out is None:
        validate_layout_options(options, report.source_kinds)
    return report.to_record()


def _encode_blocks(
    blocks: Iterable[BlockWithTokenizer], options: Options, process_group: ProcessGroup
) -> Corpus:
    """Convert `blocks` to a corpus of normalized tokens, with ids in order of descending count.

    In distributed training, the counts are summed over all processes.
    """
    counter = TokenCounter()
    tokenizer = Tokenizer()
    token_types: set[str] = set()

    def record_tokenizer_and_token_type(block: BlockWithTokenizer) -> BlockWithTokenizer:
        nonlocal tokenizer
        tokenizer, fragment = block
        if not isinstance(fragment, str):
            token_types.add(get_token_type(fragment))
        return block

    def iterate_id_chunks() -> Generator[Int32Array]:
        token_count = 0
        for chunk in counter.encode_blocks(
            map(record_tokenizer_and_token_type, blocks),
            lambda block: find_token_spans(*block),
            options.workers or 0,
        ):
            token_count += int(np.count_nonzero(chunk != END_OF_DOCUMENT))
            report_progress(None, f"{token_count:,} tokens")
            yield chunk

    def sum_across_ranks(value: int) -> int:
        return int(process_group.sum_across_ranks(np.array([value]))[0])

    with closing(iterate_id_chunks()) as id_chunks:
        ids = write_ids(id_chunks)
    integer_tokens = has_integer_tokens(
        token_types.union(*process_group.gather_objects(sorted(token_types)))
    )
    tokens, counts = counter.finalize_counts()
    input_document_count = sum_across_ranks(len(ids) - int(counts.sum()))
    tokens = tokenizer.normalize_token_array(tokens)
    ids, tokens, counts = sort_by_frequency(
        ids, *_gather_token_counts(tokens, counts, process_group)
    )
    document_count = sum_across_ranks(len(ids)) - int(counts.sum())
    record = options.to_record()
    return Corpus(
        ids,
        tokens,
        counts,
        tokenizer,
        integer_tokens,
        documents=document_count,
        empty_documents=input_document_count - document_count,
        options={name: record[name] for name in get_option_names(READING_OPTION_GROUP)},
    )


def _gather_token_counts(
    tokens: pa.Array, counts: Int64Array, process_group: ProcessGroup
) -> tuple[pa.Array, Int64Array, int]:
    """Concatenate the tokens and counts of all processes, and return them with an offset.

    The offset is the index at which the tokens of this process start.
    """
    if process_group.world_size == 1:
        return tokens, counts, 0
    token_bytes, offsets = arrow_arrays.to_buffers(tokens)
    bytes_by_rank = process_group.gather_arrays(token_bytes)
    offsets_by_rank = process_group.gather_arrays(offsets)
    tokens_by_rank = list(map(arrow_arrays.from_buffers, bytes_by_rank, offsets_by_rank))
    return (
        pa.concat_arrays(tokens_by_rank),
        np.concatenate(process_group.gather_arrays(counts)),
        sum(map(len, tokens_by_rank[: process_group.rank])),
    )


def _merge_spelling_variants(
    corpus: Corpus, base_words: Sequence[object], variants_option: bool | None
) -> Corpus:
    """Merge the different spellings of each Chinese word in `corpus` into one token.

    The token has the spelling in `base_words`, an existing model's vocabulary, or else the most
    frequent spelling.
    """
    tokenizer, tokens = corpus.tokenizer, corpus.tokens
    # Tokenizer version 1 does not merge spelling variants within a corpus, but it still converts
    # new text to the spellings in the existing model's vocabulary.
    adopts_base_spellings = (
        bool(base_words)
        and variants_option is not False
        and tokenizer.is_built_in
        and not tokenizer.rules.supports_variants
    )
    if not tokenizer.variants and not adopts_base_spellings:
        return corpus
    non_ascii_tokens = tokens.filter(pc.invert(pc.string_is_ascii(tokens))).to_pylist()
    if not non_ascii_tokens:
        return corpus
    resolver = KeyResolver(base_words, tokenizer)
    replacements = resolver.resolve_variants(non_ascii_tokens)
    if tokenizer.variants:
        new_tokens = [
            token
            for token in non_ascii_tokens
            if token not in resolver.index and token not in replacements
        ]
        replacements |= VariantIndex(new_tokens).map_to_most_frequent_spelling()
    if not replacements:
        return corpus
    tokens = arrow_arrays.replace_strings(tokens, replacements)
    ids, tokens, counts = sort_by_frequency(corpus.ids, tokens, corpus.counts)
    return replace(corpus, ids=ids, tokens=tokens, counts=counts)
