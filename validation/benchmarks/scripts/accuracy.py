"""Trains each benchmark problem with default options, and measures it on unseen cases, guard off.

Arguments, if any, pick the rows whose names contain them.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from common import MODELS, PROGRAMS, odegraft

PHYSICS = ("--physics-only",)
TEXTBOOK = ("--trunk", "learned", "--width", "50", "--optimizer", "adam")


@dataclass(frozen=True)
class Check:
    """A way to judge a surrogate: over `windows`, and on other ranges if given."""

    label: str = ""
    windows: int = 1
    ranges: str | None = None
    worst_state: bool = False


@dataclass(frozen=True)
class Problem:
    model: str
    seconds: float
    options: tuple[str, ...] = ()
    checks: tuple[Check, ...] = (Check(),)


PROBLEMS = {
    "antiderivative": Problem("antiderivative", 5, PHYSICS),
    "forced pendulum": Problem("forced_pendulum", 10, PHYSICS),
    "forced pendulum, textbook": Problem("forced_pendulum", 10, PHYSICS + TEXTBOOK),
    "forced pendulum, window 3": Problem("forced_pendulum_long", 30, PHYSICS),
    "Robertson to t = 500": Problem(
        "robertson",
        30,
        checks=(
            Check("worst state, from (1, 0, 0)", 500, "", worst_state=True),
            Check("worst state, from all the ranges", 500, worst_state=True),
        ),
    ),
    "damped pendulum to t = 100": Problem(
        "damped_pendulum",
        60,
        checks=(Check("from [-2, 2]^2", 100, "ranges.angle = [-2, 2]\nranges.speed = [-2, 2]"),),
    ),
    "diffusion-reaction": Problem("diffusion_reaction", 30, PHYSICS),
    "Burgers": Problem("burgers", 60),
}


def measure(model: Path, surrogate: Path, check: Check) -> float:
    if check.ranges is not None:
        text = re.sub(r"^ranges\..*\n", "", model.read_text(), flags=re.MULTILINE)
        model = surrogate.with_suffix(".toml")
        model.write_text(f"{text}{check.ranges}\n")
    options = ("--no-guard", "--windows", check.windows, "--cases", 500)
    report = odegraft("validate", model, "--surrogate", surrogate, *options)
    return float(
        max(report["error_by_state"].values()) if check.worst_state else report["error"]["mean"]
    )


def main() -> None:
    for name, problem in PROBLEMS.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        model = MODELS / f"{problem.model}.toml"
        surrogate = PROGRAMS.parent / f"{problem.model}.safetensors"
        budget = ("--seconds", problem.seconds)
        trained = odegraft("train", model, "-o", surrogate, *budget, *problem.options)
        print(f"{name}: {trained['seconds']:.1f} s; {trained['network']}")
        for check in problem.checks:
            print(f"  {measure(model, surrogate, check):.2e} {check.label}", flush=True)


if __name__ == "__main__":
    main()
