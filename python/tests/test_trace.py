import math
import pickle

import numpy as np
import pytest
import scipy.special

from odegraft import InputError, Model, TraceError

FUNCTIONS = [
    lambda a, b: a - (b - 1) - -a / (b * 2) / 3,
    lambda a, b: -(a**2) + (-2) ** 3 * b + (a**b) ** 2 + 2**-a + -(a + b) * -b,
    lambda a, b: np.float64(2) * a + np.sin(a) * np.arctan2(a, b) + abs(-b) + a % 0.3 + b // 0.4,
    lambda a, b: np.where((a < b) & ~(a > 1), a, b) + np.where((a > b) | (a == b), 10, 20),
    lambda a, b: (a < b) * 2 + ((a < b) < 0.5) + np.heaviside(a - b, 0.5),
    lambda a, b: np.clip(a, 0.8, np.inf) + np.maximum(a, b) + np.minimum(-np.inf, a) ** -1,
    lambda a, b: np.sum(np.exp(np.array([a, b])) * [1, 2]) + np.linalg.norm([a, b]),
    lambda a, b: (np.array([[1, 2], [3, 4]]) @ np.hstack([a, b]) * a)[1],
    lambda a, b: scipy.special.erf(a) + scipy.special.expit(b) + np.polyval([1, 2, 3], a),
    lambda a, b: scipy.special.expit(-100 * a) * np.exp(70),
    lambda a, b: sum(a * i for i in range(500)),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_traced_function_has_the_value_of_the_plain_one(function):
    model = Model.from_function(
        lambda a, b: {"x": 0, "y": function(a, b)}, {"x": 0}, {"a": 0.7, "b": 1.3}
    )
    expected = function(np.float64(0.7), np.float64(1.3))
    assert model.solver().solve(0)[0, 1] == pytest.approx(expected, rel=1e-13)


def test_shared_parts_are_written_once():
    def doubling(x):
        for _ in range(100):
            x = x + x
        return -x / 2.0**100

    model = Model.from_function(doubling, {"x": 1})
    assert len(model.text) < 5000
    assert model.solver().solve(1)[0, 0] == pytest.approx(math.exp(-1))


def test_vectors_time_and_defaults_are_matched_by_name():
    def rates(t, y, A, scale=2.0):
        return {"y": A @ y, "clock": scale * t}

    model = Model.from_function(
        rates, {"y": np.array([0.0, 2.0]), "clock": 0}, {"A": [[0, 1], [-4, 0]]}
    )
    assert model.states == ["y_0", "y_1", "clock"]
    copy = pickle.loads(pickle.dumps(model))
    assert copy.solver().solve(1)[0] == pytest.approx([math.sin(2), 2 * math.cos(2), 1], abs=1e-6)


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda x: 1 if x > 0 else 0, r"np\.where\(x > 0, a, b\)"),
        (lambda x: max(x, 0), "np.maximum"),
        (lambda x: math.sin(x), "np.sin"),
        (lambda x: np.zeros(1).__setitem__(0, x), "in a list"),
        (lambda x: scipy.special.gamma(x), "`gamma` has no formula"),
        (lambda x: np.nan_to_num(x), "Avoid the NaN"),
        (lambda x: 1j * x, "real numbers"),
        (lambda x, k: x, "takes 'k'"),
        (lambda x: (x, x), "2 rates"),
        (lambda x: {"y": x}, "no rate for"),
    ],
)
def test_what_cannot_be_traced_gets_its_remedy(function, remedy):
    with pytest.raises(TraceError, match=remedy):
        Model.from_function(function, {"x": 1})


def test_a_misspelt_table_is_refused():
    with pytest.raises(InputError, match="surrogate"):
        Model.from_function(lambda x: x, {"x": 1}, surogate={"window": 1})
