from typing import TYPE_CHECKING

from wordvane.cli.arguments import (
    Arguments,
    Parser,
    add_json_argument,
    add_model_group_arguments,
    reject_unused_flags,
)
from wordvane.cli.inputs import load_model_groups, resolve_query_keys
from wordvane.cli.output import print_json, print_table

if TYPE_CHECKING:
    from wordvane.analysis.semantic_axis import Placing


def add_arguments(parser: Parser) -> None:
    add_model_group_arguments(parser, "models of a second corpus, scored beside the first")
    parser.add_argument(
        "--poles",
        nargs="+",
        action="extend",
        required=True,
        metavar="WORD",
        help="the ends of the axis, as pairs of a positive word and a negative word",
    )
    parser.add_argument(
        "--words", nargs="+", required=True, metavar="WORD", help="the words to score"
    )
    add_json_argument(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="also draw a .png, .svg or .pdf")
    parser.add_argument(
        "--titles",
        nargs=2,
        metavar=("FIRST", "TO"),
        help="names of the two groups (default: old new)",
    )


def run_command(arguments: Arguments) -> None:
    """Score words on the direction between pairs of opposite words (the poles)."""
    from wordvane.analysis.semantic_axis import Placing, project_groups_on_axis

    if len(arguments.poles) % 2:
        arguments.parser.error(
            "--poles takes pairs of words, such as rich poor wealthy needy, "
            f"but got {len(arguments.poles)} in all."
        )
    old, new = load_model_groups(arguments)
    if not new:
        reject_unused_flags(arguments, "without --to", "titles")
    old_title, new_title = arguments.titles or ["old", "new"]
    if old_title == new_title:
        arguments.parser.error(f"The two --titles must differ, but both are {old_title!r}.")
    groups = {old_title: old, new_title: new} if new else {"": old}
    pole_keys = resolve_query_keys(old[0], arguments.poles)
    poles = list(zip(pole_keys[::2], pole_keys[1::2], strict=True))
    words = resolve_query_keys(old[0], arguments.words)
    scores_by_group = project_groups_on_axis(groups, poles, words)
    if arguments.output is not None:
        from wordvane.visualization.axis_plot import plot_axis

        plot_axis(groups, poles, words, output=arguments.output)
    if arguments.json:
        records = []
        for title, scores in scores_by_group.items():
            for word, score in zip(words, scores, strict=True):
                record = (
                    score._asdict() if score else dict.fromkeys(Placing._fields) | {"word": word}
                )
                records.append({"side": title} | record if new else record)
        print_json(records)
        return
    rows: list[list[object]] = [["", old_title, "", new_title, ""]] if new else []
    for word, *word_scores in zip(words, *scores_by_group.values(), strict=True):
        rows.append([word, *(cell for score in word_scores for cell in _format_score_cells(score))])
    print_table(rows)


def _format_score_cells(placing: "Placing | None") -> tuple[str, str]:
    """Return the table cells for a word's score on a semantic axis and its 95% interval."""
    if placing is None:
        return "absent", ""
    _, score, low, high = placing
    return f"{score:+.3f}", "" if low is None else f"({low:+.3f} to {high:+.3f})"
