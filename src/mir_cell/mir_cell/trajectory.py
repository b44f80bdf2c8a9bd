"""Joint trajectories, and their file."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from mir_cell.robots.sawyer import JOINT_NAMES
from mir_utils.atomic_io import atomic_output

PERIOD_S = 0.05


def compute_next_deadline_s(due_s: float, now_s: float) -> float:
    """Return the next set-point's deadline. A late one delays the rest, as catching up would add speed."""
    return (due_s if now_s < due_s + PERIOD_S / 2 else now_s) + PERIOD_S


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Set-points every `PERIOD_S`: `joints_rad` (N, 7) and the gripper's `opening_m` (N,)."""

    joints_rad: np.ndarray
    opening_m: np.ndarray

    def __len__(self) -> int:
        return len(self.opening_m)

    @property
    def time_s(self) -> np.ndarray:
        return np.arange(len(self)) * PERIOD_S

    @property
    def waypoints(self) -> np.ndarray:
        """(N, 8) the joints, then the opening."""
        return np.column_stack([self.joints_rad, self.opening_m])

    def save(self, path: str | PathLike[str]) -> None:
        """Write trajectory.csv atomically, replacing any file at `path`."""
        with atomic_output(Path(path)) as temporary_path:
            self.write_csv(temporary_path)

    def write_csv(self, path: Path) -> None:
        rows = np.column_stack([self.time_s, self.waypoints])
        header = ",".join(["time", *JOINT_NAMES, "gripper"])
        np.savetxt(path, rows, fmt=["%.2f"] + ["%.6f"] * 8, delimiter=",", header=header, comments="")
