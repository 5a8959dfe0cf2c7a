"""Each feature through each interface that has it, beside the fastest peer at equal error.

It prints the table of docs/performance.md. Arguments pick the rows whose names hold one of them.
The command line is timed as a whole process, with its files. A ratio is the peer's time over that
of the same kind of interface: Python's, or else C++'s.
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
import peers
import polars
from calibration import best_casadi
from common import PROGRAMS, best_seconds, output_of
from equations import ENZYME, NEURON, OSCILLATOR, WEATHER, Equation, on_a_line
from fit_peers import (
    fit_seconds,
    learning_seconds,
    profile_seconds,
    sampling_seconds,
    search_seconds,
)
from forced_pendulum import Array
from input_peer import inversion_seconds
from network_peers import pinn_seconds, training_seconds
from race import AtLeast

import odegraft

INTERFACES = ["C++", "C", "Command", "Python"]

# Seconds, by the name of an interface or of a peer.
Times = dict[str, float]


def native(*words: object) -> Any:
    return json.loads(output_of("features", *words))


def process(*words: object) -> float:
    command = [str(x) for x in words]
    return best_seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def command(*words: object) -> float:
    return process(PROGRAMS / "odegraft", *words, "-o", "/dev/null")


def fastest_peers(x: Equation, count: int, times: Array, slopes: bool, error: float) -> Times:
    """Each at the loosest tolerance that keeps every column within `error` of its largest size.

    They get at most 500 of the cases, or 64 if they solve one at a time, and the time is scaled.
    """
    seconds: Times = {}
    for name, starts, way in peers.ways(x, count, times, slopes):
        if slopes:
            exact = peers.by_casadi(x, starts, times, slopes, 1e-12)()
        else:
            exact = x.model().solver("cvode", rtol=1e-12).solve(times, y_0=starts[:, 0].copy())
        exact = exact.reshape(len(starts) * len(times), -1)
        sizes = abs(exact).max(axis=0) + 1e-300
        for work in (way(10 ** (-k / 2)) for k in range(4, 24)):
            if (abs(np.reshape(work(), exact.shape) - exact) / sizes).max() <= error:
                time = best_seconds(work) * count / len(starts)
                seconds[name] = min(seconds.get(name, np.inf), time)
                break
    return seconds


def solves(job: str, x: Equation, count: int = 1, guarded: bool = False) -> Times:
    samples, error = (1, 1e-4) if job == "advance" else (20, 1e-6)
    times, starts = np.linspace(0, x.end, samples + 1), x.starts(count)
    model = x.model(surrogate={"window": x.end, "ranges": {"y_0": [0.5, 1.5]}} if guarded else {})
    model.save("model.toml")
    network = ["net.safetensors"] if guarded else []
    if guarded:
        model.train(seconds=3, progress=False).surrogate.save(*network)
    seconds: Times = native(job, "model.toml", error, x.end, samples, count, *network)
    rtol, reached = seconds.pop("rtol"), seconds.pop("error")
    solver = model.solver(surrogate=network[0]) if guarded else model.solver(rtol=rtol)
    if job == "advance":
        seconds["Python"] = best_seconds(lambda: solver.advance(starts.copy(), 0, x.end))
    elif job == "solve":
        seconds["Python"] = best_seconds(partial(solver.solve, times, y_0=starts[:, 0].copy()))
    else:
        names = [f"p_{i}" for i in range(len(x.parameters))]
        seconds["Python"] = best_seconds(partial(solver.sensitivities, times, names))
    if job == "solve" and count == 1:
        grid = f"0:{times[1]}:{x.end}"
        seconds["Command"] = command("solve", "model.toml", "--times", grid, "--rtol", rtol)
    error = reached if guarded else error
    return seconds | fastest_peers(x, count, times, job == "sensitivities", error)


def inference(count: int) -> Times:
    """One network, bare, in both runtimes."""
    ranges = {"y_0": [-2, 2], "y_1": [-1, 1], "p_2": [2, 4]}
    model = NEURON.model(surrogate={"window": 1, "ranges": ranges})
    surrogate = model.train(width=64, seconds=1, progress=False).surrogate
    surrogate.export("net.onnx")
    session = onnxruntime.InferenceSession("net.onnx")
    starts = NEURON.starts(count)
    feed = {"initial": starts, "times": [1], "parameters": np.tile(NEURON.parameters, (count, 1))}
    feed = {name: np.asarray(x, dtype=np.float32) for name, x in feed.items()}
    solver = model.solver(surrogate=surrogate, guard=False)
    return {
        "Python": best_seconds(lambda: solver.advance(starts.copy(), 0, 1)),
        "ONNX Runtime": best_seconds(lambda: session.run(None, feed)),
    }


def through_commands(name: str, model: odegraft.Model, data: Any = None, **options: Any) -> Times:
    model.save("model.toml")
    words: list[object] = [name, "model.toml", *(f"--{k}={x}" for k, x in options.items())]
    if data is not None:
        data.to_csv("data.csv", index=False)
        words.append("data.csv")
    call = partial(getattr(model, name), *([] if data is None else [data]), progress=False)
    return {
        **native(*words, "-o", "/dev/null"),
        "Command": command(*words),
        "Python": best_seconds(partial(call, **options)),
    }


def neuron_records(
    count: int, force: str = "v - v^3/3", more: str = "c = { value = 2.8, fit = true }"
) -> tuple[Any, Any]:
    """A model that starts off the truth, and noisy records that differ in their first value."""
    model = odegraft.Model(f"""
        states.v = {{ initial = "v0", rate = "c*({force} + w)" }}
        states.w = {{ initial = 1, rate = "(a - v - b*w)/c" }}
        outputs.voltage = "v"
        [parameters]
        v0 = -1
        a = {{ value = 0.25, fit = true }}
        b = {{ value = 0.25, fit = true }}
        {more}""")
    t, v0 = np.linspace(0, NEURON.end, 101), NEURON.starts(count)[:, 0]
    v = np.random.default_rng(0).normal(NEURON.model().solver().solve(t, y_0=v0)[..., 0], 0.05)
    columns = {"experiment": np.arange(count)[:, None], "v0": v0[:, None], "t": t, "voltage": v}
    return model, pd.DataFrame({k: np.broadcast_to(x, v.shape).ravel() for k, x in columns.items()})


def fitting(peer: Callable[[Any, Any], float], model: Any, data: Any, **options: Any) -> Times:
    """From one start. The peer is given odegraft's answer, to check its own against."""
    seconds = through_commands("fit", model, data, starts=1, **options)
    return seconds | {"Diffrax": peer(data, model.fit(data, starts=1, progress=False, **options))}


