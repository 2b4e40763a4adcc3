"""Progress and results of a training run that the option `steps` limits."""

import re

import numpy as np
import pytest

import wordvane
from samples import make_topic_documents, train_small_model
from wordvane.training.loss_history import LossHistory

DOCUMENTS = make_topic_documents()


@pytest.mark.parametrize("workers", [1, 3])
def test_progress_and_summary_report_steps_instead_of_epochs(workers, topics_file, cli, tmp_path):
    flags = "--batch-size", 10, "--steps", 4001, "--workers", workers
    stderr = cli("train", topics_file, *flags, "--sample", 0, "-o", tmp_path / "m.wv").stderr
    assert re.search(r"100%  step 4,001  loss", stderr)
    assert "for 4,001 steps at" in stderr
    curve = wordvane.load(tmp_path / "m.wv").about["curve"]
    assert len(curve) > 1
    assert f"; loss {curve[-1][1]:.3f};" in stderr
    assert not re.search(r"epoch \d|\d epoch", stderr)


def test_only_completed_steps_are_counted():
    reports = []
    model = train_small_model(
        DOCUMENTS, batch_size=10, steps=10**6, epochs=2, workers=1, callbacks=[reports.append]
    )
    step_count = model.vectors.about["curve_steps"][-1]
    example_count = sum(epoch.examples for epoch in model.history)
    assert step_count == reports[-1].step > reports[0].step
    assert step_count == pytest.approx(example_count / 10, rel=0.02)


def test_a_run_without_steps_reports_no_step_count():
    reports = []
    model = train_small_model(DOCUMENTS, batch_size=10, callbacks=[reports.append])
    assert [progress.step for progress in reports] == [None, None]
    assert "curve_steps" not in model.vectors.about


def test_resuming_a_finished_checkpoint_preserves_the_step_count(tmp_path):
    options = {"batch_size": 10, "steps": 300, "checkpoint": tmp_path / "run.ckpt"}
    original_steps = train_small_model(DOCUMENTS, **options).vectors.about["curve_steps"]
    resumed_steps = train_small_model(DOCUMENTS, **options).vectors.about["curve_steps"]
    assert original_steps == resumed_steps
    assert original_steps[-1] == 300


def test_curve_steps_are_proportional_to_the_examples_of_each_sync_step():
    history = LossHistory(sync_steps_per_epoch=10, expected_sync_steps=4)
    history.record_training_losses(np.array([[9.0, 400], [0, 0], [8, 400], [1, 250]]))
    history.batch_count = 105
    assert history.compute_curve_steps() == [40, 80, 105]
    assert len(history.compute_curve()) == 3


def test_the_collapse_warning_recommends_more_steps(monkeypatch):
    monkeypatch.setattr("wordvane.pipeline.collapse.compute_mean_cosine", lambda _: 0.95)
    with pytest.warns(wordvane.WordvaneWarning, match="Raise steps, which is 7,"):
        wordvane.train(DOCUMENTS, batch_size=10, steps=7, progress=False)
