"""Conversions between standard ROS messages and numpy arrays."""

from __future__ import annotations

from array import array
from collections.abc import Iterable

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion, Vector3
from rclpy.duration import Duration
from sensor_msgs.msg import Image
from std_msgs.msg import ColorRGBA, Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from visualization_msgs.msg import Marker, MarkerArray

from mir_cell.object_set import ObjectSet
from mir_cell.robots.sawyer import JOINT_NAMES
from mir_cell.trajectory import Trajectory

AXES = [*JOINT_NAMES, "gripper"]
_UPRIGHT = (1.0, 0.0, 0.0, 0.0)


def to_ns(stamp: Time) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def make_header(stamp_ns: int, frame: str = "base") -> Header:
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame)


def make_image(pixels: np.ndarray, header: Header, encoding: str = "rgb8") -> Image:
    height, width = pixels.shape[:2]
    data = array("B", pixels.tobytes())  # Any other type is checked byte by byte.
    return Image(
        header=header, height=height, width=width, encoding=encoding, step=pixels[0].nbytes, data=data
    )


def make_pose(pose: np.ndarray) -> Pose:
    """Return the message of a position (3,), or of a pose (7,) with a w-first quaternion."""
    w, x, y, z = map(float, pose[3:] if len(pose) > 3 else _UPRIGHT)
    return Pose(position=_make_point(pose), orientation=Quaternion(w=w, x=x, y=y, z=z))


def read_pose(pose: Pose) -> np.ndarray:
    """Return the pose (7,): x, y, z, then w, x, y, z."""
    position, orientation = pose.position, pose.orientation
    return np.array(
        [position.x, position.y, position.z, orientation.w, orientation.x, orientation.y, orientation.z]
    )


def make_pose_array(poses: np.ndarray, header: Header) -> PoseArray:
    return PoseArray(header=header, poses=[make_pose(pose) for pose in poses])


def make_trajectory(trajectory: Trajectory, header: Header, delay_s: float = 0.0) -> JointTrajectory:
    set_points = np.column_stack([trajectory.joints_rad, trajectory.opening_m]).tolist()
    points = [
        JointTrajectoryPoint(positions=set_point, time_from_start=Duration(seconds=delay_s + time_s).to_msg())
        for set_point, time_s in zip(set_points, trajectory.time_s, strict=True)
    ]
    return JointTrajectory(header=header, joint_names=AXES, points=points)


def make_object_markers(poses: np.ndarray, objects: ObjectSet, header: Header) -> MarkerArray:
    """Return a bounding-box marker for each object. The marker of a NaN pose is deleted."""
    markers = list(_create_coloured_markers("objects", objects, header, Marker.CUBE))
    for marker, pose, shape in zip(markers, poses, objects.shapes, strict=True):
        if np.isnan(pose).any():
            marker.action = Marker.DELETE
            continue
        x, y, z = np.ptp(shape.vertices_m, axis=0).tolist()
        marker.pose, marker.scale = make_pose(pose), Vector3(x=x, y=y, z=z)
    return MarkerArray(markers=markers)


def make_path_markers(poses: np.ndarray, objects: ObjectSet, header: Header) -> MarkerArray:
    """Return a line marker for each object's path in `poses` (N, K, 7)."""
    markers = list(_create_coloured_markers("paths", objects, header, Marker.LINE_STRIP))
    for marker, path in zip(markers, poses.swapaxes(0, 1), strict=True):
        marker.points, marker.scale = [_make_point(pose) for pose in path], Vector3(x=0.003)
    return MarkerArray(markers=markers)


def _create_coloured_markers(
    namespace: str, objects: ObjectSet, header: Header, marker_type: int
) -> Iterable[Marker]:
    for index, (r, g, b) in enumerate((objects.display_rgb / 255).tolist()):
        yield Marker(
            header=header, ns=namespace, id=index, type=marker_type, color=ColorRGBA(r=r, g=g, b=b, a=0.9)
        )


def _make_point(pose: np.ndarray) -> Point:
    return Point(x=float(pose[0]), y=float(pose[1]), z=float(pose[2]))
