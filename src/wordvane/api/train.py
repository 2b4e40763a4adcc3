"""The public function `train`."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Unpack

from wordvane.corpus.encoder import collect_input_files
from wordvane.errors import OptionError
from wordvane.io.streams import PathLike
from wordvane.model import Model
from wordvane.options.declarations import Options
from wordvane.options.keywords import TrainOptions
from wordvane.pipeline.collapse import warn_if_collapsed
from wordvane.pipeline.inherited_options import resolve_training_options
from wordvane.pipeline.model_builder import ModelBuilder
from wordvane.pipeline.output_checks import (
    save_model_with_fallback,
    validate_disk_space,
    validate_output_paths,
)
from wordvane.pipeline.pretrained import warn_if_phrases_missing
from wordvane.pipeline.setup import TrainingSetup, open_training_corpus
from wordvane.readers.sources import CorpusSource
from wordvane.reporting.progress_display import show_progress
from wordvane.reporting.training_reporter import TrainingReporter
from wordvane.runtime.option_syntax import format_value
from wordvane.runtime.process_group import ProcessGroup
from wordvane.training.backends.selection import open_process_group
from wordvane.training.checkpoints import CheckpointManager
from wordvane.training.trainer import Callback, Trainer


def train(
    corpus: CorpusSource,
    *,
    output: PathLike | None = None,
    callbacks: Callback | Iterable[Callback] = (),
    progress: bool = True,
    **options: Unpack[TrainOptions],
) -> Model:
    """Train word or item vectors on a corpus.

    Args:
        corpus: A path, a list of `Path` objects, a data frame, a `Corpus`, or any iterable of
            documents. A document is a string or a list of tokens.
        output: A path to save the model to. It is validated before training starts.
        callbacks: Functions that receive a `Progress` after every epoch. A callback may raise
            `StopTraining` to end the run early.
        progress: Whether to show progress and a summary on standard error.
        **options: Training options, which `wordvane train --help` also lists. Most unset options
            are chosen from the corpus.

    Returns:
        The trained model. Its `vectors` attribute answers queries.

    Raises:
        OptionError: An option is invalid, has no effect, or conflicts with another.
        CorpusError: The corpus cannot be read, or yields no training example.
        FileError: A file cannot be read or written.
        SetupError: The requested device or a required extra is not available.
        TrainingError: Training diverged or needs too much memory, or the checkpoint belongs to
            another run.

    Example:
        model = wordvane.train("corpus.txt", dim=50, window=5, progress=False)
        model.vectors.most_similar("file", topn=3)
    """
    resolved, base_model = resolve_training_options(options)
    callback_list = _to_callback_list(callbacks)
    with (
        open_process_group(resolved) as process_group,
        show_progress(progress and process_group.rank == 0) as renderer,
    ):
        is_main_rank = process_group.rank == 0
        reporter = TrainingReporter(renderer, progress, resolved.watch if is_main_rank else None)

        corpus, resolved = open_training_corpus(corpus, resolved)
        input_paths = _collect_input_paths(corpus, resolved, base_model)
        if is_main_rank:
            validate_output_paths(output, resolved.checkpoint, input_paths, base_model)
        process_group.validate_same_across_ranks(
            {"checkpoint": resolved.checkpoint is not None, "callbacks": bool(callback_list)}
        )
        checkpoint_manager, resolved = _open_checkpoint(resolved, process_group)

        setup = TrainingSetup.from_resolved_options(corpus, resolved, base_model, process_group)
        reporter.report_start(setup.metadata, setup.corpus.tokenizer, setup.vocabulary.words)
        if base_model:
            warn_if_phrases_missing(base_model, setup.corpus, setup.options)

        model = _train_model(
            setup, process_group, checkpoint_manager, callback_list, reporter, input_paths, output
        )

        if is_main_rank:
            if output is not None:
                save_model_with_fallback(model, output)
            reporter.report_end(model.vectors)
            warn_if_collapsed(model)
    return model


def _to_callback_list(callbacks: Callback | Iterable[Callback]) -> list[Callback]:
    callback_list = [callbacks] if callable(callbacks) else list(callbacks)
    for callback in callback_list:
        if not callable(callback):
            raise OptionError(
                "Each of callbacks must be a function that takes a Progress, "
                f"not {format_value(callback)}."
            )
    return callback_list


def _collect_input_paths(
    corpus: CorpusSource, options: Options, base_model: Model | None
) -> list[Path]:
    """Return every file that the run reads, without duplicates."""
    paths = collect_input_files(options, corpus, options.held_out)
    if base_model:
        paths += base_model.vectors.data.input_paths
    return list(dict.fromkeys(paths))


def _open_checkpoint(
    options: Options, process_group: ProcessGroup
) -> tuple[CheckpointManager | None, Options]:
    """Return a CheckpointManager, and `options` merged with those in an existing checkpoint.

    If `options.checkpoint` is None, return None and the unchanged `options`.
    """
    if options.checkpoint is None:
        return None, options
    manager = CheckpointManager(options.checkpoint, options.checkpoint_every, process_group)
    return manager, manager.restore_options(options)


def _train_model(
    setup: TrainingSetup,
    process_group: ProcessGroup,
    checkpoint_manager: CheckpointManager | None,
    callbacks: Sequence[Callback],
    reporter: TrainingReporter,
    input_paths: list[Path],
    output: PathLike | None,
) -> Model:
    """Initialize and train the weights, and return the model.

    This is a separate function so that the training backend's buffers, which are local variables,
    are freed before the caller saves the model.
    """
    held_out_ids = setup.encode_held_out_corpus()
    builder = ModelBuilder(setup, process_group, input_paths)
    with closing(builder.backend):
        if process_group.world_size > 1 or checkpoint_manager:
            fingerprints = setup.compute_fingerprints(held_out_ids)
            process_group.validate_same_across_ranks(fingerprints)
            if checkpoint_manager:
                checkpoint_manager.bind_run(fingerprints, setup.options)
        trainer = Trainer(
            config=setup.config,
            backend=builder.backend,
            process_group=process_group,
            subword_layer=builder.subword_layer,
            weight_decay=setup.build_weight_decay(),
            held_out_ids=held_out_ids,
            checkpoint_manager=checkpoint_manager,
            snapshot_factory=builder.create_snapshot,
            callbacks=callbacks,
            progress_callback=reporter.report_progress,
        )
        if process_group.rank == 0:
            sizes = builder.estimate_file_size(), trainer.compute_checkpoint_size()
            validate_disk_space(output, setup.options.checkpoint, *sizes)
        return builder.finalize_model(trainer.run_training())
