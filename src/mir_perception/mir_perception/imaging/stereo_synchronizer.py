"""Pairing of two cameras' frames by capture time, live or from a bag."""

from __future__ import annotations

from collections import deque
from statistics import median_low

import numpy as np

_SIMULTANEOUS_NS = 5_000_000
_TOLERANCE_PERIODS = 0.6  # Free-running cameras are up to half a period apart, plus jitter.
# A larger difference between the cameras' latencies means that they use different clocks.
_MAX_LAG_DIFFERENCE_NS = 75_000_000
# usb_cam stamps each camera up to a second early. No camera has such a latency, so arrival times then decide.
_IMPLAUSIBLE_LAG_NS = (150_000_000, 1_200_000_000)
_RESTART_NS = 1_000_000_000
_HISTORY_LENGTH = 30  # Frames per camera.
_MIN_INTERVAL_COUNT = 4  # With fewer, a dropped frame could distort the estimated period.
_CLOCK_STEP_NS = (-200_000_000, 5_000_000_000)  # Beyond these, neither reordering nor loss explains a jump.


class StereoSynchronizer[FrameT]:
    """Pairs frames as they arrive. A frame without a match within about half a period is dropped.

    Args:
        period_ns: the faster camera's; by default it is measured from the latest frames.
    """

    def __init__(self, period_ns: int | None = None) -> None:
        self._period_ns = period_ns
        self._queues: list[deque[tuple[int, FrameT]]] = [deque(maxlen=_HISTORY_LENGTH) for _ in range(2)]
        self._stamps_ns: list[deque[int]] = [deque(maxlen=_HISTORY_LENGTH) for _ in range(2)]
        self._lags_ns: list[deque[int]] = [deque(maxlen=_HISTORY_LENGTH) for _ in range(2)]

    def add(
        self, side: int, stamp_ns: int, arrival_ns: int, frame: FrameT
    ) -> list[tuple[int, FrameT, FrameT]]:
        """Add a frame, and return the pairs that it completes as (left stamp, left frame, right frame).

        Args:
            side: 0 for the left camera, 1 for the right.
            stamp_ns: from the frame's header; zero if the driver sets none.
            arrival_ns: on one clock for both cameras.
        """
        stamps, lags = self._stamps_ns[side], self._lags_ns[side]
        stamp_ns = stamp_ns or arrival_ns - min(lags, default=0)
        if stamps and stamp_ns <= stamps[-1]:
            if stamps[-1] - stamp_ns < _RESTART_NS:
                return []
            for history in (stamps, lags, self._queues[side]):
                history.clear()
        stamps.append(stamp_ns)
        lags.append(arrival_ns - stamp_ns)
        self._queues[side].append((stamp_ns, frame))
        return self._pop_pairs()

    def _pop_pairs(self) -> list[tuple[int, FrameT, FrameT]]:
        left, right = self._queues
        pairs = []
        while left and right:
            difference_ns, tolerance_ns = right[0][0] - left[0][0], float(_SIMULTANEOUS_NS)
            is_implausible = any(_is_lag_implausible(min(lags)) for lags in self._lags_ns)
            if abs(difference_ns) > (
                0 if is_implausible else _SIMULTANEOUS_NS
            ):  # Otherwise the cameras were triggered together.
                if (free_running_tolerance_ns := self._estimate_tolerance_ns()) is None:
                    break
                difference_ns += _estimate_clock_offset_ns(*map(min, self._lags_ns))
                tolerance_ns = max(tolerance_ns, free_running_tolerance_ns)
            if abs(difference_ns) <= tolerance_ns:
                pairs.append((*left.popleft(), right.popleft()[1]))
            else:
                (left if difference_ns > 0 else right).popleft()
        return pairs

    def _estimate_tolerance_ns(self) -> float | None:
        if self._period_ns is not None:
            return _TOLERANCE_PERIODS * self._period_ns
        # Just after one camera's stamps restart, the other's old frames would look like a clock offset.
        if min(map(len, self._stamps_ns)) <= _MIN_INTERVAL_COUNT:
            return None
        return _TOLERANCE_PERIODS * min(estimate_period_ns(np.array(stamps)) for stamps in self._stamps_ns)


