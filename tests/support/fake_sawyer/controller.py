"""A Sawyer's joint controller in velocity mode.

The response delay, dead band, backlash, velocity error and encoder resolution are fitted to public logs of a
real Sawyer (GitHub priyankan-v/Sawyer-Project, data/pick_place). The acceleration limits are those of
Rethink's simulator.
"""

from collections import deque

import numpy as np

from fake_sawyer.gripper import GripperFirmware

STEP_S = 0.01

_DELAY_STEPS = 2
_MAX_ACCELERATION_RAD_S2 = np.array([10, 8, 10, 10, 12, 12, 12])
_DEAD_BAND_RAD_S = np.array([0.5, 0.5, 1, 1, 2, 2, 2]) * 1e-3
_BACKLASH_RAD = np.array([0, 0, 0, 0, 0.002, 0.002, 0.005])
_ENCODER_RESOLUTION_RAD = np.array([1.03, 1.03, 1.4, 1.4, 2.06, 2.06, 2.06]) * 1e-4
# The velocity error is a Gauss-Markov process, in proportion to the fastest joint's speed.
_VELOCITY_ERROR_RATIO, _VELOCITY_ERROR_TIME_CONSTANT_S = 0.015, 0.15
_FORCE_NOISE_N = 0.1
_STANDSTILL_RAD_S = 0.003


class JointController:
    """Follows velocity commands until none arrives for `timeout_s`, then holds its position.

    Attributes:
        faults: any of estop, disabled, homing, error, collision, cuff, silent, nan, drift, pushed,
            ignoring and unconnected.
        command_count: the number of commands received.
        last_motion_s: the last time at which a joint moved.
        position_rad: the true joint angles.
    """

    def __init__(self, joints_rad, fingers=None, seed=0):
        self.fingers = fingers or GripperFirmware()
        self.faults, self.time_s, self.timeout_s, self.command_count, self.last_motion_s = (
            set(),
            0.0,
            1.0,
            0,
            0.0,
        )
        self.position_rad, self._velocity_rad_s = np.array(joints_rad, float), np.zeros(7)
        self._command_rad_s, self._command_time_s = np.zeros(7), -np.inf
        self._delay_line = deque([np.zeros(7)] * _DELAY_STEPS)
        self._lost_motion_rad = np.zeros(7)
        self._rng, self._velocity_error = np.random.default_rng(seed), np.zeros(7)

    def receive_command(self, velocities_rad_s):
        self._command_rad_s, self._command_time_s = np.array(velocities_rad_s), self.time_s
        self.command_count += 1

    def advance(self):
        is_expired = self.time_s - self._command_time_s > self.timeout_s
        is_ignoring = is_expired or self.faults & {"estop", "disabled", "cuff", "ignoring"}
        self._delay_line.append(np.zeros(7) if is_ignoring else self._command_rad_s)
        target_rad_s = self._delay_line.popleft()
        decay = np.exp(-STEP_S / _VELOCITY_ERROR_TIME_CONSTANT_S)
        noise = self._rng.normal(0, _VELOCITY_ERROR_RATIO * np.sqrt(1 - decay**2), 7)
        self._velocity_error = decay * self._velocity_error + noise
        target_rad_s = target_rad_s * (abs(target_rad_s) > _DEAD_BAND_RAD_S)
        target_rad_s += self._velocity_error * abs(target_rad_s).max()
        max_change_rad_s = _MAX_ACCELERATION_RAD_S2 * STEP_S
        change_rad_s = np.clip(target_rad_s - self._velocity_rad_s, -max_change_rad_s, max_change_rad_s)
        mean_rad_s = self._velocity_rad_s + change_rad_s / 2
        lost_motion_rad = np.clip(self._lost_motion_rad + mean_rad_s * STEP_S, 0, _BACKLASH_RAD)
        mean_rad_s -= (lost_motion_rad - self._lost_motion_rad) / STEP_S
        self._lost_motion_rad = lost_motion_rad
        self.fingers.advance(STEP_S)
        self._advance_mechanics(mean_rad_s, change_rad_s / STEP_S)
        self._velocity_rad_s += change_rad_s
        self.time_s += STEP_S
        if abs(mean_rad_s).max() > _STANDSTILL_RAD_S:
            self.last_motion_s = self.time_s

    def measure_joints_rad(self):
        counts = np.round(self.position_rad / _ENCODER_RESOLUTION_RAD)
        error_rad = np.nan if "nan" in self.faults else 0.2 * ("drift" in self.faults)
        return counts * _ENCODER_RESOLUTION_RAD + np.array([0, 0, 0, 0, 0, error_rad, 0])

    def measure_force_n(self):
        """Return (3,) the external force on the gripper."""
        return self._rng.normal((0, 0, 80.0 * ("pushed" in self.faults)), _FORCE_NOISE_N)

    def get_assembly_flags(self):
        is_enabled = not self.faults & {"estop", "disabled"}
        return {
            "enabled": is_enabled,
            "ready": is_enabled and "homing" not in self.faults,
            "stopped": "estop" in self.faults,
            "error": "error" in self.faults,
        }

    def _advance_mechanics(self, velocities_rad_s, accelerations_rad_s2):
        self.position_rad = self.position_rad + velocities_rad_s * STEP_S
