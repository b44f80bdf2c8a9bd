"""Default locations of the cell file and of outputs."""

from __future__ import annotations

import itertools
import os
from datetime import datetime
from pathlib import Path

SIMULATED = "sim"
"""Selects the simulated cell wherever a node or launch file takes a cell file."""


def get_saved_cell_path() -> Path:
    """Return the path at which `mir calibrate` saves the cell file and the launch files look for it."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "mir" / "cell.yaml"


def find_saved_cell() -> Path | None:
    return get_saved_cell_path() if get_saved_cell_path().exists() else None


def choose_cell(argument: str) -> str:
    """Resolve a `cell` argument to an absolute path or `SIMULATED`. Empty selects any saved cell."""
    if not argument:
        return str(find_saved_cell() or SIMULATED)
    return argument if argument == SIMULATED else str(Path(argument).expanduser().absolute())


def make_dated_path(parent: Path, label: str) -> Path:
    """Return an unused path in `parent`, named after the current time and `label`."""
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{label}"
    names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
    return next(parent / name for name in names if not (parent / name).exists())
