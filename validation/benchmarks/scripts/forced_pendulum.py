"""The cases of examples/models/forced_pendulum.toml, and their solutions, in NumPy."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

KNOTS = np.linspace(0, 1, 100)
LENGTH_SCALE = 0.2


def draw_inputs(count: int) -> Array:
    """[case][knot]"""
    covariance = np.exp(-(((KNOTS[:, None] - KNOTS) / LENGTH_SCALE) ** 2) / 2)
    random = np.random.default_rng(0)
    return random.multivariate_normal(np.zeros(KNOTS.size), covariance, count, method="eigh")


def solve(inputs: Array, substeps: int = 16) -> Array:
    """[case][knot][state], by RK4 with steps so short that its error is rounding."""
    h = KNOTS[1] / substeps

    def rates(s: Array, u: Array) -> Array:
        return np.stack([s[1], u - np.sin(s[0])])

    s = np.zeros((2, len(inputs)))
    path = [s]
    for left, change in zip(inputs.T, np.diff(inputs).T / substeps, strict=False):
        for i in range(substeps):
            a = rates(s, left + i * change)
            b = rates(s + h / 2 * a, left + (i + 0.5) * change)
            c = rates(s + h / 2 * b, left + (i + 0.5) * change)
            d = rates(s + h * c, left + (i + 1) * change)
            s = s + h / 6 * (a + 2 * b + 2 * c + d)
        path.append(s)
    return np.transpose(path, (2, 0, 1))


def mean_error(tested: Array, exact: Array) -> float:
    """odegraft's measure, for [case][time][state]: relative L2, with states scaled to one size."""
    sizes = np.sqrt(np.mean(exact**2, axis=(0, 1)))
    errors = np.linalg.norm((tested - exact) / sizes, axis=(1, 2))
    return float(np.mean(errors / np.linalg.norm(exact / sizes, axis=(1, 2))))
