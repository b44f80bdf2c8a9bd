"""CDR serialization of a demonstration's standard messages, without ROS."""

from __future__ import annotations

import struct
from functools import cache
from typing import Any

import cv2
import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore
from scipy.spatial.transform import Rotation

from mir_cell.camera import Camera
from mir_demo_capture.rosbag.storage import Message
from mir_perception.imaging.camera_info import format_camera_info

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
IMAGE_TYPES = (IMAGE, COMPRESSED_IMAGE)
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
BASE_FRAME = "base"
_ENCODER_OPTIONS = {
    "png": [],
    # Chroma subsampling would blur the colour edges that objects are located by.
    "jpeg": [
        cv2.IMWRITE_JPEG_QUALITY,
        95,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    ],
}


@cache
def get_ros2_typestore() -> Typestore:
    return get_typestore(Stores.ROS2_JAZZY)


def deserialize_message(message: Message) -> Any | None:
    """Return the message's fields, or None if it is corrupt."""
    try:
        return get_ros2_typestore().deserialize_cdr(message.data, message.topic.type)
    except (SerdeError, struct.error, ValueError, IndexError, AssertionError):
        return None


def read_stamp_ns(data: bytes) -> int | None:
    """Return the stamp of a serialized message that starts with a header."""
    if len(data) < 12 or data[0]:
        return None
    seconds, nanoseconds = struct.unpack_from("<iI" if data[1] & 1 else ">iI", data, 4)
    return seconds * 10**9 + nanoseconds


def serialize_image(bgr: np.ndarray, codec: str, frame: str, stamp_ns: int) -> bytes:
    """Return a CompressedImage of (H, W, 3) uint8 pixels. `codec` is png or jpeg."""
    data = cv2.imencode(f".{codec}", bgr, _ENCODER_OPTIONS[codec])[1].ravel()
    return _serialize(COMPRESSED_IMAGE, _make_header(frame, stamp_ns), f"bgr8; {codec} compressed bgr8", data)


def serialize_camera_info(camera: Camera, frame: str, stamp_ns: int) -> bytes:
    binning_and_roi = (0, 0, _make_message("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False))
    return _serialize(
        CAMERA_INFO, _make_header(frame, stamp_ns), *format_camera_info(camera).values(), *binning_and_roi
    )


def serialize_transforms(base_from_frame: dict[str, np.ndarray], stamp_ns: int) -> bytes:
    """Return a TFMessage with the (4, 4) pose of each frame in `base`."""
    transforms = []
    for frame, pose in base_from_frame.items():
        translation = _make_message("geometry_msgs/msg/Vector3", *pose[:3, 3])
        rotation = _make_message(
            "geometry_msgs/msg/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat()
        )
        transform = _make_message("geometry_msgs/msg/Transform", translation, rotation)
        transforms.append(
            _make_message(
                "geometry_msgs/msg/TransformStamped", _make_header(BASE_FRAME, stamp_ns), frame, transform
            )
        )
    return _serialize(TRANSFORMS, transforms)


def _make_message(type_name: str, *fields: Any) -> Any:
    return get_ros2_typestore().types[type_name](*fields)


def _make_header(frame: str, stamp_ns: int) -> Any:
    return _make_message(
        "std_msgs/msg/Header", _make_message("builtin_interfaces/msg/Time", *divmod(stamp_ns, 10**9)), frame
    )


def _serialize(type_name: str, *fields: Any) -> bytes:
    return bytes(get_ros2_typestore().serialize_cdr(_make_message(type_name, *fields), type_name))
