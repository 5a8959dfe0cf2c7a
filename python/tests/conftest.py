from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import odegraft

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def in_a_clean_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def lag():
    return odegraft.Model.from_function(
        lambda x, u, k, gain: gain * u - k * x,
        states={"x": 0},
        parameters={"k": {"value": 1, "fit": True}, "gain": {"value": 1, "fit": True}},
        inputs=["u"],
        surrogate={
            "window": 1,
            "ranges": {"x": [-1, 1], "k": [0.5, 2]},
            "inputs": {"u": {"mean": 0, "std": 1, "length_scale": 0.5, "sensors": 11}},
        },
    )


@pytest.fixture(scope="session")
def record():
    """The lag's response to sin(t) with k = 2 and gain = 3, and noise of 0.01."""
    t = np.linspace(0, 10, 201)
    x = 3 * (2 * np.sin(t) - np.cos(t) + np.exp(-2 * t)) / 5
    noise = np.random.default_rng(1).normal(0, 0.01, t.size)
    return pd.DataFrame({"t": t, "u": np.sin(t), "x": x + noise})


@pytest.fixture(scope="session")
def surrogate(lag):
    return lag.train(seconds=5, target=1e-4, progress=False).surrogate
