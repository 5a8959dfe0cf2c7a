import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from odegraft import InputError, Model, NumericalError, ResultWarning

PROGRAM = Path(sys.executable).with_name("odegraft")


def test_a_fit_is_the_installed_commands(lag, record):
    lag.save("lag.toml")
    record.to_csv("record.csv", index=False)
    printed = subprocess.check_output([PROGRAM, "fit", "lag.toml", "record.csv", "--json"])
    fit = lag.fit(record)
    assert fit.details == json.loads(printed) == Model.load("lag.toml").fit("record.csv").details
    assert fit.parameters["value"].to_dict() == pytest.approx({"k": 2, "gain": 3}, rel=0.01)
    assert fit.model.parameters["k"] == fit["k"]
    assert repr(fit).startswith("The fit converged.")


def test_frames_are_taken_as_they_come(lag, record):
    expected = lag.fit(record)["k"]
    elapsed = pd.to_timedelta(record["t"].to_numpy(), unit="s")
    values = record.drop(columns="t")
    for data in (
        record.set_index("t"),
        record.sample(frac=1, random_state=0),
        record.to_records(index=False),
        record.to_dict("list"),
        values.set_index(elapsed),
        values.set_index(pd.Timestamp("2026-03-29 00:59:55", tz="Europe/London") + elapsed),
    ):
        assert lag.fit(data)["k"] == pytest.approx(expected, rel=1e-7)
    assert lag.fit(record.rename(columns={"x": "Level"}), column={"x": "Level"})["k"] == expected


def test_solve_gives_a_frame_with_experiments_and_bands(lag, record):
    runs = {"experiment": ["a", "a", "=b", "=b"], "t": [0, 1, 0, 1], "u": [1, 1, 2, 2]}
    solution = lag.solve(input=runs, set={"gain": 2})
    assert solution.table["experiment"].tolist() == runs["experiment"]
    assert solution["x"] == pytest.approx(np.array([0, 2, 0, 4]) * (1 - np.exp(-1)))
    band = lag.fit(record).model.solve(np.linspace(1, 2, 3), set={"u": 1}, band="curve")
    assert all(band["x_lower"] < band["x"])


def test_an_input_is_recovered_within_its_bounds(lag, record):
    found = lag.fit(record).model.invert(record, "u", bounds=(-0.99, None), sweep=True)
    assert found["u"].min() == pytest.approx(-0.99)
    assert np.median(abs(found["u"] - record["u"])) < 0.03
    assert found.sweep["strength"].nunique() > 5
    assert next(x.get_title("left") for x in found.plot().axes) == "Recovered u"


def test_the_posterior_is_a_frame(lag, record):
    fit = lag.fit(record, samples=200)
    assert fit.draws["k"].std() == pytest.approx(fit.parameters.loc["k", "stderr"], rel=0.3)


def test_a_surrogate_is_saved_validated_and_trained_further(lag, surrogate):
    surrogate.save("lag.safetensors")
    assert lag.load_surrogate("lag.safetensors").error == surrogate.error < 1e-3
    assert lag.validate("lag.safetensors", cases=50, guard=False).details["error"]["mean"] < 1e-3
    rejected = lag.solve([1], set={"u": 1, "k": 9}, surrogate=surrogate, rejected=True).rejected
    assert rejected["k"].iloc[0] == 9
    with pytest.warns(ResultWarning, match="too few windows"):
        assert lag.train(rejected, resume=surrogate, seconds=0.1).details["steps"] > 0


def test_a_learned_term_is_called_like_a_function():
    model = Model.from_function(
        lambda x, loss: -loss(x), {"x": 1}, networks={"loss": {"arguments": {"x": [0, 1]}}}
    )
    t = np.linspace(0, 5, 60)
    x = 1 / (1 + t) + np.random.default_rng(0).normal(0, 1e-3, t.size)
    assert model.fit({"t": t, "x": x}).model.tabulate(points=3)["loss"][1] == pytest.approx(
        0.25, abs=0.01
    )


def test_failures_raise_and_doubts_warn(lag, record):
    with pytest.raises(NumericalError, match="blows up") as caught:
        Model.from_function(lambda x: x**2, {"x": 1}).solve([0.5, 2])
    assert caught.value.result["x"] == pytest.approx([2])
    with pytest.warns(ResultWarning, match="do not determine"):
        Model(lag.text.replace("gain*u", "gain*k*u - x").replace("k*x", "x")).fit(record)
    with pytest.raises(InputError, match="--strats"):
        lag.fit(record, strats=2)
    with pytest.raises(TypeError, match="output"):
        lag.fit(record, output="fitted.toml")


def test_ctrl_c_ends_training_and_keeps_the_network(examples):
    script = f"""
import odegraft
try:
    odegraft.Model.load("{examples}/models/forced_pendulum.toml").train(seconds=600, target=1e-12)
except KeyboardInterrupt as stop:
    print(stop.result.surrogate.error)
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdout=pipe, stderr=pipe) as child:
        assert child.stderr.read(7) == b"\rtrain:"  # The progress bar.
        child.send_signal(signal.SIGINT)
        assert float(child.communicate(timeout=60)[0]) < 0.1


def test_ctrl_c_ends_a_batch():
    script = """
import os, signal, threading, numpy, odegraft
model = odegraft.Model.from_function(lambda x, v: (v, -x), {"x": 1, "v": 0})
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
model.solver().solve(1e4, x=numpy.ones(10**6))
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert ended.stderr.endswith(b"KeyboardInterrupt\n")


def test_the_quickstart_recovers_the_power(examples):
    printed = subprocess.check_output(
        [sys.executable, examples / "python/quickstart.py"], text=True
    )
    assert float(printed.split("RMS error is ")[1].split(".\n")[0]) < 2


@pytest.mark.parametrize(
    ("script", "line", "most"),
    [("spring", r"With the prior +(\S+)", 0.058), ("pinn", r"lotka_volterra: error (\S+),", 1e-4)],
)
def test_the_learning_examples_reach_their_errors(examples, script, line, most):
    printed = subprocess.check_output(
        [sys.executable, examples / f"learning/{script}.py"], text=True
    )
    assert float(re.search(line, printed)[1]) < most
