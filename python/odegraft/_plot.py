"""Draws the charts that the core describes, as the HTML report does."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's.
_PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
_FORMATS = {"line": "-", "dashes": "--", "points": "o", "marked_line": "o-"}


def draw(charts: list[dict[str, Any]]) -> Figure:
    columns = 2 if len(charts) > 1 else 1
    rows = max(-(-len(charts) // columns), 1)
    figure = plt.figure(figsize=(5.5 * columns, 3.2 * rows), layout="constrained")
    for place, chart in enumerate(charts, 1):
        axes = figure.add_subplot(rows, columns, place)
        for series in chart["series"]:
            _draw_series(axes, series)
        axes.set_title(_text(chart["title"]), loc="left", fontsize="medium", fontweight="bold")
        for name in "xy":
            axis = chart[name]
            scale = "log" if axis["log"] else "linear"
            axes.set(**{f"{name}label": _text(axis["label"]), f"{name}scale": scale})
        axes.grid(color="#eceef1")
        axes.set_axisbelow(True)
        if len(chart["series"]) > 1 and axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize="small")
    return figure


def _draw_series(axes: Axes, series: dict[str, Any]) -> None:
    x, y, upper = (np.array(series[key], dtype=float) for key in ("x", "y", "upper"))
    look = {"color": _PALETTE[series["colour"] % len(_PALETTE)], "label": _text(series["label"])}
    if series["style"] == "band":
        axes.fill_between(x, y, upper, alpha=0.25, linewidth=0, **look)
    else:
        layer = 1.5 if series["style"] == "points" else 2
        size = 2 if len(x) > 200 else 4
        axes.plot(x, y, _FORMATS[series["style"]], markersize=size, zorder=layer, **look)


def _text(text: str) -> str:
    """Users' names are not mathematics."""
    return text.replace("$", r"\$")
