"""The report's charts. Each is an SVG picture in a `data:` URL, where no label can become markup."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from ...envs.board import Array

Points = Sequence[tuple[float, float, float]]  # an update, a value, and its weight in a mean
_MOST_POINTS = 300  # of a curve, so that a long run's page stays small
_COLOURS = ["#24599a", "#d9701e", "#2f8f55", "#c8423b", "#7b4fb0", "#17939b", "#c2930c", "#cb5596", "#4d4f57"]
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "detente",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["Helvetica Neue", "Arial", "DejaVu Sans"],
    "axes.prop_cycle": cycler(color=_COLOURS),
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


def curves(series: Mapping[str, Points]) -> str | None:
    """By update. None if there is nothing to draw."""
    series = {name: points for name, points in series.items() if points}
    if not series:
        return None
    with _axes() as axes:
        lines = []
        for points in series.values():
            update, value, weight = np.array(points, float).T
            shown = np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round().astype(int)
            means = running_mean(value, weight, reach=len(points) // 20)
            lines += axes.plot(update[shown], means[shown], linewidth=1.7, marker="." if len(points) < 12 else "")
            axes.plot(update[shown], value[shown], color=lines[-1].get_color(), linewidth=0.8, alpha=0.3 / len(series))
        return _by_update(axes, lines, list(series))


def running_mean(value: Array, weight: Array, reach: int) -> Array:
    """Of each value and up to `reach` on either side."""
    window = np.ones(2 * reach + 1)
    return np.convolve(value * weight, window, "same") / np.convolve(weight, window, "same")


def bands(series: Mapping[str, Sequence[tuple[float, float, float, float]]]) -> str | None:
    """Each point is an update, a value, and the two ends of its interval."""
    if not series:
        return None
    with _axes() as axes:
        lines = []
        for points in series.values():
            update, value, low, high = np.array(sorted(points)).T
            lines += axes.plot(update, value, marker="o", markersize=3, linewidth=1.5)
            axes.fill_between(update, low, high, color=lines[-1].get_color(), alpha=0.12, linewidth=0)
            axes.vlines(update, low, high, color=lines[-1].get_color(), alpha=0.4, linewidth=1)
        return _by_update(axes, lines, list(series))


def heat_map(values: Array, names: Sequence[str]) -> str:
    with _axes() as axes:
        most = max(np.nanmax(values, initial=0), 1e-9)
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


def _by_update(axes: Axes, lines: Sequence[Any], names: Sequence[str]) -> str:
    axes.set_xlabel("update")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if any(names):
        labels = [name if len(name) <= 32 else f"…{name[-31:]}" for name in names]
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
