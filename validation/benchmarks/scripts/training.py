"""How much sooner odegraft reaches the error that DeepXDE has after 120 s, on the same cores.

Both learn the forced pendulum from its equation alone. DeepXDE is set up for speed: aligned
points, forward-mode derivatives, an exact initial condition, and a decaying learning rate.
"""

import time
from typing import Any

import deepxde as dde
import numpy as np
from common import PENDULUM, PROGRAMS, odegraft
from deepxde.backend import tf
from forced_pendulum import KNOTS, LENGTH_SCALE, draw_inputs, mean_error, solve

SECONDS = 120


def residuals(t: Any, s: Any, u: Any) -> list[Any]:
    # In forward mode each value comes paired with the function that computes it.
    rates = [dde.grad.jacobian(s, t, i=i, j=0)[0][..., 0] for i in (0, 1)]
    angle, speed = s[0][..., 0], s[0][..., 1]
    return [rates[0] - speed, rates[1] + tf.sin(angle) - tf.cast(u, angle.dtype)]


def deepxde_error() -> float:
    dde.config.set_default_autodiff("forward")
    equation = dde.data.PDE(dde.geometry.TimeDomain(0, 1), residuals, [], num_domain=50)
    inputs = dde.data.GRF(length_scale=LENGTH_SCALE, interp="linear")
    data = dde.data.PDEOperatorCartesianProd(
        equation, inputs, KNOTS[:, None], 2000, num_test=10, batch_size=50
    )
    network = dde.nn.DeepONetCartesianProd(
        [KNOTS.size, 64, 64, 128],
        [1, 64, 64, 64],
        "tanh",
        "Glorot normal",
        num_outputs=2,
        multi_output_strategy="split_branch",
    )
    network.apply_output_transform(lambda x, s: s * x[1][None])
    model = dde.Model(data, network)
    model.compile("adam", lr=2e-3, decay=("inverse time", 2000, 1.0))
    model.train(iterations=1, verbose=0)  # Building the graph is not timed.

    tests = draw_inputs(500)
    exact = solve(tests)
    points = (tests.astype(np.float32), KNOTS[:, None].astype(np.float32))
    errors, spent = [], 0.0
    while spent < SECONDS:
        start = time.perf_counter()
        model.train(iterations=500, display_every=10**9, verbose=0)
        spent += time.perf_counter() - start
        errors.append(mean_error(model.predict(points), exact))
    print(f"DeepXDE: {500 * len(errors)} steps in {spent:.0f} s, best mean error {min(errors):.2e}")
    return float(np.min(errors))


def main() -> None:
    target = deepxde_error()
    surrogate = PROGRAMS.parent / "race.safetensors"
    start = time.perf_counter()
    odegraft("train", PENDULUM, "-o", surrogate, "--physics-only", "--target", target / 2)
    seconds = time.perf_counter() - start
    error = odegraft("validate", PENDULUM, "--surrogate", surrogate, "--no-guard")["error"]["mean"]
    print(f"odegraft: mean error {error:.2e} in {seconds:.2f} s, as a whole process")
    if error <= target:
        print(f"Sooner by: {SECONDS / seconds:.0f}")


if __name__ == "__main__":
    main()
