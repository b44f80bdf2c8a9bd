"""The register protocol of a Robotiq 2F-85."""

from __future__ import annotations

import math
import struct
from typing import Callable, Protocol

import numpy as np

from mir_sawyer import channels
from mir_sawyer.errors import DriverFault

STROKE_M = 0.085

_COMMAND_ADDRESS, _STATUS_ADDRESS = 0x03E8, 0x07D0
_ACTION_RESET, _ACTION_ACTIVATE, _ACTION_GO = 0x00, 0x01, 0x09
_STATE_RESET, _STATE_UNDEFINED, _STATE_READY = 0, 2, 3  # gSTA
_CONTACT_MOVING, _CONTACT_WHILE_CLOSING = 0, 2  # gOBJ
_OPEN_COUNT, _CLOSED_COUNT = 3, 230
_SPEED_COUNT = 160  # About 0.1 m/s, slightly above the set-points' speed.
_MAX_SPEED_M_S, _MAX_JUMP_M = 0.15, 0.01
_RELEASE_THRESHOLD_M = 0.002
_ERROR_HOLD_S = 1.0  # How long a transient error is reported, so that the control loop cannot miss it.
_SELF_CLEARING_FAULTS = (0x00, 0x05, 0x07, 0x09)  # Activation or traffic clears these.
_FAULT_DESCRIPTIONS = {
    0x08: "is too hot",
    0x0A: "has too low a voltage",
    0x0B: "is running its emergency release",
    0x0C: "has an internal fault",
    0x0D: "failed to activate",
    0x0E: "drew too much current",
    0x0F: "has completed an emergency release",
}


class Registers(Protocol):
    """Modbus holding registers. Both methods raise `OSError` on failure."""

    def read_registers(self, address: int, count: int, /) -> list[int]: ...

    def write_registers(self, address: int, values: list[int], /) -> None: ...


class RobotiqGripper:
    """The gripper's state and its pending command. Only `poll` does I/O, so it alone needs a thread.

    Attributes:
        opening_m: the measured distance between the fingers.
        is_holding: whether the fingers have stalled on an object while closing.
    """

    def __init__(self, registers: Registers, clock: Callable[[], float]) -> None:
        self._registers, self._clock = registers, clock
        self.opening_m, self.is_holding = STROKE_M, False
        self._state, self._fault_code = _STATE_RESET, 0
        self._request_time_s = self._reply_time_s = -math.inf
        self._requested_command: bytes | None = None
        self._written_command: bytes | None = None
        self._unacknowledged: list[tuple[float, int]] = []  # (time written, position count)
        self._status_error, self._status_error_time_s = "", -math.inf

    @property
    def is_active(self) -> bool:
        return self._state == _STATE_READY

    def check_fresh(self) -> None:
        channels.GRIPPER.check_age(self._clock() - self._reply_time_s)

    def check_healthy(self) -> None:
        """Raise `DriverFault` if the status is stale or implausible, or reports a fault."""
        self.check_fresh()
        problem = self._status_error if self._clock() - self._status_error_time_s < _ERROR_HOLD_S else ""
        if (code := self._fault_code) not in _SELF_CLEARING_FAULTS:
            problem = f"{_FAULT_DESCRIPTIONS.get(code, 'reports an unknown fault')} (fault {code:#04x})"
        if problem:
            raise DriverFault(
                "gripper_fault", f"The gripper {problem}. Secure any object in it, then switch it off and on."
            )

    def request_activation(self) -> None:
        """Start the activation sweep, unless the gripper is active: the sweep would drop a held object."""
        if not self.is_active:
            self._requested_command = _pack_command(_ACTION_ACTIVATE)

    def request_opening(self, opening_m: float, force_n: float) -> None:
        # Requesting the opening that is measured around an object must not loosen the grasp.
        self.is_holding &= opening_m < self.opening_m + _RELEASE_THRESHOLD_M
        if self.is_holding:
            opening_m = 0.0
        position = np.interp(opening_m, (0, STROKE_M), (_CLOSED_COUNT, _OPEN_COUNT))
        force = np.interp(force_n, (20, 235), (0, 255))
        self._requested_command = _pack_command(
            _ACTION_GO, round(float(position)), _SPEED_COUNT, round(float(force))
        )

    def cancel_request(self) -> None:
        """Abort an activation, and drop any command that would otherwise run when the link recovers."""
        is_activating = not self.is_active and self._requested_command == _pack_command(_ACTION_ACTIVATE)
        self._requested_command = _pack_command(_ACTION_RESET) if is_activating else None

    def poll(self) -> None:
        """Write the pending command, if any, and read the status. An I/O error leaves the status stale."""
        try:
            if (command := self._requested_command) and command != self._written_command:
                if command == _pack_command(_ACTION_ACTIVATE):  # Activation needs a rising edge.
                    self._write_command(_pack_command(_ACTION_RESET))
                self._write_command(command)
            request_time_s = self._clock()
            status = struct.pack(">3H", *self._registers.read_registers(_STATUS_ADDRESS, 3))
        except OSError:
            return
        self._update_status(status)
        self._request_time_s, self._reply_time_s = request_time_s, self._clock()

    def _write_command(self, command: bytes) -> None:
        self._registers.write_registers(_COMMAND_ADDRESS, list(struct.unpack(">3H", command)))
        self._written_command = command
        if command[0] == _ACTION_GO:
            self._unacknowledged.append((self._clock(), command[3]))

    def _update_status(self, status: bytes) -> None:
        flags, _, fault_code, echo, position, _ = status
        state, contact = flags >> 4 & 3, flags >> 6
        opening_m = float(np.interp(position, (_OPEN_COUNT, _CLOSED_COUNT), (STROKE_M, 0)))
        max_travel_m = _MAX_JUMP_M + _MAX_SPEED_M_S * (self._clock() - self._request_time_s)
        if state == _STATE_UNDEFINED:
            self._record_status_error(f"reports the undefined status {status.hex()}")
        elif self.is_active and state == _STATE_READY and abs(opening_m - self.opening_m) > max_travel_m:
            self._record_status_error(f"reports a jump from {self.opening_m:.3f} to {opening_m:.3f} m")
        self._check_echo(echo)

        if state == _STATE_RESET != self._state and self._requested_command in (None, self._written_command):
            # After a power loss, the next activation must be written again.
            self._requested_command = self._written_command = None
        command = self._requested_command or self._written_command
        if contact != _CONTACT_MOVING and (command is None or echo == command[3]):
            self.is_holding = contact == _CONTACT_WHILE_CLOSING
        self.is_holding &= state == _STATE_READY
        self.opening_m, self._state, self._fault_code = opening_m, state, fault_code & 0x0F

    def _check_echo(self, echo: int) -> None:
        """Detect a frozen or delayed status: the gripper echoes each position request (gPR) at once."""
        positions = [position for _, position in self._unacknowledged]
        if echo in positions:
            del self._unacknowledged[: len(positions) - positions[::-1].index(echo)]
        if self._unacknowledged and self._clock() - self._unacknowledged[0][0] > channels.GRIPPER.timeout_s:
            _, position = self._unacknowledged.pop(0)
            self._record_status_error(f"echoes position {echo} after a request for {position}")

    def _record_status_error(self, description: str) -> None:
        self._status_error, self._status_error_time_s = description, self._clock()


def _pack_command(action: int, position: int = 0, speed: int = 0, force: int = 0) -> bytes:
    return bytes([action, 0, 0, position, speed, force])
