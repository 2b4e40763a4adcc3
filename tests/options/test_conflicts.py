"""The errors for options that have no effect or that exclude each other."""

import pytest

from wordvane import OptionError
from wordvane.options.conflicts import make_exclusion_error, reject_unused_options
from wordvane.runtime.option_syntax import use_command_line_syntax


def test_an_empty_mapping_of_unused_options_is_accepted():
    reject_unused_options({}, "on a data frame")


def test_the_first_unused_option_is_reported_with_its_value():
    with pytest.raises(OptionError) as error:
        reject_unused_options({"encoding": "big5", "sheet": "a"}, "on a data frame")
    assert str(error.value) == "encoding='big5' has no effect on a data frame. Remove it."


def test_an_unused_flag_is_reported_with_the_alternative_remedy():
    with use_command_line_syntax({}), pytest.raises(OptionError) as error:
        reject_unused_options({"min_ngram": 2}, "without --subwords", "add --subwords")
    expected = "--min-ngram 2 has no effect without --subwords. Remove it, or add --subwords."
    assert str(error.value) == expected


def test_an_exclusion_error_names_both_options_and_their_values():
    error = make_exclusion_error(at="2024-01-01", later=0.2)
    assert isinstance(error, OptionError)
    assert str(error) == "at='2024-01-01' and later=0.2 are mutually exclusive. Pass only one."
    with use_command_line_syntax({}):
        message = str(make_exclusion_error(subwords=True, spelling=1))
    assert message == "--subwords and --spelling 1 are mutually exclusive. Pass only one."
