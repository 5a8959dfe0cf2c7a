"""Draws what `reaction_diffusion --field` wrote: python plot_field.py FIELD.csv PICTURE.png"""

import sys

import matplotlib.pyplot as plt
import numpy as np


def main(field: str, picture: str) -> None:
    table = np.genfromtxt(field, delimiter=",", names=True)
    table.sort(order=["y", "x"])
    side = round(len(table) ** 0.5)
    worst = np.abs(table["error"]).max()
    panels = [
        ("v", "v, with the guarded surrogate", "viridis", 0, table["v"].max()),
        ("error", "Its difference from CVODE's", "RdBu_r", -worst, worst),
    ]
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.7), layout="constrained")
    for axis, (column, title, colours, low, high) in zip(axes, panels, strict=True):
        values = table[column].reshape(side, side)
        figure.colorbar(axis.imshow(values, origin="lower", cmap=colours, vmin=low, vmax=high))
        axis.set(title=title, xlabel="x (the feed rises with it)", ylabel="y")
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
