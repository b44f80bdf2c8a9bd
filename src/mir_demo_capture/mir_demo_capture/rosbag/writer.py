"""Writing a compressed, indexed rosbag2 that stays readable after a crash."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import yaml
from mcap.writer import Writer

from mir_cell.camera import CAMERA_NAMES, Cameras, get_optical_frame
from mir_cell.cell import Cell
from mir_cell.object_serialization import serialize_objects
from mir_cell.object_set import ObjectSet
from mir_demo_capture.rosbag import serialization
from mir_demo_capture.rosbag.reader import METADATA_NAME
from mir_demo_capture.rosbag.storage import (
    CELL_METADATA_KEY,
    METADATA_FORMAT,
    METADATA_RECORD,
    OBJECTS_ATTACHMENT,
    PAUSES_METADATA_KEY,
    Topic,
)
from mir_perception.imaging.stereo import StereoPair
from mir_utils.atomic_io import atomic_output, require_new
from mir_utils.errors import InputError

# Humble's layout, in which QoS is a string and its policies are numbers. Later distributions read it too.
_METADATA_VERSION = 5
_MAX_UNFLUSHED_NS = 100_000_000
_LATCHED_QOS = """\
- history: 1
  depth: 1
  reliability: 1
  durability: 1
  deadline: {sec: 9223372036, nsec: 854775807}
  lifespan: {sec: 9223372036, nsec: 854775807}
  liveliness: 1
  liveliness_lease_duration: {sec: 9223372036, nsec: 854775807}
  avoid_ros_namespace_conventions: false
"""


class BagWriter:
    """A new bag in MCAP storage, with zstd chunks. `close` adds the index and metadata.yaml.

    A chunk is handed to the operating system after each image, and otherwise after 0.1 s of messages, so a
    killed process loses no frame.

    Args:
        path: the bag's directory, which must not exist.
        manipulator, simulated, metadata: stored in the MCAP file, so that they too survive a crash.
        objects_data: the result of `serialize_objects`, stored as an attachment.
    """

    def __init__(
        self,
        path: Path,
        manipulator: str | None = None,
        simulated: bool | None = None,
        metadata: Mapping[str, str] | None = None,
        objects_data: bytes | None = None,
    ) -> None:
        try:
            path.mkdir(parents=True)
        except FileExistsError as error:
            raise InputError(
                f"{path} exists, and a recording is never overwritten. Choose a new name."
            ) from error
        self.path = path
        self._file_name = f"{_replace_surrogates(path.name).lstrip('.') or 'bag'}_0.mcap"
        self._file = (path / self._file_name).open("xb")
        self._mcap = Writer(self._file)
        self._channels: dict[Topic, int] = {}
        self._counts: Counter[Topic] = Counter()
        self._span_ns: tuple[int, int] | None = None
        self._flushed_ns = 0
        metadata = {**(metadata or {}), "format": METADATA_FORMAT}
        if manipulator is not None:
            metadata["manipulator"] = manipulator
        if simulated is not None:
            metadata["simulated"] = str(simulated).lower()
        self._metadata = {key: _replace_surrogates(value) for key, value in metadata.items()}
        self._mcap.start(profile="ros2", library="mir")
        self._mcap.add_metadata(METADATA_RECORD, self._metadata)
        if objects_data is not None:
            self._mcap.add_attachment(0, 0, OBJECTS_ATTACHMENT, "application/zip", objects_data)
        self._mcap.flush()

    @property
    def message_count(self) -> int:
        return self._counts.total()

    def write(self, topic: Topic, time_ns: int, data: bytes) -> None:
        """Add a serialized message that was received at `time_ns`."""
        if topic not in self._channels:
            schema = self._mcap.register_schema(topic.type, "ros2msg", _get_definition(topic).encode())
            qos = {"offered_qos_profiles": _get_qos(topic)}
            self._channels[topic] = self._mcap.register_channel(
                topic.name, topic.serialization_format, schema, qos
            )
        self._mcap.add_message(self._channels[topic], time_ns, data, time_ns)
        if topic.type in serialization.IMAGE_TYPES or abs(time_ns - self._flushed_ns) > _MAX_UNFLUSHED_NS:
            self._mcap.flush()
            self._flushed_ns = time_ns
        self._counts[topic] += 1
        first_ns, last_ns = self._span_ns or (time_ns, time_ns)
        self._span_ns = min(first_ns, time_ns), max(last_ns, time_ns)

    def write_calibration(self, cameras: Cameras, time_ns: int, frames: Iterable[str] | None = None) -> None:
        """Add /tf_static and each camera's camera_info. `frames` are the `frame_id`s of their images."""
        frames = list(frames or map(get_optical_frame, CAMERA_NAMES))
        poses = {frame: camera.base_from_optical for frame, camera in zip(frames, cameras, strict=True)}
        self.write(
            Topic("/tf_static", serialization.TRANSFORMS),
            time_ns,
            serialization.serialize_transforms(poses, time_ns),
        )
        for name, frame, camera in zip(CAMERA_NAMES, frames, cameras, strict=True):
            topic = Topic(f"/camera/{name}/camera_info", serialization.CAMERA_INFO)
            self.write(topic, time_ns, serialization.serialize_camera_info(camera, frame, time_ns))

    def write_frame(self, camera_name: str, bgr: np.ndarray, codec: str, stamp_ns: int) -> None:
        """Add (H, W, 3) uint8 pixels as a CompressedImage. `codec` is png or jpeg."""
        topic = Topic(f"/camera/{camera_name}/image_raw/compressed", serialization.COMPRESSED_IMAGE)
        self.write(
            topic,
            stamp_ns,
            serialization.serialize_image(bgr, codec, get_optical_frame(camera_name), stamp_ns),
        )

    def add_pause(self, start_ns: int, end_ns: int) -> None:
        """Mark an interval of arrival times in which recording was deliberately suspended."""
        pauses = [*json.loads(self._metadata.get(PAUSES_METADATA_KEY, "[]")), [start_ns, end_ns]]
        self._metadata[PAUSES_METADATA_KEY] = json.dumps(pauses)
        self._mcap.add_metadata(METADATA_RECORD, self._metadata)
        self._mcap.flush()

    def close(self) -> None:
        if self._file.closed:
            return
        with self._file:
            self._mcap.finish()
            self._file.flush()
            os.fsync(self._file.fileno())
        (self.path / METADATA_NAME).write_text(yaml.safe_dump(self._build_metadata_yaml()), encoding="utf-8")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _build_metadata_yaml(self) -> dict[str, object]:
        first_ns, last_ns = self._span_ns or (0, 0)

        def get_extent() -> dict[str, object]:
            return {
                "starting_time": {"nanoseconds_since_epoch": first_ns},
                "duration": {"nanoseconds": last_ns - first_ns},
                "message_count": self.message_count,
            }

        topics = [
            {
                "message_count": count,
                "topic_metadata": {
                    "name": topic.name,
                    "type": topic.type,
                    "serialization_format": topic.serialization_format,
                    "offered_qos_profiles": _get_qos(topic),
                },
            }
            for topic, count in self._counts.items()
        ]
        information = {
            "version": _METADATA_VERSION,
            "storage_identifier": "mcap",
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._file_name],
            "files": [{"path": self._file_name, **get_extent()}],
            "topics_with_message_count": topics,
            "custom_data": {f"mir_{key}": value for key, value in self._metadata.items()},
        }
        return {"rosbag2_bagfile_information": information | get_extent()}


