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


class _Table:
    """A native table as plain data."""

    def __init__(self, native: _core.Table) -> None:
        self.header = native.header
        width, parts = len(self.header), native.parts()
        self.values = np.concatenate([np.empty(0), *(x for _, x in parts)]).reshape(-1, width)
        self._experiments = [name for name, _ in parts], [x.size // width for _, x in parts]

    def frame(self) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.values, columns=self.header, copy=True)
        names, rows = self._experiments
        if any(names):
            numbered = all(x.isdecimal() and x == str(int(x)) for x in names)
            labels = np.repeat([*map(int, names)] if numbered else names, rows)
            frame.insert(0, "experiment", labels)
        return frame


class Result:
    """A verdict in words, the figures behind it, and its pictures.

    It can be pickled. That draws the pictures, which may take further solves.
    """

    def __init__(self, native: _core.Command, model: Model) -> None:
        self.ok = native.ok
        self.verdict = native.verdict
        self.warnings = native.warnings
        remarks = [*native.errors, *(f"warning: {x}" for x in self.warnings)]
        self._lines = [self.verdict, *native.notes, native.summary, *remarks]
        self._json = native.json
        self._table = _Table(native.table) if native.table else None
        self._extra = _Table(native.extra) if native.extra else None
        self._rejected = native.rejected
        self._fitted_model = native.fitted_model
        self._surrogate = Surrogate(native.surrogate, model._native) if native.surrogate else None
        self._model_type = type(model)
        self._draw = native.draw

    @cached_property
    def _pictures(self) -> tuple[str, str]:
        """The charts as JSON, and the HTML report."""
        return self._draw()

    def __getstate__(self) -> dict[str, Any]:
        """Drawing needs the command's solvers, which stay behind."""
        return {"_pictures": self._pictures} | vars(self) | {"_draw": None}

    @cached_property
    def details(self) -> dict[str, Any]:
        """What the command line prints with --json."""
        return dict(json.loads(self._json or "{}"))

    def plot(self) -> Figure:
        """Draws the report's pictures with Matplotlib."""
        from ._plot import draw

        return draw(json.loads(self._pictures[0]))

    def report(self, path: Path) -> None:
        """Writes one HTML page that opens offline."""
        _core.write_file(path, self._pictures[1])

    def __repr__(self) -> str:
        return "\n".join(filter(None, self._lines))


class Solution(Result):
    """A result that is a table. `solution["x"]` is one of its columns, as an array."""

    @cached_property
    def table(self) -> pd.DataFrame:
        assert self._table
        return self._table.frame()

    @property
    def rejected(self) -> pd.DataFrame | None:
        """With `rejected=True`: the windows that the guard rejected, to train on."""
        import pandas as pd

        return pd.read_csv(io.StringIO(self._rejected)) if self._rejected else None

    def __getitem__(self, column: str) -> Array:
        assert self._table
        header = self._table.header
        if column not in header:
            raise KeyError(f"There is no column '{column}'. Choose from {header}.")
        return self._table.values[:, header.index(column)].copy()

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.table}"


class Inversion(Solution):
    """Its table has t, and each recovered input with `_lower` and `_upper` (95%)."""

    @cached_property
    def sweep(self) -> pd.DataFrame:
        """With `sweep=True`: the answers for other strengths of the penalty."""
        assert self._extra
        return self._extra.frame()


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
        return self._model_type(self._fitted_model)

    @cached_property
    def draws(self) -> pd.DataFrame | None:
        """The posterior's draws, or a joint fit's history."""
        return self._extra.frame() if self._extra else None

    def __getitem__(self, name: str) -> float:
        return float(self.details["parameters"][name]["value"])


class Training(Result):
    @property
    def surrogate(self) -> Surrogate:
        assert self._surrogate
        return self._surrogate
