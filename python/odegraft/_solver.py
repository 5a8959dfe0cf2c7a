import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._errors import NumericalError, ResultWarning

Array = NDArray[np.float64]

# A number, an array with one for each case, or an input's (times, values).
Value = ArrayLike | tuple[ArrayLike, ArrayLike]
_NamedValues = tuple[str, Array | None, Array]


class Solver:
    """One of a model's solvers, on NumPy arrays. `Model.solver` makes one.

    It runs without the GIL. Threads that share one take turns, so give each its own.
    """

    work: _core.Work | None = None
    """What the last call cost: steps, rate_evaluations, jacobians, windows and fallbacks."""

    def __init__(self, native: _core.Solver, model: _core.Model) -> None:
        self._native = native
        self._states = len(model.states)
        self.columns = model.observables
        """The names along the last axis of `solve`'s answer: the states, then the outputs."""

    def solve(self, times: ArrayLike, /, t0: float | None = None, **values: Value) -> Array:
        """The solution as [time, column]; or as [case, time, column] for a batch.

        Each keyword is a parameter, an initial state or an input. An array with a value for each
        case makes a batch. An input is a constant or (times, values), where the values are
        [sample] or [case, sample].

        After a failure, `NumericalError.result` is the answer with NaN where it was not reached.
        """
        times = as_times(times)
        given, count = _native_values(values)
        answers = np.empty((1 if count is None else count, len(times), len(self.columns)))
        summary = self._native.solve(times, t0, given, answers, [], None)
        result = answers[0] if count is None else answers
        self._judge(summary, count, result)
        return result

    def sensitivities(
        self, times: ArrayLike, by: str | Iterable[str], /, t0: float | None = None, **values: Value
    ) -> tuple[Array, Array]:
        """What `solve` gives, and its Jacobian as [time, column, k] or [case, time, column, k].

        `by` names parameters, initial states and inputs, and the last axis follows its order. An
        input that is given as (times, values) has a place there for each value. A parameter's
        effect on the initial state is included.

        After a failure, `NumericalError.result` is the pair with NaN where it was not reached.
        """
        times = as_times(times)
        given, count = _native_values(values)
        names = [by] if isinstance(by, str) else list(by)
        if len(set(names)) < len(names):
            raise _core.InputError(f"A name is repeated in {names}. List each once.")
        widths = {name: array.shape[1] for name, _, array in given}
        answers = np.empty((1 if count is None else count, len(times), len(self.columns)))
        jacobian = np.empty((*answers.shape, sum(widths.get(name, 1) for name in names)))
        summary = self._native.solve(times, t0, given, answers, names, jacobian)
        result = (answers[0], jacobian[0]) if count is None else (answers, jacobian)
        self._judge(summary, count, result)
        return result

    def advance(self, states: Array, t: float, dt: float, /, **values: ArrayLike) -> None:
        """Moves the points of `states`, as [point, state], from t to t + dt in place.

        Any float64 view will do, such as the transpose of [state, point]. Each keyword is a
        parameter or an input, with one value or one for each point.

        A point that fails keeps its state, and is true in `NumericalError.result`.
        """
        if not (
            isinstance(states, np.ndarray)
            and states.dtype == np.float64
            and states.flags.writeable
            and states.flags.aligned
        ):
            raise _core.InputError("The states move in place. Give a writable array of float64.")
        if states.ndim == 1:
            states = states[:, None] if self._states == 1 else states[None, :]
        outcomes = np.empty(len(states), dtype=np.uint8)
        summary = self._native.advance(states, t, dt, _native_values(values)[0], outcomes)
        self._judge(summary, len(states), outcomes != 0 if summary.failed else None)

    def _judge(self, summary: _core.Summary, count: int | None, result: Any) -> None:
        self.work = summary.work
        if self.work.extrapolations:
            warnings.warn("A learned term was used outside its ranges.", ResultWarning, 3)
        if summary.failed:
            which = f"{summary.failed} of {count} failed. Number {summary.first_failed}: "
            raise NumericalError(("" if count is None else which) + summary.message, result)

    def __repr__(self) -> str:
        return f"Solver '{self._native.name}' for {', '.join(self.columns)}"


def as_times(times: ArrayLike) -> Array:
    """Durations count in seconds, as they do in a table."""
    array = np.asarray(times).reshape(-1)
    if array.dtype.kind == "M":
        raise _core.InputError("Times cannot be dates here. Subtract the start from them.")
    if array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    return array.astype(float, copy=False)


def _native_values(values: dict[str, Any]) -> tuple[list[_NamedValues], int | None]:
    """Also the number of cases, if any value is given for each."""
    given: list[_NamedValues] = []
    counts = []
    for name, value in values.items():
        sampled = isinstance(value, tuple) and len(value) == 2 and np.ndim(value[0]) == 1
        array = np.asarray(value[1] if sampled else value, dtype=float)
        if array.ndim - sampled not in (0, 1):
            raise _core.InputError(f"'{name}' has the shape {array.shape}. See help(Solver.solve).")
        if array.ndim > sampled:
            counts.append(len(array))
        if sampled:
            given.append((name, as_times(value[0]), np.atleast_2d(array)))
        else:
            given.append((name, None, array.reshape(-1, 1)))
    return given, max(counts, default=None)
