"""The equations of the benchmark, each written once for every tool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from forced_pendulum import Array

import odegraft


@dataclass
class Equation:
    name: str
    rates: Callable[[Any, Any, Any], Any]  # Of the states, the parameters, and NumPy or its like.
    start: list[float]
    parameters: list[float]
    end: float
    stiff: bool
    band: int | None = None

    def model(self, **tables: Any) -> odegraft.Model:
        return odegraft.Model.from_function(
            lambda y, p: self.rates(y, p, np), {"y": self.start}, {"p": self.parameters}, **tables
        )

    def starts(self, count: int) -> Array:
        """[case][state], as in features.cpp."""
        starts = np.tile(np.array(self.start, dtype=float), (count, 1))
        starts[:, 0] *= np.linspace(0.5, 1.5, count) if count > 1 else 1
        return starts


def fitzhugh_nagumo(y: Any, p: Any, _: Any) -> Any:
    return [p[2] * (y[0] - y[0] ** 3 / 3 + y[1]), (p[0] - y[0] - p[1] * y[1]) / p[2]]


def enzyme(y: Any, p: Any, _: Any) -> Any:
    """Substrate, enzyme, their complex, and product."""
    binding, turnover = p[0] * y[0] * y[1] - p[1] * y[2], p[2] * y[2]
    return [-binding, turnover - binding, binding - turnover, turnover]


def oregonator(y: Any, p: Any, _: Any) -> Any:
    return [
        p[0] * (y[1] + y[0] * (1 - p[1] * y[0] - y[1])),
        (y[2] - (1 + y[0]) * y[1]) / p[0],
        p[2] * (y[0] - y[2]),
    ]


def lorenz_96(y: Any, p: Any, numpy: Any) -> Any:
    ring = numpy.concatenate([y[-2:], y, y[:1]])
    return (ring[3:] - ring[:-3]) * ring[1:-2] * p[0] - y * p[1] + p[2]


def brusselator(y: Any, p: Any, numpy: Any) -> Any:
    """On a line, with u and v at each point in turn, and both ends held at (1, 3)."""
    u, v, ends = y[0::2], y[1::2], numpy.array([1.0, 3.0])
    padded = numpy.concatenate([ends, y, ends])
    growth = u * u * v - u * p[1]
    reaction = numpy.ravel(numpy.column_stack([growth - u + p[0], -growth]))
    return reaction + (padded[:-4] - 2 * y + padded[4:]) * (p[2] * (u.shape[0] + 1) ** 2)


def on_a_line(points: int) -> Equation:
    u = 1 + np.sin(2 * np.pi * np.arange(1, points + 1) / (points + 1))
    start = np.stack([u, np.full(points, 3)], axis=1).reshape(-1).tolist()
    return Equation(
        f"Brusselator, {2 * points} states", brusselator, start, [1, 3, 0.02], 10, True, 2
    )


NEURON = Equation("FitzHugh-Nagumo", fitzhugh_nagumo, [-1, 1], [0.2, 0.2, 3], 20, False)
ENZYME = Equation("stiff enzyme", enzyme, [1, 0.1, 0, 0], [1e5, 1e4, 20], 1, True)

# Nothing is tuned to these two: they show whether the others' ratios carry over.
OSCILLATOR = Equation("Oregonator", oregonator, [1, 2, 3], [77.27, 8.375e-6, 0.161], 100, True)
WEATHER = Equation("Lorenz-96", lorenz_96, (2 + np.sin(range(40))).tolist(), [1, 1, 8], 3, False)
