"""Conversion between the attributes of a gensim model ("settings") and wordvane's options."""

from collections.abc import Mapping
from typing import Any

from wordvane.options.declarations import Options
from wordvane.options.presets import PRESETS

MAX_WINDOW = 1_000

# The attributes that are saved with a model, and gensim's defaults for them.
DEFAULT_GENSIM_SETTINGS: dict[str, Any] = {
    "vector_size": 100, "alpha": 0.025, "min_alpha": 1e-4, "window": 5, "shrink_windows": True,
    "min_count": 5, "max_vocab_size": None, "max_final_vocab": None, "sample": 1e-3, "seed": 1,
    "workers": 3, "sg": 0, "hs": 0, "negative": 5, "ns_exponent": 0.75, "cbow_mean": 1, "epochs": 5,
    "null_word": 0, "sorted_vocab": 1, "batch_words": 10_000, "compute_loss": False,
    "comment": None, "corpus_count": 0, "corpus_total_words": None, "train_count": 0,
    "total_train_time": 0.0, "running_training_loss": 0.0, "min_alpha_yet_reached": 0.025,
    "effective_min_count": 5,
}  # fmt: skip

_OPTION_NAME_BY_SETTING = {
    "vector_size": "dim",
    "alpha": "learning_rate",
    "min_alpha": "min_learning_rate",
    "ns_exponent": "noise_exponent",
    **{name: name for name in ("window", "sample", "seed", "workers", "negative", "epochs")},
}


def convert_settings_to_options(
    settings: Mapping[str, Any], ngram_range: tuple[int, int] | None
) -> dict[str, Any]:
    """Return the training options for gensim's `settings`. `ngram_range` is (min_n, max_n)."""
    options = {option: settings[setting] for setting, option in _OPTION_NAME_BY_SETTING.items()}
    if settings["hs"]:
        del options["negative"], options["noise_exponent"]
    if ngram_range:
        min_ngram, max_ngram = ngram_range
        options |= {"subwords": True, "min_ngram": max(1, min_ngram), "max_ngram": max_ngram}
    exceeds_max_window = options["window"] != "all" and options["window"] > MAX_WINDOW
    return options | {
        "architecture": "skipgram" if settings["sg"] else "cbow",
        "objective": "hierarchical" if settings["hs"] else "negative",
        "window": MAX_WINDOW if exceeds_max_window else options["window"],
        "fixed_window": exceeds_max_window or not settings["shrink_windows"],
        "min_learning_rate": max(0, min(settings["min_alpha"], settings["alpha"])),
        "sample": settings["sample"] or 0,
        "seed": settings["seed"] or 0,
    }


def build_options_record(
    settings: Mapping[str, Any], ngram_range: tuple[int, int] | None
) -> dict[str, Any]:
    """Return the complete options for gensim's `settings`, as a model's metadata stores them."""
    options = PRESETS["classic"] | convert_settings_to_options(settings, ngram_range)
    options["min_count"] = max(1, int(settings["min_count"] or 0))
    return Options.from_keywords(options).to_record()


def convert_options_to_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return gensim's settings for the options of a model that `wordvane.train` produced."""
    names = _OPTION_NAME_BY_SETTING | {"min_count": "min_count", "max_final_vocab": "max_vocab"}
    settings = {
        setting: options[option] for setting, option in names.items() if options[option] is not None
    }
    is_hierarchical = options["objective"] == "hierarchical"
    return settings | {
        "sg": int(options["architecture"] == "skipgram"),
        "hs": int(is_hierarchical),
        "negative": 0 if is_hierarchical else settings.get("negative", 5),
        "shrink_windows": not options["fixed_window"],
    }
