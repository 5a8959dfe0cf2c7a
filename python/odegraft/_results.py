"""What the commands return. pandas and Matplotlib are imported when they are first needed."""

from __future__ import annotations

import io
import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._surrogate import Path, Surrogate

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from ._model import Model
    from ._solver import Array


class Result:
    """A verdict in words, the figures behind it, and its pictures."""

    def __init__(self, native: _core.Command, model: Model) -> None:
        self._native = native
        self._model = model
        self.ok = native.ok
        self.verdict = native.verdict
        self.warnings = native.warnings

    @cached_property
    def details(self) -> dict[str, Any]:
        """What the command line prints with --json."""
        return dict(json.loads(self._native.json or "{}"))

    def plot(self) -> Figure:
        """Draws the report's pictures with Matplotlib."""
        from ._plot import draw

        return draw(json.loads(self._native.charts()))

    def report(self, path: Path) -> None:
        """Writes one HTML page that opens offline."""
        _core.write_file(path, self._native.html())

    def __repr__(self) -> str:
        native = self._native
        remarks = [*native.errors, *(f"warning: {x}" for x in self.warnings)]
        return "\n".join(filter(None, [self.verdict, *native.notes, native.summary, *remarks]))


class Solution(Result):
    """A result that is a table. `solution["x"]` is one of its columns, as an array."""

    @cached_property
    def table(self) -> pd.DataFrame:
        assert self._native.table
        return _frame(self._native.table)

    @property
    def rejected(self) -> pd.DataFrame | None:
        """With `rejected=True`: the windows that the guard rejected, to train on."""
        import pandas as pd

        text = self._native.rejected
        return pd.read_csv(io.StringIO(text)) if text else None

    def __getitem__(self, column: str) -> Array:
        assert self._native.table
        header = self._native.table.header
        if column not in header:
            raise KeyError(f"There is no column '{column}'. Choose from {header}.")
        return self._values[:, header.index(column)].copy()

    @cached_property
    def _values(self) -> Array:
        assert self._native.table
        return _values_of(self._native.table)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.table}"


class Inversion(Solution):
    """Its table has t, and each recovered input with `_lower` and `_upper` (95%)."""

    @cached_property
    def sweep(self) -> pd.DataFrame:
        """With `sweep=True`: the answers for other strengths of the penalty."""
        assert self._native.extra
        return _frame(self._native.extra)


class Fit(Result):
    """`fit["k"]` is a fitted value."""

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each, with value, stderr, lower and upper (95%); NaN where undetermined."""
        import pandas as pd

        rows = self.details["parameters"]
        columns = ["value", "stderr", "lower", "upper"]
        return pd.DataFrame(list(rows.values()), list(rows), columns).astype(float)

    @property
    def rss(self) -> float:
        return float("inf" if self.details["rss"] is None else self.details["rss"])

    @cached_property
    def model(self) -> Model:
        """The fitted model, with what was learned of its uncertainty and the noise."""
        if not self.ok:
            raise ValueError("The fit did not converge, so there is no fitted model.")
        return type(self._model)(self._native.fitted_model)

    @cached_property
    def draws(self) -> pd.DataFrame | None:
        """The posterior's draws, or a joint fit's history."""
        return _frame(self._native.extra) if self._native.extra else None

    def __getitem__(self, name: str) -> float:
        return float(self.details["parameters"][name]["value"])


class Training(Result):
    @cached_property
    def surrogate(self) -> Surrogate:
        assert self._native.surrogate
        return Surrogate(self._native.surrogate, self._model._native)


def _values_of(table: _core.Table) -> Array:
    return np.concatenate([np.empty(0), *table.parts()]).reshape(-1, len(table.header))


def _frame(table: _core.Table) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame(_values_of(table), columns=table.header)
    names, rows = table.experiments()
    if any(names):
        numbered = all(x.isdecimal() and x == str(int(x)) for x in names)
        frame.insert(0, "experiment", np.repeat([*map(int, names)] if numbered else names, rows))
    return frame
