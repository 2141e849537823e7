"""The look that all pictures share. It is set on each Axes, so the caller's Matplotlib settings stay as they are."""

import textwrap
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.font_manager import fontManager

# Blue against orange stays distinct under the common kinds of colour blindness.
CURVE = "#0b4f9e"
BAND = "#4a90d9"
TRUSTED = "#66788a"
FLAGGED = "#e2571e"
SUSPECT = "#f2b632"
PROVED = "#1b7f5c"
INK = "#26313d"
FAINT = "#c3cbd4"
LINES = (CURVE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9")  # for several curves in one panel

LONGEST_NAME = 70  # in characters: a longer one squeezes the axes out of the picture
WIDE_SCRIPT_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS")


def literal(text: str, longest: int = LONGEST_NAME) -> str:
    """Users' text as Matplotlib must be given it to draw it as text, not as a formula."""
    text = "".join(c if c.isprintable() else " " for c in text)
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


@cache
def _fallback_fonts() -> list[str]:
    return sorted({font.name for font in fontManager.ttflist} & set(WIDE_SCRIPT_FONTS))


def lettering(size: float = 10) -> dict[str, Any]:
    """Text properties. Matplotlib's own font has no Chinese, Japanese or Korean, so an installed one backs it up."""
    return {"color": INK, "fontsize": size, "fontfamily": [*mpl.rcParams["font.family"], *_fallback_fonts()]}


def dress(ax: Axes, xlabel: str = "", ylabel: str = "") -> Axes:
    """Gives `ax` light lines, and labels that may be any text."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(FAINT)
    ax.tick_params(which="both", color=FAINT, labelcolor=INK, labelsize=9)
    ax.grid(color=FAINT, alpha=0.35, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.set_xlabel(literal(xlabel), **lettering())
    ax.set_ylabel("\n".join(textwrap.wrap(literal(ylabel), LONGEST_NAME // 2)), **lettering())
    return ax
