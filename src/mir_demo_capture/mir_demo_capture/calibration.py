"""The calibration of a bag's two cameras, from the cell file or from the bag."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from mir_cell.camera import Camera, Cameras, make_pose_matrix
from mir_cell.cell import CameraEntry, Cell
from mir_demo_capture.rosbag.index import BagIndex, ImageStream
from mir_demo_capture.rosbag.serialization import BASE_FRAME
from mir_perception.imaging.camera_info import parse_camera_info
from mir_utils.errors import InputError

_REMEDY = "Pass a calibrated cell file with --cell (`mir calibrate` writes one)"
_MIN_BASELINE_M = 0.01


def load_cameras(index: BagIndex, streams: tuple[ImageStream, ImageStream], cell: Cell) -> Cameras:
    """Return the calibration of the left and the right stream. That of `cell` overrides the bag's.

    Raises:
        InputError: a camera has no usable calibration, or both have the same position.
    """
    entries = (cell.cameras.front_left, cell.cameras.front_right)
    cameras = []
    for stream, entry in zip(streams, entries, strict=True):
        with name_camera_in_errors(index, stream):
            if entry.calibration:
                cameras.append(_get_cell_camera(stream, entry))
            else:
                cameras.append(_load_recorded_camera(index, stream, streams[0].frame == streams[1].frame))
    left, right = cameras
    if (baseline_m := np.linalg.norm(left.position_m - right.position_m)) < _MIN_BASELINE_M:
        if streams[0].frame == streams[1].frame and cell.get_calibrated_cameras() is None:
            cause = f"both have the frame_id {streams[0].frame!r}. Give each driver a frame of its own"
        else:
            cause = f"their calibrations are {baseline_m * 1000:.0f} mm apart. Calibrate each camera"
        raise InputError(
            f"Cameras {streams[0].topic.name} and {streams[1].topic.name} in {index.bag.path} have the same "
            f"position: {cause}. {_REMEDY}."
        )
    return left, right


def find_camera_pose(index: BagIndex, stream: ImageStream) -> np.ndarray | None:
    """Return the (4, 4) pose in `base` of the frame of the stream's images, or else of its camera_info."""
    pose = index.transforms.find_pose(stream.frame)
    if pose is None and (info := _find_camera_info(index, stream)):
        return index.transforms.find_pose(info.header.frame_id.lstrip("/"))
    return pose


def format_camera_error(index: BagIndex, stream: ImageStream, cause: object) -> str:
    return f"Camera {stream.topic.name} in {index.bag.path}: {cause}."


@contextmanager
def name_camera_in_errors(index: BagIndex, stream: ImageStream) -> Iterator[None]:
    """Prefix the message of an InputError with the topic and the bag."""
    try:
        yield
    except InputError as error:
        raise InputError(format_camera_error(index, stream, error)) from error


def _get_cell_camera(stream: ImageStream, entry: CameraEntry) -> Camera:
    assert entry.calibration
    camera = entry.calibration.get_camera()
    is_calibrated_topic = stream.topic.name.strip("/").removesuffix("/compressed") == (
        entry.topic.strip("/").removesuffix("/compressed")
    )
    if stream.rectified and any(camera.distortion) and not is_calibrated_topic:
        raise InputError(
            f"its images are already undistorted, and the cell file's calibration is for {entry.topic}. "
            "Record that topic, or leave --cell out"
        )
    return camera


def _load_recorded_camera(index: BagIndex, stream: ImageStream, shares_frame: bool) -> Camera:
    if (info := _find_camera_info(index, stream)) is None:
        raise InputError(
            f"the bag has no calibration of its lens. {_REMEDY}, or record {_get_info_topic(stream)} too"
        )
    if (pose := find_camera_pose(index, stream)) is None:
        roots = ", ".join(index.transforms.root_frames[:5])
        raise InputError(
            f"the bag has no calibration of its pose: no static transforms lead from {BASE_FRAME!r} to "
            f"{stream.frame!r}{f' (its transforms start from {roots})' if roots else ''}. {_REMEDY}, "
            "or record /tf_static too"
        )
    camera = parse_camera_info(info, pose, stream.rectified)
    if shares_frame and stream.rectified and info.p[3] and info.p[0]:
        # A rectified stereo pair has one frame_id, and P holds the second camera's offset as -fx * baseline.
        offset = make_pose_matrix(np.eye(3), (-info.p[3] / info.p[0], 0, 0))
        return replace(camera, base_from_optical=camera.base_from_optical @ offset)
    return camera


def _get_info_topic(stream: ImageStream) -> str:
    return stream.topic.name.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"


def _find_camera_info(index: BagIndex, stream: ImageStream) -> Any | None:
    """Return the CameraInfo beside or under the image topic, or else the only one with its frame_id."""
    same_frame = [info for info in index.infos.values() if info.header.frame_id.lstrip("/") == stream.frame]
    nested_topic = stream.topic.name.removesuffix("/compressed") + "/camera_info"
    return (
        index.infos.get(nested_topic)
        or index.infos.get(_get_info_topic(stream))
        or (same_frame[0] if stream.frame and len(same_frame) == 1 else None)
    )