@contextmanager
def create_bag(
    path: Path,
    manipulator: str | None = None,
    simulated: bool | None = None,
    metadata: Mapping[str, str] | None = None,
    objects_data: bytes | None = None,
) -> Iterator[BagWriter]:
    """Yield a writer whose bag appears at `path` only if the block succeeds. Not for live recordings."""
    require_new(path)
    with (
        atomic_output(path) as temporary_path,
        BagWriter(temporary_path, manipulator, simulated, metadata, objects_data) as writer,
    ):
        yield writer


def write_demonstration(
    path: Path,
    pairs: Iterable[StereoPair],
    cameras: Cameras,
    manipulator: str | None = None,
    simulated: bool | None = None,
    start_ns: int | None = None,
    *,
    objects: ObjectSet | None = None,
    cell: Cell | None = None,
) -> None:
    """Store `pairs` losslessly in a new bag, with their calibration.

    Args:
        start_ns: the first stamp; by default, the current time.
        objects: stored in the bag, so that readers need no objects file.
        cell: its basket, tool, obstacles and limits are stored in the bag.
    """
    start_ns = time.time_ns() if start_ns is None else start_ns
    metadata = {CELL_METADATA_KEY: cell.serialize_layout()} if cell else {}
    objects_data = serialize_objects(objects) if objects else None
    with create_bag(path, manipulator, simulated, metadata, objects_data) as writer:
        writer.write_calibration(cameras, start_ns)
        for pair in pairs:
            stamp_ns = start_ns + round(pair.time_s * 1e9)
            for name, image in zip(CAMERA_NAMES, pair.images, strict=True):
                writer.write_frame(name, cv2.cvtColor(image, cv2.COLOR_RGB2BGR), "png", stamp_ns)


def _replace_surrogates(text: str) -> str:
    """Make a path that is not UTF-8 storable in MCAP and YAML."""
    return text.encode(errors="replace").decode()


def _get_definition(topic: Topic) -> str:
    if topic.definition or topic.type not in serialization.get_ros2_typestore().types:
        return topic.definition
    return serialization.get_ros2_typestore().generate_msgdef(topic.type, ros_version=2)[0]


def _get_qos(topic: Topic) -> str:
    """Return the QoS that makes a player latch a latched topic. Other topics use its default."""
    return _LATCHED_QOS if topic.is_latched else ""
