"""The server of the arm's topics and service, for the real and the simulated arm."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from mir_cell.arm import Arm, MotionStoppedError
from mir_ros.conversions import AXES
from mir_ros.node import MirNode, make_status

_IDLE_CODES = ("not_started", "finished")


class ServedArm(Arm, Protocol):
    """An arm whose set-points are paced by the client."""

    def command(self, joints_rad: np.ndarray, opening_m: float) -> None:
        """Send a set-point without waiting for its period to end."""


def read_axes(names: Sequence[str], positions: Sequence[float]) -> np.ndarray | None:
    """Return the values (8,) of `AXES`, selected by name; None if one is missing or not finite."""
    by_name = dict(zip(names, positions, strict=False))
    axes = np.array([by_name.get(name, np.nan) for name in AXES])
    return axes if np.isfinite(axes).all() else None


class ArmServer:
    """Serves `arm/command`, `arm/start` and `arm/stop`. Call `publish` at least every `PERIOD_S`."""

    def __init__(
        self, node: MirNode, arm: ServedArm, start: Callable[[], None], simulated: bool = False
    ) -> None:
        self._node, self._arm, self._simulated = node, arm, simulated
        self._joint_states = node.create_publisher(JointState, "joint_states", 10)
        self._statuses = node.create_publisher(DiagnosticStatus, "arm/status", 10)
        node.create_subscription(JointTrajectory, "arm/command", self._on_command, 20)
        node.create_subscription(String, "arm/stop", self._on_stop, 10)
        node.create_trigger_service("arm/start", start)

    def publish(self) -> None:
        stop_reason, holding = self._arm.stop_reason, False
        try:
            state = self._arm.get_state()
        except MotionStoppedError as stale:
            stop_reason = stop_reason or stale
        else:
            holding = state.holding
            joints = JointState(name=AXES, position=[*map(float, state.joints_rad), float(state.opening_m)])
            joints.header.stamp = self._node.get_clock().now().to_msg()
            self._joint_states.publish(joints)
        mode = "ready" if stop_reason is None else "idle" if stop_reason.code in _IDLE_CODES else "stopped"
        level = DiagnosticStatus.ERROR if mode == "stopped" else DiagnosticStatus.OK
        values: dict[str, object] = {"state": mode, "code": stop_reason.code if stop_reason else ""}
        status = make_status(
            "arm", level, str(stop_reason or "Ready."), values | {"holding": str(holding).lower()}
        )
        status.hardware_id = "simulated" if self._simulated else "sawyer"
        self._statuses.publish(status)

    def _on_command(self, message: JointTrajectory) -> None:
        if self._arm.stop_reason:
            return
        axes = (
            read_axes(message.joint_names, message.points[0].positions) if len(message.points) == 1 else None
        )
        if axes is None:
            self._arm.stop("bad_command", f"A command must be one finite point for {', '.join(AXES)}.")
            return
        try:
            self._arm.command(axes[:7], float(axes[7]))
        except MotionStoppedError as refusal:
            self._arm.stop(refusal.code, str(refusal))

    def _on_stop(self, message: String) -> None:
        code, colon, text = message.data.partition(": ")
        self._arm.stop(*((code, text) if colon else ("requested", message.data or "A stop was requested.")))
