"""The colors, fonts and saving that all figures share."""

import io
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import noto_cjk_sans_otc
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from wordvane.errors import OptionError
from wordvane.io.atomic_writes import open_output, validate_output_path
from wordvane.io.streams import PathLike
from wordvane.reporting.summaries import escape_control_characters
from wordvane.runtime.option_syntax import format_option
from wordvane.tokenization.chinese.script_conversion import detect_word_scripts
from wordvane.vectors.queries import Vectors

# These colors are dark enough for text on a white background.
COLOR_PALETTE = [
    "#1f63a8", "#c4530a", "#23803f", "#b5283c", "#7446a8",
    "#7d5535", "#b83c94", "#0b7f8c", "#7c7600", "#505a66",
]  # fmt: skip
TEXT_COLOR = "#20242a"
GRID_COLOR = "#aab0b8"

_TRADITIONAL_CHINESE_FONTS = "Noto Sans CJK TC", "Noto Sans TC", "PingFang TC", "Microsoft JhengHei"
_SIMPLIFIED_CHINESE_FONTS = "Noto Sans CJK SC", "Noto Sans SC", "PingFang SC", "Microsoft YaHei"
# Timestamps are omitted, so that equal figures give equal files.
_METADATA_BY_FORMAT: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_MAX_LABEL_LENGTH = 40


def get_palette_color(index: int) -> str:
    return COLOR_PALETTE[index % len(COLOR_PALETTE)]


class StandaloneFigure(Figure):
    """A Figure that needs no pyplot, and shows itself in a notebook."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **{"facecolor": "white", **keywords})
        FigureCanvasAgg(self)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=100)
        return image.getvalue()


class FontSelector:
    """Selects the fonts for a figure's texts, with Traditional or Simplified Chinese glyphs."""

    def __init__(self, texts: Iterable[object]) -> None:
        non_ascii_text = "".join(
            text for text in map(escape_control_characters, texts) if not text.isascii()
        )[:10_000]
        families = ["DejaVu Sans"]
        if non_ascii_text:
            is_traditional = detect_word_scripts([non_ascii_text])[0] > 0
            families += _load_cjk_font_families(
                _TRADITIONAL_CHINESE_FONTS if is_traditional else _SIMPLIFIED_CHINESE_FONTS
            )
        self._supported_code_points = set[int]().union(*map(_get_font_code_points, families))
        self.text_properties: dict[str, Any] = {
            "fontfamily": families,
            "parse_math": False,
            "usetex": False,
        }

    def format_label(self, word: object, max_length: int = _MAX_LABEL_LENGTH) -> str:
        """Return `word` truncated to `max_length`, with escapes for characters that no font has."""
        label = "".join(
            character if ord(character) in self._supported_code_points else ascii(character)[1:-1]
            for character in escape_control_characters(word)
        )
        return label if len(label) <= max_length else label[: max_length - 1] + "…"


@cache
def _load_cjk_font_families(preferred: tuple[str, ...]) -> list[str]:
    """Return the first installed font of `preferred`, if any, and then the bundled fallback."""
    manager = font_manager.fontManager
    installed = [name for name in preferred if name in manager.get_font_names()]
    manager.addfont(str(noto_cjk_sans_otc.FONT_PATH))
    return list(dict.fromkeys([*installed[:1], preferred[0]]))


@cache
def _get_font_code_points(family: str) -> set[int]:
    path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return set(font_manager.get_font(path).get_charmap())


def validate_figure_path(
    path: PathLike | None, models: Iterable[Vectors], input_paths: Iterable[Path] = ()
) -> None:
    if path is not None:
        if Path(path).suffix.lower()[1:] not in _METADATA_BY_FORMAT:
            raise OptionError(f"{format_option('output', path)} must end with .png, .svg or .pdf.")
        model_paths = [model_path for vectors in models for model_path in vectors.data.input_paths]
        validate_output_path(path, [*model_paths, *input_paths])


def save_figure(figure: Figure, path: PathLike | None) -> Figure:
    if path is not None:
        file_format = Path(path).suffix.lower()[1:]
        dpi = min(200, 6000 / max(figure.get_size_inches()))
        with open_output(path) as file, matplotlib.rc_context({"svg.hashsalt": "wordvane"}):
            figure.savefig(
                file, format=file_format, dpi=dpi, metadata=_METADATA_BY_FORMAT[file_format]
            )
    return figure
