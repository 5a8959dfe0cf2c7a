"""Fits of the FitzHugh-Nagumo records on Diffrax, each checked against odegraft's answer."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from common import CORES, best_seconds
from equations import NEURON
from forced_pendulum import Array
from peers import by_diffrax
from race import fastest
from scipy import stats
from scipy.optimize import least_squares

import odegraft

START = np.array([0.25, 0.25, 2.8])
MOST_STEPS = 2000  # A wild start can make the equations stiff. The rest is then a large residual.
TOLERANCES: list[float] = [10 ** (-k / 2) for k in range(6, 20)]


class Misfit:
    """The voltage's residuals and their exact Jacobian, with the records shared among the cores."""

    def __init__(self, data: pd.DataFrame, rates: Callable[..., Any] = NEURON.rates) -> None:
        table = data.pivot(index="v0", columns="t", values="voltage")
        self.rates, self.times = rates, table.columns.to_numpy()
        self.records = table.reset_index().to_numpy()
        shares = np.array_split(self.records, min(CORES, len(table)))
        self.shares = list(map(jax.device_put, shares, jax.devices()))
        self.compiled = jax.jit(self.of), jax.jit(jax.jacfwd(self.of))

    def of(self, p: Any, records: Any, rtol: Any) -> Any:
        def one(record: Any) -> Any:
            start = jnp.array([record[0], NEURON.start[1]])
            path = by_diffrax(self.rates, diffrax.Tsit5(), self.times, p, start, rtol, MOST_STEPS)
            return jnp.nan_to_num(path[:, 0], nan=1e3, posinf=1e3) - record[1:]

        return one(records[0]) if len(records) == 1 else jax.vmap(one)(records).ravel()

    def residuals(self, p: Array, rtol: float) -> Array:
        return np.concatenate([self.compiled[0](p, share, rtol) for share in self.shares])

    def jacobian(self, p: Array, rtol: float) -> Array:
        return np.concatenate([self.compiled[1](p, share, rtol) for share in self.shares])


def optimum(misfit: Misfit, rtol: float, start: Array = START) -> Any:
    return least_squares(misfit.residuals, start, misfit.jacobian, ftol=1e-4, args=[rtol])


def covariance(best: Any) -> Array:
    return np.asarray(np.linalg.inv(best.jac.T @ best.jac) * variance(best))


def variance(best: Any) -> float:
    return float(2 * best.cost / (best.fun.size - best.x.size))


def limits(misfit: Misfit, rtol: float) -> Array:
    """Fits, then follows each profile from its linear limit until that is right to 2%."""
    best = optimum(misfit, rtol)
    quantile, spread = stats.t.ppf(0.975, best.fun.size - best.x.size), covariance(best)

    def limit(i: int, side: int) -> float:
        step = side * quantile * spread[i] / np.sqrt(spread[i, i])
        others = np.delete(np.eye(START.size), i, axis=1)
        while True:
            found = least_squares(
                lambda z, p: misfit.residuals(p + others @ z, rtol),
                np.zeros(START.size - 1),
                lambda z, p: misfit.jacobian(p + others @ z, rtol) @ others,
                ftol=1e-2,
                args=[best.x + step],
            )
            reach = np.sqrt(2 * abs(found.cost - best.cost) / variance(best)) / quantile
            step = (step + others @ found.x) / reach
            if abs(reach - 1) < 0.02:
                return float(best.x[i] + step[i])

    return np.array([[limit(i, -1), limit(i, 1)] for i in range(START.size)])


def loosest(misfit: Misfit, ours: odegraft.Fit) -> float:
    """The tolerance that finds our optimum to 3% of a standard error, as `converged` promises."""
    value, stderr = ours.parameters[["value", "stderr"]].to_numpy().T
    return next(x for x in TOLERANCES if all(abs(optimum(misfit, x).x - value) < 0.03 * stderr))


def fit_seconds(data: pd.DataFrame, ours: odegraft.Fit) -> float:
    misfit = Misfit(data)
    return best_seconds(partial(optimum, misfit, loosest(misfit, ours)))


