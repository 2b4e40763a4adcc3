"""The public function `train_runs`, whose models show the random variation between runs."""

from pathlib import Path
from typing import Any, Unpack

from wordvane.api.prepare import PREPARE_OPTION_NAMES, prepare
from wordvane.api.train import train
from wordvane.corpus.bootstrap import resample_documents
from wordvane.corpus.encoder import collect_input_files, open_corpus
from wordvane.errors import OptionError
from wordvane.io.atomic_writes import is_stream, validate_output_path
from wordvane.io.streams import PathLike
from wordvane.model import Model
from wordvane.options.declarations import Options
from wordvane.options.keywords import TrainOptions
from wordvane.options.value_types import BOOLEAN_TYPE, make_integer_type
from wordvane.pipeline.option_resolution import resolve_options
from wordvane.readers.sources import CorpusSource
from wordvane.runtime.option_syntax import format_option


def train_runs(
    corpus: CorpusSource,
    runs: int = 3,
    *,
    resample: bool = True,
    output: PathLike | None = None,
    progress: bool = True,
    **options: Unpack[TrainOptions],
) -> list[Model]:
    """Train models with consecutive seeds, so that `compare` can estimate run-to-run variance.

    Args:
        corpus: Any corpus that `train` accepts. It is read only once.
        runs: The number of models, from 2 to 100.
        resample: Whether each model is trained on a bootstrap sample of the documents.
        output: A path from which the file names are derived: old.wv saves old-1.wv, old-2.wv
            and so on.
        progress: Whether to show progress and a summary on standard error.
        **options: The options of `train`, except `start_from`, `checkpoint` and `distributed`.

    Returns:
        The models, in the order of their seeds.

    Raises:
        OptionError: An option is invalid, or `output` has files from a larger number of runs.
        CorpusError: The corpus cannot be read, or has too few documents to resample.

    Example:
        models = wordvane.train_runs("corpus.txt", 2, dim=16, progress=False)
    """
    make_integer_type(2, 100).validate_value("runs", runs)
    BOOLEAN_TYPE.validate_value("resample", resample)
    user_options = Options.from_keywords(options)
    for name in "start_from", "checkpoint", "distributed":
        if not user_options.is_default(name):
            raise OptionError(
                f"{format_option('runs', runs)} cannot be combined with {format_option(name)}. "
                f"Train each model separately, with its own {format_option('seed')}."
            )
    corpus = open_corpus(corpus)
    held_out = None if user_options.held_out is None else open_corpus(user_options.held_out)
    input_paths = collect_input_files(resolve_options(options), corpus, held_out)
    paths = [None] * runs if output is None else _build_output_paths(output, runs, input_paths)

    reading_options: dict[str, Any] = {
        name: value for name, value in options.items() if name in PREPARE_OPTION_NAMES
    }
    prepared = prepare(corpus, **reading_options)
    models = []
    for seed, path in enumerate(paths, user_options.seed):
        run_corpus = resample_documents(prepared, seed) if resample else prepared
        options["seed"] = seed
        model = train(run_corpus, output=path, progress=progress, **options)
        # A loaded model is memory-mapped, so the saved runs do not accumulate in memory.
        models.append(Model.load(path) if path else model)
    return models


def _build_output_paths(output: PathLike, run_count: int, input_paths: list[Path]) -> list[Path]:
    """Return a validated, numbered path for each run."""
    path = Path(output)
    if is_stream(output) or not path.stem:
        raise OptionError(
            f"{format_option('runs')} writes several numbered files, so {format_option('output')} "
            f"must be a file name, not {output}."
        )
    *paths, next_path = (path.with_stem(f"{path.stem}-{n}") for n in range(1, run_count + 2))
    for run_path in paths:
        validate_output_path(run_path, input_paths)
    if next_path.exists():
        raise OptionError(
            f"{next_path} exists from an earlier command with more than {run_count} runs, and "
            "could be mistaken for one of the new runs. Delete the old files, or change "
            f"{format_option('output')}."
        )
    return paths