def estimate_period_ns(times_ns: np.ndarray) -> int:
    """Return the median interval between frames, or 0 for a single frame."""
    return median_low(np.diff(np.unique(times_ns)).tolist() or [0])


def estimate_capture_times(stamps_ns: list[np.ndarray], arrivals_ns: list[np.ndarray]) -> list[np.ndarray]:
    """Return the capture times of both cameras' recorded frames, on the left camera's clock."""
    if any(len(np.unique(stamps[stamps != 0])) * 2 <= len(stamps) for stamps in stamps_ns):
        return arrivals_ns  # A camera's stamps are zero or constant.
    left, right = map(_repair_stamps, stamps_ns, arrivals_ns)
    if max(abs(left.min() - right.min()), abs(left.max() - right.max())) <= _SIMULTANEOUS_NS:
        return [left, right]  # Triggered together, however late one of them arrives.
    lags_ns = (
        median_low((arrivals - times).tolist())
        for arrivals, times in zip(arrivals_ns, (left, right), strict=True)
    )
    return [left, right + _estimate_clock_offset_ns(*lags_ns)]


def match_frame_indices(times_ns: list[np.ndarray]) -> np.ndarray:
    """Return the left and right indices (N, 2) of simultaneous frames, in time order."""
    synchronizer: StereoSynchronizer[int] = StereoSynchronizer(min(map(estimate_period_ns, times_ns)))
    origin_ns = min(int(times.min()) for times in times_ns) - 1  # Zero would mean no stamp.
    frames = sorted(
        (time - origin_ns, side, index)
        for side in (0, 1)
        for index, time in enumerate(times_ns[side].tolist())
    )
    pairs = [pair[1:] for time, side, index in frames for pair in synchronizer.add(side, time, time, index)]
    return np.array(pairs, int).reshape(-1, 2)


def _repair_stamps(stamps_ns: np.ndarray, arrivals_ns: np.ndarray) -> np.ndarray:
    """Return the stamps with missing ones estimated from arrival times, and with clock steps removed."""
    has_stamp = stamps_ns != 0
    repaired_ns = stamps_ns[has_stamp]
    advance_ns = np.diff(repaired_ns)
    excess_ns = advance_ns - np.diff(arrivals_ns[has_stamp])
    back_ns, forward_ns = _CLOCK_STEP_NS
    is_clock_step = (np.maximum(advance_ns, excess_ns) < back_ns) | (
        np.minimum(advance_ns, excess_ns) > forward_ns
    )
    repaired_ns[1:] -= np.cumsum(excess_ns * is_clock_step)
    times_ns = arrivals_ns - median_low((arrivals_ns[has_stamp] - repaired_ns).tolist())
    times_ns[has_stamp] = repaired_ns
    return times_ns


def _estimate_clock_offset_ns(left_lag_ns: int, right_lag_ns: int) -> int:
    """Return the offset that converts the right camera's stamps to the left camera's clock."""
    difference_ns = right_lag_ns - left_lag_ns
    has_negative_lag = (left_lag_ns < 0) != (right_lag_ns < 0)  # A frame cannot arrive before its capture.
    is_implausible = has_negative_lag or any(map(_is_lag_implausible, (left_lag_ns, right_lag_ns)))
    return difference_ns if is_implausible or abs(difference_ns) > _MAX_LAG_DIFFERENCE_NS else 0


def _is_lag_implausible(lag_ns: int) -> bool:
    return _IMPLAUSIBLE_LAG_NS[0] < lag_ns < _IMPLAUSIBLE_LAG_NS[1]
