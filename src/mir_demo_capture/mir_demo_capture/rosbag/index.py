"""A header-only scan of a bag: its topics, frame times and calibration."""

from __future__ import annotations

import json
import re
import struct
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from mir_demo_capture.rosbag import serialization
from mir_demo_capture.rosbag.reader import Bag
from mir_demo_capture.rosbag.storage import METADATA_FORMAT, PAUSES_METADATA_KEY, READ_ALL, Message, Topic
from mir_demo_capture.rosbag.transform_tree import TransformTree
from mir_utils.errors import InputError

RECTIFIED_WORDS = frozenset({"rect", "rectified", "undistorted", "undistort"})
_IMAGE_HEADER_BYTES = 1024  # Holds an image's header and encoding.


def split_words(name: str) -> list[str]:
    """Split a topic or frame name into lower-case words and numbers."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


@dataclass
class ImageStream:
    """The frames on one image topic. The stamp of a frame with a corrupt header is 0."""

    topic: Topic
    frame: str = ""
    encoding: str = ""
    stamps_ns: list[int] = field(default_factory=list)
    arrivals_ns: list[int] = field(default_factory=list)

    @property
    def rectified(self) -> bool:
        """Whether the topic name says that the images are undistorted.

        RealSense's `image_rect_raw` is the sensor's own output, to which K and D of its camera_info apply.
        """
        name = self.topic.name
        return "rect_raw" not in name and not RECTIFIED_WORDS.isdisjoint(split_words(name))

    def add_frame(self, message: Message) -> None:
        self.stamps_ns.append(serialization.read_stamp_ns(message.data) or 0)
        self.arrivals_ns.append(message.time_ns)
        if not self.encoding:
            self.frame, self.encoding = _read_frame_id_and_encoding(message)


@dataclass
class BagIndex:
    """The result of a scan.

    Attributes:
        counts: the number of messages on each topic.
        infos: the first calibrated CameraInfo on each topic, or else an uncalibrated one.
        span_ns: the arrival times of the first and the last message.
    """

    bag: Bag
    counts: Counter[str] = field(default_factory=Counter)
    images: dict[str, ImageStream] = field(default_factory=dict)
    infos: dict[str, Any] = field(default_factory=dict)
    transforms: TransformTree = field(default_factory=TransformTree)
    span_ns: tuple[int, int] | None = None

    @property
    def duration_s(self) -> float:
        return (self.span_ns[1] - self.span_ns[0]) / 1e9 if self.span_ns else 0.0

    @property
    def manipulator(self) -> str | None:
        return self.bag.metadata.get("manipulator")

    @property
    def simulated(self) -> bool | None:
        return {"true": True, "false": False}.get(self.bag.metadata.get("simulated", ""))

    @property
    def pauses_ns(self) -> list[tuple[int, int]]:
        """The intervals of arrival times in which recording was deliberately suspended."""
        try:
            pauses = json.loads(self.bag.metadata.get(PAUSES_METADATA_KEY, "[]"))
            return [(int(start_ns), int(end_ns)) for start_ns, end_ns in pauses]
        except (ValueError, TypeError):
            return []

    def list_data_losses(self) -> list[str]:
        """Describe the data that is missing from the bag, in clauses."""
        losses = [f"{path.name} is cut short or damaged" for path in sorted(self.bag.damaged_files)]
        if (declared_count := self.bag.read_declared_count()) > self.counts.total():
            losses.append(
                f"{self.counts.total()} of the {declared_count} messages in metadata.yaml are there"
            )
        return losses

    def _get_read_limit(self, topic: Topic) -> int:
        if topic.type in serialization.IMAGE_TYPES:
            return _IMAGE_HEADER_BYTES
        if topic.type == serialization.CAMERA_INFO:
            return 0 if topic.name in self.infos and self.infos[topic.name].k[0] else READ_ALL
        return READ_ALL if topic.type == serialization.TRANSFORMS else 0

    def _add_message(self, message: Message) -> None:
        topic = message.topic
        self.counts[topic.name] += 1
        first_ns, last_ns = self.span_ns or (message.time_ns, message.time_ns)
        self.span_ns = min(first_ns, message.time_ns), max(last_ns, message.time_ns)
        if topic.type in serialization.IMAGE_TYPES:
            if topic.name not in self.images:
                self.images[topic.name] = ImageStream(topic)
            self.images[topic.name].add_frame(message)
        elif topic.type == serialization.TRANSFORMS:
            self.transforms.add_message(message)
        elif message.data and (info := serialization.deserialize_message(message)):
            self.infos[topic.name] = info


def scan_bag(bag: Bag, max_frames: int | None = None) -> BagIndex:
    """Scan `bag` once, without decoding images.

    Raises:
        InputError: it is not a bag of ROS 2 messages, or a topic has over `max_frames` images.
    """
    index = BagIndex(bag)
    for message in bag.read_messages(index._get_read_limit):
        index._add_message(message)
        name = message.topic.name
        if max_frames and name in index.images and index.counts[name] > max_frames:
            raise InputError(
                f"{bag.path} has over {max_frames} frames on {name}, which is the limit. "
                "Cut the demonstration out with `mir demos trim`."
            )
    if (version := bag.metadata.get("format", METADATA_FORMAT)) != METADATA_FORMAT:
        raise InputError(f"{bag.path} is in format {version!r:.20} of a newer MIR. Upgrade MIR.")
    if not index.counts and bag.damaged_files:
        raise InputError(
            f"{min(bag.damaged_files)} is not an MCAP or SQLite bag, or it ends before its first message. "
            "Copy it again, or record again."
        )
    _check_serialization_format(bag)
    return index


def _check_serialization_format(bag: Bag) -> None:
    formats = {topic.serialization_format for topic in bag.topics.values()}
    if "ros1" in formats:
        raise InputError(
            f"{bag.path} holds ROS 1 messages, and MIR reads ROS 2 bags. "
            "Convert the original .bag file with `rosbags-convert --src OLD.bag --dst NEW`."
        )
    if formats and "cdr" not in formats:
        raise InputError(
            f"The message encoding of {bag.path} is {', '.join(sorted(formats)):.60}, and MIR reads ROS 2 "
            "messages (CDR). Record with `ros2 bag record`, or import videos with `mir demos import`."
        )


def _read_frame_id_and_encoding(message: Message) -> tuple[str, str]:
    """Parse the first bytes of an Image or a CompressedImage. Both strings are empty if those are corrupt."""
    data = message.data
    try:
        length_format = "<I" if data[1] & 1 else ">I"
        frame_end = 16 + struct.unpack_from(length_format, data, 12)[0]
        start = -(-frame_end // 4) * 4 + (8 if message.topic.type == serialization.IMAGE else 0)
        end = start + 4 + struct.unpack_from(length_format, data, start)[0]
        return data[16 : frame_end - 1].decode().lstrip("/"), data[start + 4 : end - 1].decode()
    except (IndexError, struct.error, UnicodeDecodeError):
        return "", ""
