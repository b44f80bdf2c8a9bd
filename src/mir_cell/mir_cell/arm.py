"""The interface between the executor and a real or simulated arm."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mir_utils.errors import JobError


class MotionStoppedError(JobError):
    """Motion has been stopped or refused, and will not resume by itself.

    Attributes:
        code: a stable identifier of the cause, such as `stale_joints`.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True, eq=False)
class ArmState:
    """Measured `joints_rad` (7,) and `opening_m`, and whether the fingers have stalled on an object."""

    joints_rad: np.ndarray
    opening_m: float
    holding: bool


class Arm(Protocol):
    """An arm that follows one set-point every `PERIOD_S`, and holds its position between streams."""

    def get_state(self) -> ArmState:
        """Return the latest measurement. It is also available before a start and after a stop.

        Raises:
            MotionStoppedError: the latest measurement is stale.
        """

    @property
    def stop_reason(self) -> MotionStoppedError | None:
        """Why set-points are refused, or None. Its code is `not_started` until an activation has ended."""

    def request_start(self) -> None:
        """Begin the gripper's activation, and return at once. Only an operator's confirmation may lead here.

        Raises:
            MotionStoppedError: if the arm may not move.
        """

    def step(self, joints_rad: np.ndarray, opening_m: float) -> None:
        """Ramp to the set-point over `PERIOD_S`, and return when the next is due.

        Raises:
            MotionStoppedError: before `start_arm`, and from any stop until the next `start_arm`.
        """

    def stop(self, code: str, message: str) -> None:
        """Stop the arm without moving the fingers. `stop_reason` latches the first reason."""


def start_arm(arm: Arm, wait: Callable[[], None]) -> None:
    """Start `arm`, and return once it accepts set-points.

    Args:
        wait: is called repeatedly during the activation, and blocks for at most `PERIOD_S`. If it raises,
            the caller must stop the arm.

    Raises:
        MotionStoppedError: if the start is refused or the activation fails.
    """
    arm.request_start()
    while reason := arm.stop_reason:
        if reason.code != "not_started":
            raise reason
        wait()
        arm.get_state()
