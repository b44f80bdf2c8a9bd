"""Publishes the robot's description and its links' transforms, for RViz."""

from __future__ import annotations

import time

from geometry_msgs.msg import Transform, TransformStamped, Vector3
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from mir_cell.cell import Cell
from mir_ros.adaptive_subscription import get_message_class
from mir_ros.arm_server import read_axes
from mir_ros.conversions import make_header, make_pose, to_ns
from mir_ros.node import LATCHED, NEWEST, MirNode
from mir_sim_bridge.robot_description import RobotDescription

_MIN_PERIOD_S = 0.04


class RobotStatePublisher:
    """`tf` is relative to the namespace, so that a simulated arm never appears in the real cell's tree."""

    def __init__(self, node: MirNode, cell: Cell) -> None:
        self._description, self._published_s = RobotDescription(cell), 0.0
        urdf = String(data=self._description.create_urdf())
        node.create_publisher(String, "robot_description", LATCHED).publish(urdf)
        if message_type := get_message_class("tf2_msgs/msg/TFMessage"):
            self._publisher = node.create_publisher(message_type, "tf", 10)
            node.create_subscription(JointState, "joint_states", self._on_joints, NEWEST)

    def _on_joints(self, message: JointState) -> None:
        if (
            not self._publisher.get_subscription_count()
            or time.monotonic() - self._published_s < _MIN_PERIOD_S
        ):
            return
        if (axes := read_axes(message.name, message.position)) is None:
            return
        self._published_s, transforms = time.monotonic(), []
        for parent, child, pose in self._description.compute_transforms(axes[:7], axes[7]):
            x, y, z = pose[:3].tolist()
            transform = Transform(translation=Vector3(x=x, y=y, z=z), rotation=make_pose(pose).orientation)
            header = make_header(to_ns(message.header.stamp), parent)
            transforms.append(TransformStamped(header=header, child_frame_id=child, transform=transform))
        self._publisher.publish(self._publisher.msg_type(transforms=transforms))
