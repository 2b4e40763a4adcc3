"""The presets, which are named sets of option values, and whether each trains words or items."""

from typing import Literal

type PresetName = Literal["classic", "tensorflow-tutorial", "textbook", "items"]

# A training task says what is embedded: "words" of text, or "items" such as product ids. This maps
# presets to their task. Any other preset, or none, has the task "words".
_PRESET_TASKS = {"items": "items"}
_ITEM_TASKS = {"items"}

_NO_REGULARIZATION = {"weight_decay": 0.0, "spelling": 0.0}

PRESETS: dict[str, dict[str, object]] = {
    "classic": {
        "architecture": "cbow",
        "window": 5,
        "negative": 5,
        "noise_exponent": 0.75,
        "add_outputs": False,
        "min_count": 5,
        "sample": 1e-3,
        "epochs": 5,
        "learning_rate": 0.025,
        **_NO_REGULARIZATION,
    },
    "tensorflow-tutorial": {
        "architecture": "skipgram",
        "max_vocab": 50_000,
        "min_count": 1,
        "unk": True,
        "dim": 128,
        "window": 1,
        "fixed_window": True,
        "num_skips": 2,
        "sample": 0.0,
        "objective": "sampled-softmax",
        "negative": 64,
        "optimizer": "adagrad",
        "learning_rate": 1.0,
        "schedule": "constant",
        "batch_size": 128,
        "steps": 100_000,
        "init": "uniform",
        "add_outputs": False,
        "unit_length": True,
        **_NO_REGULARIZATION,
    },
    "textbook": {
        "architecture": "cbow",
        "min_count": 1,
        "dim": 2,
        "window": 2,
        "fixed_window": True,
        "full_windows": True,
        "flatten": True,
        "sample": 0.0,
        "objective": "softmax",
        "hidden_bias": True,
        "init": "normal",
        "add_outputs": False,
        "learning_rate": 0.1,
        "schedule": "constant",
        "batch_size": "all",
        "epochs": 5_000,
        **_NO_REGULARIZATION,
    },
    "items": {
        "tokenizer": "whitespace",
        "architecture": "skipgram",
        "add_outputs": True,
        "min_count": 1,
        "window": "all",
        "negative": 5,
        "noise_exponent": 0.25,
        "sample": 0.0,
        **_NO_REGULARIZATION,
    },
}


def get_task_name(preset: str | None) -> str:
    """Return what `preset` trains vectors for: "items" (such as product ids) or "words"."""
    return _PRESET_TASKS.get(preset or "", "words")


def has_item_tokens(preset: str | None) -> bool:
    """Return whether tokens are opaque identifiers, such as product ids, instead of words."""
    return get_task_name(preset) in _ITEM_TASKS
