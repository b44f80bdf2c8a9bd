"""The node that samples the live cameras for `mir doctor`."""

from __future__ import annotations

import contextlib
import time

import numpy as np

from mir_cell.cell import Cell
from mir_cell.trajectory import PERIOD_S
from mir_hardware.doctor import Finding, StreamStatistics, check_streams, diagnose_images
from mir_perception.encoder import Encoder
from mir_perception.imaging.image_decoding import decode_image, get_image_size
from mir_perception.imaging.rectification import Rectifier
from mir_perception.imaging.stereo import StereoPair
from mir_perception.nodes.camera_rig import CameraRig, Frame
from mir_ros.conversions import to_ns
from mir_ros.node import MirNode, run_node
from mir_utils.errors import InputError

_DISCOVERY_TIMEOUT_S, _SAMPLING_DURATION_S = 5.0, 2.0
_PAIR_COUNT = 8


class CameraCheckNode(MirNode):
    """Appends its results to `findings`, and exits."""

    def __init__(self, cell: Cell, encoder: Encoder, namespace: str, findings: list[Finding]) -> None:
        super().__init__("doctor", namespace)
        self._cell, self._encoder, self._findings = cell, encoder, findings
        self._ages_s: tuple[list[float], list[float]] = ([], [])
        self._last_frames: dict[int, Frame] = {}
        self._rig = CameraRig(self, cell, self._on_frame, depth=50)

    def run(self) -> None:
        rig, deadline_s = self._rig, time.monotonic() + _DISCOVERY_TIMEOUT_S
        while (
            rig.get_timeout_error()
            and time.monotonic() < deadline_s
            and not self.shutdown_event.wait(PERIOD_S)
        ):
            pass
        self.shutdown_event.wait(0 if rig.get_timeout_error() else _SAMPLING_DURATION_S)
        error_message = rig.get_timeout_error() or rig.get_duplicate_publisher_error()
        self._findings.append(Finding("cameras", not error_message, error_message or "Both publish."))
        if not error_message:
            self._findings += check_streams([self._get_statistics(side) for side in (0, 1)])
            self._findings.append(self._check_images())

    def _get_statistics(self, side: int) -> StreamStatistics:
        camera, message = self._rig.cameras[side], self._last_frames[side].message
        encoding = getattr(message, "encoding", None) or getattr(message, "format", "")
        return StreamStatistics(
            camera.feed.topic, camera.counter.rate_hz, camera.counter.lost, list(self._ages_s[side]), encoding
        )

    def _check_images(self) -> Finding:
        try:
            live_pairs = list(filter(None, (self._rig.next_pair(1.0) for _ in range(_PAIR_COUNT))))
        except InputError as error:
            return Finding("pictures", False, str(error))
        if not live_pairs:
            return Finding("pictures", False, self._rig.get_timeout_error() or "No stereo pair was received.")
        pairs = [StereoPair(index * PERIOD_S, pair.images) for index, pair in enumerate(live_pairs)]
        swapped_pairs = []
        with contextlib.suppress(InputError):  # Cameras of different formats cannot be mistaken.
            swapped_images = np.stack([self._rectify_other_camera(side) for side in (0, 1)])
            swapped_pairs = [StereoPair(0.0, swapped_images)]
        return diagnose_images(pairs, swapped_pairs, live_pairs[0].cameras, self._cell, self._encoder)

    def _rectify_other_camera(self, side: int) -> np.ndarray:
        image = decode_image(self._last_frames[1 - side].message)
        return Rectifier(self._rig.cameras[side].get_camera(), get_image_size(image), self._cell.basket)(
            image
        )

    def _on_frame(self, frame: Frame) -> None:
        self._last_frames[frame.side] = frame
        self._ages_s[frame.side].append((time.time_ns() - to_ns(frame.message.header.stamp)) / 1e9)


def check_cameras(cell: Cell, encoder: Encoder, namespace: str) -> list[Finding]:
    findings: list[Finding] = []
    if run_node(lambda: CameraCheckNode(cell, encoder, namespace, findings)):
        findings.append(Finding("cameras", False, "They could not be checked; the reason is above."))
    return findings