def local_fit(model: Any, data: Any) -> Times:
    seconds = fitting(fit_seconds, model, data, intervals="linear")
    return seconds | {"CasADi": best_casadi(Path())[0]}


def default_fit(model: Any, data: Any) -> Times:
    ours = model.fit(data, progress=False)
    return through_commands("fit", model, data) | {"Diffrax": search_seconds(data, ours)}


def learning(count: int) -> Times:
    """With c unknown too, the voltage alone would not determine the term."""
    term = "c = 3\n[networks.f]\narguments.v = [-2.5, 2.5]\nprior = 'v - v^3/4'"
    return fitting(learning_seconds, *neuron_records(count, "f(v)", term), intervals="linear")


def inversion(samples: int) -> Times:
    model = odegraft.Model.from_function(lambda h, u: u - np.sqrt(h), {"h": 1}, inputs=["u"])
    t = np.arange(samples) / 10
    u = 1 + 0.5 * np.sin(t) * np.cos(t / 7)
    h = np.random.default_rng(0).normal(model.solver().solve(t, u=(t, u))[:, 0], 0.01)
    data = pd.DataFrame({"t": t, "h": h})
    seconds = through_commands("invert", model, data, unknown="u")
    ours = model.invert(data, "u", progress=False)["u"]
    return seconds | {"CasADi": inversion_seconds(t, h, u, ours)}


def training(ranges: dict[str, list[float]]) -> Times:
    model = NEURON.model(surrogate={"window": 0.5, "ranges": ranges})
    seconds = through_commands("train", model, target=1e-4)
    return seconds | {"Optimistix": training_seconds(0.5, ranges, 1e-4)}


def pinn(end: float) -> Times:
    """As in the other solves, Python's solver is made beforehand."""
    model = NEURON.model()
    solve = partial(model.solver("pinn").solve, [end])
    seconds = through_commands("solve", model, times=end, solver="pinn")
    return seconds | {"Python": best_seconds(solve), "Optimistix": pinn_seconds(end, solve())}


