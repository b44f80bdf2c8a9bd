"""The node behind `mir aim`."""

from __future__ import annotations

import time

import numpy as np

from mir_cell.cell import Cell
from mir_hardware.aiming import render_aiming_panel, render_message_panel
from mir_hardware.image_server import ImageServer
from mir_perception.imaging.image_decoding import decode_image
from mir_perception.nodes.camera_rig import CameraRig, Frame, get_camera_topics
from mir_ros.node import MirNode
from mir_utils.errors import InputError

_REFRESH_INTERVAL_S, _FRAME_TIMEOUT_S = 0.1, 1.0


class AimingViewNode(MirNode):
    """Publishes each camera's newest frame on `server`. The cameras need not be paired or calibrated."""

    def __init__(self, cell: Cell, namespace: str, server: ImageServer) -> None:
        super().__init__("aim", namespace)
        self._cell, self._server = cell, server
        self._frames: dict[int, tuple[float, Frame]] = {}
        self._rig = CameraRig(self, cell, self._on_frame, depth=1)

    def run(self) -> None:
        while not self.shutdown_event.wait(_REFRESH_INTERVAL_S):
            self._server.publish(np.vstack([self._render_panel(side) for side in (0, 1)]))

    def _render_panel(self, side: int) -> np.ndarray:
        arrival_s, frame = self._frames.get(side, (0.0, None))
        if not frame or time.monotonic() - arrival_s > _FRAME_TIMEOUT_S:
            return render_message_panel(side, f"no images on {get_camera_topics(self._cell)[side]}")
        try:
            return render_aiming_panel(decode_image(frame.message), self._cell, side)
        except InputError as error:
            return render_message_panel(side, str(error))

    def _on_frame(self, frame: Frame) -> None:
        self._frames[frame.side] = (time.monotonic(), frame)
