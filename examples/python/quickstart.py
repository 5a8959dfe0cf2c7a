"""Calibrate a heater, T' = (gain*power - (T - 20))/lag, and then recover its power from T alone.

Run it with: python quickstart.py
"""

import matplotlib.pyplot as plt
import numpy as np

import odegraft


def heater(T: float, power: float, gain: float, lag: float) -> float:
    return (gain * power - (T - 20)) / lag


model = odegraft.Model.from_function(
    heater,
    states={"T": 20},
    parameters={"gain": 1, "lag": 10},
    inputs=["power"],
    surrogate={"window": 20, "ranges": {"T": [20, 80]},
               "inputs": {"power": {"mean": 50, "std": 20, "length_scale": 10, "sensors": 21}}},
)  # fmt: skip

# Two noisy records stand in for measurements.
t = np.arange(301.0)
truth = model.solver()
noise = np.random.default_rng(0).normal(0, 0.1, (2, t.size))
steps, waves = 80.0 * (t % 200 < 100), 50 + 30 * np.sin(t / 20)
first, second = truth.solve(t, gain=0.6, lag=40, power=(t, [steps, waves]))[..., 0] + noise

fit = model.fit({"t": t, "power": steps, "T": first}, fit=["gain", "lag"])
print(fit.parameters)

found = fit.model.invert({"t": t, "T": second}, "power")
print(f"The power's RMS error is {np.sqrt(np.mean((found['power'] - waves) ** 2)):.2f}.")

surrogate = fit.model.train().surrogate
print(fit.model.validate(surrogate).verdict)

found.plot()
plt.show()
