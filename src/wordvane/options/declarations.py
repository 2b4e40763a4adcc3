"""The declaration of every option, from which keywords, flags and the reference are derived."""

import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, get_args

from wordvane.errors import OptionError
from wordvane.options.keywords import (
    Architecture,
    CellFormat,
    ChineseScript,
    Column,
    Columns,
    DictionarySource,
    DocumentUnit,
    FileKind,
    FilePath,
    HeldOutSource,
    Initialization,
    ObjectiveName,
    OptimizerName,
    PretrainedSource,
    ScheduleName,
    TokenizerFunction,
    TokenizerName,
    WordListSource,
)
from wordvane.options.presets import PresetName, has_item_tokens
from wordvane.options.suggestions import suggest_option_name
from wordvane.options.value_types import (
    BOOLEAN_TYPE,
    COLUMN_LIST_TYPE,
    COLUMN_TYPE,
    CORPUS_TYPE,
    DEVICE_TYPE,
    NON_NEGATIVE_FLOAT_TYPE,
    PATH_TYPE,
    POSITIVE_FLOAT_TYPE,
    PRETRAINED_MODEL_TYPE,
    REGULARIZATION_STRENGTH_TYPE,
    SEPARATOR_TYPE,
    STRING_TYPE,
    UNLIMITED,
    WATCH_LIST_TYPE,
    WORD_LIST_TYPE,
    ValueType,
    make_float_type,
    make_integer_type,
    make_literal_type,
)
from wordvane.runtime.option_syntax import format_option

# These choices are declared here so that `--help` can list them without importing NumPy.
EXPORT_FORMATS = (
    "native", "word2vec-text", "word2vec-binary", "glove", "npy", "parquet", "projector",
    "dictionary",
)  # fmt: skip
WEIGHTINGS = ("whitened", "sif", "mean")
PROJECTION_METHODS = ("auto", "tsne", "pca", "raw")
OBJECTIVE_NAMES: tuple[str, ...] = get_args(ObjectiveName.__value__)

# Each option belongs to one of these groups, which are the sections of `--help` and the reference.
READING_OPTION_GROUP = "reading"
VOCABULARY_OPTION_GROUP = "vocabulary"
EXAMPLES_OPTION_GROUP = "examples"
MODEL_OPTION_GROUP = "model"
LEARNING_OPTION_GROUP = "learning"
RUNTIME_OPTION_GROUP = "running"
OPTION_GROUPS = (
    READING_OPTION_GROUP, VOCABULARY_OPTION_GROUP, EXAMPLES_OPTION_GROUP, MODEL_OPTION_GROUP,
    LEARNING_OPTION_GROUP, RUNTIME_OPTION_GROUP,
)  # fmt: skip

# An option's origin says where its value came from, and is stored in model files. An option that
# has its default value because nothing set it has no origin.
ORIGIN_GIVEN = "given"  # The user passed the value.
ORIGIN_PRESET = "preset"
ORIGIN_INHERITED = "inherited"  # The value comes from the pretrained model that training continues.
ORIGIN_PREPARED = "prepared"  # The value comes from a corpus that `prepare` tokenized earlier.
ORIGIN_CHOSEN = "chosen"  # wordvane selected the value automatically.
ORIGINS = (ORIGIN_GIVEN, ORIGIN_PRESET, ORIGIN_INHERITED, ORIGIN_PREPARED, ORIGIN_CHOSEN)


