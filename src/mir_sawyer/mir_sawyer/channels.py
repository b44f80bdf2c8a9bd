"""Every sensor and link that the driver depends on, with its timeout.

The fault-injection tests are generated from `CHANNELS`, and fail for a channel that they do not cover.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass

from mir_sawyer.errors import DriverFault

# Leaves 0.1 s of the 0.25 s stopping time for command latency and braking.
TIMEOUT_S = 0.15

_CLOCK_OFFSET_WINDOW_S = 5.0
_ROBOT_REMEDY = "Check the robot's power and network cable."


@dataclass(frozen=True)
class Channel:
    """A stream of messages to or from the driver.

    Attributes:
        name: the ROS topic, or a description of the link.
        timeout_s: maximum age of the newest message.
        timeout_code: the `DriverFault` code for an older one.
        remedy: what the operator should do then.
    """

    name: str
    timeout_s: float
    timeout_code: str
    remedy: str

    def check_age(self, age_s: float) -> None:
        """Raise `DriverFault` if `age_s` exceeds the timeout or is NaN."""
        if not age_s <= self.timeout_s:
            duration = f" for {age_s:.3f} s (timeout {self.timeout_s:g} s)" if age_s < math.inf else ""
            raise DriverFault(self.timeout_code, f"No new data from {self.name}{duration}. {self.remedy}")


JOINT_STATES = Channel("/robot/joint_states", TIMEOUT_S, "stale_joints", _ROBOT_REMEDY)
ENDPOINT_STATE = Channel("/robot/limb/right/endpoint_state", TIMEOUT_S, "stale_force", _ROBOT_REMEDY)
ROBOT_STATE = Channel("/robot/state", TIMEOUT_S, "stale_state", _ROBOT_REMEDY)
COLLISION_STATE = Channel(
    "/robot/limb/right/collision_detection_state", TIMEOUT_S, "stale_state", _ROBOT_REMEDY
)
# Published on change, and otherwise every 5 s. Its connection is monitored too.
CUFF_STATE = Channel("/io/robot/cuff/state", 12.0, "stale_state", _ROBOT_REMEDY)
GRIPPER = Channel("the gripper", TIMEOUT_S, "gripper_silent", "Check its 24 V supply and RS-485 cable.")
CLIENT = Channel("the client", TIMEOUT_S, "commands_lost", "Check the executor and sawyer_arm nodes.")
# The robot enforces this timeout. Until it expires the arm keeps its last velocity, so it is short.
JOINT_COMMAND = Channel(
    "/robot/limb/right/joint_command", 0.05, "driver_stalled", "Reduce the load on the driver's machine."
)

ROBOT_TOPICS = (JOINT_STATES, ENDPOINT_STATE, ROBOT_STATE, COLLISION_STATE, CUFF_STATE)
CHANNELS = (*ROBOT_TOPICS, GRIPPER, CLIENT, JOINT_COMMAND)


class SampleTimer:
    """Estimates when a topic's newest sample was measured, on the local clock.

    The robot's clock may be years off. The offset is taken from the fastest recent message, so a delayed
    or repeated message is as old as its stamp says, however recently it arrived.
    """

    def __init__(self) -> None:
        self.sample_time_s = -math.inf
        # (arrival_s, offset_s) with increasing offsets: a sliding-window minimum.
        self._offsets: deque[tuple[float, float]] = deque()

    def record_arrival(self, arrival_s: float, stamp_s: float = 0.0) -> None:
        """Update `sample_time_s`. A `stamp_s` of zero means that the message has no stamp."""
        if not stamp_s:
            self.sample_time_s = arrival_s
            return
        offsets, offset_s = self._offsets, arrival_s - stamp_s
        while offsets and offsets[-1][1] >= offset_s:
            offsets.pop()
        offsets.append((arrival_s, offset_s))
        while offsets[0][0] < arrival_s - _CLOCK_OFFSET_WINDOW_S:
            offsets.popleft()
        self.sample_time_s = stamp_s + offsets[0][1]
