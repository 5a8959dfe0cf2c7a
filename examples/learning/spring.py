"""Learn a spring's force, -x + 0.1 sin x, from four measurements of it or from 50 positions.

Run it with: python spring.py
"""

import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import odegraft

Data = dict[str, ArrayLike]

TEXT = Path(__file__).with_name("spring.toml").read_text()
MODELS = {
    "With the prior": odegraft.Model(TEXT),
    "With a weight of 0.1": odegraft.Model(TEXT + "weight = 0.1"),
    "Without it": odegraft.Model(TEXT.replace('prior = "-x"', "")),
}
TRUTH = odegraft.Model.from_function(
    lambda x, v: {"x": v, "v": -x + 0.1 * np.sin(x), "force": -x + 0.1 * np.sin(x)},
    states={"x": 0, "v": 1},
).solver(rtol=1e-11)


def four_forces(seed: int, noise: float = 0.005) -> Data:
    x, _, force = TRUTH.solve([0, 3.3, 6.6, 9.9]).T
    return {"x": x, "force": np.random.default_rng(seed).normal(force, noise)}


def positions(seed: int) -> Data:
    t = np.linspace(0, 10, 50)
    return {"t": t, "x": np.random.default_rng(seed).normal(TRUTH.solve(t)[:, 0], 0.01)}


def learned(model: odegraft.Model, data: Data) -> pd.DataFrame:
    return model.fit(data).model.tabulate().table


def median_error(model: odegraft.Model, make: Callable[[int], Data], seeds: int) -> float:
    tables = (learned(model, make(seed)) for seed in range(seeds))
    errors = [np.sqrt(np.mean((y.force + y.x - 0.1 * np.sin(y.x)) ** 2)) for y in tables]
    return float(np.median(errors))


warnings.simplefilter("ignore", odegraft.ResultWarning)  # The spring swings a little beyond x = 1.
print(f"{'RMS error of the force':<24}{'4 forces':>12}{'no noise':>12}{'50 positions':>14}")
for name, model in MODELS.items():
    noisy = median_error(model, four_forces, 20)
    clean = median_error(model, lambda seed: four_forces(seed, 0), 1)
    print(f"{name:<24}{noisy:12.4f}{clean:12.4f}{median_error(model, positions, 20):14.4f}")

figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
for axes, make in zip(panels, (four_forces, positions), strict=True):
    y = learned(MODELS["With the prior"], make(0))
    axes.fill_between(y.x, y.force_lower + y.x, y.force_upper + y.x, alpha=0.25, label="95% band")
    axes.plot(y.x, y.force + y.x, label="Learned")
    axes.plot(y.x, 0.1 * np.sin(y.x), "k--", label="True")
    axes.set(
        xlabel="x",
        xticks=[-1, 0, 1],
        title="From 50 positions" if make is positions else "From four forces",
    )
panels[0].set_ylabel("force + x")
panels[1].legend()
plt.show()
