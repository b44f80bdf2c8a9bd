"""Whether the executor's sensors deliver fresh, valid data. The driver monitors the arm's own channels."""

from __future__ import annotations

import zlib
from collections import deque
from dataclasses import dataclass
from statistics import median

import cv2
import numpy as np

from mir_cell.arm import MotionStoppedError


@dataclass(frozen=True)
class Sensor:
    """An input on which motion depends. `stop_code` is stored in result.json when it fails."""

    name: str
    stop_code: str
    remedy: str


LEFT_CAMERA = Sensor("camera front_left", "stale_cameras", "Check it with `mir doctor`.")
RIGHT_CAMERA = Sensor("camera front_right", "stale_cameras", "Check it with `mir doctor`.")
ENCODER = Sensor("encoder node", "stale_encoder", "Check that it runs, and the computer's load.")
SENSORS = (LEFT_CAMERA, RIGHT_CAMERA, ENCODER)
"""Every one is monitored and fault-tested. Each depends only on those before it."""

TIMEOUT_S = 0.15
"""One control period and the arm's braking follow it, within the 0.25 s that a stop may take."""

_MAX_PERIOD_S = 0.105  # At 10 Hz and above, the timeout allows for one dropped frame.
_JITTER_S = 0.03
_MAX_CLOCK_DRIFT = 1e-3
_HISTORY_LENGTH = 64
_BLACK_LEVEL, _MIN_CONTRAST, _MIN_STRUCTURE_FRACTION = 10, 1.0, 0.22
_BLOCK_COUNT = 8


class SensorMonitor:
    """The age of one sensor's latest valid data. Repeated, late and invalid messages do not refresh it."""

    def __init__(self, sensor: Sensor, timeout_s: float = TIMEOUT_S) -> None:
        self._sensor, self._min_timeout_s = sensor, timeout_s
        self._checksums: deque[int] = deque(maxlen=_HISTORY_LENGTH)
        self._periods_s: deque[float] = deque(maxlen=_HISTORY_LENGTH)
        self._stamp_ns = 0
        self._arrival_s = self._valid_s = -np.inf
        self._min_latency_s = np.inf
        self._timing_fault: str | None = None
        self._content_fault: str | None = None

    @property
    def timeout_s(self) -> float:
        period_s = min(median(self._periods_s or [0.0]), _MAX_PERIOD_S)
        return max(self._min_timeout_s, 2 * period_s + _JITTER_S)

    def record_arrival(self, stamp_ns: int, arrival_s: float) -> float:
        """Register a message, and return its capture time on the clock of `arrival_s`.

        Stamps may be on any clock, so only latency above the lowest one seen counts. Zero means no stamp.
        """
        interval_s, self._arrival_s = arrival_s - self._arrival_s, arrival_s
        is_repeated = 0 < stamp_ns <= self._stamp_ns
        if np.isfinite(interval_s) and not is_repeated:
            self._periods_s.append((stamp_ns - self._stamp_ns) / 1e9 if stamp_ns else interval_s)
        self._stamp_ns, delay_s = max(self._stamp_ns, stamp_ns), 0.0
        if stamp_ns:
            latency_s = arrival_s - stamp_ns / 1e9
            self._min_latency_s = min(self._min_latency_s + _MAX_CLOCK_DRIFT * interval_s, latency_s)
            delay_s = latency_s - self._min_latency_s
        self._timing_fault = None
        if is_repeated:
            self._timing_fault = "repeats old stamps"
        elif delay_s > self.timeout_s / 3:
            self._timing_fault = f"is {delay_s:.2f} s late"
        return arrival_s - delay_s

    def record_content(self, capture_s: float, content: np.ndarray | None, fault: str | None = None) -> bool:
        """Register a message's data, and return whether it is new and valid.

        Args:
            content: what must differ from that of earlier messages, or None if it may repeat.
            fault: why the data is invalid, as a predicate such as "is black".
        """
        if content is not None and not fault:
            checksum = zlib.crc32(content.tobytes())
            fault = "is frozen: its data repeats" if checksum in self._checksums else None
            self._checksums.append(checksum)
        self._content_fault = fault
        if not fault:
            self._valid_s = max(self._valid_s, capture_s)
        return not fault

    def is_stale(self, now_s: float) -> bool:
        """Return whether no valid data was captured within the timeout."""
        return now_s - self._valid_s > self.timeout_s

    def diagnose_fault(self, now_s: float) -> str | None:
        """Return what is wrong with the latest message, as a predicate, or None."""
        if now_s - self._arrival_s > 0.6 * self.timeout_s:
            return "is silent"
        return self._timing_fault or self._content_fault

    def create_error(self, fault: str) -> MotionStoppedError:
        sensor = self._sensor
        message = f"The {sensor.name} {fault} (timeout {self.timeout_s:.2f} s). {sensor.remedy}"
        return MotionStoppedError(sensor.stop_code, message)


def diagnose_image(image: np.ndarray) -> str | None:
    """Return why an RGB image cannot show the work area, as a predicate, or None if it can."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    blocks = cv2.resize(grey, (_BLOCK_COUNT,) * 2, interpolation=cv2.INTER_AREA)
    if blocks.max() < _BLACK_LEVEL:
        return "is black"
    if blocks.std() < max(_MIN_CONTRAST, _MIN_STRUCTURE_FRACTION * cv2.meanStdDev(grey)[1].item()):
        return "shows a uniform image or noise"
    return None
