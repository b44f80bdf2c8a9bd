"""The replay node: a bag's topics, in a namespace of their own, with /clock."""

from __future__ import annotations

import time
from array import array
from pathlib import Path
from typing import Any

from pydantic import Field
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rosgraph_msgs.msg import Clock
from std_msgs.msg import UInt8MultiArray

from mir_cell.camera import CAMERA_NAMES, get_optical_frame
from mir_cell.object_serialization import serialize_objects
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.recording_store import RECORDINGS_DIRECTORY, find_newest_recording
from mir_demo_capture.rosbag import serialization
from mir_demo_capture.rosbag.storage import Topic
from mir_perception.nodes.calibration_topics import CalibrationTopics
from mir_perception.nodes.camera_rig import get_camera_topics
from mir_ros.adaptive_subscription import get_message_class
from mir_ros.conversions import make_header
from mir_ros.node import LATCHED, CellSettings, MirNode, run_node
from mir_utils.errors import InputError

_SUBSCRIBER_TIMEOUT_S = 60.0
_SETTLE_S = 0.5  # For subscribers that have been discovered to be matched, and to finish the last pair.


class ReplaySettings(CellSettings):
    bag: Path | None = Field(default=None, description="by default, the newest recording")
    rate: float = Field(default=1.0, ge=0.01, le=100, description="1 is real time")
    loop: bool = Field(default=False, description="start again at the end, until Ctrl-C")
    listeners: str = Field(default="", description="nodes to wait for, separated by spaces")


class Replay(MirNode):
    def __init__(self) -> None:
        super().__init__("replay", namespace="replay")
        self._settings = settings = self.declare_settings(ReplaySettings)
        self.require_simulation_namespace()
        if not (path := settings.bag or find_newest_recording()):
            raise InputError(
                f"There is no recording in {RECORDINGS_DIRECTORY.absolute()}. "
                "Record one, or name a bag with bag:="
            )
        cell = settings.load_cell()
        self._recording = recording = open_demonstration(path.expanduser(), cell)
        self._clock_publisher = self.create_publisher(Clock, "/clock", 10)
        definition = UInt8MultiArray(data=array("B", serialize_objects(recording.objects)))
        self.create_publisher(UInt8MultiArray, "objects/definition", LATCHED).publish(definition)
        self._topic_publishers: dict[str, Any] = {}
        self._calibrations: dict[str, CalibrationTopics] = {}
        for name, topic, stream, camera in zip(
            CAMERA_NAMES,
            get_camera_topics(cell),
            recording.timeline.streams,
            recording.source_cameras,
            strict=True,
        ):
            suffix = "/compressed" if stream.topic.type == serialization.COMPRESSED_IMAGE else ""
            self._topic_publishers[stream.topic.name] = self._create_topic_publisher(
                topic + suffix, stream.topic
            )
            frame = stream.frame or get_optical_frame(name)
            self._calibrations[stream.topic.name] = CalibrationTopics(self, topic, camera, frame)
        for other in recording.bag_index.bag.topics.values():
            if other.name not in recording.bag_index.images and self._is_replayable(other):
                self._topic_publishers[other.name] = self._create_topic_publisher(
                    other.name.lstrip("/~"), other
                )

    def run(self) -> None:
        self._wait_for_subscribers()
        recording = self._recording
        self.log_info(f"Playing {recording.path} ({recording.duration_s:.1f} s) in {self.get_namespace()}")
        self._play_bag()
        while self._settings.loop and not self.shutdown_event.is_set():
            self._play_bag()
        for name in self._calibrations:
            self._topic_publishers[name].wait_for_all_acked(Duration(seconds=2))
        self.shutdown_event.wait(_SETTLE_S)

    def _play_bag(self) -> None:
        # Latched messages may be much older than the images, so playback starts at the first image.
        first_ns = clock_ns = min(min(stream.arrivals_ns) for stream in self._recording.timeline.streams)
        started_s = time.monotonic()
        for message in self._recording.bag_index.bag.read_messages():
            if not (publisher := self._topic_publishers.get(message.topic.name)):
                continue
            clock_ns = max(clock_ns, message.time_ns)
            due_s = started_s + (clock_ns - first_ns) / 1e9 / self._settings.rate
            if self.shutdown_event.wait(due_s - time.monotonic()):
                return
            self._clock_publisher.publish(Clock(clock=make_header(clock_ns).stamp))
            if calibration := self._calibrations.get(message.topic.name):
                calibration.publish(serialization.read_stamp_ns(message.data) or 0)
            publisher.publish(bytes(message.data))

    def _wait_for_subscribers(self) -> None:
        node_names, deadline_s = (
            set(self._settings.listeners.split()),
            time.monotonic() + _SUBSCRIBER_TIMEOUT_S,
        )
        topics = [self._topic_publishers[name].topic_name for name in self._calibrations]
        while not self.shutdown_event.wait(0.1) and time.monotonic() < deadline_s:
            subscribers = (
                {info.node_name for info in self.get_subscriptions_info_by_topic(t)} for t in topics
            )
            if all(node_names <= names for names in subscribers):
                break
        self.shutdown_event.wait(_SETTLE_S)

    def _create_topic_publisher(self, name: str, topic: Topic) -> Any | None:
        try:
            message_type = get_message_class(topic.type)
            return message_type and self.create_publisher(message_type, name, 100)
        except InvalidTopicNameException:
            return None

    @staticmethod
    def _is_replayable(topic: Topic) -> bool:
        """Calibration and the clock are published separately, and arm commands are never replayed."""
        return (
            topic.type not in (serialization.CAMERA_INFO, "rosgraph_msgs/msg/Clock")
            and "/arm/" not in topic.name
        )


def main() -> int:
    return run_node(Replay)
