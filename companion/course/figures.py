"""Pictures: the course's colours, and the label and sentence that every figure carries."""

import base64
import html
import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

import matplotlib as mpl
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#777777",
)
PALE_BLUE, PALE_GREY = "#CFE6F5", "#EEEEEE"
# Each strategy keeps one colour and one marker throughout the course.
STRATEGY_STYLES = {
    "before": (GREY, "s"),
    "scratch_copy": (RED, "^"),
    "merged": (ORANGE, "D"),
    "tuned": (BLUE, "o"),
    "library": (GREEN, "x"),
}

MEASURED, MODELLED, EMULATED = "measured here", "modelled", "measured here, on the emulator"
WIDTH_INCHES, DOTS_PER_INCH = 8, 110
_STYLE: Any = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
}
# A kernel cannot know the theme, and a saved picture outlives it. But a browser tells an SVG image
# whether the page round it is dark. The filter turns white to JupyterLab's black, and keeps hues.
_THEMED = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}"><style>'
    "@media(prefers-color-scheme:dark){{svg{{filter:invert(93%) hue-rotate(180deg)}}}}</style>"
    '<image width="{0}" height="{1}" href="data:image/png;base64,{2}"/></svg>'
)


class Caption(NamedTuple):
    source: str  # MEASURED, MODELLED, "recorded on <GPU>" or "reported upstream"
    sentence: str  # what the picture shows; it is the alt text too


@dataclass(frozen=True, repr=False)
class Picture:
    png: bytes
    caption: Caption

    @property
    def base64(self) -> str:
        return base64.b64encode(self.png).decode()

    @property
    def html(self) -> str:
        """It follows the page's theme."""
        svg = _THEMED.format(*struct.unpack_from(">II", self.png, 16), self.base64)
        address = quote(svg, safe="/+=:;,")
        return (
            f'<img alt="{html.escape(self.caption.sentence)}" style="max-width:100%" '
            f'src="data:image/svg+xml,{address}">'
        )

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data = {
            "text/html": self.html,
            "image/png": self.base64,
            "text/plain": self.caption.sentence,
        }
        return data, {"image/png": {"alt": self.caption.sentence}}


def render(
    draw: Callable[..., Caption], height_inches: float, *args: Any, **values: Any
) -> Picture:
    """Call `draw(figure, ...)`. It sets its own margins, as automatic layout doubles the time."""
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(WIDTH_INCHES, height_inches), dpi=DOTS_PER_INCH)
        caption = draw(figure, *args, **values)
        figure.text(
            0.995, 0.01, caption.source, ha="right", va="bottom", style="italic", color="#555"
        )
        png = io.BytesIO()
        figure.savefig(png, format="png")
    return Picture(png.getvalue(), caption)


def rounded(value: float) -> str:
    """To a whole number, unless that would leave it fewer than two digits."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def plain_log_ticks(axis: Any, ticks: Any) -> None:
    """Label a logarithmic axis with ordinary numbers."""
    axis.set_ticks(ticks, [f"{tick:,g}" for tick in ticks])
    axis.set_ticks([], minor=True)
