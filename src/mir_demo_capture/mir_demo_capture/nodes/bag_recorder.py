"""Recording of a cell's live topics, for demonstrations and for runs."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from rclpy.serialization import serialize_message

from mir_cell.camera import CAMERA_NAMES
from mir_cell.cell import Cell
from mir_cell.object_serialization import serialize_objects
from mir_cell.object_set import ObjectSet
from mir_demo_capture.rosbag import serialization
from mir_demo_capture.rosbag.storage import CELL_METADATA_KEY, Topic
from mir_demo_capture.rosbag.writer import BagWriter
from mir_perception.imaging.frame_counter import FrameCounter
from mir_perception.imaging.image_decoding import decode_image
from mir_perception.nodes.camera_rig import CameraRig, Frame
from mir_ros.adaptive_subscription import AdaptiveSubscription
from mir_ros.conversions import to_ns
from mir_ros.node import MirNode
from mir_utils.errors import InputError

_QUEUE_DEPTH = 200  # Messages that may wait while the disk stalls.
_MAX_RAW_PIXELS = 256 * 256  # Up to this size, lossless storage is cheap and JPEG artefacts would matter.


class BagRecorder:
    """Writes messages to a bag under the standard topic names, whatever the namespace. Thread-safe.

    Args:
        topics: those to store besides the cameras'.
        lossless: store large raw images as they are, instead of as JPEG.

    Attributes:
        counters: of each camera's frames in the latest bag.
        failure: the error message, if writing to that bag failed.
    """

    def __init__(self, node: MirNode, cell: Cell, topics: Sequence[str] = (), lossless: bool = False) -> None:
        self._node, self._lock, self._lossless = node, threading.RLock(), lossless
        self._layout = cell.serialize_layout()
        self._objects_data = serialize_objects(cell.load_objects()) if cell.objects else None
        self._writer: BagWriter | None = None
        self._transforms: dict[bytes, None] = {}
        self._has_calibration = self._is_paused = False
        self.counters = [FrameCounter(), FrameCounter()]
        self.failure: str | None = None
        self.rig = CameraRig(node, cell, self._on_frame, _QUEUE_DEPTH)
        self.feeds = {
            topic: AdaptiveSubscription(node, [topic], partial(self._on_data, topic), _QUEUE_DEPTH)
            for topic in topics
        }
        AdaptiveSubscription(node, ["tf_static"], self._on_transforms, _QUEUE_DEPTH)

    def open(
        self,
        path: Path,
        manipulator: str,
        simulated: bool,
        metadata: Mapping[str, str] | None = None,
        objects: ObjectSet | None = None,
    ) -> None:
        """Start a bag. It stores `objects`, or else those of the cell's objects file, if there is one."""
        objects_data = serialize_objects(objects) if objects else self._objects_data
        metadata = {CELL_METADATA_KEY: self._layout, **(metadata or {})}
        with self._lock:
            self._writer = BagWriter(path, manipulator, simulated, metadata, objects_data)
            self.counters, self.failure, self._has_calibration = [FrameCounter(), FrameCounter()], None, False
            self._write_calibration()

    @contextlib.contextmanager
    def pause(self) -> Iterator[None]:
        """Store no subscribed topic during the block. The bag marks the gap, so that readers accept it."""
        start_ns, self._is_paused = self._node.now_ns(), True
        try:
            yield
        finally:
            self._call_writer(lambda writer: writer.add_pause(start_ns, self._node.now_ns()))
            self._is_paused = False

    def write_message(self, topic: str, message: Any) -> None:
        """Store a message of the node's own, also during a pause."""
        message_type = type(message)
        type_name = f"{message_type.__module__.partition('.')[0]}/msg/{message_type.__name__}"
        self._write(f"/{topic}", type_name, serialize_message(message))

    def close(self) -> None:
        """Write the index. Does nothing if no bag is open."""
        with self._lock:
            if self._writer and not self._has_calibration:
                self._write_driver_calibration()
            writer, self._writer = self._writer, None
        if writer:
            try:
                writer.close()
            except OSError as error:
                self._set_failure(writer, error)

    def _write_calibration(self) -> None:
        left, right = self.rig.cameras
        frames = [camera.frame_id.lstrip("/") for camera in (left, right)]
        are_distinct = len({*frames, "", serialization.BASE_FRAME}) == 4
        try:
            cameras = left.get_camera(), right.get_camera()
        except InputError:
            self._write_driver_calibration()
            return
        self._has_calibration = self._call_writer(
            lambda writer: writer.write_calibration(
                cameras, self._node.now_ns(), frames if are_distinct else None
            )
        )

    def _write_driver_calibration(self) -> None:
        for name, camera in zip(CAMERA_NAMES, self.rig.cameras, strict=True):
            if camera.info_data:
                self._write(f"/camera/{name}/camera_info", serialization.CAMERA_INFO, camera.info_data)
        for data in list(self._transforms):
            self._write("/tf_static", serialization.TRANSFORMS, data)

    def _on_frame(self, frame: Frame) -> None:
        if not self._writer or self._is_paused:
            return
        stamp_ns = to_ns(frame.message.header.stamp)
        type_name, data = self._compress_frame(frame, stamp_ns)
        suffix = "/compressed" if type_name == serialization.COMPRESSED_IMAGE else ""
        with self._lock:
            if self._write(f"/camera/{CAMERA_NAMES[frame.side]}/image_raw{suffix}", type_name, data):
                self.counters[frame.side].add(stamp_ns or self._node.now_ns())

    def _compress_frame(self, frame: Frame, stamp_ns: int) -> tuple[str, bytes]:
        """Return the message type and data to store. An undecodable image is stored unchanged."""
        message = frame.message
        is_large = frame.type == serialization.IMAGE and message.width * message.height > _MAX_RAW_PIXELS
        if is_large and not self._lossless:
            with contextlib.suppress(InputError):
                bgr = cv2.cvtColor(decode_image(message), cv2.COLOR_RGB2BGR)
                data = serialization.serialize_image(bgr, "jpeg", message.header.frame_id, stamp_ns)
                return serialization.COMPRESSED_IMAGE, data
        return frame.type, frame.data

    def _on_data(self, topic: str, feed: AdaptiveSubscription, data: bytes) -> None:
        if not self._is_paused:
            self._write(f"/{topic}", feed.type, data)

    def _on_transforms(self, feed: AdaptiveSubscription, data: bytes) -> None:
        if feed.type == serialization.TRANSFORMS:
            self._transforms[data] = None
            if len(self._transforms) > _QUEUE_DEPTH:  # Some drivers republish theirs periodically.
                del self._transforms[next(iter(self._transforms))]

    def _write(self, topic: str, type_name: str, data: bytes) -> bool:
        return self._call_writer(
            lambda writer: writer.write(Topic(topic, type_name), self._node.now_ns(), data)
        )

    def _call_writer(self, operation: Callable[[BagWriter], None]) -> bool:
        """Apply `operation` to the open bag, unless writing has failed. Return whether it succeeded."""
        with self._lock:
            if not self._writer or self.failure:
                return False
            try:
                operation(self._writer)
            except OSError as error:
                self._set_failure(self._writer, error)
            return not self.failure

    def _set_failure(self, writer: BagWriter, error: OSError) -> None:
        self.failure = self.failure or (
            f"Cannot write {writer.path}: {error.strerror}. The earlier messages are kept. Free some space."
        )
