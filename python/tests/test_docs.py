import re


def test_the_guide_runs(examples):
    text = (examples / "../docs/python.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), names)
    assert abs(names["fit"]["k"] - 2) < 0.01
    assert names["paths"].shape == (1000, 101, 3)
    assert names["solution"].success
