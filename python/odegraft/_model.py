from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from . import _core
from ._commands import Data, perform
from ._results import Fit, Inversion, Result, Solution, Training
from ._solver import Solver
from ._surrogate import Path, Surrogate


class Model:
    """s' = f(t, s, p, u), from a model file or a Python function. It never changes.

    Its commands are the command line's, and take that one's options as keywords: `max_steps=100`,
    `robust=True`, `guard=False`, `set={"k": 2}`, `column={"t": "Seconds"}`, `each=["x0"]`.
    `progress=False` hides the bar. A table is a frame, a dictionary of columns, or a CSV file.
    Bad input raises `InputError`, and a numerical failure `NumericalError`.
    """

    def __init__(self, text: str) -> None:
        """From the text of a model file."""
        self._native = _core.parse_model(text, "<model>")

    @classmethod
    def load(cls, path: Path) -> Self:
        model = cls.__new__(cls)
        model._native = _core.load_model(path)
        return model

    @classmethod
    def from_function(
        cls,
        function: Callable[..., Any],
        states: Mapping[str, Any],
        parameters: Mapping[str, Any] | None = None,
        inputs: Sequence[str] | Mapping[str, Any] = (),
        **tables: Any,
    ) -> Self:
        """Calls the function once, with symbols, and keeps the formulas that it computes.

        Its arguments are matched by name: t, states, parameters, inputs and networks. It returns
        the rates in the states' order, or a dictionary of them whose other entries are outputs.

        `states` gives the initial values. A state or parameter that is a list arrives as an array.
        All else is as in a model file: `parameters={"k": {"value": 1, "fit": True}}`, and likewise
        `outputs`, `networks`, `surrogate`, `name` and `t0`.
        """
        from ._trace import model_text

        if not isinstance(inputs, Mapping):
            inputs = {name: {} for name in ([inputs] if isinstance(inputs, str) else inputs)}
        given = {"states": states, "parameters": parameters, "inputs": inputs, **tables}
        return cls(model_text(function, {"name": getattr(function, "__name__", None), **given}))

    @property
    def text(self) -> str:
        """The model as a file, which the command line and C++ read too."""
        return self._native.text

    @property
    def states(self) -> list[str]:
        return self._native.states

    @property
    def parameters(self) -> dict[str, float]:
        return dict(self._native.parameters)

    @property
    def inputs(self) -> list[str]:
        return self._native.inputs

    def save(self, path: Path) -> None:
        _core.write_file(path, self.text)

    def load_surrogate(self, path: Path) -> Surrogate:
        return Surrogate(self._native.load_surrogate(path), self._native)

    def solver(
        self,
        name: str = "",
        *,
        surrogate: Surrogate | Training | Path | None = None,
        guard: bool = True,
        rtol: float | None = None,
        atol: float | None = None,
        max_steps: int | None = None,
        step: float | None = None,
        threads: int = 0,
    ) -> Solver:
        """For many solves, for batches, and for `advance`. By default it is "auto"."""
        if isinstance(surrogate, Training):
            surrogate = surrogate.surrogate
        if surrogate is not None and not isinstance(surrogate, Surrogate):
            surrogate = self.load_surrogate(surrogate)
        network = surrogate._native if surrogate else None
        settings = guard, rtol, atol, max_steps and int(max_steps), step, threads
        return Solver(_core.Solver(self._native, name, network, *settings), self._native)

    def solve(
        self, times: ArrayLike | None = None, input: Data | None = None, **options: Any
    ) -> Solution:
        """A table of the states and outputs, at these times or else the input table's.

        Options include `solver`, `surrogate`, `rtol`, `set`, and `band="curve"` after a fit.
        """
        return perform("solve", Solution, self, times=times, input=input, **options)

    def train(self, data: Data | None = None, **options: Any) -> Training:
        """Trains a DeepONet on the model's `surrogate` domain, or on recorded runs.

        Options include `seconds`, `target`, `physics_only`, `resume` and `seed`.
        """
        return perform("train", Training, self, data=data, **options)

    def validate(self, surrogate: Surrogate | Path | None = None, **options: Any) -> Result:
        """Measures a surrogate's or a solver's error and speed on fresh cases.

        Options include `cases`, `windows`, `data`, `solver` and `max_error`.
        """
        return perform("validate", Result, self, surrogate=surrogate, **options)

    def fit(self, data: Data, **options: Any) -> Fit:
        """Estimates the parameters that are marked, and those in `fit=[...]`.

        Options include `each`, `robust`, `starts`, `samples`, `test`, `direct` and `surrogate`.
        """
        return perform("fit", Fit, self, table=data, **options)

    def invert(self, data: Data, unknown: str | Sequence[str], **options: Any) -> Inversion:
        """Recovers inputs from measurements, each with a 95% band.

        Options include `sigma`, `bounds=(low, high)`, `penalty`, `fit` and `sweep=True`.
        """
        return perform("invert", Inversion, self, table=data, unknown=unknown, **options)

    def tabulate(self, term: str | None = None, **options: Any) -> Solution:
        """A learned term over its ranges, with its band and its prior. `points` sets the grid."""
        return perform("tabulate", Solution, self, term=term, **options)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)

    def __repr__(self) -> str:
        parts = {
            "states": self.states,
            "parameters": [f"{name} = {x:.6g}" for name, x in self.parameters.items()],
            "inputs": self.inputs,
            "outputs": self._native.observables[len(self.states) :],
        }
        lines = [f"  {kind}: {', '.join(names)}" for kind, names in parts.items() if names]
        return "\n".join([f"Model '{self._native.name}'", *lines])
