"""2-D scatter plots of words, loss curves and the HTML explorer. They need the plot extra."""

from wordvane.errors import require_extra

with require_extra("plot", "Drawing"):
    import matplotlib  # noqa: F401
    import noto_cjk_sans_otc  # noqa: F401
    import sklearn  # noqa: F401
