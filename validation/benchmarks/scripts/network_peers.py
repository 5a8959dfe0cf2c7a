"""Networks for FitzHugh-Nagumo in JAX, trained by Optimistix's second-order methods."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from typing import Any

import diffrax
import equinox
import jax
import jax.numpy as jnp
import lineax
import numpy as np
import optimistix
from equations import NEURON
from forced_pendulum import Array, mean_error
from jax.flatten_util import ravel_pytree
from peers import by_diffrax
from race import fastest, seconds_to

CHOLESKY = lineax.Normal(lineax.Cholesky())


def pinn_seconds(end: float, ours: Array) -> float:
    """odegraft's own method, told the best equal windows that match its error at the end."""
    points = (1 - np.cos(np.linspace(0, np.pi, 16)))[:, None] / 2
    centres = np.r_[np.linspace(-1, 2, 11), -np.inf]  # The last unit is the bias.
    values, slopes = jax.jvp(
        lambda s: s * jnp.tanh(0.6 * (s - centres)), [points], [np.ones_like(points)]
    )
    slopes, mixing = np.linalg.qr(slopes)  # The units are nearly dependent.
    values = np.linalg.solve(mixing.T, values.T).T
    first, zero = np.array(NEURON.start, dtype=float), np.zeros((centres.size, 2))

    @jax.jit
    def march(windows: int, tolerance: float) -> Any:
        def residuals(weights: Any, start: Any) -> Any:
            rates = NEURON.rates((start + values @ weights).T, NEURON.parameters, jnp)
            return slopes @ weights - end / windows * jnp.stack(rates, axis=1)

        def across(_: int, start: Any) -> Any:
            solver = optimistix.GaussNewton(tolerance, tolerance, linear_solver=CHOLESKY)
            found = optimistix.least_squares(residuals, solver, zero, start, throw=False)
            return start + values[-1] @ found.value

        return jax.lax.fori_loop(0, windows, across, first)

    def solve(windows: int, tolerance: float) -> Array:
        return np.asarray(march(windows, tolerance))

    exact = by_diffrax(
        NEURON.rates, diffrax.Tsit5(), np.array([end]), NEURON.parameters, first, 1e-14
    )
    settings = product((2, 3, 4, 6, 8), (1e-2, 1e-3, 1e-4))
    ways = (partial(solve, int(density * end), tolerance) for density, tolerance in settings)
    return fastest(ways, lambda state: float(abs(state - exact).max()), ours)


def solutions(ranges: dict[str, list[float]], times: Array) -> Any:
    """The function from [case][range], each within [-1, 1], to [case][time][state]."""
    names = ["y_0", "y_1", "p_0", "p_1", "p_2"]
    fixed = dict(zip(names, NEURON.start + NEURON.parameters, strict=True))
    low, high = np.array(list(ranges.values())).T

    def solve(x: Any) -> Any:
        drawn = dict(zip(ranges, low + (x + 1) / 2 * (high - low), strict=True))
        case = jnp.array(list((fixed | drawn).values()))
        return by_diffrax(NEURON.rates, diffrax.Tsit5(), times, case[2:], case[:2], 1e-6)

    return jax.jit(jax.vmap(solve))


def training_seconds(window: float, ranges: dict[str, list[float]], target: float) -> float:
    """Labels from Diffrax, then Levenberg-Marquardt on a small branch with a polynomial trunk."""
    times, size, random = np.linspace(0, window, 21), len(ranges), np.random.default_rng(0)
    trunk = np.linalg.qr(times[:, None] ** np.arange(1, 9))[0]  # Zero at the start.
    cases = np.cos(random.uniform(0, np.pi, (10 + 30 * size, size)))  # Denser near the edges.
    tests = random.uniform(-1, 1, (500, size))
    solve = solutions(ranges, times)
    exact = np.asarray(solve(tests))

    network = equinox.nn.MLP(size, 16, 6 + 2 * size, 2, jnp.tanh, key=jax.random.key(0))
    arrays, rest = equinox.partition(network, equinox.is_array)
    first, unravel = ravel_pytree(arrays)

    @jax.jit
    def branch(weights: Any, x: Any) -> Any:
        return jax.vmap(equinox.combine(unravel(weights), rest))(x).reshape(len(x), -1, 2)

    def residuals(weights: Any, labels: Any) -> Any:
        return branch(weights, cases) - labels, None

    solver = optimistix.LevenbergMarquardt(0, 0, linear_solver=CHOLESKY)
    problem = {"fn": residuals, "options": {}, "tags": frozenset()}
    shape = jax.eval_shape(branch, first, cases)
    begin = equinox.filter_jit(partial(solver.init, f_struct=shape, aux_struct=None, **problem))
    step = equinox.filter_jit(partial(solver.step, **problem))

    def descent() -> Iterator[Any]:
        paths = np.asarray(solve(cases))
        labels = trunk.T @ (paths - paths[:, :1])
        weights, state = first, begin(y=first, args=labels)
        while True:
            weights, state, _ = step(y=weights, args=labels, state=state)
            yield weights.block_until_ready()

    def error(weights: Any) -> float:
        return mean_error(exact[:, :1] + trunk @ np.asarray(branch(weights, tests)), exact)

    list(islice(descent(), 2))  # This compiles it.
    return seconds_to(target, error, descent())
