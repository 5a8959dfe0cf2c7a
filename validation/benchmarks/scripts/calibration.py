"""Local fits of real data sets on one core: odegraft, and CasADi under SciPy's least_squares.

The data sets are the folders of ODEGRAFT_CASES. CasADi's Jacobians are exact. It gets the fastest
of its two CVODES methods and four tolerances that ends within 1e-6 of its best sum of squares.
Building its functions is not timed; building odegraft's is.
"""

import csv
import itertools
import os
import statistics
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import casadi
import numpy as np
from common import best_seconds, output_of
from scipy.optimize import least_squares

Table = dict[str, Any]
Rows = list[dict[str, str]]


def field(entry: Any, key: str, default: Any = None) -> Any:
    """`x = 1` is short for `x = { value = 1 }`."""
    return (entry if isinstance(entry, dict) else {"value": entry}).get(key, default)


def evaluate(formula: Any, model: Table, values: Table) -> Any:
    names = {"exp": casadi.exp, "log": casadi.log, **values}
    for name, definition in model.get("definitions", {}).items():
        names[name] = eval(definition.replace("^", "**"), names)
    return eval(str(formula).replace("^", "**"), names)


def residuals_of(model: Table, rows: Rows, parameters: Table, options: Table) -> list[Any]:
    """One experiment's. Inputs are held from each row to the next."""
    parameters = {k: float(rows[0][k]) if k in rows[0] else v for k, v in parameters.items()}
    groups = {"x": model["states"], "p": parameters, "u": model.get("inputs", {}), "t": ["t"]}
    symbols = {key: casadi.SX.sym(key, len(names)) for key, names in groups.items()}
    values = {name: symbols[key][i] for key in groups for i, name in enumerate(groups[key])}

    def column(formulas: list[Any]) -> Any:
        return casadi.vertcat(*(evaluate(formula, model, values) for formula in formulas))

    x, p = symbols["x"], symbols["p"]
    rates = column([state["rate"] for state in model["states"].values()])
    initial = casadi.Function("x0", [p], [column([s["initial"] for s in model["states"].values()])])
    outputs = column([field(output, "value") for output in model["outputs"].values()])
    times = [float(row["t"]) for row in rows]
    solve = casadi.integrator(
        "solve", "cvodes", {**symbols, "ode": rates}, model.get("t0", 0), times, options
    )
    held = [[float(row[name]) for row in [rows[0], *rows[:-1]]] for name in groups["u"]]
    given = casadi.vertcat(*parameters.values())
    states = solve(x0=initial(given), p=given, u=np.array(held).reshape(-1, len(rows)))["xf"]
    predicted = casadi.Function("y", [x, p], [outputs]).map(len(rows))(states, given)

    residuals = []
    for i, (name, output) in enumerate(model["outputs"].items()):
        y, data = predicted[i, :].T, np.array([float(row[name]) for row in rows])
        difference = casadi.log(y / data) if field(output, "noise") == "log" else y - data
        residuals.append(difference / field(output, "sigma", 1))
    return residuals


def casadi_fit(folder: Path, options: Table) -> Callable[[], float]:
    model = tomllib.loads((folder / "model.toml").read_text())
    free = {name: entry for name, entry in model["parameters"].items() if field(entry, "fit")}
    z = casadi.MX.sym("z", len(free))
    parameters = {name: field(entry, "value") for name, entry in model["parameters"].items()}
    start: list[float] = []
    lower: list[float] = []
    upper: list[float] = []
    for i, (name, entry) in enumerate(free.items()):
        logarithm = entry.get("scale") == "log"
        parameters[name] = casadi.exp(z[i]) if logarithm else z[i]
        for numbers, value in (
            (start, entry["value"]),
            (lower, entry.get("min", -np.inf)),
            (upper, entry.get("max", np.inf)),
        ):
            numbers.append(np.log(value) if logarithm else value)

    rows = csv.DictReader((folder / "data.csv").read_text().splitlines())
    runs = [list(run) for _, run in itertools.groupby(rows, lambda row: row.get("experiment"))]
    r = casadi.vertcat(*(x for run in runs for x in residuals_of(model, run, parameters, options)))
    residuals = casadi.Function("r", [z], [r])
    jacobian = casadi.Function("J", [z], [casadi.jacobian(r, z, {"allow_reverse": False})])

    def residuals_at(x: Any) -> Any:
        try:
            return residuals(x).full().ravel()
        except RuntimeError:  # The optimiser then takes a shorter step.
            return np.full(r.numel(), np.inf)

    def fit() -> float:
        # The trust-region method cannot leave a start that is on every bound; the dogleg can.
        method = "dogbox" if start == lower else "trf"
        result = least_squares(
            residuals_at,
            start,
            lambda x: jacobian(x).full(),
            (lower, upper),
            method,
            x_scale="jac",
        )
        return float(2 * result.cost)

    return fit


def best_casadi(folder: Path) -> tuple[float, float]:
    """Its seconds and its sum of squares."""
    results = []
    for rtol, method in itertools.product((1e-6, 1e-7, 1e-8, 1e-10), ("bdf", "adams")):
        if method == "adams" and folder.name == "boehm":  # Which is stiff.
            continue
        options = {
            "reltol": rtol,
            "abstol": rtol / 100,
            "linear_multistep_method": method,
            "show_eval_warnings": False,
            "disable_internal_warnings": True,
            "nonlinear_solver_iteration": "newton" if method == "bdf" else "functional",
        }
        fit = casadi_fit(folder, options)
        try:
            results.append((best_seconds(fit, runs=2), fit(), rtol))
        except RuntimeError:
            continue
    exact = min(rss for _, rss, rtol in results if rtol == results[-1][2])
    return min((seconds, rss) for seconds, rss, _ in results if abs(rss / exact - 1) < 1e-6)


def main() -> None:
    ratios = []
    print(f"{'':<14}{'odegraft':>10}{'profiled':>10}{'CasADi':>10}{'ratio':>8}  RSS, ours and its")
    for folder in sorted(Path(os.environ["ODEGRAFT_CASES"]).iterdir()):
        ours, profiled, rss = map(float, output_of("fits", folder).split())
        theirs, their_rss = best_casadi(folder)
        ratios.append(theirs / ours)
        times = "".join(f"{1e3 * seconds:7.1f} ms" for seconds in (ours, profiled, theirs))
        print(f"{folder.name:<14}{times}{ratios[-1]:8.1f}  {rss:.8g}, {their_rss:.8g}", flush=True)
    print(f"Geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
