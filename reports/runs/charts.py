"""The report's charts. Each is an SVG picture in a `data:` URL, where no label can become markup."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from ...envs.board import Array

Points = Sequence[tuple[float, float, float]]  # an update, a value, and its weight in a mean
LONGEST_LABEL = 48
GREY = "#b4b0a6"
COLOURS = ["#24599a", "#d9701e", "#2f8f55", "#c8423b", "#7b4fb0", "#17939b", "#c2930c", "#cb5596", "#4d4f57"]
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "detente",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["Helvetica Neue", "Arial", "DejaVu Sans"],
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b9b3a3",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#efebe0",
    "legend.frameon": False,
    "legend.fontsize": 8,
    **dict.fromkeys(("xtick.color", "ytick.color", "axes.labelcolor"), "#666a73"),
}


Limits = tuple[float, float]


class Band(NamedTuple):
    x: Array
    mean: Array
    low: Array
    high: Array


class Frame(NamedTuple):
    """The colours and axes that neighbouring charts share. Without limits, an axis fits the chart's own data."""

    colours: Mapping[str, str] | None = None  # by series
    x: Limits | None = None
    y: Limits | None = None
    x_label: str = "update"
    has_legend: bool = True
    par: float | None = None  # drawn as a dashed line
    closing: Mapping[str, Band] | None = None  # by series, a point from the closing games, drawn as a diamond

    def colour(self, name: str) -> str | None:
        return (self.colours or {}).get(name)


def limits(values: Sequence[Array], par: float | None = None) -> Limits | None:
    """A range that holds all these values and par, with a margin."""
    known = np.concatenate([[] if par is None else [par], *map(np.ravel, values)])
    if not len(known := known[np.isfinite(known)]):
        return None
    if not known.any():
        return -0.05, 1.05
    margin = 0.05 * (np.ptp(known) or abs(known[0]))
    return float(known.min() - margin), float(known.max() + margin)


def curves(series: Mapping[str, Points], frame: Frame) -> str | None:
    """Each series by update, under its running mean. None if there is nothing to draw."""
    series = {name: points for name, points in series.items() if points}
    if not series:
        return None
    with _axes() as axes:
        lines = []
        for name, points in series.items():
            update, value, weight = np.array(points, float).T
            means, marker = running_mean(value, weight, reach=len(points) // 20), "." if len(points) < 12 else ""
            lines += axes.plot(update, means, linewidth=1.7, marker=marker, color=frame.colour(name))
            axes.plot(update, value, color=lines[-1].get_color(), linewidth=0.8, alpha=0.3 / len(series))
        return _framed(axes, lines, list(series), frame)


def mean_curves(series: Mapping[str, Band], frame: Frame) -> str | None:
    """A line and a band for each series. Grey ones lie behind, and have no band."""
    if not (series or frame.closing):
        return None
    with _axes() as axes:
        lines = []
        for name, (x, mean, low, high) in series.items():
            colour = frame.colour(name)
            style: Any = {"linewidth": 0.7, "zorder": 1} if colour == GREY else {"linewidth": 1.7}
            lines += axes.plot(x, mean, color=colour, marker="." if len(x) < 12 else "", **style)
            if colour != GREY:
                axes.fill_between(x, low, high, color=colour, alpha=0.16, linewidth=0)
        return _framed(axes, lines, list(series), frame)


def running_mean(value: Array, weight: Array, reach: int) -> Array:
    """The weighted mean of each value and of up to `reach` values on either side."""
    window = np.ones(2 * reach + 1)
    return np.convolve(value * weight, window, "same") / np.convolve(weight, window, "same")


def bands(series: Mapping[str, Sequence[tuple[float, ...]]], frame: Frame) -> str | None:
    """A line and a band for each series, whose points are an update, a value and the ends of its interval."""
    if not (series or frame.closing):
        return None
    with _axes() as axes:
        lines = []
        for name, points in series.items():
            update, value, low, high = np.array(sorted(points)).T
            lines += axes.plot(update, value, marker="o", markersize=3, linewidth=1.5, color=frame.colour(name))
            axes.fill_between(update, low, high, color=lines[-1].get_color(), alpha=0.12, linewidth=0)
            axes.vlines(update, low, high, color=lines[-1].get_color(), alpha=0.4, linewidth=1)
        return _framed(axes, lines, list(series), frame)


def heat_map(values: Array, names: Sequence[str], most: float) -> str:
    with _axes() as axes:
        most = max(np.nanmax(values, initial=0), most, 1e-9)
        axes.pcolormesh(values, cmap="Blues", vmin=0, vmax=most, edgecolors="white")
        for (row, column), value in np.ndenumerate(values) if len(names) <= 8 else ():
            colour = "white" if value > 0.6 * most else "#23262d"
            axes.text(column + 0.5, row + 0.5, f"{value:.2g}", ha="center", va="center", color=colour)
        middles = np.arange(len(names)) + 0.5
        axes.set_xticks(middles, [name.removeprefix("member-") for name in names])
        axes.set_yticks(middles, names)
        axes.invert_yaxis()
        axes.grid(visible=False)
        axes.spines[:].set_visible(False)
        return _picture(axes)


@contextmanager
def _axes() -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE):
        yield Figure((4.6, 2.7), layout="constrained").subplots()


def _framed(axes: Axes, lines: Sequence[Any], names: Sequence[str], frame: Frame) -> str:
    if frame.par is not None:
        axes.axhline(frame.par, color="#666a73", linewidth=0.9, linestyle="--")
        place = axes.get_yaxis_transform()
        axes.annotate("par", (1, frame.par), (0, 2), place, "offset points", ha="right", color="#666a73", size=8)
    drawn = dict(zip(names, lines, strict=True))
    for name, (x, mean, low, high) in (frame.closing or {}).items():
        colour = drawn[name].get_color() if name in drawn else frame.colour(name)
        (mark,) = axes.plot(x, mean, "D", color=colour, markersize=7, markeredgecolor="white", zorder=4)
        axes.vlines(x, low, high, color=mark.get_color(), linewidth=1.5)
        drawn.setdefault(name, mark)
    names, lines = list(drawn), list(drawn.values())
    axes.set(xlabel=frame.x_label, xlim=frame.x, ylim=frame.y)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=frame.x_label == "update", min_n_ticks=1))
    if any(names) and frame.has_legend:
        labels = [name if len(name) <= LONGEST_LABEL else f"…{name[1 - LONGEST_LABEL :]}" for name in names]
        columns = max(1, min(4, 56 // (max(map(len, labels)) + 7)))
        axes.figure.legend(lines, labels, loc="outside upper left", ncols=columns, handlelength=1.2, columnspacing=1)
    return _picture(axes)


def _picture(axes: Axes) -> str:
    file = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(
        file, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
