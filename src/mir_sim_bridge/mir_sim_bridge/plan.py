"""The tracker interface: its options, its result and its error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mir_cell.cell import Cell
from mir_cell.robots.sawyer import NEUTRAL_RAD
from mir_cell.scene import Goals
from mir_cell.trajectory import Trajectory
from mir_utils.errors import InputError, JobError

type Progress = Callable[[str], None]
"""Receives a line of planning progress. It may raise an exception to cancel the search."""


def ignore_progress(line: str) -> None:
    pass


@dataclass(frozen=True)
class PlanningOptions:
    """The seed and the limits of a search for a plan.

    Attributes:
        seed: the same seed gives the same plan, unless the budget runs out.
        attempts: the number of verification rollouts in the full cell. All but the first are perturbed.
        budget_s: the time limit of the search or the training, after which the best plan is verified.
    """

    seed: int = 0
    attempts: int = 4
    budget_s: float = 60.0

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"The seed is {self.seed}. Give a whole number from 0 up.")
        if self.attempts < 1:
            raise InputError(f"A plan cannot be verified in {self.attempts} attempts. Give 1 or more.")
        if not self.budget_s > 0:
            raise InputError(f"The budget is {self.budget_s} s. Give a time above 0.")


@dataclass(frozen=True)
class CurvePoint:
    """After `seconds` and `steps` of training, a test episode `reached` that many of its `goals`."""

    seconds: float
    steps: int
    reached: int
    goals: int


@dataclass(frozen=True, eq=False)
class Plan:
    """A trajectory of N waypoints that reproduced the goals in the full cell.

    Attributes:
        poses: (N, K, 7) the objects' poses after each waypoint, in the unperturbed attempt.
        move_end_indices: per move, the waypoint at which the arm is at rest, open and clear of the objects.
        grasp_indices: per move, the waypoint at which the arm is at rest after grasping; None for a push.
        success_rate: the fraction of the attempts that succeeded.
        curve: the learning curve; empty for a tracker that does not train.
    """

    trajectory: Trajectory
    poses: np.ndarray
    move_end_indices: tuple[int, ...]
    grasp_indices: tuple[int | None, ...]
    success_rate: float
    attempts: int
    curve: tuple[CurvePoint, ...] = ()


class PlanningError(JobError):
    """A tracker's best `trajectory` failed verification. It is kept for analysis, and never executed."""

    def __init__(self, reason: str, trajectory: Trajectory, curve: tuple[CurvePoint, ...] = ()) -> None:
        super().__init__(reason)
        self.trajectory, self.curve = trajectory, curve


class Tracker(Protocol):
    def plan(
        self,
        goals: Goals,
        cell: Cell,
        search: PlanningOptions,
        near_rad: np.ndarray = NEUTRAL_RAD,
        progress: Progress = ignore_progress,
    ) -> Plan:
        """Return a verified plan that starts above the objects, with joint angles near `near_rad`.

        Raises:
            JobError: no plan was found. The message gives the time in the demonstration and the reason.
        """
        ...
