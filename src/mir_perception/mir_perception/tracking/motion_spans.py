"""The intervals in which each object of a demonstration moves."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d

from mir_cell.cell import Basket
from mir_cell.scene import Scene, get_orientation
from mir_perception.tracking.support_relations import (
    LIFTED_M,
    MOVED_M,
    ROTATED_RAD,
    SupportSurface,
    find_support,
)
from mir_perception.tracking.tracks import TrackedSequence

SET_DOWN_M = 0.025
"""An object last seen within this height of a support is taken to be put there."""
RESTING_GAP_M = 0.008

_REST_S, _REST_M, _REST_RAD = 0.4, 0.006, np.radians(8)
_SAME_M = 0.003
_OUTLIER_S = 0.15  # Long enough for a free fall, too.
_ADJUSTMENT_M = 0.05  # A shorter slide just before or after a lift is part of it.
_DRAG_M = 0.035  # A base that shifts less while an object is put on it is moved there beforehand.


@dataclass(frozen=True)
class MotionSpan:
    """Object `index` starts to move after frame `first`, and is stationary again in frame `last`."""

    index: int
    first: int
    last: int
    lifted: bool


class FilteredTracks:
    """Median-filtered tracks, with a cached query for the support of each object in each frame."""

    def __init__(self, observation: TrackedSequence, basket: Basket) -> None:
        self.time_s, self.objects, self._basket = observation.time_s, observation.objects, basket
        self.indices, self.last = range(len(self.objects)), len(self.time_s) - 1
        self.period_s = float(np.median(np.diff(self.time_s))) if self.last else 1.0
        self.is_released = np.zeros(observation.is_visible.shape, bool)
        """(N, K) whether the detector sees that nothing holds the object."""
        if observation.held is not None and observation.detected_px is not None:
            self.is_released = ~observation.held & np.isfinite(observation.detected_px).all((1, 3))
        self.poses = observation.poses.copy()
        self.positions_m = self.poses[..., :3]
        self.positions_m[:] = median_filter(
            self.positions_m, (self._count_frames(_OUTLIER_S), 1, 1), mode="nearest"
        )
        self.get_support = cache(self._find_support_surface)

    def find_spans(self, index: int) -> list[MotionSpan]:
        """Return a span for each shift, lift or rotation of the object, until it is still again."""
        path_m, window = self.positions_m[:, index], max(self._count_frames(_REST_S), 3)
        angles_rad = np.append(0, np.cumsum(self._measure_rotation_steps_rad(index)))
        motion_m = np.column_stack([path_m, angles_rad * _REST_M / _REST_RAD])
        range_m = maximum_filter1d(motion_m, window, axis=0) - minimum_filter1d(motion_m, window, axis=0)
        is_still = np.maximum(np.linalg.norm(range_m[:, :3], axis=1), range_m[:, 3]) < _REST_M
        spans, rest, frame = [], 0, 0
        rotations_rad = self.measure_rotation_rad(index, rest, slice(None))
        while frame < self.last:
            frame += 1
            shift_m = path_m[frame] - path_m[rest]
            is_rotated = rotations_rad[frame] > ROTATED_RAD
            if not (
                is_rotated
                or np.linalg.norm(shift_m) >= MOVED_M
                or (shift_m[2] > LIFTED_M / 2 and self._is_airborne(frame, index))
            ):
                continue
            is_unmoved = np.linalg.norm(path_m[rest:frame] - path_m[rest], axis=1) < _SAME_M
            is_unmoved &= (rotations_rad[rest:frame] < _REST_RAD) | (not is_rotated)
            first, lifted = rest + int(np.flatnonzero(is_unmoved)[-1]), self._is_airborne(frame, index)
            while frame < self.last and not (
                is_still[frame] and self.get_support(frame, index).gap_m < RESTING_GAP_M
            ):
                frame += 1
                lifted = lifted or self._is_airborne(frame, index)
            span = MotionSpan(index, first, frame, lifted)
            # A track may pass from one orientation to an equivalent one, which is no move.
            if (
                lifted
                or not is_rotated
                or self.measure_travel_m(span) >= MOVED_M
                or rotations_rad[frame] > ROTATED_RAD
            ):
                spans.append(span)
            rest = frame
            rotations_rad = self.measure_rotation_rad(index, rest, slice(None))
        return spans

    def measure_rotation_rad(self, index: int, reference_frame: int, frames: int | slice) -> np.ndarray:
        """Return the angle between its orientations in `frames` and `reference_frame`, modulo symmetry."""
        orientations, reference = (
            get_orientation(self.poses[key, index]) for key in (frames, reference_frame)
        )
        angles_rad = np.asarray((reference.inv() * orientations).magnitude())
        if angles_rad.max() < _REST_RAD:  # Saves deriving the symmetry of a mesh that stands still.
            return angles_rad
        return self.objects[index].symmetry.compute_error_rad(orientations, reference)

    def measure_travel_m(self, span: MotionSpan) -> float:
        """Return the object's maximum distance from its position at the start of `span`."""
        path_m = self.positions_m[span.first : span.last + 1, span.index]
        return float(np.linalg.norm(path_m - path_m[0], axis=1).max())

    def _is_airborne(self, frame: int, index: int) -> bool:
        frames = range(frame, min(frame + self._count_frames(_OUTLIER_S), self.last + 1))
        return all(self.get_support(later, index).gap_m > LIFTED_M for later in frames)

    def _measure_rotation_steps_rad(self, index: int) -> np.ndarray:
        orientations = get_orientation(self.poses[:, index])
        return (orientations[:-1].inv() * orientations[1:]).magnitude() if self.last else np.zeros(0)

    def _find_support_surface(self, frame: int, index: int) -> SupportSurface:
        return find_support(Scene(self.objects, self.poses[frame]), index, self._basket)

    def _count_frames(self, duration_s: float) -> int:
        """Return the odd frame count that is nearest to `duration_s`."""
        return 2 * round(duration_s / self.period_s / 2) + 1


