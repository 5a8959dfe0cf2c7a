"""The Python package against the C++ library on batches, and against solve_ivp on one solve."""

from collections.abc import Callable
from functools import partial
from typing import Any

import common
import numpy as np
from common import MODELS, best_seconds
from forced_pendulum import KNOTS, Array, draw_inputs
from scipy.integrate import solve_ivp

import odegraft
import odegraft.ivp


def compare_batch(name: str, samples: int, count: int, **values: Any) -> None:
    """`validate` times the library on cases from the same domain. The two take turns."""
    path = MODELS / f"{name}.toml"
    solver = odegraft.Model.load(path).solver(rtol=1e-8)
    work = partial(solver.solve, np.linspace(0, 1, samples + 1), **values)
    native = python = np.inf
    for _ in range(5):
        report = common.odegraft("validate", path, "--cases", count, "--samples", samples)
        native = min(native, count * report["seconds_per_solve"])
        python = min(python, best_seconds(work, 3))
    print(
        f"{count} of {name} at {samples + 1} times: C++ {native * 1e3:.2f} ms, "
        f"Python {python * 1e3:.2f} ms, ratio {python / native:.2f}"
    )


def lotka_volterra(t: float, y: Array) -> list[float]:
    return [1.5 * y[0] - y[0] * y[1], y[0] * y[1] - 3 * y[1]]


def robertson(t: float, y: Array) -> list[float]:
    slow, back, fast = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return [back - slow, slow - back - fast, fast]


def compare_solve(function: Callable[..., Any], start: list[float], times: Array) -> None:
    """Each way takes the loosest tolerance at which every state is within 1e-6 of its size."""
    model = odegraft.Model.from_function(function, {"y": start})
    exact = model.solver("cvode", rtol=1e-13).solve(times)
    sizes = abs(exact).max(axis=0)

    def by_scipy(method: Any, rtol: float) -> Callable[[], Any]:
        options = {"rtol": rtol, "atol": rtol * sizes / 100, "t_eval": times}
        return lambda: solve_ivp(function, (0, times[-1]), start, method, **options).y.T

    def by_command(rtol: float) -> Array:
        solution = model.solve(times, rtol=rtol)
        return np.transpose([solution[name] for name in model.states])

    stiff = function is robertson
    ways: dict[str, Callable[[float], Callable[[], Any]]] = {
        "Solver.solve": lambda rtol: partial(model.solver(rtol=rtol).solve, times),
        "Model.solve": lambda rtol: partial(by_command, rtol),
        "solve_ivp, odegraft.ivp.Auto": partial(by_scipy, odegraft.ivp.Auto),
    }
    peers = ["LSODA", "BDF", "Radau"] if stiff else ["LSODA", "RK45", "DOP853"]
    ways |= {f"solve_ivp, {x}": partial(by_scipy, x) for x in peers}
    seconds = {}
    for name, way in ways.items():
        works = (way(10 ** (-x / 4)) for x in range(12, 52))
        work = next(x for x in works if (abs(x() - exact) / sizes).max() < 1e-6)
        seconds[name] = best_seconds(work, 30)
    best_peer = min(seconds[f"solve_ivp, {x}"] for x in peers)
    print(function.__name__)
    for name, time in seconds.items():
        print(f"  {name:<32}{time * 1e6:9.0f} us {best_peer / time:8.1f}")


def main() -> None:
    random = np.random.default_rng(0)
    compare_batch("forced_pendulum", 1, 10_000, u=(KNOTS, draw_inputs(10_000)))
    compare_batch("forced_pendulum", 20, 10_000, u=(KNOTS, draw_inputs(10_000)))
    y1, y2, y3 = random.uniform(size=(3, 1000))
    compare_batch("robertson", 20, 1000, y1=y1, y2=1e-4 * y2, y3=y3)
    compare_solve(lotka_volterra, [1, 1], np.linspace(0, 10, 101))
    compare_solve(robertson, [1, 0, 0], np.geomspace(1e-3, 1e4, 50))


if __name__ == "__main__":
    main()
