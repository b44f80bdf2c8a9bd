"""The driver's state machine: which client may move the arm, and what stops it. No ROS and no sockets."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

from mir_sawyer import channels
from mir_sawyer.errors import DriverFault
from mir_sawyer.limits import LimitChecker, read_setting
from mir_sawyer.robot import RobotInterface
from mir_sawyer.robotiq import STROKE_M, RobotiqGripper
from mir_sawyer.servo import Servo

PROTOCOL_VERSION = 2
CYCLE_S = 0.01
BRAKE_S = 0.1

_ACTIVATION_TIMEOUT_S = 10.0
_OPENING_TOLERANCE_M = 0.001
_logger = logging.getLogger(__name__)


@dataclass
class _Run:
    """The state from a `start` request to the next stop.

    Attributes:
        servo: None if only the gripper may move.
        activation_deadline_s: None once the gripper is active.
        request_time_s: when the owner's last request arrived.
        sequence: that request's number.
    """

    servo: Servo | None
    grip_force_n: float
    activation_deadline_s: float | None
    request_time_s: float
    sequence: int


class Driver:
    """Call `run_cycle` every `CYCLE_S`, and `handle_request` for each request, all from one thread.

    A request is a JSON object with `protocol`, `client` (a unique name), `sequence` (increasing),
    `sent_s` (the client's estimate of the driver's clock, or null before the first reply) and `action`:

    - `state`: no other fields.
    - `start`: `limits` (values of the cell file), and `gripper_only`.
    - `set_point`: `joints_rad` and `opening_m`.
    - `stop`: `code` and `message`. It is accepted from any client, however late.
    """

    def __init__(self, robot: RobotInterface, gripper: RobotiqGripper, clock: Callable[[], float]) -> None:
        self._robot, self._gripper, self._clock = robot, gripper, clock
        self._state = robot.read_state()
        self._run: _Run | None = None
        self._stop_reason: DriverFault | None = DriverFault("not_started", "The arm has not been started.")
        self._owner: str | None = None
        self._brake_end_time_s = -math.inf

    def run_cycle(self) -> None:
        """Read the robot's state, run every check, and send one velocity command if the arm is moving."""
        self._state, now_s = self._robot.read_state(), self._clock()
        try:
            velocities_rad_s = self._update_run(self._run, now_s) if self._run else None
        except DriverFault as fault:
            velocities_rad_s = None
            self.stop(fault)
        if velocities_rad_s is not None:
            self._robot.send_velocities(velocities_rad_s)
            self._brake_end_time_s = now_s + BRAKE_S
        elif now_s < self._brake_end_time_s:
            # After the zeros, the command timeout makes the robot hold its position. The SDK's
            # exit_control_mode would move the arm to the last received joint angles, however old.
            self._robot.send_velocities(np.zeros(7))

    def stop(self, reason: DriverFault) -> None:
        """End the run, if there is one. Only a new `start` request begins another."""
        if self._run is None:
            return
        if self._run.servo and self._run.servo.is_active(self._clock()):
            self._robot.send_velocities(np.zeros(7))
        self._run, self._stop_reason = None, reason
        self._gripper.cancel_request()
        _logger.warning("Stopped (%s): %s", reason.code, reason)

    def handle_request(self, request: Any) -> dict[str, Any]:
        """Execute a request, and return the reply. An invalid or unreadable request ends the run."""
        client, refusal = self._owner, None
        try:
            client = str(request["client"])
            if request["protocol"] != PROTOCOL_VERSION:
                raise DriverFault(
                    "protocol",
                    f"The driver uses protocol {PROTOCOL_VERSION}, and the client {request['protocol']!r}. "
                    "Install both from one checkout.",
                )
            self._dispatch_request(client, request)
        except DriverFault as fault:
            refusal = fault
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            refusal = DriverFault("bad_command", f"The driver cannot parse a request: {error!r}.")
        if client != self._owner:
            return self._build_reply(
                refusal or DriverFault("taken_over", "The driver was restarted, or serves another client.")
            )
        if refusal:
            self.stop(refusal)
        return self._build_reply(refusal or self._stop_reason)

    def _dispatch_request(self, client: str, request: dict[str, Any]) -> None:
        action, now_s = request["action"], self._clock()
        if action == "stop":
            self.stop(DriverFault(str(request["code"]), str(request["message"])))
        elif action == "start":
            self._start_run(client, request, now_s)
        elif action not in ("state", "set_point"):
            raise ValueError(f"unknown action {action!r}")
        elif (run := self._run) and client == self._owner:
            _check_latency(request, now_s)
            if not request["sequence"] > run.sequence:
                raise DriverFault(
                    "bad_command", f"Request {request['sequence']} arrived after request {run.sequence}."
                )
            run.sequence, run.request_time_s = request["sequence"], now_s
            if action == "set_point":
                self._add_set_point(run, request, now_s)

    def _start_run(self, client: str, request: dict[str, Any], now_s: float) -> None:
        _check_latency(request, now_s)
        if self._run and self._run.servo and self._run.servo.is_active(now_s) and client != self._owner:
            raise DriverFault("busy", "Another client is moving the arm. End it first.")
        state, servo, sequence = self._state, None, int(request["sequence"])
        grip_force_n = read_setting(request["limits"], "grip_force_n")
        if request["gripper_only"]:
            state.check_not_stopped()
        else:
            state.check_movable()
            limits = LimitChecker(request["limits"], self._robot, state.joints_rad)
            limits.check_force(state.force_n)
            servo = Servo(limits, state, now_s)
            self._robot.set_command_timeout(channels.JOINT_COMMAND.timeout_s)
        self._gripper.check_healthy()
        deadline_s = None if self._gripper.is_active else now_s + _ACTIVATION_TIMEOUT_S
        self._gripper.request_activation()
        self._run = _Run(servo, grip_force_n, deadline_s, now_s, sequence)
        self._owner, self._stop_reason = client, None
        _logger.info("Started.")

    def _add_set_point(self, run: _Run, request: dict[str, Any], now_s: float) -> None:
        opening_m = float(request["opening_m"])
        if not -_OPENING_TOLERANCE_M <= opening_m <= STROKE_M + _OPENING_TOLERANCE_M:
            raise DriverFault("bad_command", f"opening_m is {opening_m:g}, outside 0 to {STROKE_M} m.")
        if not self._gripper.is_active:
            raise DriverFault("gripper_fault", "The gripper is not active. Check its 24 V supply.")
        if run.servo:
            run.servo.add_set_point(np.array(request["joints_rad"], float).reshape(7), opening_m, now_s)
        else:
            self._gripper.request_opening(opening_m, run.grip_force_n)

    def _update_run(self, run: _Run, now_s: float) -> np.ndarray | None:
        if run.servo:
            self._state.check_movable()
        else:
            self._state.check_not_stopped()
        self._gripper.check_healthy()
        if self._gripper.is_active:
            run.activation_deadline_s = None
        elif run.activation_deadline_s is None or now_s > run.activation_deadline_s:
            raise DriverFault(
                "gripper_fault", "The gripper is not active. Check its 24 V supply, and free its fingers."
            )
        else:  # The fingers are moving, so the client must remain able to stop them.
            channels.CLIENT.check_age(now_s - run.request_time_s)
        if not run.servo:
            return None
        velocities_rad_s = run.servo.compute_velocities(self._state, now_s)
        if run.servo.opening_m is not None:
            self._gripper.request_opening(run.servo.opening_m, run.grip_force_n)
        return velocities_rad_s

    def _build_reply(self, stop_reason: DriverFault | None) -> dict[str, Any]:
        state, gripper = self._state, self._gripper
        return {
            "protocol": PROTOCOL_VERSION,
            "time_s": self._clock(),
            "halt": stop_reason and [stop_reason.code, str(stop_reason)],  # Every version reads this key.
            "stale": _get_fault(state.check_measurements) or _get_fault(gripper.check_fresh),
            "robot_fault": _get_fault(state.check_movable),
            "gripper_fault": _get_fault(gripper.check_healthy),
            "gripper_active": gripper.is_active,
            "joints_rad": state.joints_rad.tolist(),
            "opening_m": gripper.opening_m,
            "holding": gripper.is_holding,
            "force_n": state.force_n,
        }


def _check_latency(request: dict[str, Any], now_s: float) -> None:
    latency_s = now_s - request["sent_s"]
    if not latency_s <= channels.CLIENT.timeout_s:
        raise DriverFault(
            "expired",
            f"A {request['action']} request arrived {latency_s:.3f} s after it was sent "
            f"(timeout {channels.CLIENT.timeout_s} s). Check the network and the load on both machines.",
        )


def _get_fault(check: Callable[[], None]) -> list[str] | None:
    """Return the code and message of the `DriverFault` that `check` raises, if any."""
    try:
        check()
    except DriverFault as fault:
        return [fault.code, str(fault)]
    return None
