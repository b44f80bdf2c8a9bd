"""The base class of the nodes that publish simulated cameras."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from pydantic import Field
from sensor_msgs.msg import Image

from mir_cell.camera import CAMERA_NAMES, Cameras, get_optical_frame
from mir_cell.cell import Cell
from mir_cell.trajectory import PERIOD_S
from mir_perception.nodes.calibration_topics import CalibrationTopics
from mir_perception.nodes.camera_rig import get_camera_topics
from mir_ros.conversions import make_header, make_image
from mir_ros.node import CellSettings, MirNode

_MAX_LAG_S = 0.5


class SimSettings(CellSettings):
    seed: int = Field(
        default=0, ge=0, description="of the appearance, the friction and the calibration error"
    )


class SimCameraNode(MirNode):
    """Publishes the real cell's camera topics in a separate namespace."""

    def __init__(self, name: str) -> None:
        super().__init__(name, namespace="sim")
        self.require_simulation_namespace()
        self.create_wall_timer(1.0, lambda: self.publish_diagnostics(DiagnosticStatus.OK, "Simulating."))

    def create_camera_publishers(self, cell: Cell, cameras: Cameras) -> None:
        frames = map(get_optical_frame, CAMERA_NAMES)
        self._camera_publishers = [
            (frame, CalibrationTopics(self, topic, camera, frame), self.create_publisher(Image, topic, 20))
            for frame, topic, camera in zip(frames, get_camera_topics(cell), cameras, strict=True)
        ]

    def publish_pair(self, images: np.ndarray, stamp_ns: int) -> None:
        for (frame, calibration, publisher), image in zip(self._camera_publishers, images, strict=True):
            calibration.publish(stamp_ns)
            publisher.publish(make_image(image, make_header(stamp_ns, frame)))

    def generate_stamps(self) -> Iterator[int]:
        """Yield a stamp every period, until shutdown. Only delays up to `_MAX_LAG_S` are caught up."""
        due_s = time.monotonic()
        offset_ns = self.now_ns() - round(due_s * 1e9)
        while not self.shutdown_event.wait(due_s - time.monotonic()):
            yield offset_ns + round(due_s * 1e9)
            due_s = max(due_s + PERIOD_S, time.monotonic() - _MAX_LAG_S)
