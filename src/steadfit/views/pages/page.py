"""What the HTML pages share: escaping templates, embedded pictures, and numbers as people read them."""

import base64
import io
import math
from collections.abc import Callable
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure
from PIL import Image

from steadfit import __version__

WIDE, NARROW = 9.0, 4.0  # inches. A wide picture shrunk to a phone could not be read, so each is drawn twice
DPI = 160


def number(value: float | None, digits: int = 4) -> str:
    """At least `digits` significant digits, with no exponent for everyday sizes."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def percent(share: float) -> str:
    """Never rounds a few rows to none."""
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("steadfit.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "percent": percent, "count": "{:,}".format}
    environment.globals["version"] = __version__
    return environment


def render(template: str, **context: Any) -> str:
    """A page from views/templates. One that extends base.html needs `title`, `subtitle` and `command`."""
    page = _environment().get_template(template).render(**context)
    return page.encode(errors="replace").decode()  # a file's name need not be valid Unicode


def picture(draw: Callable[[Figure], Any], alt: str, height: float | Callable[[float], float] = 3.6) -> Markup:
    """An embedded picture that suits the reader's screen. `height` is in inches, or a function of the width."""
    sources = []
    for width in (NARROW, WIDE):
        figure = Figure((width, height(width) if callable(height) else height), layout="constrained")
        draw(figure)
        full, data = io.BytesIO(), io.BytesIO()
        figure.savefig(full, format="tiff", dpi=DPI if width == WIDE else 1.25 * DPI)
        Image.open(full).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
            data, "png"
        )  # a third the size
        sources.append("data:image/png;base64," + base64.b64encode(data.getvalue()).decode())
    markup = '<picture><source media="(max-width: 560px)" srcset="{}"><img src="{}" alt="{}"></picture>'
    return Markup(markup).format(*sources, alt)
