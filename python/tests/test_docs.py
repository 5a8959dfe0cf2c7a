"""Runs the commands and the Python that the documentation shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(page):
    """Those that build or install are what runs these tests, and test-hosts runs mpiexec."""
    return "".join(x for x in blocks(page, "sh") if re.search("^odegraft ", x, re.M))


def write_what_the_guides_assume():
    model = blocks(PAGES[0], "toml")[0]
    for name in ("model", "affine"):
        Path(f"{name}.toml").write_text(model)
    Path("heater.toml").write_text(re.sub(r"\bu\b", "power", model))
    for file in ("spring.toml", "lotka_volterra.toml"):
        shutil.copy(ROOT / "examples/learning" / file, file)
    t = np.linspace(0, 1, 50)
    noise = np.random.default_rng(0).normal(0, 1e-3, t.size)
    u, s = 20 * np.cos(5 * t), 2 * np.sin(5 * t) + t / 2 + noise
    table = pd.DataFrame({"t": t, "u": u, "power": u, "s": s, "x": np.sin(t) + noise})
    for name in ("u", "measured", "record", "calibration", "plan", "runs", "positions"):
        table.to_csv(f"{name}.csv", index=False)


def run(script):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(["bash", "-euo", "pipefail", "-c", script], check=True, env={"PATH": path})


@pytest.mark.parametrize("page", [x for x in PAGES if commands(x)], ids=lambda x: x.stem)
def test_each_command_runs(page):
    if page.stem != "tutorial":
        write_what_the_guides_assume()
    run(
        re.sub("^(odegraft train (?!.*--seconds).*)", r"\1 --seconds 1", commands(page), flags=re.M)
    )
    if page.stem == "tutorial":
        found, truth = pd.read_csv("inflow.csv"), pd.read_csv("truth.csv")
        assert abs(found["inflow"] - np.interp(found["t"], *truth.T.to_numpy())).median() < 0.01


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.stem)
def test_each_link_leads_somewhere(page):
    prose = re.sub("```.*?```|^    .*?$", "", page.read_text(), flags=re.S | re.M)
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            titles = re.findall("^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]


def test_the_python_guide_runs():
    names = {}
    exec("\n".join(blocks(ROOT / "docs/python.md", "python")), names)
    assert abs(names["fit"]["k"] - 2) < 0.01
    assert names["paths"].shape == (1000, 101, 3)
    assert names["solution"].success
