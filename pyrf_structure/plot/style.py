"""What all figures share: colours, a plain frame, and text that stays text."""

from collections.abc import Callable
from functools import wraps
from io import BytesIO
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

P = ParamSpec("P")
R = TypeVar("R")

# Okabe and Ito's colours, then Tol's, which people with colour blindness can tell apart.
PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#332288",
    "#999933",
    "#882255",
    "#44AA99",
)
INK, GRAY, PALE = "#222222", "#777777", "#E9E9E9"
DISTANCE_COLORS = "cividis"

_SETTINGS: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    # Near to where the layout will put the axes, since type is sized before it does.
    "figure.subplot.left": 0.03,
    "figure.subplot.right": 0.98,
    "figure.subplot.wspace": 0.03,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a column may be called a$b$
    "text.usetex": False,
}


class NotebookFigure(Figure):
    """Shows itself in a notebook even when pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := BytesIO(), format="png")
        return buffer.getvalue()


def cluster_color(cluster: int) -> str:
    return PALETTE[cluster % len(PALETTE)]


def styled(draw: Callable[P, R]) -> Callable[P, R]:
    @wraps(draw)
    def with_style(*args: P.args, **kwargs: P.kwargs) -> R:
        with mpl.rc_context(_SETTINGS):
            return draw(*args, **kwargs)

    return with_style


def canvas(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """The user's axes, or new ones of this size in inches."""
    ax = ax or NotebookFigure((width, height), dpi=150, layout="constrained").add_subplot()
    figure: Any = ax.get_figure(root=True)
    return figure, ax


def panels(
    ax: Axes | None, rows: int, columns: int, width: float, height: float
) -> tuple[Figure, list[Axes]]:
    """A grid of axes in the place of the user's, or in a new figure."""
    figure, ax = canvas(ax, width, height)
    place, owner = ax.get_subplotspec(), ax.figure
    if place is None:
        ax.set_axis_off()
        w, h = 1 / columns, 1 / rows
        cells = [
            (c * w, 1 - (r + 1) * h, 0.9 * w, 0.85 * h) for r in range(rows) for c in range(columns)
        ]
        return figure, [ax.inset_axes(cell) for cell in cells]
    ax.remove()
    grid = place.subgridspec(rows, columns)
    return figure, [owner.add_subplot(grid[r, c]) for r in range(rows) for c in range(columns)]


def inches(ax: Axes) -> tuple[float, float]:
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi


def shorten(text: str, most: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"
