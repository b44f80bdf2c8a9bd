"""Discovery, pairing and rectification of a cell's two live cameras."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.serialization import deserialize_message

from mir_cell.camera import IMAGE_SIZE_PX, Camera, Cameras, make_pose_matrix
from mir_cell.cell import Cell
from mir_cell.scene import get_orientation
from mir_perception.imaging.camera_info import parse_camera_info
from mir_perception.imaging.frame_counter import FrameCounter
from mir_perception.imaging.image_decoding import decode_image, get_image_size
from mir_perception.imaging.rectification import Rectifier
from mir_perception.imaging.stereo_synchronizer import StereoSynchronizer
from mir_ros.adaptive_subscription import AdaptiveSubscription
from mir_ros.conversions import read_pose, to_ns
from mir_ros.node import MirNode
from mir_utils.errors import InputError

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_TIMEOUT_S = 1.0
_TRANSFORM_QUEUE_DEPTH = 100


def get_camera_topics(cell: Cell) -> list[str]:
    """Return the cell's raw image topics, left then right, relative to the node's namespace."""
    entries = (cell.cameras.front_left, cell.cameras.front_right)
    return [entry.topic.strip("/").removesuffix("/compressed") for entry in entries]


def get_sibling_topic(image_topic: str, name: str) -> str:
    return f"{image_topic.rpartition('/')[0]}/{name}".lstrip("/")


@dataclass(frozen=True, eq=False)
class Frame:
    """One camera's message, both serialized and deserialized. `side` is 0 for the left camera."""

    side: int
    type: str
    data: bytes
    message: Any


@dataclass(frozen=True, eq=False)
class LivePair:
    """`images` (2, 128, 128, 3) as `cameras` see them, with the left frame's stamp.

    Attributes:
        arrived_s: the `time.monotonic` arrival time of the later frame.
    """

    stamp_ns: int
    arrived_s: float
    images: np.ndarray
    cameras: Cameras


def _to_matrix(pose: np.ndarray) -> np.ndarray:
    return make_pose_matrix(get_orientation(pose).as_matrix(), pose[:3])


class LiveCamera:
    """One camera's topics. Its calibration is the cell file's, or else from `camera_info` and a pose.

    The pose is the topic `pose` beside the images, or else on `tf_static`, as `ros2 bag play` publishes it.
    """

    def __init__(
        self, node: MirNode, cell: Cell, side: int, on_frame: Callable[[Frame], None], depth: int
    ) -> None:
        topic = get_camera_topics(cell)[side]
        calibration = (cell.cameras.front_left, cell.cameras.front_right)[side].calibration
        self._side, self._on_frame, self._basket = side, on_frame, cell.basket
        self._cell_camera = calibration.get_camera() if calibration else None
        self._rectifier: Rectifier | None = None
        self._calibration_messages: dict[str, Any] = {}
        self._transforms: dict[str, tuple[str, np.ndarray]] = {}
        self.info_data: bytes | None = None
        self.frame_id = ""
        self.counter = FrameCounter()
        self.feed = AdaptiveSubscription(node, [topic, f"{topic}/compressed"], self._receive, depth)
        if not self._cell_camera:
            for name in ("camera_info", "pose"):
                AdaptiveSubscription(
                    node, [get_sibling_topic(topic, name)], partial(self._on_calibration, name), 1
                )
            AdaptiveSubscription(node, ["tf_static"], self._on_transforms, _TRANSFORM_QUEUE_DEPTH)

    def get_camera(self) -> Camera:
        """Return the calibration. Raise InputError while there is none."""
        if self._cell_camera:
            return self._cell_camera
        base_from_optical = self._get_pose()
        if base_from_optical is None or "camera_info" not in self._calibration_messages:
            raise InputError("it is not calibrated. Run `mir calibrate`, and pass the cell file with cell:=")
        return parse_camera_info(self._calibration_messages["camera_info"], base_from_optical)

    def _get_pose(self) -> np.ndarray | None:
        """Return (4, 4) the optical frame's pose in `base`, or None while it is unknown."""
        if "pose" in self._calibration_messages:
            return _to_matrix(read_pose(self._calibration_messages["pose"].pose))
        frame, matrix, unused = self.frame_id.lstrip("/"), np.eye(4), dict(self._transforms)
        while frame in unused and frame != "base":
            frame, parent_from_child = unused.pop(frame)
            matrix = parent_from_child @ matrix
        return matrix if frame == "base" != self.frame_id else None

    def _on_transforms(self, feed: AdaptiveSubscription, data: bytes) -> None:
        if feed.type == "tf2_msgs/msg/TFMessage":
            self.add_transforms(deserialize_message(data, feed.message_class).transforms)

    def add_transforms(self, transforms: Sequence[TransformStamped]) -> None:
        """Add static transforms, which may lead from `base` to the images' frame through others."""
        for stamped in transforms:
            t, q = stamped.transform.translation, stamped.transform.rotation
            if (pose := np.array([t.x, t.y, t.z, q.w, q.x, q.y, q.z]))[3:].any() and np.isfinite(pose).all():
                parent = stamped.header.frame_id.lstrip("/")
                self._transforms[stamped.child_frame_id.lstrip("/")] = parent, _to_matrix(pose)
                self._rectifier = None

    def decode_view(self, message: Any) -> tuple[np.ndarray, Camera]:
        """Return the rectified view of an image message, and the camera of that view."""
        try:
            image = decode_image(message)
            rectifier = self._rectifier or Rectifier(self.get_camera(), get_image_size(image), self._basket)
            self._rectifier = rectifier
            return rectifier(image), rectifier.view
        except InputError as error:
            self._rectifier = None
            raise InputError(f"Camera {self.feed.topic}: {error}.") from error

    def render_preview(self, message: Any) -> np.ndarray:
        with contextlib.suppress(InputError):
            return self.decode_view(message)[0]
        with contextlib.suppress(InputError):
            return cv2.resize(decode_image(message), (IMAGE_SIZE_PX,) * 2, interpolation=cv2.INTER_AREA)
        return np.zeros((IMAGE_SIZE_PX, IMAGE_SIZE_PX, 3), np.uint8)

    def _receive(self, feed: AdaptiveSubscription, data: bytes) -> None:
        if feed.type in _IMAGE_TYPES:
            message = deserialize_message(data, feed.message_class)
            self.frame_id = message.header.frame_id
            self.counter.add(to_ns(message.header.stamp) or time.time_ns())
            self._on_frame(Frame(self._side, feed.type, data, message))

    def _on_calibration(self, name: str, feed: AdaptiveSubscription, data: bytes) -> None:
        if feed.type not in ("sensor_msgs/msg/CameraInfo", "geometry_msgs/msg/PoseStamped"):
            return
        message = deserialize_message(data, feed.message_class)
        message.header = type(message.header)()
        if message != self._calibration_messages.get(name):
            self._calibration_messages[name], self._rectifier = message, None
            self.info_data = data if name == "camera_info" else self.info_data


