import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from odegraft import InputError, Model, NumericalError

GROWTH = Model.from_function(lambda x, k: k * x**2, {"x": 1}, {"k": -1})


@pytest.mark.parametrize("count", [0, 1, 5, 1000])
def test_a_batch_varies_states_parameters_and_inputs(lag, count):
    x, k, slope = np.random.default_rng(0).uniform(0.5, 2, (3, count, 1))
    t = np.array([0.5, 1.0])
    answer = lag.solver().solve(t, x=x[:, 0], k=k[:, 0], u=([0, 1], slope * [0, 1]))
    exact = (x + slope / k**2) * np.exp(-k * t) + slope * (t / k - 1 / k**2)
    assert answer.shape == (count, 2, 1)
    np.testing.assert_allclose(answer[..., 0], exact, rtol=1e-6)


def test_results_depend_on_neither_threads_nor_earlier_calls(lag):
    k = np.linspace(1, 2, 700)
    solver = lag.solver(threads=2)
    solver.solve(1, gain=k, x=3, u=k)
    assert np.array_equal(solver.solve(1, k=k, u=1), lag.solver(threads=1).solve(1, k=k, u=1))


def test_a_failure_raises_and_keeps_the_rest():
    with pytest.raises(NumericalError, match=r"1 of 2 failed\. Number 1: .*blows up") as caught:
        GROWTH.solver().solve([0.5, 2], k=[-1, 1])
    np.testing.assert_allclose(caught.value.result[..., 0], [[2 / 3, 1 / 3], [2, np.nan]], 1e-6)


def test_sensitivities_follow_the_order_of_their_names():
    model = Model.from_function(
        lambda x, k, u: {"x": u - k * x, "flux": k * x}, {"x": 2}, {"k": 3}, ["u"]
    )
    t = np.array([0.5, 1.0])
    path, jacobian = model.solver().sensitivities(t, ["u", "k", "x"], u=([0, 1], [0, 0]))
    decay = np.exp(-3 * t)
    step, ramp = (1 - decay) / 3, t / 3 - (1 - decay) / 9
    exact = np.column_stack([step - ramp, ramp, -2 * t * decay, decay])
    np.testing.assert_allclose(path, np.outer(2 * decay, [1, 3]), atol=1e-6)
    np.testing.assert_allclose(jacobian[:, 0], exact, atol=1e-6)
    exact_flux = 3 * exact + np.outer(2 * decay, [0, 0, 1, 0])
    np.testing.assert_allclose(jacobian[:, 1], exact_flux, atol=1e-5)


@pytest.mark.parametrize("count", [0, 1, 600])
def test_a_batch_has_a_jacobian_for_each_case(lag, count):
    k = np.linspace(1, 2, count)
    _, jacobian = lag.solver().sensitivities(1, "gain", k=k, u=1)
    assert jacobian.shape == (count, 1, 1, 1)
    np.testing.assert_allclose(jacobian.ravel(), (1 - np.exp(-k)) / k, atol=1e-6)


def test_a_failure_keeps_the_sensitivities_that_were_reached():
    with pytest.raises(NumericalError) as caught:
        GROWTH.solver().sensitivities([0.5, 2], "x", k=1)
    np.testing.assert_allclose(caught.value.result[1].ravel(), [4, np.nan], 1e-5)


@pytest.mark.parametrize("order", "CF")
def test_advance_works_in_place_on_any_view(order):
    model = Model.from_function(lambda x, v, k, u: (u, k), {"x": 0, "v": 0}, {"k": 1}, ["u"])
    field = np.zeros((100, 3), order=order)
    model.solver().advance(field[::2, :2], 0, 2, k=np.arange(50), u=3)
    expected = np.zeros((100, 3))
    expected[::2, 0], expected[::2, 1] = 6, 2 * np.arange(50)
    np.testing.assert_allclose(field, expected)


def test_a_point_that_fails_keeps_its_state():
    states = np.array([0.1, 5.0])
    with pytest.raises(NumericalError) as caught:
        GROWTH.solver().advance(states, 0, 1, k=1)
    assert caught.value.result.tolist() == [False, True]
    assert states == pytest.approx([1 / 9, 5])


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda s: s.solve(1), "has the input 'u'"),
        (lambda s: s.solve(1, u=1, gian=2), "'gain'"),
        (lambda s: s.solve(1, u=[1, 2, 3], k=[1, 2]), "'k' has values for 2"),
        (lambda s: s.solve(1, u=np.ones((2, 2))), "shape"),
        (lambda s: s.solve(1, u=1, k=([0, 1], [1, 2])), "Only an input"),
        (lambda s: s.solve(2, u=([0, 1], [1, 2])), "ends at"),
        (lambda s: s.sensitivities(1, "gian", u=1), "'gain'"),
        (lambda s: s.sensitivities(1, ["k", "k"], u=1), "repeated"),
        (lambda s: s.advance(np.zeros(3, np.float32), 0, 1, u=1), "float64"),
        (lambda s: s.advance([0.0], 0, 1, u=1), "in place"),
        (lambda s: s.advance(np.zeros((3, 2)), 0, 1, u=1), r"\(points, 1\)"),
        (lambda s: s.advance(np.zeros(3)[::-1], 0, 1, u=1), "reversed"),
        (lambda s: s.advance(np.zeros(3), 0, 1, u=1, x=1), "neither"),
    ],
)
def test_misuse_names_its_cause(lag, misuse, cause):
    with pytest.raises(InputError, match=cause):
        misuse(lag.solver())


def test_a_surrogate_is_guarded_and_belongs_to_its_model(lag, surrogate):
    solver = lag.solver(surrogate=surrogate)
    answer = solver.solve(1, k=[1, 30], u=1)
    assert answer[:, 0, 0] == pytest.approx([1 - np.exp(-1), 1 / 30], rel=2e-3)
    assert solver.work.fallbacks == 1
    with pytest.raises(InputError, match="trained"):
        GROWTH.solver(surrogate=surrogate)


def test_python_runs_while_a_solve_does(lag):
    solver = lag.solver("cvode", threads=1)
    started, turns = threading.Event(), 0

    def work():
        started.set()
        solver.solve(100, k=np.linspace(1, 2, 3000), u=1)

    with ThreadPoolExecutor() as pool:
        future = pool.submit(work)
        started.wait()
        while not future.done():
            turns += 1
            threading.Event().wait(1e-4)
    assert turns > 20


def many(_=None):
    return GROWTH.solver().solve(1, x=np.ones(1000)).sum()


def test_a_forked_child_can_use_threads_too():
    expected = many()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(many).get(timeout=60) == expected
