"""Turns a Python function into the text of a model file."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tomli_w

from ._errors import TraceError
from ._symbol import Binding, Symbol, call

Tables = dict[str, Any]

_DEEPEST = 20  # Of a formula, before a part of it becomes a definition.


def model_text(function: Callable[..., Any], tables: Tables) -> str:
    """`tables` are a model file's, but with initial values for states, and no formulas."""
    tables = _plain(tables)
    arguments: dict[str, Any] = {"t": Symbol("t")}
    for kind in ("states", "parameters"):
        tables[kind] = _spread_vectors(tables.get(kind, {}), arguments)
    arguments |= {name: Symbol(name) for name in tables.get("inputs", {})}
    arguments |= {name: call(name) for name in tables.get("networks", {})}

    values = _by_name(_call_by_name(function, arguments), list(tables["states"]), arguments)
    formulas, tables["definitions"] = _formulas(values)
    for name, initial in tables["states"].items():
        tables["states"][name] = {"initial": initial, "rate": formulas.pop(name)}
    outputs = tables.setdefault("outputs", {})
    for name in outputs | formulas:
        outputs[name] = {"value": formulas.get(name, name), **outputs.get(name, {})}
    return tomli_w.dumps({key: value for key, value in tables.items() if value})


def _plain(value: Any) -> Any:
    """A copy in the types that TOML has."""
    if hasattr(value, "items"):
        return {key: _plain(x) for key, x in value.items() if x is not None}
    if isinstance(value, list | tuple):
        return [_plain(x) for x in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _spread_vectors(table: Tables, arguments: dict[str, Any]) -> Tables:
    """A vector y stands for y_0, y_1 and so on, and the function gets it as one array."""
    spread: Tables = {}
    for name, value in table.items():
        if isinstance(value, list):
            array = np.array(value, dtype=object)
            elements = {"_".join(map(str, (name, *at))): x for at, x in np.ndenumerate(array)}
            arguments[name] = np.array([Symbol(x) for x in elements]).reshape(array.shape)
        else:
            elements = {name: value}
            arguments[name] = Symbol(name)
        spread |= elements
    return spread


def _call_by_name(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    given: Tables = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given |= arguments
        elif name in arguments:
            given[name] = arguments[name]
        elif parameter.default is parameter.empty:
            raise TraceError(
                f"The function takes '{name}', but the model has only {', '.join(arguments)}. "
                "Add it to the states, the parameters or the inputs."
            )
    errors: list[TraceError] = []
    earlier = TraceError.made.set(errors)
    try:
        returned = function(**given)
    finally:
        TraceError.made.reset(earlier)
    if errors:
        raise errors[0]
    return returned


def _flat(values: Any) -> list[Symbol]:
    if isinstance(values, list | tuple) or np.ndim(values) > 0:
        return [x for value in values for x in _flat(value)]
    return [Symbol.of(values)]


def _by_name(returned: Any, states: Sequence[str], arguments: Tables) -> dict[str, Symbol]:
    """The states' rates, and any outputs."""
    if not isinstance(returned, Mapping):
        rates = [] if returned is None else _flat(returned)
        if len(rates) != len(states):
            raise TraceError(
                f"The function returns {len(rates)} rates. Return one for each of {states}."
            )
        return dict(zip(states, rates, strict=True))
    values: dict[str, Symbol] = {}
    for name, value in returned.items():
        if isinstance(arguments.get(name), np.ndarray):
            values |= _by_name(value, [x.form for x in arguments[name].flat], arguments)
        else:
            values[name] = Symbol.of(value)
    if missing := [name for name in states if name not in values]:
        raise TraceError(f"The function returns no rate for {missing}. Add it to the dictionary.")
    return values


def _formulas(values: dict[str, Symbol]) -> tuple[dict[str, str], dict[str, str]]:
    """Each value's formula, and the definitions of the parts that are shared or deep."""
    uses: Counter[int] = Counter()
    symbols = {}
    pending = list(values.values())
    while pending:
        symbol = pending.pop()
        uses[symbol.order] += 1
        if uses[symbol.order] == 1:
            symbols[symbol.order] = symbol
            pending += [operand for operand, _ in symbol.operands]

    definitions: dict[str, str] = {}
    written: dict[int, tuple[str, Binding, int]] = {}  # The text, its binding and its depth.
    for order in sorted(symbols):
        symbol = symbols[order]
        parts = [(*written[operand.order], needs) for operand, needs in symbol.operands]
        text = symbol.form.format(*(x if has >= needs else f"({x})" for x, has, _, needs in parts))
        depth = max((part[2] + 1 for part in parts), default=0)
        written[order] = text, symbol.binding, depth
        if depth > (0 if uses[order] > 1 else _DEEPEST):
            name = f"part_{len(definitions) + 1}_"
            definitions[name] = text
            written[order] = name, Binding.ATOM, 0
    return {name: written[x.order][0] for name, x in values.items()}, definitions
