"""What the encoder and the detector nodes share."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticStatus
from pydantic import Field
from std_msgs.msg import UInt8MultiArray

from mir_cell.cell import Cell
from mir_cell.object_serialization import deserialize_objects
from mir_cell.object_set import ObjectSet
from mir_perception.nodes.camera_rig import CameraRig, LivePair
from mir_ros.node import LATCHED, CellSettings, MirNode
from mir_utils.errors import InputError


class EncoderSettings(CellSettings):
    encoder: str = Field(default="mir", description="a shipped encoder's name, or an ONNX file")


class DetectorSettings(EncoderSettings):
    colours: Path | None = Field(default=None, description="a file from `mir colours`, for the blob detector")


class StereoNode(MirNode):
    """A node that processes live stereo pairs, and reports camera errors on /diagnostics.

    Attributes:
        objects: set by `generate_pairs`: those of the cell, or of the topic `objects/definition`.
    """

    objects: ObjectSet

    def generate_pairs(self, cell: Cell, idle_s: float = 0.1) -> Iterator[LivePair | None]:
        """Yield the newest pair, or None after `idle_s` without one, until shutdown."""
        self.objects = cell.load_objects()
        self.create_subscription(UInt8MultiArray, "objects/definition", self._on_definition, LATCHED)
        rig, image_error = CameraRig(self, cell), None

        def publish_status() -> None:
            error_message = rig.get_timeout_error() or rig.get_duplicate_publisher_error() or image_error
            level = DiagnosticStatus.ERROR if error_message else DiagnosticStatus.OK
            if image_error and error_message == image_error:
                self.get_logger().warning(image_error, throttle_duration_sec=10)
            self.publish_diagnostics(
                level,
                error_message or "Running.",
                skipped_pairs=rig.skipped,
                **rig.get_diagnostic_values(),
                **self.get_diagnostic_values(),
            )

        self.create_wall_timer(1.0, publish_status)
        while not self.shutdown_event.is_set():
            try:
                pair = rig.next_pair(idle_s)
            except InputError as error:
                image_error = str(error)
                continue
            image_error = None if pair else image_error
            yield pair

    def get_diagnostic_values(self) -> dict[str, object]:
        """Return additional values for /diagnostics."""
        return {}

    def _on_definition(self, message: UInt8MultiArray) -> None:
        try:
            self.objects = deserialize_objects(bytes(message.data))
        except InputError as error:
            self.warn(f"objects/definition is ignored. {error}")