def tables(job: str, rows: int) -> Times:
    frame = polars.DataFrame(np.random.default_rng(0).random((rows, 4)), schema=list("tuvw"))
    frame.sort("t").write_csv("table.csv")
    inputs = "inputs = { u = {}, v = {}, w = {} }" if job == "read" else ""
    Path("model.toml").write_text(f"""t0 = 0.5
        {inputs}
        [states]
        a = {{ initial = 0, rate = "1/3" }}
        b = {{ initial = 1, rate = "1/7" }}
        c = {{ initial = 2, rate = "1/9" }}""")
    words = ["0.5", "--input", "table.csv"] if job == "read" else [f"0.5:{np.pi / rows}:3.64"]
    theirs = partial(polars.read_csv, "table.csv") if job == "read" else frame.write_csv
    return {
        **native(job, "table.csv"),
        "Command": command("solve", "model.toml", "--times", *words),
        "Polars": best_seconds(theirs),
    }


def start_up() -> Times:
    python = partial(process, sys.executable, "-c")
    return {
        "Command": process(PROGRAMS / "odegraft", "--version"),
        "Python": python("import odegraft"),
        "CasADi": python("import casadi"),
        "SciPy": python("import scipy.integrate"),
    }


def rows() -> Iterator[tuple[str, Callable[[], Times]]]:
    for x in (NEURON, ENZYME, OSCILLATOR, WEATHER, on_a_line(1000)):
        yield f"Solve, {x.name}", partial(solves, "solve", x)
    for x in (NEURON, ENZYME, OSCILLATOR, WEATHER, on_a_line(100)):
        yield f"Sensitivities, {x.name}", partial(solves, "sensitivities", x)
    for x, count in ((NEURON, 64), (NEURON, 4000), (ENZYME, 64), (ENZYME, 2000)):
        yield f"Batch of {count}, {x.name}", partial(solves, "solve", x, count)
    for x in (OSCILLATOR, WEATHER):
        yield f"Batch of 200, {x.name}", partial(solves, "solve", x, 200)
    for count in (100, 10_000):
        yield f"Advance {count}, {ENZYME.name}", partial(solves, "advance", ENZYME, count)
        yield f"Advance {count}, guarded surrogate", partial(solves, "advance", ENZYME, count, True)
        yield f"Advance {count}, bare network", partial(inference, count)
    yield "Train to 1e-4, one range", partial(training, {"y_0": [-1, 1]})
    yield "Train to 1e-4, three", partial(training, {"y_0": [-1, 1], "y_1": [0, 1], "p_0": [0, 1]})
    for count in (1, 20):
        data, size = neuron_records(count), f"{101 * count} measurements"
        yield f"Local fit, {size}", partial(local_fit, *data)
        yield f"Local fit and profile, {size}", partial(fitting, profile_seconds, *data)
        yield f"Default fit, {size}", partial(default_fit, *data)
        yield f"Sample 200, {size}", partial(fitting, sampling_seconds, *data, samples=200)
    for count in (1, 5):
        yield f"Learn a term, {101 * count} measurements", partial(learning, count)
    for samples in (100, 10_000):
        yield f"Invert, {samples} samples", partial(inversion, samples)
    for end in (1, 100):
        yield f"PINN to t = {end}", partial(pinn, end)
    for job in ("read", "write"):
        for count in (1000, 1_000_000):
            yield f"{job.title()} {count} rows", partial(tables, job, count)
    yield "Start-up", start_up


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, size = next(
        x for x in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)) if seconds >= x[1]
    )
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"


def main() -> None:
    warnings.simplefilter("ignore", odegraft.ResultWarning)
    print(f"| Job | {' | '.join(INTERFACES)} | Fastest peer | Ratio |\n{'|---' * 7}|")
    for name, measure in rows():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        seconds = measure()
        cells = [name, *(duration(seconds.get(x)) for x in INTERFACES), "", ""]
        if theirs := {x: time for x, time in seconds.items() if x not in INTERFACES}:
            peer = min(theirs, key=lambda x: theirs[x])
            ratio = theirs[peer] / (seconds.get("Python") or seconds["C++"])
            over = "> " if isinstance(theirs[peer], AtLeast) else ""
            cells[-2] = f"{peer}, {over}{duration(theirs[peer])}"
            cells[-1] = f"{over}{float(f'{ratio:.2g}'):g}"
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
