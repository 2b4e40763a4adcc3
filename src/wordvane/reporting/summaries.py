"""Formatting of tables, and of summaries of models and corpora, for a terminal."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wordvane.options.declarations import OPTION_DEFAULTS, ORIGINS

if TYPE_CHECKING:
    from wordvane.storage.embedding_data import EmbeddingData
    from wordvane.tokenization.tokenizer import Tokenizer

# The lines of a summary, as (heading, text) pairs.
type Summary = list[tuple[str, str]]

_MAX_DISPLAYED_LAYOUTS = 5
_MAX_DISPLAYED_TERMS = 12
_GENSIM_SETTINGS = (
    "sg", "hs", "negative", "ns_exponent", "cbow_mean", "window", "min_count", "sample", "alpha",
    "min_alpha", "epochs", "seed",
)  # fmt: skip
# The text that a model summary shows for each tokenizer. For a tokenizer that is not listed here,
# the summary shows its name.
_TOKENIZER_DESCRIPTIONS = {
    "tokens": "none, as the documents were lists of tokens",
    "custom": "a Python function",
}


def escape_control_characters(value: object) -> str:
    """Return `str(value)` with backslash escapes for characters that could control a terminal."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1] if _is_control_character(character) else character
        for character in text
    )


def _is_control_character(character: str) -> bool:
    # Zero-width joiners and non-joiners are part of ordinary Persian words and of emoji.
    is_joiner = character in "\u200c\u200d"
    return unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp") and not is_joiner


