"""The client of the `mir-sawyer` driver."""

from __future__ import annotations

import contextlib
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import zmq

from mir_cell.arm import ArmState, MotionStoppedError
from mir_cell.cell import Cell
from mir_cell.robot_config import RobotConfig
from mir_cell.trajectory import PERIOD_S, compute_next_deadline_s
from mir_utils.errors import InputError

_PROTOCOL_VERSION = 2
_CONNECT_TIMEOUT_S = 1.0


class SawyerArm:
    """An `Arm` behind `mir-sawyer`. Without `execute` it can be read and stopped, but not started.

    Attributes:
        stop_reason: the latched reason why set-points are refused; None while they are accepted.
    """

    def __init__(
        self,
        cell: Cell,
        execute: bool = False,
        timeout_s: float = 0.15,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._cell, self._execute, self._clock, self._sleep = cell, execute, clock, sleep
        self._client_id, self._due_s, self._lock = uuid.uuid4().hex, 0.0, threading.Lock()
        self._socket = _connect_socket(cell.robot, timeout_s)
        self._sequence = 0
        self._clock_offset_s: float | None = None  # The driver's clock minus this one.
        self.stop_reason: MotionStoppedError | None = MotionStoppedError(
            "not_started", "The arm has not been started."
        )
        self._is_activating = False

    def close(self) -> None:
        if self._is_activating or not self.stop_reason:
            self.stop("link_ended", "The connection to the driver was closed.")
        self._socket.close()

    def get_report(self) -> dict[str, Any]:
        """Return the driver's full reply: measurements, and the robot's and the gripper's faults."""
        return self._send_request("state")

    def get_state(self) -> ArmState:
        report = self.get_report()
        if report["stale"]:
            raise MotionStoppedError(*report["stale"])
        return ArmState(np.array(report["joints_rad"]), report["opening_m"], report["holding"])

    def start(self, gripper_only: bool = False) -> None:
        """Start a run, and wait until the gripper is active.

        Args:
            gripper_only: ignore the set-points' joint angles. The robot may then be disabled.
        """
        self.request_start(gripper_only)
        while self._is_activating:
            self._sleep(PERIOD_S)
            self.get_report()
        self._raise_if_stopped()

    def request_start(self, gripper_only: bool = False) -> None:
        """As `start`, without waiting.

        While the gripper activates, call `get_state` at 20 Hz or more, or the driver aborts the activation.
        The first such call that finds the gripper active clears `stop_reason`.
        """
        if not self._execute:
            raise MotionStoppedError("not_executing", "Nothing moves without execute:=true.")
        cell = self._cell
        limits = {
            "workspace_m": cell.robot.get_workspace_m(cell.basket.position_m).tolist(),
            "pinch_offset_m": cell.tool.pinch_offset_m,
            "pinch_speed_m_s": cell.limits.pinch_speed_m_s,
            "contact_force_n": cell.limits.contact_force_n,
            "grip_force_n": cell.robot.grip_force_n,
        }
        self.get_report()  # Measures the clock offset.
        report = self._send_request("start", limits=limits, gripper_only=gripper_only)
        self.stop_reason, self._is_activating = (
            MotionStoppedError("not_started", "The gripper is being activated."),
            True,
        )
        self._update_stop_reason(report)
        if report["halt"]:
            self._raise_if_stopped()

    def command(self, joints_rad: np.ndarray, opening_m: float) -> None:
        """As `step`, but return at once."""
        self._raise_if_stopped()
        self._send_request(
            "set_point", joints_rad=np.asarray(joints_rad).tolist(), opening_m=float(opening_m)
        )
        self._raise_if_stopped()

    def step(self, joints_rad: np.ndarray, opening_m: float) -> None:
        self.command(joints_rad, opening_m)
        now_s = self._clock()
        self._due_s = compute_next_deadline_s(self._due_s, now_s)
        self._sleep(max(self._due_s - now_s, 0))

    def stop(self, code: str, message: str) -> None:
        # If the driver is unreachable, `stop_reason` says so, and its set-point timeout stops the arm.
        with contextlib.suppress(MotionStoppedError):
            self._send_request("stop", code=code, message=message)

    def _raise_if_stopped(self) -> None:
        if self.stop_reason:
            raise MotionStoppedError(self.stop_reason.code, str(self.stop_reason))

    def _send_request(self, action: str, **fields: object) -> dict[str, Any]:
        try:
            with self._lock:
                self._sequence += 1
                send_time_s = self._clock()
                header = {
                    "protocol": _PROTOCOL_VERSION,
                    "client": self._client_id,
                    "sequence": self._sequence,
                    # Lets the driver refuse a request that was delayed in transit.
                    "sent_s": None if self._clock_offset_s is None else send_time_s + self._clock_offset_s,
                }
                self._socket.send_json({**header, "action": action, **fields})
                report: Any = self._socket.recv_json()
                self._clock_offset_s = report["time_s"] - send_time_s
        except zmq.Again:
            reason = MotionStoppedError(
                "link_lost",
                f"The driver at {self._cell.robot.address} does not answer. "
                "Start mir-sawyer, with the cell file's key if it has one.",
            )
            self._update_stop_reason({"halt": (reason.code, str(reason))})
            raise reason from None
        if report["halt"] and report["halt"][0] == "protocol":
            raise MotionStoppedError(*report["halt"])
        self._update_stop_reason(report)
        return report

    def _update_stop_reason(self, report: dict[str, Any]) -> None:
        if report["halt"]:
            if self._is_activating or not self.stop_reason:
                self.stop_reason, self._is_activating = MotionStoppedError(*report["halt"]), False
        elif self._is_activating and report["gripper_active"]:
            self.stop_reason, self._is_activating = None, False


def _connect_socket(robot: RobotConfig, timeout_s: float) -> zmq.Socket:
    socket: zmq.Socket = zmq.Context.instance().socket(zmq.REQ)
    # Requests are not queued for an absent driver, and a late reply is never matched to a later request.
    socket.immediate = socket.req_relaxed = socket.req_correlate = True
    socket.linger = 0
    socket.sndtimeo = socket.rcvtimeo = round(1000 * timeout_s)
    try:
        if robot.key:
            socket.curve_secretkey = secret = robot.key.read_bytes().strip()
            socket.curve_publickey = socket.curve_serverkey = zmq.curve_public(secret)
        socket.connect(f"tcp://{robot.address}")
    except (OSError, ValueError, zmq.ZMQError) as error:
        socket.close()
        raise InputError(
            f"Cannot reach the driver: {error}. Correct robot.address or robot.key in the cell file."
        ) from error
    socket.poll(round(1000 * _CONNECT_TIMEOUT_S), zmq.POLLOUT)
    return socket
