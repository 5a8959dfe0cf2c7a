"""Classical and neural ODE solvers behind one interface, with calibration on top.

Start with `Model`. The solvers for SciPy's `solve_ivp` are in `odegraft.ivp`.
"""

import os

from . import _core
from ._core import InputError
from ._errors import Interrupted, NumericalError, ResultWarning, TraceError
from ._model import Model
from ._results import Fit, Inversion, Result, Solution, Training
from ._solver import Solver
from ._surrogate import Surrogate

__all__ = [
    "Fit",
    "InputError",
    "Interrupted",
    "Inversion",
    "Model",
    "NumericalError",
    "Result",
    "ResultWarning",
    "Solution",
    "Solver",
    "Surrogate",
    "TraceError",
    "Training",
]
__version__ = _core.version

os.register_at_fork(before=_core.end_threads)