def format_table(rows: Iterable[Sequence[object]], first_numeric_column: int = 1) -> list[str]:
    """Return lines with aligned columns. Those from `first_numeric_column` on are right-aligned."""
    from rich.cells import cell_len

    text_rows = [[escape_control_characters(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*text_rows, strict=True)]

    def pad_cell(column: int, cell: str) -> str:
        padding = " " * (widths[column] - cell_len(cell))
        return padding + cell if column >= first_numeric_column else cell + padding

    return ["  ".join(map(pad_cell, range(len(row)), row)).rstrip() for row in text_rows]


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_summary_lines(summary: Summary) -> list[str]:
    return [f"{heading.capitalize()}: {text}" for heading, text in summary]


def get_training_length(metadata: Mapping[str, Any]) -> tuple[int, str]:
    """Return (count, "step") if the option `steps` limited training, or else (count, "epoch")."""
    steps = metadata.get("curve_steps")
    return (steps[-1], "step") if steps else (len(metadata["history"]), "epoch")


def describe_tokenizer(tokenizer: "Tokenizer") -> Summary:
    """Summarize the tokenizer's settings, and its most frequent learned terms."""
    conditional_notes = [
        (True, _TOKENIZER_DESCRIPTIONS.get(tokenizer.name, tokenizer.name)),
        (tokenizer.uses_icu and tokenizer.name != "icu", "icu for other unspaced scripts"),
        (tokenizer.version == 1 and tokenizer.name != "tokens", "version 1"),
        (tokenizer.lowercase, "lower-cased"),
        (tokenizer.keep_segmented, "segmented lines kept"),
        (tokenizer.script, f"converted to {tokenizer.script}"),
        (tokenizer.dictionary, format_count(len(tokenizer.dictionary), "dictionary word")),
        (tokenizer.stop_words, format_count(len(tokenizer.stop_words), "stop word")),
        (tokenizer.phrases, format_count(len(tokenizer.phrases), "phrase")),
    ]
    summary = [("tokenizer", ", ".join(note for applies, note in conditional_notes if applies))]
    if tokenizer.terms:
        by_frequency = sorted(tokenizer.terms, key=lambda entry: -(entry[1] or 0))
        examples = ", ".join(term for term, _ in by_frequency[:_MAX_DISPLAYED_TERMS])
        summary.append(
            ("terms", escape_control_characters(f"{len(tokenizer.terms):,}: {examples}"))
        )
    return summary


def describe_read_report(report: Mapping[str, Any]) -> Summary:
    """Summarize how files were parsed (format, columns), and count the skipped rows by reason."""
    layouts = report.get("layouts", ())
    summary = [("layout", _describe_layout(layout)) for layout in layouts[:_MAX_DISPLAYED_LAYOUTS]]
    if len(layouts) > _MAX_DISPLAYED_LAYOUTS:
        summary.append(("layout", f"and {len(layouts) - _MAX_DISPLAYED_LAYOUTS:,} more"))
    if skipped := report.get("skipped"):
        counts = "; ".join(f"{reason}: {count:,}" for reason, count in skipped.items())
        summary.append(("left out", counts))
    return summary


def _describe_layout(layout: Mapping[str, object]) -> str:
    """Format the settings that a file was read with, such as its separator and columns."""
    settings = (
        f"{name} {value!r}" if name == "separator" else f"{name} {value}"
        for name, value in layout.items()
        if value or name != "skip_rows"
    )
    return escape_control_characters(", ".join(settings))


def describe_corpus(counts: Mapping[str, Any]) -> str:
    empty_count = counts["empty_documents"]
    skipped = f" ({empty_count:,} empty, skipped)" if empty_count else ""
    return f"{format_count(counts['documents'], 'document')}{skipped}, {counts['tokens']:,} tokens"


def describe_vocabulary(counts: Mapping[str, Any], word_count: int) -> str:
    coverage = counts["covered_tokens"] / counts["tokens"]
    return f"{word_count:,} words, covering {coverage:.1%} of the tokens"


def describe_option_origins(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Return the non-default options, grouped by their source, such as the user or a preset.

    Files of format version 1 lack some origins. Those options are grouped under "options".
    """
    by_origin: dict[str, list[str]] = {origin: [] for origin in ("options", *ORIGINS)}
    for name, value in metadata["options"].items():
        if value != OPTION_DEFAULTS.get(name):
            setting = f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
            by_origin[metadata["origins"].get(name, "options")].append(setting)
    return {origin: ", ".join(settings) for origin, settings in by_origin.items() if settings}


def describe_model(data: "EmbeddingData") -> Summary:
    """Summarize a vector file, for `wordvane info`."""
    metadata = data.metadata
    row_count, dim = data.matrix.shape
    if "documents" in metadata:
        origin = "weighting {weighting}, by the model with fingerprint {model}"
        return [
            ("vectors", f"{format_count(row_count, 'document')}, dim {dim}"),
            ("embedded", escape_control_characters(origin.format_map(metadata["documents"]))),
        ]
    shape = f"{format_count(row_count, 'word')}, dim {dim}, {data.matrix.dtype}"
    summary = [("vectors", f"{shape}, with subwords" if data.subwords else shape)]
    if "source" in metadata:
        summary.append(("format", metadata["source"]))
    if data.tokenizer:
        summary += describe_tokenizer(data.tokenizer)
    if "history" in metadata:
        return summary + _describe_training(metadata)
    return summary + _describe_gensim_settings(metadata)


def _describe_training(metadata: Mapping[str, Any]) -> Summary:
    losses = [f"{epoch['loss']:.3f}" for epoch in metadata["history"] if epoch["loss"] is not None]
    return [
        ("corpus", describe_corpus(metadata["corpus"])),
        *describe_read_report(metadata["corpus"]),
        *describe_option_origins(metadata).items(),
        ("loss", ", ".join(losses if len(losses) <= 10 else [*losses[:5], "...", *losses[-4:]])),
        ("made by", f"wordvane {metadata['version']} on {metadata['hardware']}"),
    ]


def _describe_gensim_settings(metadata: Mapping[str, Any]) -> Summary:
    stored_settings = metadata.get("gensim", {})
    settings = {name: stored_settings[name] for name in _GENSIM_SETTINGS if name in stored_settings}
    if "gensim_ngrams" in metadata:
        settings["min_n"], settings["max_n"] = metadata["gensim_ngrams"]
    text = ", ".join(f"{name} {value}" for name, value in settings.items())
    return [("settings", escape_control_characters(text))] if settings else []
