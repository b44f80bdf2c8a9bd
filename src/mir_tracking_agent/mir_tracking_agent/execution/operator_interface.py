"""What the executor asks of, and reports to, the person at the cell."""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum
from typing import Protocol


class Phase(StrEnum):
    """The values of the feedback of `mir_interfaces/action/Imitate`."""

    PERCEIVING = "perceiving"
    PLANNING = "planning"
    CONFIRMING = "confirming"
    MOVING = "moving"
    SCORING = "scoring"


class Operator(Protocol):
    @property
    def speed(self) -> float:
        """The fraction of a plan's speed at which to execute it."""

    def confirm(self, question: str, poll: Callable[[], object] | None = None) -> bool:
        """Ask `question`. `poll` is called at 20 Hz or more meanwhile, and withdraws it by raising."""

    def report_status(self, message: str) -> None: ...

    def report_progress(self, phase: Phase, fraction: float = 0.0) -> None: ...

    def raise_if_stop_requested(self) -> None:
        """Raise `Stopped` if the operator has asked for a stop."""
