"""The linear learning-rate schedule.

These are plain functions, which Python calls directly and the CPU kernels compile inline.
"""


def compute_progress_fraction(
    completed_epochs: float, max_epochs: float, completed_batches: int, max_batches: float
) -> float:
    """Return the completed fraction of a run that stops at `max_epochs` or at `max_batches`."""
    return max(completed_epochs / max_epochs, completed_batches / max_batches)


def interpolate_learning_rate(initial_rate: float, final_rate: float, fraction: float) -> float:
    """Return the learning rate after `fraction` of the training run."""
    return initial_rate + (final_rate - initial_rate) * fraction
