import json
import tomllib

import numpy as np
import onnxruntime
import pytest
import safetensors

from odegraft import Model

DRIVEN = """
states.x = { initial = 0, rate = "sin(t) - k*x" }
parameters = { unused = 1, k = 1 }
surrogate = { window = 2, ranges = { x = [-1, 1], k = [0.5, 2], t = [0, 6] } }
"""


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("forced_pendulum", {}),
        ("forced_pendulum", {"trunk": "learned"}),
        ("affine", {}),
        ("robertson", {}),
        ("driven", {}),
    ],
)
def test_onnx_runtime_reproduces_the_bare_surrogate(examples, name, options):
    model = Model(DRIVEN) if name == "driven" else Model.load(examples / f"models/{name}.toml")
    surrogate = model.train(seconds=0.5, **options).surrogate
    surrogate.export("net.onnx")
    session = onnxruntime.InferenceSession("net.onnx")

    domain = tomllib.loads(model.text)["surrogate"]
    random, cases, t0 = np.random.default_rng(0), 20, 1.5 * (name == "driven")
    times = np.linspace(0, domain["window"], 9)
    values = {x: np.zeros(cases) for x in model.states}
    values |= {x: np.full(cases, value) for x, value in model.parameters.items()}
    values |= {
        x: random.uniform(*r, cases) for x, r in domain.get("ranges", {}).items() if x != "t"
    }
    feed = {
        "times": times,
        "t0": np.full((cases, 1), t0),
        "initial": np.transpose([values[x] for x in model.states]),
        "parameters": np.transpose([values[x] for x in model.parameters]),
    }
    for x, process in domain.get("inputs", {}).items():
        knots = np.linspace(0, domain["window"], process["sensors"])
        feed[f"input.{x}"] = np.sin(3 * knots + random.uniform(0, 6, (cases, 1)))
        values[x] = knots, feed[f"input.{x}"]

    ours = model.solver(surrogate=surrogate, guard=False).solve(t0 + times, t0=t0, **values)
    (theirs,) = session.run(None, {x.name: np.float32(feed[x.name]) for x in session.get_inputs()})
    assert (abs(theirs - ours) / abs(ours).max(axis=(0, 1))).max() < 1e-5


def test_safetensors_opens_the_native_file(surrogate):
    surrogate.save("net.safetensors")
    with safetensors.safe_open("net.safetensors", "numpy") as file:
        assert file.get_tensor("basis").shape == (1, 1)
        assert json.loads(file.metadata()["description"])["domain"]["window"] == 1
