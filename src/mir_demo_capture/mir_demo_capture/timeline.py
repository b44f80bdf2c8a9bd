"""The capture times, pairing and gaps of a demonstration's frames."""

from __future__ import annotations

import numpy as np

from mir_cell.cell import Cell
from mir_demo_capture.camera_topics import select_camera_streams
from mir_demo_capture.rosbag.index import BagIndex
from mir_perception.imaging.stereo_synchronizer import (
    estimate_capture_times,
    estimate_period_ns,
    match_frame_indices,
)
from mir_utils.errors import InputError


class Timeline:
    """Built from headers alone, so that a bag that cannot be imitated can still be trimmed.

    Attributes:
        streams: the left and the right camera's.
        indices: (N, 2) each pair's frame indices in the streams, in time order.
        start_ns: the stamp of the first pair's left frame.
        frame_times_s: for each stream, the capture times of its frames, since `start_ns`.
        pair_times_s: (N,) those of the pairs' left frames.
    """

    def __init__(self, index: BagIndex, cell: Cell) -> None:
        self.streams = select_camera_streams(index, cell)
        times_ns = estimate_capture_times(
            [np.array(stream.stamps_ns) for stream in self.streams],
            [np.array(stream.arrivals_ns) for stream in self.streams],
        )
        self.indices = match_frame_indices(times_ns)
        if not len(self.indices):
            names = " and ".join(stream.topic.name for stream in self.streams)
            raise InputError(f"In {index.bag.path}, {names} never ran at the same time. Record both at once.")
        self.start_ns = int(times_ns[0][self.indices[0, 0]])
        self.frame_times_s = [(times - self.start_ns) / 1e9 for times in times_ns]
        self.pair_times_s = self.frame_times_s[0][self.indices[:, 0]]
        self._pauses_ns = index.pauses_ns
        self._periods_s = [estimate_period_ns(times) / 1e9 for times in times_ns]

    @property
    def duration_s(self) -> float:
        return float(self.pair_times_s[-1])

    @property
    def rate_hz(self) -> float:
        """The frame rate of the slower camera."""
        return 1 / max(self._periods_s) if any(self._periods_s) else 0.0

    def find_dropped_frames(self, side: int) -> list[tuple[float, float, int]]:
        """Return (previous frame's time, next frame's time, dropped count) for each gap of one camera."""
        times_s = np.unique(self.frame_times_s[side])
        missing = np.floor(np.diff(times_s) / self._periods_s[side] - 0.6)
        return [
            (float(times_s[n]), float(times_s[n + 1]), int(missing[n])) for n in np.flatnonzero(missing > 0)
        ]

    def find_camera_outage(self, min_duration_s: float) -> tuple[int, float, float] | None:
        """Return (side, start, end) of the first interval in which only the other camera has frames."""
        for side in (0, 1):
            times_s, other_s = np.sort(self.frame_times_s[side]), self.frame_times_s[1 - side]
            edges_s = np.append(times_s[times_s >= self.frame_times_s[side][self.indices[0, side]]], np.inf)
            for n in np.flatnonzero(np.diff(edges_s) > min_duration_s):
                unmatched_s = other_s[(edges_s[n] < other_s) & (other_s < edges_s[n + 1])]
                if len(unmatched_s) * self._periods_s[1 - side] > min_duration_s:
                    return side, float(edges_s[n]), float(unmatched_s.max())
        return None

    def find_pair_gap(self, min_duration_s: float) -> tuple[float, float] | None:
        """Return the first interval without a pair that exceeds `min_duration_s`, not counting pauses."""
        for index in np.flatnonzero(np.diff(self.pair_times_s) > min_duration_s):
            start_s, end_s = self.pair_times_s[index : index + 2].tolist()
            first_ns, last_ns = (self.streams[0].arrivals_ns[i] for i in self.indices[index : index + 2, 0])
            paused_ns = sum(
                max(min(end, last_ns) - max(start, first_ns), 0) for start, end in self._pauses_ns
            )
            if end_s - start_s - paused_ns / 1e9 > min_duration_s:
                return start_s, end_s
        return None
