"""Merging of options from several sources into one `Options` object.

The user's options override the preset, which overrides the options inherited from `start_from`.
A prepared corpus, a checkpoint and the task's defaults later fill in the unset options. An option
that would have no effect is an error if the user passed it, and is reset otherwise.
"""

from collections.abc import Mapping
from typing import Any

from wordvane.options.conflicts import reject_unused_options
from wordvane.options.declarations import (
    ORIGIN_CHOSEN,
    ORIGIN_GIVEN,
    ORIGIN_INHERITED,
    ORIGIN_PRESET,
    Options,
)
from wordvane.options.presets import PRESETS
from wordvane.pipeline.option_validation import (
    find_ineffective_options,
    validate_option_combinations,
)

# Each option is reset when a source of higher precedence changes one of its dependencies.
_OPTION_DEPENDENCIES = {
    "epochs": ["steps"],
    "steps": ["epochs"],
    "learning_rate": ["optimizer", "batch_size"],
    "weight_decay": ["optimizer", "batch_size"],
}
# An option whose value was chosen automatically for the pretrained model in `start_from` is also
# reset when one of these options changes.
_AUTO_OPTION_DEPENDENCIES = {
    "window": ["architecture", "objective"],
    "fixed_window": ["window", "num_skips", "full_windows"],
    "num_skips": ["architecture", "window"],
    "negative": ["architecture"],
    "noise_exponent": ["architecture"],
    "batch_size": ["optimizer"],
    "learning_rate": ["architecture"],
    "weight_decay": ["objective", "subwords", "word_order"],
}


def resolve_options(user_options: Mapping[str, Any], inherited: Options | None = None) -> Options:
    """Merge `user_options`, their preset and `inherited`, and validate the result.

    `inherited` has the options of the pretrained model in `start_from`. Its `origins` record the
    source of each value, such as the user or a preset, when that model was trained.
    """
    preset_values = PRESETS.get(Options.from_keywords(user_options).preset or "", {})
    inherited = inherited or Options()
    inherited_values = {name: getattr(inherited, name) for name in inherited.origins}
    options = Options().replace_values(ORIGIN_INHERITED, inherited_values)
    for origin, values in (ORIGIN_PRESET, preset_values), (ORIGIN_GIVEN, user_options):
        options = _reset_dependent_options(options, values, inherited.origins)
        options = options.replace_values(origin, values)
    if isinstance(options.group, list | tuple) and len(options.group) == 1:
        options = options.replace_values(ORIGIN_GIVEN, {"group": options.group[0]})
    if options.workers == -1:
        options = options.reset_values("workers")
    for name, (context, remedy) in find_ineffective_options(options).items():
        value = getattr(options, name)
        if options.origins.get(name) != ORIGIN_GIVEN or value is False:
            options = options.reset_values(name)
        elif not options.is_default(name):
            reject_unused_options({name: value}, context, remedy)
    validate_option_combinations(options)
    return options


def _reset_dependent_options(
    options: Options, new_values: Mapping[str, object], inherited_origins: Mapping[str, str]
) -> Options:
    """Reset each option that depends on an option which `new_values` is about to change."""
    for name, origin in list(options.origins.items()):
        dependencies = _OPTION_DEPENDENCIES.get(name, [])
        if origin == ORIGIN_INHERITED and inherited_origins[name] == ORIGIN_CHOSEN:
            dependencies = dependencies + _AUTO_OPTION_DEPENDENCIES.get(name, [])
        overridden = new_values.keys() & dependencies
        if any(new_values[other] != getattr(options, other) for other in overridden):
            options = options.reset_values(name)
    return options
