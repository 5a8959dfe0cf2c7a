"""Recovering a tank's inflow with CasADi, by multiple shooting under IPOPT."""

from collections.abc import Callable
from functools import partial
from itertools import product

import casadi
import numpy as np
from forced_pendulum import Array
from race import fastest


def smoother(t: Array, measured: Array, order: int) -> Callable[[float], Array]:
    """Minimises the misfit, plus a strength times the inflow's squared differences of an order."""
    h, u = casadi.SX.sym("h", t.size), casadi.SX.sym("u", t.size)
    strength, dt = casadi.SX.sym("strength"), t[1] - t[0]
    # A step of RK4 across each interval, in which the inflow is linear.
    left, middle = h[:-1], (u[:-1] + u[1:]) / 2
    a = u[:-1] - casadi.sqrt(left)
    b = middle - casadi.sqrt(left + dt / 2 * a)
    c = middle - casadi.sqrt(left + dt / 2 * b)
    d = u[1:] - casadi.sqrt(left + dt * c)
    problem = {
        "x": casadi.vertcat(h, u),
        "p": strength,
        "f": casadi.sumsqr(h - measured) + strength * casadi.sumsqr(casadi.diff(u, order)),
        "g": casadi.vertcat(h[0] - 1, left + dt / 6 * (a + 2 * b + 2 * c + d) - h[1:]),
    }
    options = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-2}}
    solver = casadi.nlpsol("smoother", "ipopt", problem, options)
    guess = np.r_[measured, np.sqrt(measured)]
    return lambda strength: solver(x0=guess, p=strength, lbg=0, ubg=0)["x"].full()[t.size :, 0]


def inversion_seconds(t: Array, measured: Array, true: Array, ours: Array) -> float:
    """It is told the best order and strength, which odegraft has to find."""

    smoothers = [smoother(t, measured, order) for order in (3, 4)]
    ways = (partial(solve, x) for solve, x in product(smoothers, np.logspace(2, 4, 5)))
    return fastest(ways, lambda u: float(np.linalg.norm(u - true)), ours)