class CameraRig:
    """Keeps only the newest pair, so that a slow reader skips frames instead of lagging.

    Args:
        on_frame: the first of `frame_callbacks`, which are given every frame in the node's callback thread.
        depth: the subscription queue depth of each camera.
    """

    def __init__(
        self, node: MirNode, cell: Cell, on_frame: Callable[[Frame], None] | None = None, depth: int = 5
    ) -> None:
        self.frame_callbacks = [on_frame] if on_frame else []
        self._synchronizer: StereoSynchronizer[Any] = StereoSynchronizer()
        self._pair_condition = threading.Condition()
        self._newest: tuple[int, Any, Any] | None = None
        self.paired_s = float("-inf")
        self.skipped = 0
        self.cameras = [LiveCamera(node, cell, side, self._receive, depth) for side in (0, 1)]

    def next_pair(self, timeout_s: float) -> LivePair | None:
        """Return the newest unread pair, or None if none arrives within `timeout_s`.

        Raises:
            InputError: a camera's images cannot be used.
        """
        with self._pair_condition:
            self._pair_condition.wait_for(lambda: self._newest, timeout_s)
            newest, self._newest, arrived_s = self._newest, None, self.paired_s
        if not newest:
            return None
        (left, left_camera), (right, right_camera) = map(LiveCamera.decode_view, self.cameras, newest[1:])
        return LivePair(newest[0], arrived_s, np.stack([left, right]), (left_camera, right_camera))

    def render_preview(self) -> list[np.ndarray]:
        """Return the newest unread views without waiting. Those of an uncalibrated camera are only scaled."""
        with self._pair_condition:
            newest, self._newest = self._newest, None
        return (
            [camera.render_preview(message) for camera, message in zip(self.cameras, newest[1:], strict=True)]
            if newest
            else []
        )

    def get_timeout_error(self, limit_s: float = _TIMEOUT_S) -> str | None:
        """Return an error message if no pair has arrived within `limit_s`, or else None."""
        if time.monotonic() - self.paired_s <= limit_s:
            return None
        if stale := [camera.feed.topic for camera in self.cameras if camera.feed.message_age_s > limit_s]:
            verb = "are" if stale[1:] else "is"
            return (
                f"{' and '.join(stale)} {verb} silent. Start the driver, or name its topic in the cell file."
            )
        topics = " and ".join(camera.feed.topic for camera in self.cameras)
        return f"{topics} give no new simultaneous images. Check their stamps with `mir doctor`."

    def get_duplicate_publisher_error(self) -> str | None:
        """Return an error message if a camera topic has several publishers, or else None."""
        for feed in (camera.feed for camera in self.cameras):
            if feed.publishers > 1:
                return f"{feed.topic} has {feed.publishers} publishers. Stop all but the camera's driver."
        return None

    def get_diagnostic_values(self) -> dict[str, object]:
        """Return each camera's frame rate and dropped frame count."""
        values: dict[str, object] = {}
        for side, camera in zip(("left", "right"), self.cameras, strict=True):
            rate_hz = camera.counter.rate_hz if camera.feed.message_age_s < _TIMEOUT_S else 0.0
            values |= {f"{side}_hz": f"{rate_hz:.1f}", f"{side}_lost": camera.counter.lost}
        return values

    def _receive(self, frame: Frame) -> None:
        stamp_ns = to_ns(frame.message.header.stamp)
        for pair in self._synchronizer.add(frame.side, stamp_ns, time.time_ns(), frame.message):
            with self._pair_condition:
                self.skipped += self._newest is not None
                self._newest, self.paired_s = pair, time.monotonic()
                self._pair_condition.notify()
        for callback in self.frame_callbacks:
            callback(frame)
