"""10,000 forced pendulums to t = 1, on all cores: odegraft, Diffrax and CasADi.

Every tool steps on the input's knots, which is the fastest way to solve this accurately.
Compilation is not timed.
"""

import os
from collections.abc import Iterator
from typing import Any

import casadi
import diffrax
import jax
import numpy as np
from common import CORES, PENDULUM, PROGRAMS, best_seconds, odegraft
from forced_pendulum import KNOTS, Array, draw_inputs, mean_error, solve

CASES = 10_000


# A method's name, its seconds for all cases, and its mean error.
Result = tuple[str, float, float]


def with_odegraft() -> Iterator[Result]:
    for options in (["--solver", "auto"], ["--solver", "odeint-rk4", "--step", "1"]):
        report = odegraft("validate", PENDULUM, "--cases", CASES, "--samples", 1, *options)
        seconds = report["seconds_per_solve"] * CASES
        yield f"odegraft {' '.join(options)}", seconds, report["error"]["mean"]


def with_diffrax(inputs: Array, exact: Array) -> Iterator[Result]:
    for method in (diffrax.Bosh3(), diffrax.Tsit5()):

        def one(values: Any, method: Any = method) -> Any:
            def rates(t: Any, s: Any, _: None) -> Any:
                return s[1], jax.numpy.interp(t, KNOTS, values) - jax.numpy.sin(s[0])

            steps = diffrax.StepTo(KNOTS)
            solution = diffrax.diffeqsolve(
                diffrax.ODETerm(rates), method, 0, 1, None, (0.0, 0.0), stepsize_controller=steps
            )
            return jax.numpy.stack(solution.ys, axis=-1)

        # One device for each core is how JAX spreads a loop over them.
        batch = jax.pmap(jax.vmap(one))
        shared = jax.numpy.asarray(inputs.reshape(CORES, -1, KNOTS.size))

        def work(batch: Any = batch, shared: Any = shared) -> Array:
            return np.asarray(batch(shared)).reshape(exact.shape)

        yield f"Diffrax {type(method).__name__}", best_seconds(work), mean_error(work(), exact)


def casadi_pendulum() -> Any:
    """The end state from the input's values, by CasADi's own RK4 from knot to knot."""
    s, line, t = casadi.SX.sym("s", 2), casadi.SX.sym("line", 2), casadi.SX.sym("t")
    rates = casadi.vertcat(s[1], line[0] + line[1] * t - casadi.sin(s[0]))
    options = {"number_of_finite_elements": 1, "simplify": True}
    equation = {"x": s, "p": line, "t": t, "ode": rates}
    step = casadi.integrator("step", "rk", equation, 0, KNOTS[1], options).expand()
    u = casadi.SX.sym("u", KNOTS.size)
    state = casadi.SX.zeros(2)
    for k in range(KNOTS.size - 1):
        state = step(x0=state, p=casadi.vertcat(u[k], (u[k + 1] - u[k]) / KNOTS[1]))["xf"]
    return u, state


def with_casadi(inputs: Array, exact: Array) -> Iterator[Result]:
    u, state = casadi_pendulum()
    compiled = {
        "jit": True,
        "compiler": "shell",
        "jit_options": {"flags": ["-O3", "-march=native"]},
    }
    for name, options in (("CasADi RK4", {}), ("CasADi RK4, compiled to C", compiled)):
        one = casadi.Function("pendulum", [u], [state], options)
        buffer, work = one.map(len(inputs), "thread", CORES).buffer()
        ends = np.zeros(exact.shape)
        buffer.set_arg(0, inputs.data)
        buffer.set_res(0, ends.data)
        yield name, best_seconds(work), mean_error(ends, exact)


def main() -> None:
    os.chdir(PROGRAMS.parent)  # CasADi writes its C files to the current folder.
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", CORES)
    inputs = np.ascontiguousarray(draw_inputs(CASES + -CASES % CORES))
    exact = solve(inputs)[:, -1:]
    ours = list(with_odegraft())
    theirs = [*with_diffrax(inputs, exact), *with_casadi(inputs, exact)]
    for name, seconds, error in ours + theirs:
        print(f"{name:<45}{seconds * 1e3:9.1f} ms, mean error {error:.1e}")

    for name, seconds, error in theirs:
        # Errors below 1e-12 are all rounding.
        matched = min(time for _, time, own in ours if own <= 1.1 * max(error, 1e-12))
        print(f"Against {name}, at its error or less: {seconds / matched:.2f}")


if __name__ == "__main__":
    main()
