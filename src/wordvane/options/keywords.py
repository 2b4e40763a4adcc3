"""Static types of the option keywords, for use as `**options: Unpack[TrainOptions]`.

They let editors complete the options and type checkers verify them. `Options` declares the
defaults and validates the values at run time.
"""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Literal, TypedDict

from wordvane.options.presets import PresetName

if TYPE_CHECKING:
    from wordvane.model import Model
    from wordvane.readers.sources import CorpusSource
    from wordvane.vectors.queries import Vectors

type TokenizerName = Literal["auto", "words", "chinese", "icu", "whitespace"]
type ChineseScript = Literal["traditional", "simplified"]
type FileKind = Literal[
    "text", "csv", "json", "parquet", "workbook", "html", "mediawiki", "wikiextractor", "subtitles"
]
type CellFormat = Literal["text", "commas", "list", "row", "rest"]
type DocumentUnit = Literal["line", "file"]
type Architecture = Literal["skipgram", "cbow"]
type ObjectiveName = Literal["negative", "hierarchical", "sampled-softmax", "softmax"]
type Initialization = Literal["small", "uniform", "normal"]
type OptimizerName = Literal["sgd", "adagrad"]
type ScheduleName = Literal["linear", "constant"]

type FilePath = str | os.PathLike[str]
type TokenizerFunction = Callable[[str], Iterable[str | int]]
type Column = str | int  # A column name, or a 1-based column number.
type Columns = Column | list[str] | list[int] | list[Column] | tuple[Column, ...]
type WordListSource = FilePath | Collection[str | int]
type DictionarySource = (
    FilePath | Mapping[str, int | None] | Collection[str | tuple[str, int | None]]
)
type PretrainedSource = FilePath | Model | Vectors
# A `type` alias is evaluated lazily, so CorpusSource needs no import at run time.
type HeldOutSource = CorpusSource


class DocumentLayoutOptions(TypedDict, total=False):
    """The options that say how to parse documents from files and tables. `embed` accepts these."""

    encoding: str
    kind: FileKind | None
    sheet: str | None
    separator: str | None
    quoting: bool | None
    skip_rows: int | None
    header: bool | None
    column: Column | None
    cells: CellFormat | None
    document: DocumentUnit


class LayoutOptions(DocumentLayoutOptions, total=False):
    """The options for parsing input, including those that group and sort the rows of a table.

    `Model.loss` accepts these.
    """

    group: Columns | None
    order: Column | None
    date_format: str | None


class PrepareOptions(LayoutOptions, total=False):
    """The options that control reading and tokenization. `prepare` accepts these."""

    preset: PresetName | None
    tokenizer: TokenizerName | TokenizerFunction
    lowercase: bool | None
    stop_words: WordListSource | None
    dictionary: DictionarySource | None
    terms: bool | None
    variants: bool | None
    script: ChineseScript | None
    phrases: bool
    phrase_threshold: float
    tokenizer_version: int
    workers: int | None


class PairsOptions(PrepareOptions, total=False):
    """The options of `pairs`, which lists training examples.

    These are all training options except those that checkpoint, monitor or distribute a run.
    """

    min_count: int | None
    max_vocab: int | None
    unk: bool

    architecture: Architecture | None
    window: int | Literal["all"] | None
    fixed_window: bool
    full_windows: bool
    num_skips: int | None
    flatten: bool
    sample: float | None

    dim: int
    objective: ObjectiveName
    negative: int | None
    noise_exponent: float
    word_order: bool
    subwords: bool
    min_ngram: int
    max_ngram: int
    hidden_bias: bool
    init: Initialization
    add_outputs: bool | None
    spelling: float | None
    unit_length: bool

    epochs: int | None
    steps: int | None
    optimizer: OptimizerName
    batch_size: int | Literal["all"] | None
    learning_rate: float | None
    min_learning_rate: float | None
    weight_decay: float | None
    schedule: ScheduleName
    seed: int
    device: str

    start_from: PretrainedSource | None
    fixed_vocab: bool
    freeze: WordListSource | None


class TrainOptions(PairsOptions, total=False):
    """All options. `train` accepts these."""

    checkpoint: FilePath | None
    checkpoint_every: float
    held_out: HeldOutSource | None
    watch: int | Collection[str | int] | None
    distributed: bool