def profile_seconds(data: pd.DataFrame, ours: odegraft.Fit) -> float:
    misfit = Misfit(data)
    work = partial(limits, misfit, loosest(misfit, ours))
    wanted = ours.parameters[["lower", "upper"]].to_numpy()
    assert (abs(work() - wanted) < 0.02 * np.diff(wanted)).all(), "The limits differ."
    return best_seconds(work)


def search_seconds(data: pd.DataFrame, ours: odegraft.Fit) -> float:
    """Fifteen more starts on all cores, within a few e-folds as ours are, and then the profiles."""
    misfit, random = Misfit(data), np.random.default_rng(0)
    starts = START * np.exp(10 ** random.uniform(-0.5, 0.7, (15, 1)) * random.normal(size=(15, 3)))
    descend = partial(optimum, misfit, loosest(misfit, ours))
    with ThreadPoolExecutor(CORES) as pool:
        searching = best_seconds(lambda: list(pool.map(descend, starts)))
    return searching + profile_seconds(data, ours)


def sampling_seconds(data: pd.DataFrame, ours: odegraft.Fit) -> float:
    """A fit, then a Metropolis chain on each core, for as many effective samples as ours."""
    import blackjax  # Importing it starts JAX, so `peers` has to come first.

    misfit = Misfit(data)
    rtol = loosest(misfit, ours)
    best = optimum(misfit, rtol)
    root = np.linalg.cholesky(covariance(best))

    def log_density(z: Any) -> Any:
        """Whitened by the fit's covariance. The prior is flat, and the noise is integrated out."""
        residuals = misfit.of(best.x + root @ z, misfit.records, rtol)
        return -residuals.size / 2 * jnp.log(residuals @ residuals)

    # Independent proposals, a little wider than the fit's Gaussian, beat a random walk here.
    sampler = blackjax.irmh(
        log_density,
        lambda key: 1.2 * jax.random.normal(key, START.shape),
        lambda _, proposed: -jnp.sum((proposed.position / 1.2) ** 2) / 2,
    )

    @jax.pmap
    def chains(key: Any) -> Any:
        run = blackjax.util.run_inference_algorithm
        return run(key, sampler, 2000 // CORES, initial_position=jnp.zeros(3))[1][0].position

    def draw() -> Array:
        return np.asarray(best.x + chains(jax.random.split(jax.random.key(0), CORES)) @ root.T)

    draws = draw()
    wanted = pd.DataFrame([x["posterior"] for x in ours.details["parameters"].values()])
    for name, found in (("mean", draws.mean((0, 1))), ("std", draws.std((0, 1)))):
        assert all(abs(found - wanted[name]) < 0.2 * wanted["std"]), "The posteriors differ."
    share = float(wanted["ess"].min() / blackjax.ess(draws).min())
    return best_seconds(partial(optimum, misfit, rtol)) + share * best_seconds(draw)


def learning_seconds(data: pd.DataFrame, ours: odegraft.Fit) -> float:
    """Fits a, b and the last layer of a tanh network, told the best weight decay."""
    centres = np.linspace(-2.5, 2.5, 6)

    def term(v: Any, p: Any, numpy: Any) -> Any:
        return v - v**3 / 4 + numpy.tanh((v[..., None] - centres) / 2) @ p[2:]

    def rates(y: Any, p: Any, numpy: Any) -> Any:
        c = NEURON.parameters[2]
        return [c * (term(y[0], p, numpy) + y[1]), (p[0] - y[0] - p[1] * y[1]) / c]

    misfit, start = Misfit(data, rates), np.r_[START[:2], 0 * centres]
    v, learned = ours.model.tabulate().table.query("covered == 1")[["v", "f"]].to_numpy().T

    def fit(decay: float, rtol: float) -> Any:
        penalty = decay * np.eye(start.size)[2:]
        found = least_squares(
            lambda p: np.r_[misfit.residuals(p, rtol), penalty @ p],
            start,
            lambda p: np.r_[misfit.jacobian(p, rtol), penalty],
            ftol=1e-3,
        )
        return term(v, found.x, np)

    ways = (partial(fit, *x) for x in product((0.001, 0.01, 0.1), (1e-3, 1e-4, 1e-5)))
    return fastest(ways, lambda f: float(np.linalg.norm(f - (v - v**3 / 3))), learned)
