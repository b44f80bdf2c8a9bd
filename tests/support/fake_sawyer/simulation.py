"""The driver, a fake robot and a minimal client on a simulated clock, with fault injection on each link."""

import copy
import threading
from collections import defaultdict, deque

import numpy as np

from fake_sawyer.controller import STEP_S, JointController
from fake_sawyer.robot import FakeRobot
from mir_sawyer import channels
from mir_sawyer.driver import PROTOCOL_VERSION, Driver
from mir_sawyer.kinematics import compute_pinch_position_m
from mir_sawyer.reference import PERIOD_S
from mir_sawyer.robotiq import RobotiqGripper

PINCH_OFFSET_M = 0.2012
START_RAD = np.array([-0.26, -1.12, 0.0, 1.52, 0.0, 1.17, 3.05])
LIMITS = {
    "workspace_m": [[0.2, -0.6, 0.0], [1.0, 0.6, 0.8]],
    "pinch_offset_m": PINCH_OFFSET_M,
    "pinch_speed_m_s": 0.25,
    "contact_force_n": 50.0,
    "grip_force_n": 40.0,
}

_HISTORY_LENGTH = 32


def locate_pinch(joints_rad):
    return compute_pinch_position_m(joints_rad, PINCH_OFFSET_M)


def plan_line(start_rad, velocity_m_s, step_count, ramp_steps=4):
    """Return (step_count, 7) set-points that accelerate the pinch point to a constant velocity."""
    set_points_rad = [start_rad]
    for index in range(step_count):
        joints_rad = set_points_rad[-1]
        jacobian = np.array([locate_pinch(joints_rad + 1e-5 * axis) for axis in np.eye(7)])
        jacobian = (jacobian - locate_pinch(joints_rad)).T / 1e-5
        step_m = np.multiply(velocity_m_s, PERIOD_S * min((index + 1) / ramp_steps, 1))
        set_points_rad.append(joints_rad + np.linalg.pinv(jacobian) @ step_m)
    return np.array(set_points_rad[1:])


def compute_deviation_m(path_m, requested_m):
    """Return the largest distance from a point of `path_m` to the polyline `requested_m`."""
    starts_m, segments_m = requested_m[:-1], np.diff(requested_m, axis=0)
    offsets_m = path_m[:, None] - starts_m
    fractions = ((offsets_m * segments_m).sum(2) / ((segments_m**2).sum(1) + 1e-18)).clip(0, 1)
    return np.linalg.norm(offsets_m - fractions[..., None] * segments_m, axis=2).min(1).max()


class _History(deque):
    """The newest messages of a channel. They are never modified, so a fork may share them."""

    def __init__(self, messages=()):
        super().__init__(messages, _HISTORY_LENGTH)

    def __deepcopy__(self, _memo):
        return _History(self)


class DriverSimulation:
    """Time passes only in `run_cycle`.

    Attributes:
        injectors: for each faulty channel, a function from its history of (stamp_s, value), newest last,
            to the list of (stamp_s, value) that arrive now.
        stop_reason: (code, message) from the driver's newest reply to a fault-free observer, or None.
        pinch_path_m: the true pinch position after each step.
        last_finger_motion_s: the last time at which the fingers moved.
    """

    def __init__(self, seed=0):
        self.controller = JointController(START_RAD, seed=seed)
        self.fingers = self.controller.fingers
        self.injectors, self._histories = {}, defaultdict(_History)
        self.robot = FakeRobot(self.controller, self.get_time_s, self._transmit)
        self.gripper = RobotiqGripper(self, self.get_time_s)
        self.gripper.poll()
        self.driver = Driver(self.robot, self.gripper, self.get_time_s)
        self._sequence, self.pinch_path_m, self.last_finger_motion_s = 0, [], 0.0

    @property
    def stop_reason(self):
        reason = self.driver._stop_reason  # A request for it would count as the client's heartbeat.
        return reason and (reason.code, str(reason))

    def fork(self):
        """Return an independent copy."""
        return copy.deepcopy(self, {id(self.robot.feedback._lock): threading.Lock()})

    def get_time_s(self):
        return self.controller.time_s

    def send_request(self, action, **fields):
        """Send a request through the client's link, and return the reply, if there is one."""
        self._sequence += 1
        now_s, reply = self.get_time_s(), None
        header = {"protocol": PROTOCOL_VERSION, "client": "test", "sequence": self._sequence, "sent_s": now_s}
        for _, request in self._transmit(channels.CLIENT, now_s, {**header, "action": action, **fields}):
            reply = self.driver.handle_request(request)
        return reply

    def request_start(self, gripper_only=False):
        return self.send_request("start", limits=LIMITS, gripper_only=gripper_only)

    def start(self, gripper_only=False):
        assert not self.request_start(gripper_only)["halt"]
        while not (self.gripper.is_active or self.stop_reason):
            self.run_period()

    def run_period(self, set_point=None):
        """Send a set-point (joints_rad, opening_m), or else a state request, and advance by `PERIOD_S`."""
        if set_point is None:
            self.send_request("state")
        else:
            self.send_request("set_point", joints_rad=set_point[0].tolist(), opening_m=set_point[1])
        for _ in range(round(PERIOD_S / STEP_S)):
            self.run_cycle()

    def run_cycle(self):
        """Advance by `STEP_S`."""
        opening_m = self.fingers.opening_m
        self.gripper.poll()
        self.driver.run_cycle()
        self.controller.advance()
        self.pinch_path_m.append(tuple(locate_pinch(self.controller.position_rad).tolist()))
        if self.fingers.opening_m != opening_m:
            self.last_finger_motion_s = self.get_time_s()

    def wait(self, duration_s):
        for _ in range(round(duration_s / PERIOD_S)):
            self.run_period()

    def write_registers(self, address, values):
        self.fingers.write_registers(address, values)

    def read_registers(self, address, count):
        status = self.fingers.read_registers(address, count)
        for _, delivered_status in self._transmit(channels.GRIPPER, self.get_time_s(), status):
            return delivered_status
        raise OSError("no response")

    def _transmit(self, channel, stamp_s, value):
        history = self._histories[channel]
        history.append((stamp_s, value))
        return self.injectors[channel](history) if channel in self.injectors else [history[-1]]
