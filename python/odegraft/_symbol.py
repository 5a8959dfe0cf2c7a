"""A stand-in for a number, which records the formula that is computed from it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NoReturn

import numpy as np

from ._errors import TraceError


class Binding(IntEnum):
    """How tightly a formula holds together, and so whether it needs brackets."""

    CONDITION = 0
    SUM = 1
    PRODUCT = 2
    POWER = 3
    ATOM = 4


Operation = Callable[..., Any]


def call(name: str) -> Operation:
    return lambda *arguments: Symbol(
        f"{name}({', '.join(['{}'] * len(arguments))})",
        [(x, Binding.CONDITION) for x in arguments],
    )


def _infix(sign: str, binding: Binding) -> Operation:
    # Only sums and products group to the left without brackets.
    left = binding if binding in (Binding.SUM, Binding.PRODUCT) else binding + 1
    return lambda a, b: Symbol(f"{{}}{sign}{{}}", [(a, left), (b, binding + 1)], binding)


def _expit(x: Any) -> Any:
    small = np.exp(np.where(x > 0, -x, x))
    return np.where(x > 0, 1, small) / (1 + small)


_SAME_NAMES = "sqrt cbrt exp expm1 log log2 log10 log1p hypot erf sin cos tan sinh cosh tanh sign"

# By the names of NumPy's ufuncs.
_UFUNCS: dict[str, Operation] = {
    **{name: call(name) for name in [*_SAME_NAMES.split(), "floor", "ceil"]},
    **{f"arc{x}": call(f"a{x}") for x in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "absolute": call("abs"),
    "fabs": call("abs"),
    "minimum": call("min"),
    "maximum": call("max"),
    "remainder": call("mod"),
    "add": _infix(" + ", Binding.SUM),
    "subtract": _infix(" - ", Binding.SUM),
    "multiply": _infix("*", Binding.PRODUCT),
    "divide": _infix("/", Binding.PRODUCT),
    "power": _infix("^", Binding.POWER),
    "less": _infix(" < ", Binding.CONDITION),
    "less_equal": _infix(" <= ", Binding.CONDITION),
    "greater": _infix(" > ", Binding.CONDITION),
    "greater_equal": _infix(" >= ", Binding.CONDITION),
    "equal": _infix(" == ", Binding.CONDITION),
    "not_equal": _infix(" != ", Binding.CONDITION),
    "logical_and": _infix(" && ", Binding.CONDITION),
    "logical_or": _infix(" || ", Binding.CONDITION),
    "logical_not": lambda x: x == 0,
    "negative": lambda x: Symbol("-{}", [(x, Binding.POWER)], Binding.SUM),
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "exp2": lambda x: 2**x,
    "expit": _expit,
    "floor_divide": lambda a, b: np.floor(a / b),
    "heaviside": lambda x, middle: np.where(x == 0, middle, x > 0),
    "radians": lambda x: x * (math.pi / 180),
    "degrees": lambda x: x * (180 / math.pi),
}
_UFUNCS |= {
    "bitwise_and": _UFUNCS["logical_and"],
    "bitwise_or": _UFUNCS["logical_or"],
    "deg2rad": _UFUNCS["radians"],
    "rad2deg": _UFUNCS["degrees"],
}


def _elementwise(operation: Operation, *arguments: Any) -> Any:
    if all(np.isscalar(x) or isinstance(x, Symbol) for x in arguments):
        return operation(*arguments)
    arrays = [np.asarray(x, dtype=object) for x in arguments]
    return np.frompyfunc(operation, len(arguments), 1)(*arrays)


def _operator(name: str, reflected: bool = False) -> Operation:
    if reflected:
        return lambda self, other: _elementwise(_UFUNCS[name], other, self)
    return lambda *arguments: _elementwise(_UFUNCS[name], *arguments)


class Symbol:
    """`form` has a {} for each operand, and each operand comes with the binding that it needs."""

    __slots__ = ("binding", "form", "operands", "order")
    _counter = itertools.count()

    def __init__(
        self,
        form: str,
        operands: list[tuple[Any, int]] | None = None,
        binding: Binding = Binding.ATOM,
    ) -> None:
        self.form = form
        self.operands = [(Symbol.of(x), needs) for x, needs in operands or ()]
        self.binding = binding
        self.order = next(Symbol._counter)  # An operand's is lower than its result's.

    @staticmethod
    def of(value: Any) -> Symbol:
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, Symbol):
            return value
        if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
            raise TraceError(f"A model computes with real numbers, and this is {value!r}.")
        number = float(value)
        if not math.isfinite(number):
            return Symbol(f"({np.nan_to_num(np.sign(number)):g}/0)")
        text = repr(number).removesuffix(".0")
        return Symbol(text, binding=Binding.SUM if text[0] == "-" else Binding.ATOM)

    def __repr__(self) -> str:
        return "<a traced value>"

    def __bool__(self) -> NoReturn:
        raise TraceError(
            "The function branches on a traced value, but it is called only once, with symbols. "
            "In place of `a if x > 0 else b` write `np.where(x > 0, a, b)`; for `max` and `min`, "
            "`np.maximum` and `np.minimum`; and for `and` and `or`, `&` and `|`. "
            "Apply them to a vector's elements one at a time."
        )

    def __float__(self) -> NoReturn:
        raise TraceError(
            "A traced value cannot become a plain number. Call `np.sin`, not `math.sin`; "
            "collect values in a list, not in `np.zeros`; and make a table of time an input."
        )

    __index__ = __float__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc.__name__ not in _UFUNCS or method != "__call__":
            raise TraceError(f"`{ufunc.__name__}` has no formula. Write it with simpler functions.")
        result = _elementwise(_UFUNCS[ufunc.__name__], *inputs)
        for array in options.get("out", ()):  # As in `rates += x`.
            array[...], result = result, array
        return result

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:
            return _elementwise(call("if"), *arguments)
        if function is np.clip and len(arguments) == 3:
            x, low, high = arguments
            x = x if low is None else np.maximum(x, low)
            return x if high is None else np.minimum(x, high)
        if function is np.nan_to_num:
            raise TraceError("`nan_to_num` has no formula. Avoid the NaN with `np.where`.")
        return function.__wrapped__(*arguments, **options)

    def __getattr__(self, name: str) -> Operation:
        """NumPy applies a ufunc to an array of objects by calling their method of that name."""
        if name not in _UFUNCS:
            raise AttributeError(name)
        return lambda *others: _UFUNCS[name](self, *others)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __neg__, __pos__ = _operator("negative"), _operator("positive")
    __abs__, __invert__ = _operator("absolute"), _operator("logical_not")
    __floor__, __ceil__ = _operator("floor"), _operator("ceil")
