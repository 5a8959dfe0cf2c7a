"""The branch 16 -> 64 -> 64 -> 64 -> 48 with its linear path, on all cores: odegraft and JAX."""

import re
from typing import Any

import jax
import numpy as np
from common import best_seconds, output_of


def jax_nanoseconds(batch: int) -> float:
    random = np.random.default_rng(0)

    def draw(*shape: int) -> Any:
        return jax.numpy.asarray(random.normal(size=shape) / 8, dtype=np.float32)

    hidden = [(draw(inputs, 64), draw(64)) for inputs in (16, 64, 64)]
    last, direct, bias = draw(64, 48), draw(16, 48), draw(48)

    @jax.jit
    def network(x: Any) -> Any:
        h = x
        for weights, offsets in hidden:
            h = jax.numpy.tanh(h @ weights + offsets)
        return h @ last + x @ direct + bias

    x = draw(batch, 16)
    return best_seconds(lambda: network(x).block_until_ready(), runs=100) / batch * 1e9


def main() -> None:
    report = output_of("speed", "--benchmark_filter=inference/fused")
    ours = float(re.findall(r"fused, all threads +([\d.]+) ns", report)[0])
    theirs, batch = min((jax_nanoseconds(batch), batch) for batch in (1024, 4096, 16384, 65536))
    print(f"Inference, 3x64: {ours:.0f} ns a case; JAX {theirs:.0f} ns, in batches of {batch}")
    print(f"Against JAX: {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
