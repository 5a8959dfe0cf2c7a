import json
import pickle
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


def test_dates_and_durations_count_in_seconds(lag):
    days = pd.DataFrame({"u": 1}, pd.date_range("2026-01-01", periods=2, name="when"))
    assert lag.solve(input=days)["t"].tolist() == [0, 86400]
    assert lag.solve(days.index - days.index[0], set={"u": 1})["t"].tolist() == [0, 86400]
    with pytest.raises(InputError, match="dates"):
        lag.solver().solve(days.index, u=1)


def test_years_need_a_start(lag, record):
    with pytest.raises(InputError, match="Add t0 = 2000"):
        lag.fit(record.assign(t=record["t"] + 2000).drop(columns="u"), set={"u": 1})


def test_an_experiment_keeps_its_number_and_a_stranger_is_named(lag, record):
    runs = pd.concat([record.assign(experiment=1), record.assign(experiment=2)])
    model = lag.fit(runs, each="k").model
    assert model.solve(input=runs.astype(float)).table["experiment"].unique().tolist() == [1, 2]
    with pytest.warns(ResultWarning, match="no experiment called 3"):
        model.solve(input=record.assign(experiment=3))


def test_a_header_that_is_not_utf8_can_be_printed(lag, record):
    record.rename(columns={"x": "x (µg)"}).to_csv("old.csv", index=False, encoding="cp1252")
    assert "g) as x" in repr(lag.fit("old.csv"))


@pytest.mark.filterwarnings("ignore::odegraft.ResultWarning")
def test_intervals_cover_when_the_data_are_counts():
    model = Model.from_function(
        lambda S, sick, beta, gamma: (-beta * S * sick / 1e3, (beta * S / 1e3 - gamma) * sick),
        {"S": 995, "sick": 5},
        {"beta": 0.5, "gamma": 0.2},
    )
    t = np.arange(80.0)
    counts = np.random.default_rng(0).poisson(model.solver().solve(t)[:, 1], (200, t.size))
    fits = [model.fit({"t": t, "sick": x}, fit=["beta", "gamma"], starts=1) for x in counts]
    for name, truth in model.parameters.items():
        ends = [fit.details["parameters"][name] for fit in fits]
        assert 0.9 < np.mean([x["lower"] < truth < x["upper"] for x in ends]) < 0.99


def test_solve_gives_a_frame_with_experiments_and_bands(lag, record):
    runs = {"experiment": ["a", "a", "=b", "=b"], "t": [0, 1, 0, 1], "u": [1, 1, 2, 2]}
    solution = lag.solve(input=runs, set={"gain": 2})
    assert solution.table["experiment"].tolist() == runs["experiment"]
    assert solution["x"] == pytest.approx(np.array([0, 2, 0, 4]) * (1 - np.exp(-1)))
    band = lag.fit(record).model.solve(np.linspace(1, 2, 3), set={"u": 1}, band="curve")
    assert all(band["x_lower"] < band["x"])


def test_long_whole_numbers_name_separate_experiments(lag):
    runs = {"experiment": [2**53, 2**53 + 1], "t": [1, 1], "gain": [1, 2]}
    assert lag.solve(input=runs, set={"u": 1}).table["experiment"].nunique() == 2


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


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.filterwarnings("ignore::odegraft.ResultWarning")
def test_a_pickled_fit_or_inversion_is_whole(lag, record):
    fit = lag.fit(record)
    found = fit.model.invert(record, "u", sweep=True)
    for result in (fit, found):
        copy = pickled(pickled(result))
        assert (repr(copy), copy.details) == (repr(result), result.details)
        result.report("ours.html")
        copy.report("copy.html")
        assert Path("copy.html").read_bytes() == Path("ours.html").read_bytes()
    assert pickled(fit).model.parameters["k"] == fit["k"]
    assert pickled(found).sweep.equals(found.sweep)


@pytest.mark.filterwarnings("ignore::odegraft.ResultWarning")
def test_a_pickled_training_keeps_its_network(lag):
    training = lag.train(seconds=0.1, progress=False)
    ours, theirs = (lag.solver(surrogate=x, guard=False) for x in (training, pickled(training)))
    assert np.array_equal(ours.solve(1, u=1), theirs.solve(1, u=1))


def test_a_pickled_failure_keeps_what_was_reached():
    with pytest.raises(NumericalError) as caught:
        Model.from_function(lambda x: x**2, {"x": 1}).solve([0.5, 2])
    assert pickled(caught.value).result["x"] == pytest.approx([2])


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


@pytest.mark.parametrize(
    "work", ["solver().solve(1e4, x=numpy.ones(10**6))", "solve(numpy.linspace(0, 1e9, 10**6))"]
)
def test_ctrl_c_ends_a_batch_or_one_long_solve(work):
    script = """
import os, signal, threading, numpy, odegraft
model = odegraft.Model.from_function(lambda x, v: (v, -x), {"x": 1, "v": 0})
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
model."""
    script += work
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


def test_the_command_exports_what_python_does(lag, surrogate):
    lag.save("lag.toml")
    surrogate.save("net.safetensors")
    surrogate.export("ours.onnx")
    words = ["export", "lag.toml", "--surrogate", "net.safetensors", "-o", "its.onnx"]
    assert b"guard" in subprocess.run([PROGRAM, *words], check=True, capture_output=True).stderr
    assert Path("its.onnx").read_bytes() == Path("ours.onnx").read_bytes()
