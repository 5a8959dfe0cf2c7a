"""Solve u' = cos(2 pi t), and Lotka-Volterra over three periods, with a network alone.

Run it with: python pinn.py
"""

import timeit
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import odegraft

figure, panels = plt.subplots(2, 2, figsize=(9, 4.5), sharex="col", layout="constrained")
for (above, below), (name, end) in zip(
    panels.T, {"cosine": 1, "lotka_volterra": 10}.items(), strict=True
):
    model = odegraft.Model.load(Path(__file__).with_name(f"{name}.toml"))
    t = np.linspace(0, end, 501)
    network = model.solver("pinn", guard=False)
    path = network.solve(t)
    error = abs(path - model.solver(rtol=1e-13).solve(t))
    own, classical = (
        min(timeit.repeat(partial(x.solve, t), number=1))
        for x in (network, model.solver(rtol=1e-10))
    )
    print(f"{name}: error {error.max():.1e}, {own * 1e3:.2f} ms; auto {classical * 1e3:.3f} ms")
    above.plot(t, path, label=model.states)
    above.set_title(name)
    above.legend(loc="upper right", framealpha=1)
    below.semilogy(t[1:], error[1:], linewidth=0.8)
    below.set(xlabel="t", ylabel="error")
plt.show()
