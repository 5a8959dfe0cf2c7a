"""Does a learned heat loss predict another record of the TCLab heater better than a linear one?

Run it with: python heater.py FITTED.csv OTHER.csv
Each table has t, Q1 and T1, and starts at rest.
"""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import odegraft

fitted, other = (pd.read_csv(path) for path in sys.argv[1:])
text = Path(__file__).with_name("heater.toml").read_text()
linear = re.sub(r"loss\(.*?\)", "Ua", text.split("[networks")[0])

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
for name, model in (("Linear loss", linear), ("Learned loss", text)):
    fit = odegraft.Model(model).fit(fitted, set={"Tamb": fitted["T1"][0]})
    error = fit.model.solve(input=other, set={"Tamb": other["T1"][0]})["T1"] - other["T1"]
    print(f"{name}: RSS {fit.rss:.1f}; RMSE on the other record {np.sqrt(np.mean(error**2)):.3f}")
    right.plot(other["t"], error, label=name, linewidth=0.8)
right.set(xlabel="t (s)", ylabel="predicted - measured (K)", title="The other record")
right.legend()

rise, loss, lower, upper, _, covered = fit.model.tabulate().table.to_numpy().T
left.fill_between(rise, lower, upper, color="C1", alpha=0.25, label="95% band")
left.plot(rise, loss, "C1--")
left.plot(rise, np.where(covered, loss, np.nan), "C1", label="Covered by the data")
left.set(xlabel="rise above the room (K)", ylabel="W/K", title="The learned loss coefficient")
left.legend()
plt.show()
