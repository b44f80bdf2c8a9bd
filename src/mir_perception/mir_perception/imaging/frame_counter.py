"""A camera's frame rate, and the dropped frames that its timestamps reveal."""

from __future__ import annotations

from collections import deque
from statistics import median_low

_WINDOW_LENGTH = 40
_MIN_INTERVAL_COUNT = 3


class FrameCounter:
    """Counts the frames that were added (`count`), and those missing between their stamps (`lost`)."""

    def __init__(self) -> None:
        self.count = self.lost = 0
        self._last_ns: int | None = None
        self._intervals_ns: deque[int] = deque(maxlen=_WINDOW_LENGTH)

    @property
    def rate_hz(self) -> float:
        """The mean rate over the latest `_WINDOW_LENGTH` intervals."""
        intervals_ns = list(self._intervals_ns)
        return 1e9 * len(intervals_ns) / sum(intervals_ns) if intervals_ns else 0.0

    def add(self, stamp_ns: int) -> None:
        if self._last_ns is not None and (interval_ns := stamp_ns - self._last_ns) > 0:
            if len(self._intervals_ns) >= _MIN_INTERVAL_COUNT:
                # A frame that is merely late, by less than three quarters of a period, is not a loss.
                self.lost += max(int(interval_ns / median_low(self._intervals_ns) - 0.75), 0)
            self._intervals_ns.append(interval_ns)
        self._last_ns = stamp_ns
        self.count += 1
