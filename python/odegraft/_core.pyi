from collections.abc import Callable
from os import PathLike
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Path: TypeAlias = str | PathLike[str]
_Array: TypeAlias = NDArray[np.float64]
_NamedValues: TypeAlias = tuple[str, _Array | None, _Array]

version: str

class InputError(ValueError): ...

def csv(header: list[str], rows: _Array, /) -> str: ...
def end_threads() -> None: ...
def write_file(path: _Path, text: str, /) -> None: ...
def load_model(path: _Path, /) -> Model: ...
def parse_model(text: str, name: str, /) -> Model: ...

class Model:
    text: str
    name: str
    states: list[str]
    inputs: list[str]
    observables: list[str]
    parameters: list[tuple[str, float]]
    def load_surrogate(self, path: _Path, /) -> Surrogate: ...
    def surrogate_from_bytes(self, data: bytes, /) -> Surrogate: ...

class Surrogate:
    error: float
    def describe(self) -> str: ...
    def to_bytes(self) -> bytes: ...
    def save(self, path: _Path, /) -> None: ...
    def export(self, model: Model, path: _Path, /) -> None: ...

class Table:
    header: list[str]
    def parts(self) -> list[tuple[str, _Array]]: ...

class Command:
    ok: bool
    was_interrupted: bool
    verdict: str
    summary: str
    notes: list[str]
    warnings: list[str]
    errors: list[str]
    table: Table | None
    extra: Table | None
    json: str
    surrogate: Surrogate | None
    fitted_model: str
    rejected: str
    def __init__(
        self,
        words: list[str],
        texts: dict[str, str],
        surrogates: dict[str, Surrogate],
        times: _Array,
        progress: Callable[[float, str], None],
        /,
    ) -> None: ...
    def draw(self) -> tuple[str, str]: ...

class Work:
    steps: int
    rate_evaluations: int
    jacobians: int
    windows: int
    fallbacks: int
    extrapolations: int

class Summary:
    failed: int
    first_failed: int
    message: str
    work: Work

class Solver:
    name: str
    def __init__(
        self,
        model: Model,
        name: str,
        surrogate: Surrogate | None,
        guard: bool,
        rtol: float | None,
        atol: float | None,
        max_steps: int | None,
        step: float | None,
        threads: int,
    ) -> None: ...
    def solve(
        self,
        times: _Array,
        t0: float | None,
        given: list[_NamedValues],
        answers: _Array,
        by: list[str],
        jacobian: _Array | None,
    ) -> Summary: ...
    def advance(
        self,
        states: _Array,
        t: float,
        dt: float,
        given: list[_NamedValues],
        outcomes: NDArray[np.uint8],
    ) -> Summary: ...

class Stepper:
    def __init__(
        self,
        model: Model | None,
        states: int,
        method: str,
        rtol: float,
        atol: float | None,
        max_steps: int,
        longest_gap: float | None,
        samples: list[float],
    ) -> None: ...
    def run(
        self, t: float, state: _Array, end: float, rates: Callable[[float, _Array], _Array], /
    ) -> tuple[_Array, bool, str]: ...
    def rates(self, t: float, state: _Array, /) -> _Array: ...
