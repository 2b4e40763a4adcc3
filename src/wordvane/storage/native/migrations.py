"""In-place migration of the header and tensors of older files to the current format version.

A header's "origins" record for each training option whether the user set it ("given") or
wordvane derived it ("chosen").
"""

from typing import Any

from wordvane.runtime.array_types import AnyArray

type Header = dict[str, Any]

# The options that format version 1 could choose automatically. Its checkpoints do not record
# whether the user set them.
_V1_AUTOMATIC_OPTIONS = (
    "architecture", "window", "negative", "add_outputs", "min_count", "sample", "epochs",
    "learning_rate", "min_learning_rate", "workers",
)  # fmt: skip


def migrate_to_current_version(
    kind: str, version: int, header: Header, tensors: dict[str, AnyArray]
) -> None:
    """Upgrade a file's `header` and `tensors` in place from the format `version`.

    `kind` is the type of the file, such as "model", "corpus" or "checkpoint". The header key
    "about" holds a model's metadata.
    """
    if version < 2 and kind == "model":
        _migrate_model_to_v2(header, tensors)
    if version < 2 and kind == "corpus":
        header["findings"] = {}
    if version < 2 and kind == "checkpoint":
        _migrate_checkpoint_to_v2(header, tensors)
    if version < 3:
        _migrate_tokenizer_to_v3(header)
        # A model has its options in its metadata (the key "about"). A checkpoint has them at the
        # top level of its header.
        _migrate_options_to_v3(header.get("about", header), kind)
    if version < 4:
        # In a model's metadata ("about"), "chosen" listed the automatically derived options.
        # "origins", which maps each option to how it was set, has the same information.
        header.get("about", {}).pop("chosen", None)


def _migrate_model_to_v2(header: Header, tensors: dict[str, AnyArray]) -> None:
    """Upgrade a model file's `header` and `tensors` in place from format version 1 to 2.

    The header key "about" is the model's metadata. In it, "chosen" lists the options that were
    derived automatically, and "origins" maps options to how they were set.
    """
    # These tensors describe the tokens below min_count, which a model file must not reveal.
    tensors.pop("waiting_hashes", None)
    tensors.pop("waiting_counts", None)
    metadata = header["about"]
    options = metadata.get("options", {})
    if options:
        metadata["origins"] = dict.fromkeys(metadata["chosen"], "chosen")
        _set_implied_fixed_window(options, metadata["origins"])
    if "subwords" in header:
        # Version 1 applied neither normalization nor the hidden bias to out-of-vocabulary words.
        header["subwords"]["unit_length"] = options.get("unit_length", False)
        if len(tensors.get("hidden_bias", ())):
            tensors["subword_matrix"] = tensors["subword_matrix"] + tensors["hidden_bias"]


def _migrate_checkpoint_to_v2(header: Header, tensors: dict[str, AnyArray]) -> None:
    """Upgrade a training checkpoint's `header` in place from format version 1 to 2.

    "identity" identifies the run: version 1 stored the options there too. "origins" marks each
    option as "given" (by the user) or "chosen" (automatically). The tensor "points" is the loss
    curve.
    """
    options = header["identity"]
    # "start_from" was a hash of the initial weights, which current versions do not reproduce.
    del options["start_from"]
    header["identity"] = {name: options.pop(name) for name in ("corpus", "held_out")}
    # A "round" is the interval of training between two merges of the workers' updates. "rounds"
    # counts the completed ones, "epoch_rounds" those per epoch, and "point_rounds" those per
    # recorded point of the loss curve.
    header["epoch_rounds"] = options.pop("schedule_of_rounds")[1]
    if options["steps"]:
        # The interval between loss curve points came from an estimate of the run's length, so infer
        # it from the number of recorded points.
        point_count = int(tensors["points"][:, 1].nonzero()[0].max(initial=0)) + 1
        header["point_rounds"] = -(-header["rounds"] // point_count)
    else:
        header["point_rounds"] = max(1, options["epochs"] * header["epoch_rounds"] // 200)
    header["options"] = options
    # Marking the non-automatic options as "given" (set by the user) ensures that only the same
    # command resumes the checkpoint.
    header["origins"] = {
        name: "chosen" if name in _V1_AUTOMATIC_OPTIONS else "given" for name in options
    }
    if options["optimizer"] == "adagrad":
        header["origins"]["batch_size"] = "chosen"
    _set_implied_fixed_window(options, header["origins"])


def _set_implied_fixed_window(options: Header, origins: Header) -> None:
    """Set the option "fixed_window" to True in a version 1 file that was trained that way.

    "fixed_window" disables the random shrinking of the context window. In format version 1,
    `num_skips`, `full_windows` and window="all" enabled it without recording it. `origins` then
    marks it as "chosen", which means set automatically.
    """
    is_implied = options["num_skips"] or options["full_windows"] or options["window"] == "all"
    if is_implied and not options["fixed_window"]:
        options["fixed_window"] = True
        origins["fixed_window"] = "chosen"


def _migrate_tokenizer_to_v3(header: Header) -> None:
    """Pin the tokenizer to version 1, so that it keeps producing the tokens in the file."""
    if header.get("tokenizer"):
        header["tokenizer"] |= {"terms": [], "variants": False, "uses_icu": False, "version": 1}


def _migrate_options_to_v3(metadata: Header, kind: str) -> None:
    """Add the options of version 3, with the values that reproduce the earlier training.

    The metadata key "origins" marks options as "chosen" if they were derived automatically.
    """
    options = metadata.get("options")
    if not options:
        return
    options["terms"] = None
    # The `variants` option merges variant spellings of a word. It is left automatic (None) for a
    # model, but is disabled for a checkpoint, whose vocabulary must not change on resuming.
    options["variants"] = False if kind == "checkpoint" else None
    chosen_options = {"tokenizer_version": 1, "weight_decay": 0.0, "spelling": 0.0}
    is_basket_model = options.get("preset") == "items" and options.get("window") == "all"
    if is_basket_model and options["architecture"] == "skipgram" and not options["num_skips"]:
        # Before format version 3, skip-gram with window="all" paired each item with all other items
        # in its window, up to 64. The "items" preset now samples fewer context items (`num_skips`),
        # so 64 is recorded to reproduce the earlier training.
        chosen_options["num_skips"] = 64
    options |= chosen_options
    metadata.get("origins", {}).update(dict.fromkeys(chosen_options, "chosen"))