def _declare_option(default: object, group: str, value_type: ValueType, help_text: str) -> Any:
    """Return a dataclass field whose metadata holds the option's group, type and help text."""
    metadata = {"group": group, "value_type": value_type, "help": help_text}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Options:
    """The validated values of all options, and in `origins` where each set value came from.

    None means that the option is off, or that wordvane selects its value automatically.
    """

    # fmt: off
    preset: PresetName | None = _declare_option(
        None, MODEL_OPTION_GROUP, make_literal_type(PresetName),
        "a named set of option values, which explicit options override",
    )

    tokenizer: TokenizerName | TokenizerFunction = _declare_option(
        "auto", READING_OPTION_GROUP, make_literal_type(TokenizerName, allows_callable=True),
        "the tokenizer that splits text into tokens",
    )
    lowercase: bool | None = _declare_option(
        None, READING_OPTION_GROUP, BOOLEAN_TYPE,
        "lowercase tokens (default: on, except for items and the whitespace tokenizer)",
    )
    stop_words: WordListSource | None = _declare_option(
        None, READING_OPTION_GROUP, WORD_LIST_TYPE, "words to remove; a file has one per line"
    )
    dictionary: DictionarySource | None = _declare_option(
        None, READING_OPTION_GROUP, WORD_LIST_TYPE,
        "words that the tokenizer must not split; a file has jieba's dictionary format",
    )
    terms: bool | None = _declare_option(
        None, READING_OPTION_GROUP, BOOLEAN_TYPE,
        "learn the names and terms in unsegmented Chinese, and keep them whole (default: on)",
    )
    variants: bool | None = _declare_option(
        None, READING_OPTION_GROUP, BOOLEAN_TYPE,
        "merge Chinese variants such as 台灣, 臺灣 and 台湾 (default: as for lowercase)",
    )
    script: ChineseScript | None = _declare_option(
        None, READING_OPTION_GROUP, make_literal_type(ChineseScript),
        "convert Chinese text to this script",
    )
    phrases: bool = _declare_option(
        False, READING_OPTION_GROUP, BOOLEAN_TYPE,
        "detect collocations and join each into one token, such as new_york",
    )
    phrase_threshold: float = _declare_option(
        0.5, READING_OPTION_GROUP,
        make_float_type("a number from 0 to 1", lambda value: 0 <= value <= 1),
        "the minimum normalized pointwise mutual information (NPMI) of a phrase",
    )
    tokenizer_version: int = _declare_option(
        2, READING_OPTION_GROUP, make_integer_type(1, 2),
        "the version of the tokenization rules; 1 matches models of file format 1",
    )
    encoding: str = _declare_option(
        "utf-8", READING_OPTION_GROUP, STRING_TYPE,
        "the text encoding of the files, such as big5 or gbk",
    )
    kind: FileKind | None = _declare_option(
        None, READING_OPTION_GROUP, make_literal_type(FileKind),
        "the format of the files, detected if unset",
    )
    sheet: str | None = _declare_option(
        None, READING_OPTION_GROUP, STRING_TYPE, "the name of the workbook sheet to read"
    )
    separator: str | None = _declare_option(
        None, READING_OPTION_GROUP, SEPARATOR_TYPE,
        "the delimiter between cells, or tab, space or none",
    )
    quoting: bool | None = _declare_option(
        None, READING_OPTION_GROUP, BOOLEAN_TYPE, "whether double quotes can enclose a cell"
    )
    skip_rows: int | None = _declare_option(
        None, READING_OPTION_GROUP, make_integer_type(0, 1_000),
        "the number of rows to skip before the header or the data",
    )
    header: bool | None = _declare_option(
        None, READING_OPTION_GROUP, BOOLEAN_TYPE, "whether the first row contains the column names"
    )
    column: Column | None = _declare_option(
        None, READING_OPTION_GROUP, COLUMN_TYPE,
        "the name or 1-based number of the text or item column",
    )
    cells: CellFormat | None = _declare_option(
        None, READING_OPTION_GROUP, make_literal_type(CellFormat),
        "how a table row is parsed into text or a list of items",
    )
    group: Columns | None = _declare_option(
        None, READING_OPTION_GROUP, COLUMN_LIST_TYPE,
        "the columns that identify a sequence in an event log, such as a user id",
    )
    order: Column | None = _declare_option(
        None, READING_OPTION_GROUP, COLUMN_TYPE, "the numeric or date column that sorts each group"
    )
    date_format: str | None = _declare_option(
        None, READING_OPTION_GROUP, STRING_TYPE, "the strptime format of the order column"
    )
    document: DocumentUnit = _declare_option(
        "line", READING_OPTION_GROUP, make_literal_type(DocumentUnit),
        "the unit of text that forms one document",
    )

    min_count: int | None = _declare_option(
        None, VOCABULARY_OPTION_GROUP, make_integer_type(1, UNLIMITED),
        "discard words that occur fewer times than this",
    )
    max_vocab: int | None = _declare_option(
        None, VOCABULARY_OPTION_GROUP, make_integer_type(2, UNLIMITED),
        "keep at most this many of the most frequent words",
    )
    unk: bool = _declare_option(
        False, VOCABULARY_OPTION_GROUP, BOOLEAN_TYPE, "replace discarded words with the token UNK"
    )

    architecture: Architecture | None = _declare_option(
        None, EXAMPLES_OPTION_GROUP, make_literal_type(Architecture),
        "whether the input is one word (skip-gram) or the mean of a context (CBOW)",
    )
    window: int | Literal["all"] | None = _declare_option(
        None, EXAMPLES_OPTION_GROUP, make_integer_type(1, 1_000, "all"),
        "the maximum number of context words on each side, or all for the whole document",
    )
    fixed_window: bool = _declare_option(
        False, EXAMPLES_OPTION_GROUP, BOOLEAN_TYPE,
        "always use the whole window instead of a random radius",
    )
    full_windows: bool = _declare_option(
        False, EXAMPLES_OPTION_GROUP, BOOLEAN_TYPE,
        "skip centre words whose window crosses a document boundary",
    )
    num_skips: int | None = _declare_option(
        None, EXAMPLES_OPTION_GROUP, make_integer_type(1, 2_000),
        "the number of context words to sample for each centre word",
    )
    flatten: bool = _declare_option(
        False, EXAMPLES_OPTION_GROUP, BOOLEAN_TYPE,
        "with CBOW, make one example per distinct context word instead of averaging them",
    )
    sample: float | None = _declare_option(
        None, EXAMPLES_OPTION_GROUP, NON_NEGATIVE_FLOAT_TYPE,
        "the relative frequency above which words are subsampled; 0 disables subsampling",
    )

    dim: int = _declare_option(
        100, MODEL_OPTION_GROUP, make_integer_type(1, 10_000),
        "the number of dimensions of each vector",
    )
    objective: ObjectiveName = _declare_option(
        "negative", MODEL_OPTION_GROUP, make_literal_type(ObjectiveName), "the loss function"
    )
    negative: int | None = _declare_option(
        None, MODEL_OPTION_GROUP, make_integer_type(1, 10_000),
        "the number of negative samples per example",
    )
    noise_exponent: float = _declare_option(
        0.75,
        MODEL_OPTION_GROUP,
        make_float_type("a number from -10 to 10", lambda value: abs(value) <= 10),
        "draw negative samples in proportion to count to this power; 0.5 for skip-gram if unset",
    )
    word_order: bool = _declare_option(
        False, MODEL_OPTION_GROUP, BOOLEAN_TYPE,
        "learn separate weights for each position in the window",
    )
    subwords: bool = _declare_option(
        False, MODEL_OPTION_GROUP, BOOLEAN_TYPE,
        "learn character n-gram vectors, so that unseen words have vectors too",
    )
    min_ngram: int = _declare_option(
        3, MODEL_OPTION_GROUP, make_integer_type(1, 20),
        "the minimum n-gram length in letters; a Han character counts as 3",
    )
    max_ngram: int = _declare_option(
        6, MODEL_OPTION_GROUP, make_integer_type(1, 20), "the maximum n-gram length in letters"
    )
    hidden_bias: bool = _declare_option(
        False, MODEL_OPTION_GROUP, BOOLEAN_TYPE,
        "learn a bias vector that is added to every word vector",
    )
    init: Initialization = _declare_option(
        "small", MODEL_OPTION_GROUP, make_literal_type(Initialization),
        "the distribution of the initial weights",
    )
    add_outputs: bool | None = _declare_option(
        None, MODEL_OPTION_GROUP, BOOLEAN_TYPE, "add each word's output vector to its input vector"
    )
    spelling: float | None = _declare_option(
        None, MODEL_OPTION_GROUP, REGULARIZATION_STRENGTH_TYPE,
        "how strongly rare words are smoothed toward their n-grams' prediction; 0 disables it",
    )
    unit_length: bool = _declare_option(
        False, MODEL_OPTION_GROUP, BOOLEAN_TYPE, "normalize the final vectors to unit length"
    )

    epochs: int | None = _declare_option(
        None, LEARNING_OPTION_GROUP, make_integer_type(1, 10**6),
        "the number of passes over the corpus",
    )
    steps: int | None = _declare_option(
        None, LEARNING_OPTION_GROUP, make_integer_type(1, UNLIMITED), "stop after this many batches"
    )
    optimizer: OptimizerName = _declare_option(
        "sgd", LEARNING_OPTION_GROUP, make_literal_type(OptimizerName), "the optimization algorithm"
    )
    batch_size: int | Literal["all"] | None = _declare_option(
        None, LEARNING_OPTION_GROUP, make_integer_type(1, UNLIMITED, "all"),
        "the number of examples whose mean gradient makes one update, or all",
    )
    learning_rate: float | None = _declare_option(
        None, LEARNING_OPTION_GROUP, POSITIVE_FLOAT_TYPE, "the initial learning rate"
    )
    min_learning_rate: float | None = _declare_option(
        None, LEARNING_OPTION_GROUP, NON_NEGATIVE_FLOAT_TYPE, "the final learning rate"
    )
    weight_decay: float | None = _declare_option(
        None, LEARNING_OPTION_GROUP, REGULARIZATION_STRENGTH_TYPE,
        "each epoch multiplies the weights by exp(-weight decay x learning rate)",
    )
    schedule: ScheduleName = _declare_option(
        "linear", LEARNING_OPTION_GROUP, make_literal_type(ScheduleName),
        "the learning-rate schedule",
    )
    workers: int | None = _declare_option(
        None, LEARNING_OPTION_GROUP, make_integer_type(1, 1_024, -1),
        "the number of parallel workers (default, or -1: the number of available CPUs)",
    )
    seed: int = _declare_option(
        1, LEARNING_OPTION_GROUP, make_integer_type(0, 2**63 - 1),
        "the seed of all random number generators",
    )
    device: str = _declare_option(
        "cpu", LEARNING_OPTION_GROUP, DEVICE_TYPE, "the device to train on: cpu, cuda or cuda:N"
    )

    start_from: PretrainedSource | None = _declare_option(
        None, RUNTIME_OPTION_GROUP, PRETRAINED_MODEL_TYPE,
        "a pretrained model or vector file to continue training",
    )
    fixed_vocab: bool = _declare_option(
        False, RUNTIME_OPTION_GROUP, BOOLEAN_TYPE,
        "keep the pretrained model's vocabulary and counts unchanged",
    )
    freeze: WordListSource | None = _declare_option(
        None, RUNTIME_OPTION_GROUP, WORD_LIST_TYPE,
        "the pretrained words whose vectors must not change, or all",
    )
    checkpoint: FilePath | None = _declare_option(
        None, RUNTIME_OPTION_GROUP, PATH_TYPE,
        "the file to save the training state to, and to resume from",
    )
    checkpoint_every: float = _declare_option(
        300.0, RUNTIME_OPTION_GROUP, NON_NEGATIVE_FLOAT_TYPE,
        "the interval between checkpoints, in seconds",
    )
    held_out: HeldOutSource | None = _declare_option(
        None, RUNTIME_OPTION_GROUP, CORPUS_TYPE,
        "a validation corpus whose loss is measured after each epoch",
    )
    watch: int | Collection[str | int] | None = _declare_option(
        None, RUNTIME_OPTION_GROUP, WATCH_LIST_TYPE,
        "show the nearest neighbours of these words, or of N frequent words, during training",
    )
    distributed: bool = _declare_option(
        False, RUNTIME_OPTION_GROUP, BOOLEAN_TYPE,
        "train one model across the processes that torchrun starts",
    )
    # fmt: on

    origins: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Validate each value, and convert numbers such as NumPy scalars to int or float."""
        for option in OPTION_FIELDS:
            value = getattr(self, option.name)
            if value is None and option.default is None:
                continue
            value_type = option.metadata["value_type"]
            value_type.validate_value(option.name, value)
            if isinstance(value, numbers.Real) and not isinstance(value, bool):
                number_type: type = float if value_type.parse is float else int
                object.__setattr__(self, option.name, number_type(value))

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, object]) -> "Options":
        """Return the options that the user passed as `keywords`, each validated individually.

        Presets and combinations of options are handled in `pipeline/option_resolution.py`.
        """
        unknown_names = [name for name in keywords if name not in OPTION_DEFAULTS]
        if unknown_names:
            raise _make_unknown_option_error(unknown_names[0])
        return cls().replace_values(ORIGIN_GIVEN, keywords)

    def replace_values(self, origin: str | None, values: Mapping[str, Any]) -> "Options":
        """Return a copy with the options in `values` replaced. A value of None unsets an option.

        `origin` records where the new values came from, such as the user or a preset.
        """
        origins = {name: source for name, source in self.origins.items() if name not in values}
        if origin:
            origins |= {name: origin for name, value in values.items() if value is not None}
        return replace(self, **values, origins=origins)

    def reset_values(self, *names: str) -> "Options":
        """Return a copy in which the named options have their defaults and count as unset."""
        return self.replace_values(None, {name: OPTION_DEFAULTS[name] for name in names})

    def fill_unset_values(self, origin: str, values: Mapping[str, object]) -> "Options":
        """Return a copy in which the options that are still unset are taken from `values`.

        `origin` records where those values came from, such as a preset or a pretrained model.
        """
        new_values = {name: value for name, value in values.items() if name not in self.origins}
        return self.replace_values(origin, new_values)

    @property
    def has_item_tokens(self) -> bool:
        """Whether tokens are opaque identifiers, such as product ids, instead of words."""
        return has_item_tokens(self.preset)

    @property
    def window_radius(self) -> int:
        """The number of context words on each side. `window` must already be an integer."""
        assert isinstance(self.window, int)
        return self.window

    def is_default(self, name: str) -> bool:
        value = getattr(self, name)
        default = OPTION_DEFAULTS[name]
        return value is None if default is None else value == default

    def to_record(self) -> dict[str, Any]:
        """Return the options that a model file stores, as JSON-serializable values.

        Options that only control one run, such as `checkpoint`, are omitted. `stop_words` and
        `dictionary` are recorded as None, because the stored tokenizer holds their contents.
        """
        runtime_option_names = get_option_names(RUNTIME_OPTION_GROUP)
        record = {
            name: getattr(self, name)
            for name in OPTION_DEFAULTS
            if name not in runtime_option_names
        }
        if callable(self.tokenizer):
            record["tokenizer"] = "auto"
        if isinstance(self.group, tuple):
            record["group"] = list(self.group)
        return record | {"stop_words": None, "dictionary": None}

    def get_non_default_origins(self) -> dict[str, str]:
        """Map each stored option that differs from its default to its source, such as "preset"."""
        return {
            name: self.origins[name]
            for name, value in self.to_record().items()
            if value != OPTION_DEFAULTS[name]
        }


OPTION_FIELDS = [option for option in fields(Options) if option.metadata]
OPTION_DEFAULTS: dict[str, Any] = {option.name: option.default for option in OPTION_FIELDS}


def get_option_names(*groups: str) -> list[str]:
    """Return the names of the options in `groups`, which are sections of `--help`."""
    return [option.name for option in OPTION_FIELDS if option.metadata["group"] in groups]


def _make_unknown_option_error(name: str) -> OptionError:
    if suggestion := suggest_option_name(name, OPTION_DEFAULTS):
        hint = f"Did you mean {format_option(suggestion)}?"
    else:
        hint = f"The options are {', '.join(map(format_option, OPTION_DEFAULTS))}."
    return OptionError(f"There is no option {format_option(name)}. {hint}")


# The layout options say how to parse the documents out of an input, such as its format and which
# column has the text. The tokenizer options say how to split those documents into tokens.
TABLE_LAYOUT_OPTIONS = [
    "sheet", "separator", "quoting", "skip_rows", "header", "column", "cells", "group", "order",
]  # fmt: skip
LAYOUT_OPTIONS = ["encoding", "kind", *TABLE_LAYOUT_OPTIONS, "date_format", "document"]
DOCUMENT_LAYOUT_OPTIONS = tuple(
    name for name in LAYOUT_OPTIONS if name not in ("group", "order", "date_format")
)
TOKENIZER_OPTIONS = [
    name for name in get_option_names(READING_OPTION_GROUP) if name not in LAYOUT_OPTIONS
]