def find_motion_spans(tracks: FilteredTracks) -> list[MotionSpan]:
    """Return all spans in order of their start, without those of objects that another one carries."""
    spans = sorted(
        (span for i in tracks.indices for span in tracks.find_spans(i)), key=lambda span: span.first
    )
    spans = [span for span in spans if not any(_is_carried(span, base, tracks) for base in spans)]
    return _extend_spans(_split_dragged_stacks(_merge_spans(spans, tracks), tracks), tracks)


def is_supported_by(top: int, bottom: int, frame: int, tracks: FilteredTracks, depth: int = 0) -> bool:
    """Return whether object `bottom` bears object `top` in `frame`, directly or through others."""
    under = tracks.get_support(frame, top)
    return (
        depth < len(tracks.objects)
        and under.gap_m < SET_DOWN_M
        and any(
            index == bottom or is_supported_by(index, bottom, frame, tracks, depth + 1)
            for index in under.indices
        )
    )


def _is_carried(span: MotionSpan, base: MotionSpan, tracks: FilteredTracks) -> bool:
    """Return whether the object keeps its height and horizontal distance from a moving base."""
    if span.index == base.index or span.first >= base.last or base.first >= span.last:
        return False
    positions_m = tracks.positions_m[span.first : span.last + 1]
    offsets_m = positions_m[:, span.index] - positions_m[:, base.index]
    cylindrical_m = np.column_stack([np.linalg.norm(offsets_m[:, :2], axis=1), offsets_m[:, 2]])
    return bool(abs(cylindrical_m - cylindrical_m[0]).max() < MOVED_M) and all(
        is_supported_by(span.index, base.index, frame, tracks) for frame in (span.first, span.last)
    )


def _merge_spans(spans: list[MotionSpan], tracks: FilteredTracks) -> list[MotionSpan]:
    """Merge the spans of a push that pauses, and those of a lift and the short slides around it."""
    joined: list[MotionSpan] = []
    for span in spans:
        own_indices = [n for n, earlier in enumerate(joined) if earlier.index == span.index]
        if own_indices and not any(
            other.first >= joined[own_indices[-1]].last for other in joined[own_indices[-1] + 1 :]
        ):
            pair = (joined[own_indices[-1]], span)
            slides_m = [tracks.measure_travel_m(part) for part in pair if not part.lifted]
            if len(slides_m) == 2 or (slides_m and slides_m[0] < _ADJUSTMENT_M):
                joined[own_indices[-1]] = replace(pair[0], last=span.last, lifted=len(slides_m) == 1)
                continue
        joined.append(span)
    return joined


def _split_dragged_stacks(spans: list[MotionSpan], tracks: FilteredTracks) -> list[MotionSpan]:
    """Split the span of an object that is put on a base and drags it: a placement, then the base's move."""
    spans = list(spans)
    for top_index, base_index in permutations(range(len(spans)), 2):
        top, base = spans[top_index], spans[base_index]
        if not (top.first < base.first < top.last and tracks.measure_travel_m(base) > _DRAG_M):
            continue
        base_path_m = tracks.positions_m[base.first : min(base.last, top.last), base.index]
        is_near_start = np.linalg.norm(base_path_m - base_path_m[0], axis=1) < MOVED_M / 2
        frames = [
            frame
            for frame in (base.first + np.flatnonzero(is_near_start)).tolist()
            if is_supported_by(top.index, base.index, frame, tracks)
        ]
        if frames and is_supported_by(top.index, base.index, top.last, tracks):
            arrival = min(frames, key=lambda frame: max(tracks.get_support(frame, top.index).gap_m, _SAME_M))
            spans[top_index], spans[base_index] = replace(top, last=arrival), replace(base, first=arrival)
    return spans


def _extend_spans(spans: list[MotionSpan], tracks: FilteredTracks) -> list[MotionSpan]:
    """Extend each span until its object reaches the pose that it has when the next span begins."""
    extended = []
    for span in spans:
        until = min((other.first for other in spans if other.first >= span.last), default=tracks.last)
        path_m = tracks.positions_m[span.first : until + 1, span.index]
        is_rotated = (
            tracks.measure_rotation_rad(span.index, until, slice(span.first, until + 1)) > _REST_RAD / 2
        )
        away = np.flatnonzero((np.linalg.norm(path_m - path_m[-1], axis=1) > _SAME_M) | is_rotated)
        extended.append(replace(span, last=span.first + int(away.max(initial=0)) + 1))
    return extended
