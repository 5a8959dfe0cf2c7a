"""Recovering u from s' = 0.5 u + 0.5 at 100 times: odegraft, and the published recipe in JAX.

That recipe freezes a physics-informed DeepONet with a 3x50 branch and trunk, and takes 20,000 Adam
steps on the misfit, the residual and the initial condition. Here the trunk is tabulated once and
the whole loop is compiled; neither that nor training is timed. odegraft is timed as a command on
one thread, files included.
"""

import io
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from common import MODELS, PROGRAMS, best_seconds, odegraft, output_of
from forced_pendulum import Array

MODEL = MODELS / "affine.toml"
TIMES = np.linspace(0, 1, 100)
RECORDS = 100
TABLE = PROGRAMS.parent / "inversion.csv"
SURROGATE = PROGRAMS.parent / "affine.safetensors"


def draw_inputs(count: int, seed: int) -> Array:
    covariance = np.exp(-((TIMES[:, None] - TIMES) ** 2) / (2 * 0.4**2))
    return np.random.default_rng(seed).multivariate_normal(0 * TIMES, covariance, count)


def solve(u: Array, t: Array = TIMES) -> Array:
    areas = np.cumsum((u[:, 1:] + u[:, :-1]) / 2 * np.diff(t), axis=1)
    return np.asarray(0.5 * np.pad(areas, ((0, 0), (1, 0))) + 0.5 * t)


def median_error(found: Any, u: Array) -> float:
    return float(np.median(np.linalg.norm(found - u, axis=1) / np.linalg.norm(u, axis=1)))


def write_table(s: Array, t: Array = TIMES) -> Path:
    rows = np.c_[np.arange(len(s)).repeat(t.size), np.tile(t, len(s)), s.ravel()]
    np.savetxt(TABLE, rows, fmt="%.17g", delimiter=",", header="experiment,t,s", comments="")
    return TABLE


def with_odegraft(u: Array, s: Array, *options: object) -> tuple[float, float]:
    """The seconds for a record, and the median error."""
    table = write_table(s)
    start = time.perf_counter()
    text = output_of("odegraft", "invert", MODEL, table, "--unknown", "u", "--threads", 1, *options)
    seconds = (time.perf_counter() - start) / len(s)
    found = np.genfromtxt(io.StringIO(text), delimiter=",", names=True)["u"]
    return seconds, median_error(found.reshape(u.shape), u)


def adam(loss: Callable[[Any], Any], start: Any, steps: int, first_rate: float) -> Any:
    def step(carry: Any, count: Any) -> Any:
        x, mean, square = carry
        gradient = jax.grad(loss)(x)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, gradient)
        rate = first_rate * 0.01 ** (count / steps) * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        x = jax.tree.map(lambda x, m, v: x - rate * m / (jnp.sqrt(v) + 1e-8), x, mean, square)
        return (x, mean, square), None

    zero = jax.tree.map(jnp.zeros_like, start)
    return jax.lax.scan(step, (start, zero, zero), jnp.arange(1.0, steps + 1))[0][0]


def layers(inputs: int, seed: int) -> list[Any]:
    random = np.random.default_rng(seed)
    return [(random.normal(size=(n, 50)) / n**0.5, np.zeros(50)) for n in (inputs, 50, 50, 50)]


def apply(network: list[Any], x: Any) -> Any:
    for weights, bias in network[:-1]:
        x = jnp.tanh(x @ weights + bias)
    return x @ network[-1][0] + network[-1][1]


def physics(branch: list[Any], trunk: tuple[Any, Any], u: Any) -> tuple[Any, Any]:
    """The solution, and the loss of its residual and its initial condition."""
    coefficients = apply(branch, u)
    s, rates = (coefficients @ table.T for table in trunk)
    return s, jnp.mean((rates - 0.5 * u - 0.5) ** 2) + jnp.mean(s[..., 0] ** 2)


def tabulate(trunk: list[Any]) -> Any:
    t = jnp.asarray(TIMES[:, None])
    return jax.jvp(lambda t: apply(trunk, t), (t,), (jnp.ones_like(t),))


def with_jax(u: Array, s: Array) -> dict[str, tuple[float, float]]:
    examples = draw_inputs(500, 1)
    branch, trunk = adam(
        lambda both: physics(both[0], tabulate(both[1]), examples)[1],
        jax.tree.map(jnp.asarray, (layers(TIMES.size, 0), layers(1, 1))),
        10_000,
        3e-3,
    )
    table = tabulate(trunk)

    def invert(record: Any) -> Any:
        def loss(guess: Any) -> Any:
            predicted, rest = physics(branch, table, guess)
            return jnp.mean((predicted - record) ** 2) + rest

        return adam(loss, jnp.zeros(TIMES.size), 20_000, 1e-2)

    one, batch = jax.jit(invert), jax.jit(jax.vmap(invert))
    error = median_error(batch(s), u)
    return {
        "JAX, one record": (best_seconds(lambda: one(s[0]).block_until_ready(), 2), error),
        "JAX, all at once": (best_seconds(lambda: batch(s).block_until_ready(), 1) / len(s), error),
    }


def long_record(samples: int) -> tuple[float, float]:
    """The seconds and the peak megabytes for a noisy record, at 100 samples in a unit of time."""
    t = np.arange(samples) / 100
    s = solve((np.sin(3 * t) + np.sin(7.3 * t) - 1)[None], t)
    table = write_table(s + 0.003 * np.random.default_rng(0).normal(size=s.shape), t)
    command = [str(x) for x in (PROGRAMS / "odegraft", "invert", MODEL, table, "--unknown", "u")]
    # GNU time starts it from a small process, so that its peak is not this one's.
    report = subprocess.run(["time", "-f", "%e %M", *command], check=True, capture_output=True)
    seconds, kilobytes = map(float, report.stderr.split()[-2:])
    return seconds, kilobytes / 1e3


def main() -> None:
    u = draw_inputs(RECORDS, 0)
    s = solve(u)
    noisy = s + 0.01 * s.std(axis=1, keepdims=True) * np.random.default_rng(2).normal(size=s.shape)
    odegraft("train", MODEL, "-o", SURROGATE, "--physics-only")
    results = {"odegraft": min(with_odegraft(u, s) for _ in range(3))}
    results["odegraft, 1% noise"] = with_odegraft(u, noisy)
    for method, count in (("lm", RECORDS), ("lbfgs", 20), ("adam", 5)):
        options = ("--surrogate", SURROGATE, "--no-guard", "--method", method)
        results[f"network alone, {method}"] = with_odegraft(u[:count], s[:count], *options)
        results[f"  {method}, 1% noise"] = with_odegraft(u[:count], noisy[:count], *options)
    short, long = long_record(5000), long_record(50_000)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    results |= with_jax(u, s)
    for name, (seconds, error) in results.items():
        ratio = seconds / results["odegraft"][0]
        print(f"{name:<24}{1e3 * seconds:9.1f} ms a record, {ratio:6.1f} times; error {error:.1e}")
    for what, unit, a, b in zip(("Time", "Memory"), ("s", "MB"), short, long, strict=True):
        print(f"{what}: {a:.2f} {unit} for 5,000 samples, and {b / a:.1f} times that for 50,000")


if __name__ == "__main__":
    main()
