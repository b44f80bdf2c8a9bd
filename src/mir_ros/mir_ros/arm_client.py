"""The client of the arm's topics and service."""

from __future__ import annotations

import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.task import Future
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from mir_cell.arm import ArmState, MotionStoppedError
from mir_cell.trajectory import PERIOD_S, compute_next_deadline_s
from mir_ros.arm_server import read_axes
from mir_ros.conversions import AXES
from mir_ros.node import NEWEST

_START_TIMEOUT_S = 15.0  # Time for the gripper to be activated.
# A status travels apart from the service's response, so the first few after it may predate the start.
_STATUS_LAG_COUNT = 4


class RosArm:
    """An `Arm` behind the cell's topics. The node must spin in another thread."""

    def __init__(self, node: Node, stale_after_s: float = 0.2) -> None:
        self._node, self._stale_after_s = node, stale_after_s
        self._axes, self._status = np.zeros(len(AXES)), DiagnosticStatus()
        self._arrived_s = {"joint_states": -np.inf, "arm/status": -np.inf}
        self._stop_reason: MotionStoppedError | None = MotionStoppedError(
            "not_started", "The arm has not been started."
        )
        self._due_s = self._start_deadline_s = 0.0
        self._start_response: Future | None = None
        self._is_starting, self._status_count = False, 0
        self.commands = node.create_publisher(JointTrajectory, "arm/command", 20)
        self._stops = node.create_publisher(String, "arm/stop", 10)
        self._starter = node.create_client(Trigger, "arm/start")
        node.create_subscription(JointState, "joint_states", self._on_joints, NEWEST)
        node.create_subscription(DiagnosticStatus, "arm/status", self._on_status, 1)

    @property
    def simulated(self) -> bool:
        """Whether `arm/status` has the hardware id `simulated`."""
        return self._status.hardware_id == "simulated"

    def get_timeout_error(self) -> str | None:
        """Return a message that names the arm's stale topic, or None if neither is stale."""
        for topic, arrived_s in self._arrived_s.items():
            if time.monotonic() - arrived_s > self._stale_after_s:
                name = self._node.resolve_topic_name(topic)
                return f"{name} is silent. Check the robot link with `mir doctor`."
        return None

    def get_state(self) -> ArmState:
        if message := self.get_timeout_error():
            raise MotionStoppedError("stale_joints", message)
        return ArmState(self._axes[:7], float(self._axes[7]), self._get_status_values()["holding"] == "true")

    @property
    def stop_reason(self) -> MotionStoppedError | None:
        if self._is_starting:
            self._update_start()
        return self._stop_reason

    def request_start(self) -> None:
        self._stop_reason = MotionStoppedError("not_started", "The gripper is being activated.")
        self._is_starting, self._start_response = True, None
        self._start_deadline_s = time.monotonic() + _START_TIMEOUT_S
        self._update_start()

    def step(self, joints_rad: np.ndarray, opening_m: float) -> None:
        self.get_state()
        if not self._stop_reason and (values := self._get_status_values())["state"] != "ready":
            self._stop_reason = MotionStoppedError(values["code"] or "not_started", self._status.message)
        if self._stop_reason:
            raise self._stop_reason
        point = JointTrajectoryPoint(
            positions=[*map(float, joints_rad), float(opening_m)],
            time_from_start=Duration(seconds=PERIOD_S).to_msg(),
        )
        command = JointTrajectory(joint_names=AXES, points=[point])
        command.header.stamp = self._node.get_clock().now().to_msg()
        self.commands.publish(command)
        now_s = time.monotonic()
        self._due_s = compute_next_deadline_s(self._due_s, now_s)
        time.sleep(self._due_s - now_s)

    def stop(self, code: str, message: str) -> None:
        stop = String(data=f"{code}: {message}")
        if self._is_starting and self._start_response:
            # The stop may overtake the start request, which would then undo it.
            self._start_response.add_done_callback(lambda _: self._stops.publish(stop))
        if self._is_starting or not self._stop_reason:
            self._stop_reason, self._is_starting = MotionStoppedError(code, message), False
        self._stops.publish(stop)

    def _update_start(self) -> None:
        """Advance a start: discover the service, call it, and wait for the status `ready`."""
        if not self._start_response and self._starter.service_is_ready():
            self._start_response = self._starter.call_async(Trigger.Request())
        if not self._start_response or not self._start_response.done():
            self._status_count = 0
        elif not (response := self._start_response.result()).success:
            self._stop_reason, self._is_starting = MotionStoppedError("refused", response.message), False
        elif self._get_status_values()["state"] == "ready" and self.commands.get_subscription_count():
            self._stop_reason, self._is_starting = None, False
        elif self._get_status_values()["state"] == "stopped" and self._status_count > _STATUS_LAG_COUNT:
            self._stop_reason, self._is_starting = (
                MotionStoppedError(self._get_status_values()["code"], self._status.message),
                False,
            )
        if self._is_starting and time.monotonic() > self._start_deadline_s:
            self.stop(
                "no_answer",
                f"The arm was not ready within {_START_TIMEOUT_S:.0f} s. Check the link with `mir doctor`.",
            )

    def _get_status_values(self) -> dict[str, str]:
        return {pair.key: pair.value for pair in self._status.values}

    def _on_joints(self, message: JointState) -> None:
        if (axes := read_axes(message.name, message.position)) is not None:
            self._axes, self._arrived_s["joint_states"] = axes, time.monotonic()

    def _on_status(self, message: DiagnosticStatus) -> None:
        self._status, self._arrived_s["arm/status"] = message, time.monotonic()
        self._status_count += 1
