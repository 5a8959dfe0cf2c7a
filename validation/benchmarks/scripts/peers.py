"""Other tools' solvers, each as its documentation advises. Compiling is never timed."""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import casadi
import diffrax
import jax
import numpy as np
from common import CORES
from compiled_cvode import by_cvode
from equations import Equation
from forced_pendulum import Array
from scipy.integrate import odeint

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", CORES)

LIKE_NUMPY = SimpleNamespace(
    array=casadi.DM,
    concatenate=casadi.vcat,
    column_stack=casadi.hcat,
    ravel=lambda x: casadi.vec(x.T),
)

# Given a tolerance, the work to time. That gives [case][time][state, then any parameter].
Way = Callable[[float], Callable[[], Any]]


def by_scipy(x: Equation, starts: Array, times: Array, rtol: float) -> Callable[[], Any]:
    """LSODA through odeint, which has the least overhead."""
    options = {"rtol": rtol, "atol": rtol / 100, "ml": x.band, "mu": x.band, "mxstep": 10**6}
    return lambda: [
        odeint(lambda y, t: x.rates(y, x.parameters, np), start, times, **options)
        for start in starts
    ]


def by_casadi(
    x: Equation, starts: Array, times: Array, slopes: bool, rtol: float
) -> Callable[[], Any]:
    """Its own optimised CVODES, with sparse exact Jacobians, on all cores."""
    y, p = casadi.SX.sym("y", starts.shape[1]), casadi.SX.sym("p", len(x.parameters))
    rates = x.rates(y, p, LIKE_NUMPY)
    options: dict[str, Any] = {"reltol": rtol, "abstol": rtol / 100, "max_num_steps": 10**6}
    if not x.stiff:
        options |= {"linear_multistep_method": "adams", "nonlinear_solver_iteration": "functional"}
    equation = {"x": y, "p": p, "ode": casadi.vcat(rates) if isinstance(rates, list) else rates}
    solve = casadi.integrator("solve", "cvodes", equation, 0, times, options)
    start, given = casadi.MX.sym("start", y.numel()), casadi.MX.sym("p", p.numel())
    path = casadi.vec(solve(x0=start, p=given)["xf"])
    if slopes:
        path = casadi.densify(casadi.jacobian(path, given, {"allow_reverse": False}).T)
    function = casadi.Function("path", [start, given], [path])
    if len(starts) > 1:
        function = function.map(len(starts), "thread", CORES)
    buffer, run = function.buffer()
    arrays = [starts, np.tile(np.array(x.parameters, dtype=float), (len(starts), 1))]
    answer = np.zeros(function.nnz_out(0))

    def work() -> Array:
        for i, array in enumerate(arrays):
            buffer.set_arg(i, array.data)
        buffer.set_res(0, answer.data)
        run()
        return answer

    return work


def by_diffrax(
    rates: Callable[..., Any],
    method: Any,
    times: Any,
    p: Any,
    start: Any,
    rtol: Any,
    max_steps: int = 10**5,
) -> Any:
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda t, y, p: jax.numpy.asarray(rates(y, p, jax.numpy))),
        method, 0, times[-1], None, start, p,
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(rtol, rtol / 100),
        adjoint=diffrax.ForwardMode(),
        max_steps=max_steps,
        throw=False,
    ).ys  # fmt: skip


def diffrax_way(x: Equation, starts: Array, times: Array, slopes: bool, method: Any) -> Way:
    path = partial(by_diffrax, x.rates, method, times)
    one = partial(jax.jacfwd(path) if slopes else path, jax.numpy.array(x.parameters, dtype=float))
    if len(starts) == 1:
        compiled, start = jax.jit(one), jax.numpy.asarray(starts[0])
        return lambda rtol: lambda: np.asarray(compiled(start, rtol))
    # Calls on different devices run at once, and there is one for each core.
    batch = jax.jit(jax.vmap(one, (0, None)))
    shares = list(map(jax.device_put, np.array_split(starts, CORES), jax.devices()))
    return lambda rtol: lambda: np.concatenate([batch(share, rtol) for share in shares])


def ways(x: Equation, count: int, times: Array, slopes: bool) -> Iterator[tuple[str, Array, Way]]:
    """Those that could be the fastest: SciPy has no batches, and Diffrax no sparse Jacobians."""
    few, many = x.starts(min(count, 64)), x.starts(min(count, 500))
    yield "CVODE", many, partial(by_cvode, x, many, times, slopes)
    yield "CasADi", few, partial(by_casadi, x, few, times, slopes)
    if count == 1 and not slopes:
        yield "SciPy", few, partial(by_scipy, x, few, times)
    if not x.band:
        for method in [diffrax.Kvaerno5()] if x.stiff else [diffrax.Tsit5(), diffrax.Dopri8()]:
            yield "Diffrax", many, diffrax_way(x, many, times, slopes, method)
