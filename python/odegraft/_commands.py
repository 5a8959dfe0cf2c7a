"""Hands a call to the command line's own code, with texts in memory in place of files."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._errors import Interrupted, NumericalError, ResultWarning
from ._results import Result, Training
from ._solver import as_times
from ._surrogate import Path, Surrogate

if TYPE_CHECKING:
    import pandas as pd

    from ._model import Model

Data: TypeAlias = "pd.DataFrame | Mapping[str, ArrayLike] | Path"

AnyResult = TypeVar("AnyResult", bound=Result)

_TABLES = {"table", "input", "data", "test", "direct"}
# Options that name a file to write. Here their content is part of the result.
_KEPT_IN_RESULT = {"sweep", "rejected"}
_NOT_OPTIONS = {"output", "report", "draws", "json", "help"}


class _Call:
    """A command's words, and what stands in for the files that they name."""

    def __init__(self, command: str, model: Model, options: dict[str, Any]) -> None:
        self.texts = {"<model>": model.text}
        self.surrogates: dict[str, _core.Surrogate] = {}
        self.times = np.empty(0)
        self.words = [command, "<model>"] + ["--output=unused"] * (command == "train")
        for name, value in options.items():
            if name == "times" and not isinstance(value, str | None):
                self.times = as_times(value)
            elif value is not None:
                self.words += _words_for(name, self._stand_in(name, value))

    def _stand_in(self, name: str, value: Any) -> Any:
        """A file's name for a table or a surrogate. Any other value is itself."""
        if name in _TABLES:
            return self._table(name, value)
        if isinstance(value, Training):
            value = value.surrogate
        if not isinstance(value, Surrogate):
            return value
        self.surrogates[f"<{name}>"] = value._native
        return f"<{name}>"

    def _table(self, name: str, data: Data) -> str:
        if isinstance(data, str | os.PathLike):
            path = os.fspath(data)
            return f"./{path}" if path.startswith("-") else path
        self.texts[f"<{name}>"] = _as_csv(data)
        return f"<{name}>"


def _words_for(name: str, value: Any) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if name in _NOT_OPTIONS:
        raise TypeError(f"There is no option '{name}'. Take what you need from the result.")
    if name in ("table", "term"):
        return [value]
    if name == "guard":
        return [] if value else ["--no-guard"]
    if isinstance(value, bool):
        return [f"{flag}=unused" if name in _KEPT_IN_RESULT else flag] if value else []
    return [f"{flag}={x}" for x in _values_for(name, value)]


def _values_for(name: str, value: Any) -> Iterable[object]:
    """One for each time that the option is given."""
    if isinstance(value, float) and value.is_integer() and 0 < value < 1e18:
        return [int(value)]  # As in max_steps=1e5.
    if isinstance(value, str) or not np.iterable(value):
        return [value]
    if name == "bounds":
        rows = np.atleast_2d(np.array(value, dtype=object))
        return [",".join("" if x is None else str(x) for x in row) for row in rows]
    return [f"{key}={x}" for key, x in value.items()] if hasattr(value, "items") else value


def _as_csv(data: Any) -> str:
    import pandas as pd

    frame = pd.DataFrame(data)
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    if isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex):
        has_time = any(x == "t" or str(x).lower() == "time" for x in frame.columns)
        frame = frame.rename_axis(None if has_time else "t")
    if levels := [x for x in frame.index.names if x is not None and x not in frame.columns]:
        frame = frame.reset_index(levels)
    kinds = [x.kind for x in frame.dtypes]
    if "m" in kinds:
        frame = frame.apply(lambda x: x.dt.total_seconds() if x.dtype.kind == "m" else x)
    if all(x in "biufm" for x in kinds):
        values = frame.to_numpy(float, na_value=np.nan)
        # As floats, long whole numbers could merge, and they may name experiments.
        if not (abs(values[:, [x in "iu" for x in kinds]]) >= 2**53).any():
            return _core.csv(list(map(str, frame)), values)
    # Numbers are written as above, so the experiment 1.0 is called 1. Dates always get a clock,
    # and so count in seconds.
    return frame.astype(dict.fromkeys(frame.select_dtypes("bool"), float)).to_csv(
        index=False,
        date_format="%Y-%m-%dT%H:%M:%S.%f%z",
        float_format=lambda x: str(x).removesuffix(".0"),
    )


class _ProgressBar(ExitStack):
    """It appears with the first news, which quick work never sends."""

    def __init__(self, command: str, shown: bool) -> None:
        super().__init__()
        self._command, self._shown = command, shown
        self._bar: Any = None

    def __call__(self, fraction: float, text: str) -> None:
        if not self._shown:
            return
        if self._bar is None:
            from tqdm import tqdm

            layout = "{l_bar}{bar:20}| {elapsed}{postfix}"
            bar = tqdm(desc=self._command, total=1, bar_format=layout, leave=False)
            self._bar = self.enter_context(bar)
        self._bar.n = min(fraction, 1)
        self._bar.set_postfix_str(text)


def perform(command: str, kind: type[AnyResult], model: Model, /, **options: Any) -> AnyResult:
    with _ProgressBar(command, options.pop("progress", True)) as bar:
        call = _Call(command, model, options)
        native = _core.Command(call.words, call.texts, call.surrogates, call.times, bar)
    result = kind(native, model)
    if native.was_interrupted:
        raise Interrupted(result)
    if not native.ok:
        raise NumericalError(Result.__repr__(result), result)
    for warning in native.warnings:
        warnings.warn(warning, ResultWarning, stacklevel=3)
    return result
