"""The option declarations, their static keyword types, and the errors for invalid values."""

from typing import get_args, get_type_hints

import numpy as np
import pytest

import wordvane
from wordvane.options import keywords
from wordvane.options.declarations import (
    DOCUMENT_LAYOUT_OPTIONS,
    LAYOUT_OPTIONS,
    OPTION_DEFAULTS,
    READING_OPTION_GROUP,
    Options,
    get_option_names,
)
from wordvane.options.presets import PRESETS, PresetName
from wordvane.runtime.option_syntax import use_command_line_syntax

RUN_CONTROL_OPTIONS = {"checkpoint", "checkpoint_every", "held_out", "watch", "distributed"}


def test_train_keywords_have_the_names_and_types_of_the_option_fields():
    field_types = get_type_hints(Options)
    del field_types["origins"]
    assert get_type_hints(keywords.TrainOptions) == field_types


@pytest.mark.parametrize(
    ("keyword_type", "expected_names"),
    [
        (keywords.DocumentLayoutOptions, DOCUMENT_LAYOUT_OPTIONS),
        (keywords.LayoutOptions, LAYOUT_OPTIONS),
        (keywords.PrepareOptions, [*get_option_names(READING_OPTION_GROUP), "preset", "workers"]),
        (keywords.PairsOptions, OPTION_DEFAULTS.keys() - RUN_CONTROL_OPTIONS),
        (keywords.TrainOptions, OPTION_DEFAULTS),
    ],
)
def test_each_keyword_type_has_its_option_names_as_optional_keys(keyword_type, expected_names):
    assert keyword_type.__optional_keys__ == set(expected_names)
    assert not keyword_type.__required_keys__


@pytest.mark.parametrize(
    ("function_name", "keyword_type"),
    [
        ("train", keywords.TrainOptions),
        ("pairs", keywords.PairsOptions),
        ("prepare", keywords.PrepareOptions),
        ("embed", keywords.DocumentLayoutOptions),
    ],
)
def test_public_functions_unpack_their_keyword_type(function_name, keyword_type):
    annotations = getattr(wordvane, function_name).__annotations__
    assert (keyword_type,) in map(get_args, annotations.values())


def test_the_preset_type_lists_every_preset():
    assert get_args(PresetName.__value__) == tuple(PRESETS)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"min_count": 0}, "min_count must be an integer from 1 to 2^62, not 0."),
        ({"dim": np.int64(0)}, "dim must be an integer from 1 to 10,000, not 0."),
        ({"window": True}, "window must be an integer from 1 to 1,000 or 'all', not True."),
        ({"learning_rate": float("inf")}, "learning_rate must be a positive number, not inf."),
        ({"optimizer": "adam"}, "optimizer must be one of sgd, adagrad, not 'adam'."),
        ({"vector_size": 8}, "There is no option vector_size. Did you mean dim?"),
    ],
    ids=str,
)
def test_an_error_gives_the_option_the_constraint_and_the_value(options, expected_message):
    with pytest.raises(wordvane.OptionError) as error:
        Options.from_keywords(options)
    assert str(error.value) == expected_message


def test_an_error_on_the_command_line_names_the_flag():
    with use_command_line_syntax({}), pytest.raises(wordvane.OptionError) as error:
        Options(min_count=0)
    assert str(error.value) == "--min-count must be an integer from 1 to 2^62, not 0."
