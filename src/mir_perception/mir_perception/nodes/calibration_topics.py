"""Publishes a calibration beside simulated or replayed images."""

from __future__ import annotations

from geometry_msgs.msg import PoseStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo

from mir_cell.camera import Camera
from mir_cell.scene import make_poses
from mir_perception.imaging.camera_info import format_camera_info
from mir_perception.nodes.camera_rig import get_sibling_topic
from mir_ros.conversions import make_header, make_pose
from mir_ros.node import LATCHED, MirNode


class CalibrationTopics:
    """One camera's `camera_info` and `pose`. A transform would reach the real cell through /tf_static."""

    def __init__(self, node: MirNode, image_topic: str, camera: Camera, frame: str) -> None:
        fields = format_camera_info(camera)
        self._frame, self._info = frame, CameraInfo(**fields | {"d": fields["d"].tolist()})
        self._info_publisher = node.create_publisher(
            CameraInfo, get_sibling_topic(image_topic, "camera_info"), LATCHED
        )
        pose = make_poses(camera.position_m, Rotation.from_matrix(camera.base_from_optical[:3, :3]))
        pose_publisher = node.create_publisher(PoseStamped, get_sibling_topic(image_topic, "pose"), LATCHED)
        pose_publisher.publish(PoseStamped(header=make_header(0), pose=make_pose(pose)))
        self.publish(0)

    def publish(self, stamp_ns: int) -> None:
        """Publish `camera_info` with an image's stamp. Standard tools match the two by stamp."""
        self._info.header = make_header(stamp_ns, self._frame)
        self._info_publisher.publish(self._info)
