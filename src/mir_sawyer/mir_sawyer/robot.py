"""The driver's interface to a Sawyer, and the robot states in which motion is refused."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass
from typing import Callable, Protocol, Sequence

import numpy as np

from mir_sawyer import channels
from mir_sawyer.channels import Channel, SampleTimer
from mir_sawyer.errors import DriverFault

JOINT_NAMES = tuple(f"right_j{index}" for index in range(7))

_ENABLE_COMMAND = "rosrun intera_interface enable_robot.py -e"


@dataclass(frozen=True)
class AssemblyState:
    """The fields of `intera_core_msgs/RobotAssemblyState` that the driver uses."""

    enabled: bool = False
    ready: bool = False
    stopped: bool = False
    error: bool = False


@dataclass(frozen=True, eq=False)
class RobotState:
    """The newest sample of each of the robot's topics.

    Attributes:
        joints_rad: (7,) in the order of `JOINT_NAMES`.
        force_n: magnitude of the external force at the tool.
        cuff_signal: the cuff button's value as reported; 0 and 1 are valid.
        ages_s: time since each sample was measured.
        disconnected_topics: topics with no peer on the robot.
    """

    joints_rad: np.ndarray
    force_n: float
    assembly: AssemblyState
    has_collided: bool
    cuff_signal: object
    ages_s: dict[Channel, float]
    disconnected_topics: tuple[str, ...]

    def check_measurements(self) -> None:
        """Raise `DriverFault` if the joint angles or the force are stale or not finite."""
        for channel in (channels.JOINT_STATES, channels.ENDPOINT_STATE):
            channel.check_age(self.ages_s[channel])
        if not math.isfinite(self.joints_rad.sum() + self.force_n):
            raise DriverFault(
                "nan",
                f"The robot reports joint angles {self.joints_rad.round(3).tolist()} rad and a force of "
                f"{self.force_n:.0f} N, which must be finite. Restart the robot.",
            )

    def check_not_stopped(self) -> None:
        """Raise `DriverFault` if the e-stop is asserted or its state is unknown."""
        channels.ROBOT_STATE.check_age(self.ages_s[channels.ROBOT_STATE])
        if self.assembly.stopped:
            raise DriverFault(
                "estop",
                "The robot is e-stopped. Make the cell safe, release the button, "
                f"and enable the robot yourself: {_ENABLE_COMMAND}",
            )

    def check_movable(self) -> None:
        """Raise `DriverFault` unless the arm may be commanded."""
        self.check_measurements()
        for channel, age_s in self.ages_s.items():
            channel.check_age(age_s)
        self.check_not_stopped()
        if self.assembly.error:
            raise DriverFault(
                "robot_error",
                "The robot reports a component error, which enabling does not clear. "
                "Find the component in the robot's /diagnostics, correct it, and restart the robot.",
            )
        if not self.assembly.enabled:
            raise DriverFault(
                "disabled",
                f"The robot is disabled. Stand clear, as it may move, and enable it: {_ENABLE_COMMAND}",
            )
        if not self.assembly.ready:
            raise DriverFault("not_ready", "The robot is enabled but not ready. Wait until homing has ended.")
        if self.has_collided:
            raise DriverFault("collision", "The robot detected a collision. Clear its path.")
        if self.cuff_signal not in (0, 1):
            raise DriverFault(
                "no_cuff", f"The cuff button reports {self.cuff_signal!r}, not 0 or 1. Restart the robot."
            )
        if self.cuff_signal:
            raise DriverFault("cuff", "The cuff button was pressed. Release it and stand clear.")
        if self.disconnected_topics:
            raise DriverFault(
                "unconnected",
                f"The robot is not connected to {', '.join(self.disconnected_topics)}. "
                "Set ROS_IP to an address of this machine that the robot can reach.",
            )


class FeedbackBuffer:
    """Collects the robot's messages from any thread. `stamp_s` is always on the robot's clock."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._timers = {channel: SampleTimer() for channel in channels.ROBOT_TOPICS}
        self._joints_rad, self._force_n = np.full(7, np.nan), math.nan
        self._assembly = AssemblyState()
        self._is_colliding = self._has_collided = False
        self._cuff_signal: object = None

    def record_joints(self, stamp_s: float, names: Sequence[str], positions_rad: Sequence[float]) -> None:
        by_name = dict(zip(names, positions_rad))
        if by_name.keys() >= set(JOINT_NAMES):  # A gripper may publish its finger alone on this topic.
            with self._lock:
                self._joints_rad = np.array([by_name[name] for name in JOINT_NAMES])
                self._timers[channels.JOINT_STATES].record_arrival(self._clock(), stamp_s)

    def record_force(self, stamp_s: float, force_n: float) -> None:
        with self._lock:
            self._force_n = force_n
            self._timers[channels.ENDPOINT_STATE].record_arrival(self._clock(), stamp_s)

    def record_assembly(self, assembly: AssemblyState) -> None:
        with self._lock:
            self._assembly = assembly
            self._timers[channels.ROBOT_STATE].record_arrival(self._clock())

    def record_collision(self, stamp_s: float, is_colliding: bool) -> None:
        with self._lock:
            # The robot's flag does not latch, and may rise and fall between two calls of `read_state`.
            self._is_colliding, self._has_collided = is_colliding, self._has_collided or is_colliding
            self._timers[channels.COLLISION_STATE].record_arrival(self._clock(), stamp_s)

    def record_cuff(self, signal: object) -> None:
        with self._lock:
            self._cuff_signal = signal
            self._timers[channels.CUFF_STATE].record_arrival(self._clock())

    def read_state(self, disconnected_topics: tuple[str, ...]) -> RobotState:
        """Return the newest samples, and reset the collision latch."""
        with self._lock:
            now_s = self._clock()
            has_collided, self._has_collided = self._has_collided, self._is_colliding
            return RobotState(
                joints_rad=self._joints_rad,
                force_n=self._force_n,
                assembly=self._assembly,
                has_collided=has_collided,
                cuff_signal=self._cuff_signal,
                ages_s={channel: now_s - timer.sample_time_s for channel, timer in self._timers.items()},
                disconnected_topics=disconnected_topics,
            )


class RobotInterface(Protocol):
    """A Sawyer in velocity mode. By design, no method enables or resets it.

    Attributes:
        range_rad: (7, 2) the robot's own position limits.
        max_speed_rad_s: (7,) its own speed limits.
    """

    range_rad: np.ndarray
    max_speed_rad_s: np.ndarray

    def read_state(self) -> RobotState: ...

    def set_command_timeout(self, timeout_s: float) -> None:
        """Make the robot hold its position whenever it receives no velocities for `timeout_s`."""

    def send_velocities(self, velocities_rad_s: np.ndarray) -> None: ...
