"""The real robot, through Rethink's SDK."""

from __future__ import annotations

import math
import time
from typing import Any

import intera_interface
import intera_io
import numpy as np
import rospy
from intera_core_msgs import msg
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64

from mir_sawyer import channels
from mir_sawyer.errors import DriverFault
from mir_sawyer.robot import JOINT_NAMES, AssemblyState, FeedbackBuffer, RobotState

_CUFF_SIGNAL = "right_cuff"


class InteraRobot:
    """A `RobotInterface`. It has its own subscribers: the SDK's getters return cached values with no age."""

    def __init__(self) -> None:
        self._limb = intera_interface.Limb("right")
        if not hasattr(self._limb, "name"):  # The SDK only logs this, and leaves the object uninitialised.
            raise DriverFault(
                "no_robot", "The ROS master has no Sawyer arm's parameters. Set ROS_MASTER_URI to the robot."
            )
        limits = intera_interface.JointLimits()
        self.range_rad = np.column_stack(
            [limits.get_joint_lower_limits(JOINT_NAMES), limits.get_joint_upper_limits(JOINT_NAMES)]
        )
        self.max_speed_rad_s = np.array(limits.get_joint_velocity_limits(JOINT_NAMES))
        # The SDK's Cuff class reads the same device, but reports a missing signal as a released button.
        self._cuff = intera_io.IODeviceInterface("robot", "cuff")
        self._feedback = FeedbackBuffer(time.monotonic)
        self._on_cuff(None)

        options = {"queue_size": 1, "tcp_nodelay": True}
        rospy.Subscriber(channels.JOINT_STATES.name, JointState, self._on_joints, **options)
        rospy.Subscriber(channels.ROBOT_STATE.name, msg.RobotAssemblyState, self._on_assembly, **options)
        rospy.Subscriber(channels.ENDPOINT_STATE.name, msg.EndpointState, self._on_endpoint, **options)
        rospy.Subscriber(channels.COLLISION_STATE.name, msg.CollisionDetectionState, self._on_collision)
        # These share the SDK's connections. They carry no regular incoming data, so peers are counted.
        self._monitored_topics = (
            rospy.Subscriber(channels.CUFF_STATE.name, msg.IODeviceStatus, self._on_cuff),
            rospy.Publisher(channels.JOINT_COMMAND.name, msg.JointCommand, **options),
            rospy.Publisher(f"{channels.JOINT_COMMAND.name}_timeout", Float64, latch=True, queue_size=10),
        )

    def read_state(self) -> RobotState:
        return self._feedback.read_state(
            tuple(topic.name for topic in self._monitored_topics if not topic.get_num_connections())
        )

    def set_command_timeout(self, timeout_s: float) -> None:
        self._limb.set_command_timeout(timeout_s)

    def send_velocities(self, velocities_rad_s: np.ndarray) -> None:
        self._limb.set_joint_velocities(dict(zip(JOINT_NAMES, velocities_rad_s.tolist())))

    def _on_joints(self, message: Any) -> None:
        self._feedback.record_joints(message.header.stamp.to_sec(), message.name, message.position)

    def _on_endpoint(self, message: Any) -> None:
        force = message.wrench.force
        force_n = math.hypot(force.x, force.y, force.z) if message.valid else math.nan
        self._feedback.record_force(message.header.stamp.to_sec(), force_n)

    def _on_assembly(self, message: Any) -> None:
        self._feedback.record_assembly(
            AssemblyState(message.enabled, message.ready, message.stopped, message.error)
        )

    def _on_collision(self, message: Any) -> None:
        self._feedback.record_collision(message.header.stamp.to_sec(), message.collision_state)

    def _on_cuff(self, _message: Any) -> None:
        # rospy calls a topic's callbacks in registration order, so the SDK has parsed this message.
        self._feedback.record_cuff(self._cuff.get_signal_value(_CUFF_SIGNAL))
