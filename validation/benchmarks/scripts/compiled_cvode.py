"""Optimised CVODES on hand-written rates: builds cvode.cpp for this processor, and calls it."""

import ctypes
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import CORES, ROOT
from equations import Equation
from forced_pendulum import Array

SUNDIALS = ROOT / "build" / "sundials"


class Job(ctypes.Structure):
    _fields_ = (
        *((x, ctypes.c_int) for x in ("states", "band", "stiff", "columns", "cases", "rows")),
        ("rtol", ctypes.c_double),
        *((x, ctypes.c_void_p) for x in ("parameters", "starts", "times", "answer")),
    )


@cache
def library(equation: str) -> ctypes.CDLL:
    path = Path(f"{equation}.so").absolute()
    options = (
        "-std=c++20 -O3 -march=native -fopenmp -shared -fPIC -lsundials_cvodes -lsundials_core"
    )
    places = [f"-I{SUNDIALS}/include", f"-L{SUNDIALS}/lib", f"-Wl,-rpath,{SUNDIALS}/lib"]
    source = Path(__file__).with_name("cvode.cpp")
    words = ["c++", str(source), f"-DEQUATION={equation}", *options.split(), *places]
    subprocess.run([*words, "-o", path], check=True)
    loaded = ctypes.CDLL(str(path))
    loaded.make.restype = ctypes.c_void_p
    return loaded


def by_cvode(
    x: Equation, starts: Array, times: Array, slopes: bool, rtol: float
) -> Callable[[], Array]:
    code, (cases, states) = library(x.rates.__name__), starts.shape
    columns, threads = len(x.parameters) if slopes else 0, min(cases, CORES)
    answer = np.zeros(cases * len(times) * states * max(columns, 1))
    arrays = [np.array(x.parameters, dtype=float), starts, times, answer]
    sizes = states, x.band or 0, x.stiff, columns, cases, len(times)
    job = ctypes.pointer(Job(*sizes, rtol, *(array.ctypes.data for array in arrays)))
    solvers = (ctypes.c_void_p * threads)(*(code.make(job) for _ in range(threads)))
    run = partial(code.solve, job, solvers, threads)

    def work() -> Array:
        run()
        return arrays[-1]

    return work
