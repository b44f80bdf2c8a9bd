"""Loss curves, as a CSV file and a plot."""

from __future__ import annotations

import csv
from pathlib import Path

from matplotlib.figure import Figure


def write_curves(run: Path, history: list[dict[str, float]]) -> None:
    with (run / "losses.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(history[0]))
        table.writeheader()
        table.writerows(history)
    names = [name for name in history[0] if name != "step"]
    figure = Figure(figsize=(2.6 * len(names), 2.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names)), names, strict=True):
        axes.plot([row["step"] for row in history], [row[name] for row in history], marker=".")
        axes.set(title=name, xlabel="step")
    figure.savefig(run / "losses.png", dpi=80)
