"""What the benchmark scripts share."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

CORES = len(os.sched_getaffinity(0))
ROOT = Path(__file__).resolve().parents[3]
PROGRAMS = ROOT / "build" / "bin"
MODELS = ROOT / "examples" / "models"
PENDULUM = MODELS / "forced_pendulum.toml"


def output_of(program: str, *arguments: object) -> str:
    command = [str(PROGRAMS / program), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def odegraft(*arguments: object) -> Any:
    return json.loads(output_of("odegraft", *arguments, "--json"))


def best_seconds(work: Callable[[], object], runs: int = 200) -> float:
    """The shortest of the runs that fit in a second, after one that compiles and warms up."""
    work()
    times: list[float] = []
    while len(times) < runs and sum(times) < 1:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
