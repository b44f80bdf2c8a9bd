"""A Robotiq 2F-85's firmware, written from its manual."""

import numpy as np

STROKE_M = 0.085

_SWEEP_S = 1.0
_MAX_DEFLECTION_M = 0.006  # The motor stalls this far beyond blocked fingers.


class GripperFirmware:
    """Three command registers and three status registers.

    Attributes:
        writes: the values of every write.
        sweep_count: the number of activations that have begun.
        fault: the fault code.
        object_width_m: the opening at which the fingers are blocked.
    """

    def __init__(self):
        self.is_silent = self.is_jammed = False
        self.writes, self.sweep_count, self.fault = [], 0, 0
        self.object_width_m, self._motor_m = 0.0, STROKE_M
        self.cycle_power()

    @property
    def opening_m(self):
        return max(self._motor_m, self.object_width_m)

    def cycle_power(self):
        self._action, self._request_count, self._speed_count, self.force_count = 0, 0, 0, 0
        self._state, self._sweep_remaining_s, self._motor_m = 0, 0.0, self.opening_m

    def write_registers(self, address, values):
        assert address == 0x03E8 and len(values) == 3
        self._raise_if_silent()
        self.writes.append(values)
        action = values[0] >> 8
        if action & 1 and not self._action & 1:
            self._state, self._sweep_remaining_s, self.sweep_count = 1, _SWEEP_S, self.sweep_count + 1
        elif not action & 1:
            self._state = 0
        self._action, self._request_count = action, values[1] & 0xFF
        self._speed_count, self.force_count = divmod(values[2], 256)

    def read_registers(self, address, count):
        assert (address, count) == (0x07D0, 3)
        self._raise_if_silent()
        has_arrived = abs(self.opening_m - self._get_target_m()) < 0.0005
        contact = (2 if self._is_stalled() else 3 if has_arrived else 0) if self._action & 8 else 0
        flags = contact << 6 | self._state << 4 | self._action & 9
        position_count = round(230 - 227 * self.opening_m / STROKE_M)
        return [flags << 8, self.fault << 8 | self._request_count, position_count << 8]

    def advance(self, duration_s):
        if self._state == 1 and not self.is_jammed:
            self._sweep_remaining_s -= duration_s
            self._motor_m = STROKE_M * abs(2 * self._sweep_remaining_s / _SWEEP_S - 1)
            self._state = 3 if self._sweep_remaining_s < 1e-9 else 1
        elif self._state == 3 and self._action & 8:
            max_step_m = (0.02 + 0.13 * self._speed_count / 255) * duration_s
            self._motor_m = max(self._motor_m, self.opening_m - _MAX_DEFLECTION_M)
            self._motor_m += min(max(self._get_target_m() - self._motor_m, -max_step_m), max_step_m)

    def _is_stalled(self):
        return self.opening_m - self._motor_m > 0.002

    def _get_target_m(self):
        return float(np.interp(self._request_count, (3, 230), (STROKE_M, 0)))

    def _raise_if_silent(self):
        if self.is_silent:
            raise OSError("no response")
