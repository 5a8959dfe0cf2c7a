"""The classical solvers as methods of SciPy's `solve_ivp`.

    solve_ivp(f, (0, 10), y0, method=odegraft.ivp.Auto, rtol=1e-8)

The function is traced if it can be, and is then called only to check the formulas. Otherwise it is
called back.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from scipy.integrate import DenseOutput, OdeSolver

from . import _core
from ._model import Model
from ._solver import Array

__all__ = ["CVODE", "Adams", "Auto", "Dopri5", "Rosenbrock"]

_MOST_TRACED_STATES = 200
_CHECKS = 8

# The core samples its own interpolant at these places in each step.
_NODES = chebyshev.chebpts2(8)
_DEGREES = np.arange(len(_NODES), dtype=float)
_COEFFICIENTS = np.linalg.inv(np.vander(_NODES, increasing=True))


class _Step(DenseOutput):  # type: ignore[misc]
    def __init__(self, t_old: float, t: float, samples: Array) -> None:
        super().__init__(t_old, t)
        self._coefficients = _COEFFICIENTS.dot(samples)

    def _call_impl(self, t: Array) -> Any:
        place = (2 * t - self.t_old - self.t) / (self.t - self.t_old)
        return np.power.outer(place, _DEGREES).dot(self._coefficients).T


class _Method(OdeSolver):  # type: ignore[misc]
    """The core goes many steps ahead, and they are handed out one by one.

    It goes forwards only, so its time is `direction` times SciPy's.
    """

    name: str

    def __init__(
        self,
        fun: Callable[..., Any],
        t0: float,
        y0: ArrayLike,
        t_bound: float,
        vectorized: bool = False,
        *,
        rtol: float = 1e-8,
        atol: ArrayLike | None = None,
        max_step: float = math.inf,
        **_: Any,  # Hints such as jac and first_step. The core finds its own.
    ) -> None:
        super().__init__(fun, t0, y0, t_bound, vectorized)
        self._error: Exception | None = None
        self._settings = (
            self.n,
            self.name,
            rtol,
            None if atol is None else float(np.min(atol)),
            max(50, min(100_000 // (self.n + 1), 2000)),
            max_step if math.isfinite(max_step) else None,
            list((_NODES + 1) / 2),
        )
        self._model = self._traced(fun)
        self._stepper = _core.Stepper(self._model, *self._settings)
        self._ahead: list[tuple[float, Array]] = []
        self._failure = ""

    def _traced(self, fun: Callable[..., Any]) -> _core.Model | None:
        def rates(t: Any, y: Any) -> Any:
            values = fun(t if self.direction > 0 else -t, y[:, None] if self.vectorized else y)
            return values if self.direction > 0 else -np.array(values)

        try:
            if self.n <= _MOST_TRACED_STATES:
                return Model.from_function(rates, {"y": self.y})._native
        except Exception:  # A fault of the function's own will show when it is called back.
            pass
        return None

    def _rates(self, t: float, y: Array) -> Any:
        """An error may lie beyond a terminal event, so it is raised when SciPy gets there."""
        try:
            return self.direction * self.fun(self.direction * t, y).reshape(-1)
        except Exception as error:
            self._error = error
            return np.full(self.n, np.nan)

    def _is_faithful(self, steps: Array) -> bool:
        """Whether the formulas give the function's rates at a few points along the steps."""
        points = steps[:: len(steps) // _CHECKS + 1, len(_NODES) // 2]
        ours = np.reshape([self._stepper.rates(x[0], x[1:]) for x in points], (-1, self.n))
        theirs = np.reshape([self._rates(x[0], x[1:].copy()) for x in points], (-1, self.n))
        return bool((abs(ours - theirs) <= 1e-9 * abs(ours).max(axis=0, initial=0)).all())

    def _go_ahead(self) -> None:
        t, end = self.direction * self.t, self.direction * self.t_bound
        end = end if math.isfinite(end) else t + max(1, abs(t))
        self._error = None
        samples, arrived, self._failure = self._stepper.run(t, self.y, end, self._rates)
        steps = samples.reshape(-1, len(_NODES), 1 + self.n)
        if self._model and (self._failure or not self._is_faithful(steps)):
            self._model = None
            self._stepper = _core.Stepper(None, *self._settings)
            return self._go_ahead()
        steps = steps[steps[:, -1, 0] > steps[:, 0, 0]]
        if arrived and not len(steps):  # The rest is no more than rounding.
            steps = np.tile([end, *self.y], (1, len(_NODES), 1))
        if arrived:
            steps[-1, -1, 0] = end
        ends = (self.direction * steps[:, -1, 0]).tolist()
        self._ahead = list(zip(ends, steps[:, :, 1:], strict=True))[::-1]

    def _step_impl(self) -> tuple[bool, str | None]:
        if not self._ahead and not self._failure:
            self._go_ahead()
        if not self._ahead:
            if self._error:
                raise self._error
            return False, self._failure or "The solver makes no progress."
        self.t, self._samples = self._ahead.pop()
        self.y = self._samples[-1]
        return True, None

    def _dense_output_impl(self) -> _Step:
        return _Step(self.t_old, self.t, self._samples)


class Auto(_Method):
    """Dormand-Prince while the problem allows it, and an implicit method once it turns stiff."""

    name = "auto"


class CVODE(_Method):
    """BDF, for stiff systems."""

    name = "cvode"


class Adams(_Method):
    """CVODE's Adams method, for smooth systems with costly rates."""

    name = "cvode-adams"


class Dopri5(_Method):
    """Boost.Odeint's Dormand-Prince 5(4)."""

    name = "odeint"


class Rosenbrock(_Method):
    """Boost.Odeint's Rosenbrock 4(3), for small stiff systems."""

    name = "odeint-rosenbrock"
