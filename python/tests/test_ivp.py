import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from odegraft import ivp

METHODS = [getattr(ivp, name) for name in ivp.__all__]


def traceable(t, y, w):
    return [y[1], -(w**2) * y[0]]


def opaque(t, y, w):
    return np.array([y[1], -(w**2) * y[0]], dtype=float)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("function", [traceable, opaque])
@pytest.mark.parametrize("end", [10, -10])
def test_steps_dense_output_and_events_are_exact(method, function, end):
    found = solve_ivp(
        function, (0, end), [1, 0], method, dense_output=True, events=lambda t, y, w: y[0],
        args=(2,), rtol=1e-9,
    )  # fmt: skip
    t = np.linspace(0, end, 101)
    assert found.t[-1] == end
    np.testing.assert_allclose(found.y[0], np.cos(2 * found.t), atol=1e-6)
    np.testing.assert_allclose(found.sol(t)[0], np.cos(2 * t), atol=1e-6)
    np.testing.assert_allclose(abs(found.t_events[0]), (np.arange(6) + 0.5) * np.pi / 2, 1e-6)
    assert (found.nfev < 20) == (function is traceable)


def test_a_long_solve_goes_on_past_each_stretch():
    found = solve_ivp(traceable, (0, 2000), [1, 0], ivp.Auto, [2000], args=(1,), rtol=1e-10)
    assert found.y[0, 0] == pytest.approx(math.cos(2000), abs=1e-6)


def test_a_jump_in_time_is_found():
    found = solve_ivp(lambda t, y: np.where(t < 1, 1, -2), (0, 3), [0], ivp.CVODE, [1, 2, 3])
    assert found.y[0] == pytest.approx([1, -1, -3])


def test_an_error_is_raised_only_if_the_solve_gets_there():
    def draining(t, y):
        return -1 + 0 * math.sqrt(y[0])

    def nearly_empty(t, y):
        return y[0] - 0.1

    nearly_empty.terminal = True
    found = solve_ivp(draining, (0, math.inf), [5], ivp.Auto, events=nearly_empty)
    assert found.t[-1] == pytest.approx(4.9)
    with pytest.raises(ValueError, match="domain"):
        solve_ivp(draining, (0, 10), [5], ivp.Auto)


def test_a_blow_up_is_a_failure():
    found = solve_ivp(lambda t, y: y**2, (0, 2), [1], ivp.Auto)
    assert not found.success
    assert "blows up" in found.message
    assert found.t[-1] == pytest.approx(1, abs=1e-5)


def forgiving(t, y):
    try:
        return -math.sqrt(y[0])
    except Exception:
        return 0


@pytest.mark.parametrize(
    "function",
    [
        forgiving,
        lambda t, y: -y if np.isscalar(t) else 0 * y,
        lambda t, y: 1.0 * ((y[0] > 0) + (y[0] > -1)),
        lambda t, y: np.nan_to_num(np.array([-math.inf * y[0] * 0])) - y,
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_function_that_tracing_would_change_is_called_back(function):
    ours, theirs = (solve_ivp(function, (0, 1), [1], x, rtol=1e-9) for x in (ivp.Auto, "RK45"))
    assert ours.y[0, -1] == pytest.approx(theirs.y[0, -1], abs=1e-5)
