import json
import re
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

NAME = '</script><b id="x">$\\nope$&amp;'


def opened(result):
    """The page as Chromium has it after its scripts ran, and its charts."""
    result.report("page.html")
    browser = ["chromium", "--headless", "--no-sandbox", "--user-data-dir=profile", "--dump-dom"]
    page = subprocess.check_output([*browser, Path("page.html").resolve()], text=True, timeout=120)
    charts = json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.S)[1])
    assert f'data-drawn="{len(charts)}"' in page
    assert page.index(result.verdict) < page.index("<canvas")
    figure = result.plot()
    figure.savefig("plot.png")
    assert len(figure.axes) == len(charts)
    plt.close(figure)
    return page, " | ".join(chart["title"] for chart in charts)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (lambda model, **_: model.train(seconds=0.5), ["loss"]),
        (lambda model, surrogate, **_: model.validate(surrogate, cases=50), ["orst", "time"]),
        (lambda model, record, **_: model.fit(record), ["esiduals", "rofile"]),
        (lambda model, record, **_: model.fit(record).model.invert(record, "u"), ["sweep"]),
    ],
    ids=["train", "validate", "fit", "invert"],
)
def test_each_report_is_drawn_with_its_verdict_first(lag, record, surrogate, command, shown):
    _, titles = opened(command(lag, record=record, surrogate=surrogate))
    assert all(x in titles for x in shown), titles


def test_users_text_stays_text(lag, record):
    runs = pd.concat([record.assign(experiment=NAME), record.assign(experiment="other")])
    model = type(lag)(re.sub("^name = .*", lambda _: f"name = '{NAME}'", lag.text))
    page, titles = opened(model.fit(runs, each="k"))
    assert NAME in titles
    assert '<b id="x">' not in page
    assert '&lt;/script&gt;&lt;b id="x"&gt;$\\nope$&amp;amp;' in page
