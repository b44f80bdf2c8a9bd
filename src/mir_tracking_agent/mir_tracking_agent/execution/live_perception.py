"""The cameras' frames and the encoder node's estimates, synchronized and validated."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mir_cell.arm import MotionStoppedError
from mir_cell.camera import Camera, Cameras
from mir_perception.imaging.stereo_synchronizer import StereoSynchronizer
from mir_tracking_agent.execution.sensor_monitor import (
    ENCODER,
    LEFT_CAMERA,
    RIGHT_CAMERA,
    SENSORS,
    TIMEOUT_S,
    SensorMonitor,
    diagnose_image,
)
from mir_utils.errors import InputError

_CAMERA_SENSORS = (LEFT_CAMERA, RIGHT_CAMERA)
_BUFFERED_PAIR_COUNT = 32
_RECOVERY_TIMEOUT_S = 2.0
_POLL_PERIOD_S = 0.01
_MAX_DISTANCE_M = 100.0


@dataclass(frozen=True, eq=False)
class LiveView:
    """One pair, and where the encoder finds the K objects in it.

    Attributes:
        images: (2, S, S, 3) as `cameras` see them.
        positions_m: (K, 3) in `base`; NaN for an object that neither camera sees.
        std_px: (K,) infinite unless both cameras see the object.
    """

    images: np.ndarray
    cameras: Cameras
    positions_m: np.ndarray
    std_px: np.ndarray


class ViewSource(Protocol):
    def poll_view(self) -> LiveView | None:
        """Return the newest view, if new. Raises `MotionStoppedError` if a sensor has failed."""

    def wait(self) -> None:
        """Wait for a fraction of a frame period, with the arm at rest."""


@dataclass(eq=False)
class _BufferedPair:
    stamp_ns: int
    frames: tuple[tuple[float, Any], ...]
    is_examined: bool = False
    views: list[tuple[np.ndarray, Camera]] | None = None


class LivePerception:
    """A `ViewSource`. One thread may add messages while another polls.

    Args:
        names: of the objects that estimates must list.
        decode: gives a frame's rectified image and camera, from its side and message; raises `InputError`.
        check_stop: is called while it waits, and may raise `MotionStoppedError`.
    """

    def __init__(
        self,
        names: Sequence[str],
        decode: Callable[[int, Any], tuple[np.ndarray, Camera]],
        check_stop: Callable[[], None],
        timeout_s: float = TIMEOUT_S,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._names, self._decode, self._check_stop = tuple(names), decode, check_stop
        self._timeout_s, self._clock, self._sleep = timeout_s, clock, sleep
        self._lock = threading.Lock()
        self._monitors = {sensor: SensorMonitor(sensor, timeout_s) for sensor in SENSORS}
        self._pairer: StereoSynchronizer[tuple[float, Any]] = StereoSynchronizer()
        self._pairs: deque[_BufferedPair] = deque(maxlen=_BUFFERED_PAIR_COUNT)
        self._estimate: tuple[int, np.ndarray, np.ndarray] | None = None
        self._poll_s = -np.inf

    def add_frame(self, side: int, stamp_ns: int, arrival_ns: int, message: Any) -> None:
        """Add a frame of the left (0) or right (1) camera; see `StereoSynchronizer.add`."""
        with self._lock:
            capture_s = self._monitors[_CAMERA_SENSORS[side]].record_arrival(stamp_ns, self._clock())
            for pair_stamp_ns, *frames in self._pairer.add(side, stamp_ns, arrival_ns, (capture_s, message)):
                self._pairs.append(_BufferedPair(pair_stamp_ns, tuple(frames)))

    def add_estimate(
        self, stamp_ns: int, names: Sequence[str], positions_m: np.ndarray, std_px: np.ndarray
    ) -> None:
        """Add the encoder's estimate for the pair of `stamp_ns`; see `LiveView`."""
        fault = None
        if tuple(names) != self._names or not len(positions_m) == len(std_px) == len(names):
            fault = f"lists {', '.join(names)} instead of {', '.join(self._names)}"
        elif not (std_px >= 0).all() or not (abs(positions_m[np.isfinite(std_px)]) < _MAX_DISTANCE_M).all():
            fault = "sends invalid positions"
        with self._lock:
            monitor = self._monitors[ENCODER]
            capture_s = monitor.record_arrival(stamp_ns, self._clock())
            if monitor.record_content(capture_s, positions_m if np.isfinite(std_px).any() else None, fault):
                self._estimate = stamp_ns, positions_m, std_px

    def poll_view(self) -> LiveView | None:
        # Messages queue up while the executor computes. The arm is then at rest, so it can wait for them.
        is_resuming = self._clock() - self._poll_s > self._timeout_s
        deadline_s = self._clock() + _RECOVERY_TIMEOUT_S * is_resuming
        while (error := self._get_error()) and self._clock() < deadline_s:
            self.wait()
        self._poll_s = self._clock()
        if error:
            raise error
        with self._lock:
            estimate, self._estimate, pairs = self._estimate, None, list(self._pairs)
        if not estimate:
            return None
        pair = min(pairs, key=lambda buffered: abs(buffered.stamp_ns - estimate[0]))
        self._examine_pair(pair)
        if not pair.views:
            return None
        (left, left_camera), (right, right_camera) = pair.views
        return LiveView(np.stack([left, right]), (left_camera, right_camera), *estimate[1:])

    def wait(self) -> None:
        self._check_stop()
        self._sleep(_POLL_PERIOD_S)

    def _get_error(self) -> MotionStoppedError | None:
        with self._lock:
            newest_pair = self._pairs[-1] if self._pairs else None
        if newest_pair:
            self._examine_pair(newest_pair)
        with self._lock:
            now_s, monitors = self._clock(), self._monitors.values()
            if not (stale := [monitor for monitor in monitors if monitor.is_stale(now_s)]):
                return None
            # One camera's fault makes the other sensors stale too, so name the first with a fault of its own.
            for monitor in monitors:
                if fault := monitor.diagnose_fault(now_s):
                    return monitor.create_error(fault)
            return stale[0].create_error("gives no data that is synchronized with both cameras")

    def _examine_pair(self, pair: _BufferedPair) -> None:
        """Decode and validate both frames, once. `pair.views` stays None if either is unusable."""
        if pair.is_examined:
            return
        pair.is_examined, views = True, []
        for side, (capture_s, message) in enumerate(pair.frames):
            image = None
            try:
                image, camera = self._decode(side, message)
                fault = diagnose_image(image)
            except InputError as error:
                fault = f"sends unusable frames: {str(error).rstrip('.')}"
            with self._lock:
                if self._monitors[_CAMERA_SENSORS[side]].record_content(capture_s, image, fault):
                    views.append((image, camera))
        pair.views = views if len(views) == len(pair.frames) else None
