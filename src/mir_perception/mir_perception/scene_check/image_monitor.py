"""A streaming check for a camera that is moved, frozen or dark. It needs no calibration and no objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from mir_cell.camera import CAMERA_NAMES
from mir_perception.imaging.stereo import StereoPair
from mir_perception.scene_check.camera_motion import ANALYSIS_SIZE_PX, ShiftEstimator

type FaultCode = Literal["camera_moved", "camera_frozen", "camera_dark"]

_SHIFT_CHECK_PERIOD_S = 0.29
_JUMP_LEVELS = 6.0  # A mean change this large is checked at once, to time a bump exactly.
_DARK_LEVEL, _DARK_RATIO, _MIN_DARK_S = 30.0, 0.2, 0.25
_MIN_GAP_S, _MIN_GAP_RATIO = 0.6, 4
_MIN_REPEATED_S, _MIN_UNCHANGED_S = 0.45, 1.0
_THUMBNAIL_SIZE_PX = 32
_UNCHANGED_LEVELS, _CHANGED_LEVELS = 4.0, 16.0
_NOISY_PIXEL_FRACTION = 0.5
# The fraction of the other view that must change: if this view repeats exactly while that one has sensor
# noise, and otherwise. A noise-free rendering repeats exactly whenever nothing moves in it.
_REPEATED_MOTION_FRACTION, _UNCHANGED_MOTION_FRACTION = 0.005, 0.08


@dataclass(frozen=True)
class CameraFault:
    """A fault from `start_s` to `end_s`, which is None while it lasts. `camera_name` None means both."""

    code: FaultCode
    camera_name: str | None
    start_s: float
    end_s: float | None = None

    @property
    def message(self) -> str:
        subject = f"camera {self.camera_name}" if self.camera_name else "both cameras"
        interval = f"from {self.start_s:.1f} s " + ("on" if self.end_s is None else f"to {self.end_s:.1f} s")
        if self.code == "camera_moved":
            return (
                f"The {subject} moved at {self.start_s:.1f} s, so its calibration no longer holds. "
                "Fasten it, run `mir calibrate`, and record again."
            )
        if self.code == "camera_frozen":
            return (
                f"The image of {subject} is frozen {interval}: it does not change. "
                "Check the cable and the driver, and record again."
            )
        state = "dark" if self.camera_name else "dark or missing"
        return f"The image of {subject} is {state} {interval}. Check the light, the lens and the exposure."


class ImageMonitor:
    """Feed it every pair, in order. Memory is constant but for the list of faults."""

    def __init__(self) -> None:
        self._views = [_ViewState(), _ViewState()]
        self._faults: dict[tuple[FaultCode, str | None, float], CameraFault] = {}
        self._time_s: float | None = None
        self._interval_s = np.inf

    @property
    def faults(self) -> list[CameraFault]:
        """All faults so far, in order of their start."""
        return sorted(self._faults.values(), key=lambda fault: fault.start_s)

    def update(self, pair: StereoPair) -> list[CameraFault]:
        """Return the faults that are present in `pair`."""
        time_s = pair.time_s
        if self._time_s is not None:
            # A reader drops blank frames, so darkness may arrive as a gap.
            if time_s - self._time_s > max(_MIN_GAP_S, _MIN_GAP_RATIO * self._interval_s):
                gap = CameraFault("camera_dark", None, self._time_s, time_s)
                self._faults[gap.code, None, gap.start_s] = gap
            self._interval_s = time_s - self._time_s
        self._time_s = time_s
        for view, image in zip(self._views, pair.images, strict=True):
            view.update(time_s, image)
        present = [
            CameraFault(code, name, start_s)
            for name, view, other in zip(CAMERA_NAMES, self._views, self._views[::-1], strict=True)
            for code, start_s in view.list_faults(time_s, other)
        ]
        if all(view.has_stopped_abruptly(time_s) for view in self._views):
            present.append(
                CameraFault("camera_frozen", None, max(view.repeated_since_s for view in self._views))
            )
        for key, fault in self._faults.items():
            if fault.end_s is None and fault not in present:
                self._faults[key] = replace(fault, end_s=time_s)
        self._faults |= {(fault.code, fault.camera_name, fault.start_s): fault for fault in present}
        return present

    def monitor_stream(self, pairs: Iterable[StereoPair]) -> Iterator[StereoPair]:
        """Yield `pairs`, calling `update` with each."""
        for pair in pairs:
            self.update(pair)
            yield pair

    def finish(self) -> list[CameraFault]:
        """Return `faults`, including a camera that moved too late for a second check to confirm it."""
        for name, view in zip(CAMERA_NAMES, self._views, strict=True):
            if self._time_s is not None and (start_s := view.check_last_frame(self._time_s)) is not None:
                self._faults["camera_moved", name, start_s] = CameraFault("camera_moved", name, start_s)
        return self.faults


class _ViewState:
    """What one camera has shown so far."""

    def __init__(self) -> None:
        self.thumbnail = np.zeros((_THUMBNAIL_SIZE_PX,) * 2, np.float32)
        self.is_noisy = False
        self._was_live = False
        self._grey = np.zeros((ANALYSIS_SIZE_PX,) * 2, np.float32)
        self._bright_level = 0.0
        self._dark_since_s: float | None = None
        self.repeated_since_s = 0.0
        self._unchanged_since_s = 0.0
        self._unchanged_thumbnail: np.ndarray | None = None
        self._other_thumbnails: dict[float, np.ndarray] = {}
        self._frozen_since_s: float | None = None
        self._estimator: ShiftEstimator | None = None
        self._shift_checked_s = -np.inf
        self._shifted_since_s: float | None = None
        self._has_moved = False

    def update(self, time_s: float, image: np.ndarray) -> None:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        grey = cv2.resize(grey, self._grey.shape, interpolation=cv2.INTER_AREA)
        changed_fraction, self._grey = np.count_nonzero(grey != self._grey) / grey.size, grey
        self.is_noisy = changed_fraction > _NOISY_PIXEL_FRACTION
        self.thumbnail = cv2.resize(grey, self.thumbnail.shape, interpolation=cv2.INTER_AREA)
        if changed_fraction or self._unchanged_thumbnail is None:
            self.repeated_since_s = time_s
        previous = self._unchanged_thumbnail
        if changed_fraction:
            self._was_live = self.is_noisy and previous is not None
        if previous is None or abs(self.thumbnail - previous).max() > _UNCHANGED_LEVELS:
            self._unchanged_since_s, self._unchanged_thumbnail = time_s, self.thumbnail
            self._frozen_since_s = None
        level = float(self.thumbnail.mean())
        self._bright_level = max(self._bright_level, level)
        if level < min(_DARK_LEVEL, _DARK_RATIO * self._bright_level):
            self._dark_since_s = time_s if self._dark_since_s is None else self._dark_since_s
            return
        self._dark_since_s = None
        has_jumped = previous is not None and abs(self.thumbnail - previous).mean() > _JUMP_LEVELS
        is_due = time_s - self._shift_checked_s >= _SHIFT_CHECK_PERIOD_S
        if not self._has_moved and (is_due or (has_jumped and self._shifted_since_s is None)):
            was_shifted = self._shifted_since_s is not None
            self._has_moved = self._check_shift(time_s) and was_shifted

    def list_faults(self, time_s: float, other: _ViewState) -> list[tuple[FaultCode, float]]:
        """Return the code and start time of each fault that is present. Call it once after each update."""
        self._other_thumbnails = {
            start_s: self._other_thumbnails.get(start_s, other.thumbnail)
            for start_s in (self.repeated_since_s, self._unchanged_since_s)
        }
        faults: list[tuple[FaultCode, float]] = []
        if self._has_moved and self._shifted_since_s is not None:
            faults.append(("camera_moved", self._shifted_since_s))
        if self._dark_since_s is not None:
            if time_s - self._dark_since_s >= _MIN_DARK_S:
                faults.append(("camera_dark", self._dark_since_s))
            return faults
        criteria = [(self._unchanged_since_s, _MIN_UNCHANGED_S, _UNCHANGED_MOTION_FRACTION)]
        if other.is_noisy:
            criteria.insert(0, (self.repeated_since_s, _MIN_REPEATED_S, _REPEATED_MOTION_FRACTION))
        for start_s, min_duration_s, min_fraction in criteria:
            if (
                self._frozen_since_s is None
                and other._dark_since_s is None
                and time_s - start_s >= min_duration_s
                and _measure_motion_fraction(self._other_thumbnails[start_s], other.thumbnail) >= min_fraction
                and not (other._has_moved or other._check_shift(time_s))
            ):
                self._frozen_since_s = start_s
        return faults if self._frozen_since_s is None else [*faults, ("camera_frozen", self._frozen_since_s)]

    def has_stopped_abruptly(self, time_s: float) -> bool:
        """Return whether the image has gone from sensor noise straight to exact repetition."""
        return (
            self._was_live
            and self._dark_since_s is None
            and time_s - self.repeated_since_s >= _MIN_REPEATED_S
        )

    def check_last_frame(self, time_s: float) -> float | None:
        """Return when the camera moved, if it did."""
        if self._has_moved or (self._dark_since_s is None and self._check_shift(time_s)):
            return self._shifted_since_s
        return None

    def _check_shift(self, time_s: float) -> bool:
        self._estimator, self._shift_checked_s = self._estimator or ShiftEstimator(self._grey), time_s
        if self._estimator.measure_shift_px(self._grey) is None:
            self._shifted_since_s = None
        elif self._shifted_since_s is None:
            self._shifted_since_s = time_s
        return self._shifted_since_s is not None


def _measure_motion_fraction(before: np.ndarray, after: np.ndarray) -> float:
    """Return the fraction of pixels that differ by more than a change of gain and gamma explains."""
    if abs(after - before).max() <= _CHANGED_LEVELS:
        return 0.0
    design = np.vander(before.ravel() / 255, 3)
    residuals = after.ravel() - design @ np.linalg.lstsq(design, after.ravel(), rcond=None)[0]
    return float((abs(residuals) > _CHANGED_LEVELS).mean())
