from contextvars import ContextVar
from typing import Any, ClassVar

from ._core import InputError


class TraceError(InputError, TypeError):
    """A model's function does something that cannot become a formula."""

    # Those made during a trace, since the function may catch one and go another way.
    made: ClassVar[ContextVar[list["TraceError"]]] = ContextVar("made")

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.made.get([]).append(self)


class NumericalError(RuntimeError):
    """A solve failed, or a search did not converge. `result` holds what was reached."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended work that had something to keep. `result` holds the best so far."""

    def __init__(self, result: Any) -> None:
        super().__init__("The best result so far is this exception's `result`.")
        self.result = result


class ResultWarning(UserWarning):
    """Something to know before trusting a result."""
