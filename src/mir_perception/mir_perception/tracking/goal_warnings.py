"""Warnings for what the goals omit from a demonstration, or infer beyond it."""

from __future__ import annotations

import numpy as np

from mir_cell.scene import Move
from mir_perception.tracking.motion_spans import (
    RESTING_GAP_M,
    FilteredTracks,
    MotionSpan,
)
from mir_perception.tracking.support_relations import MOVED_M, ROTATED_RAD
from mir_utils.diagnostics import RunWarning

_NOTICEABLE_M, _NOTICEABLE_RAD = 0.012, np.radians(18)  # Less may be the error of perception.


def list_omitted_motions(moves: tuple[Move, ...], tracks: FilteredTracks) -> list[RunWarning]:
    """Return a warning for each noticeable shift or rotation between an object's moves."""
    warnings = []
    for index, name in enumerate(tracks.objects.names):
        times_s = [
            move.time_s[end]
            for move in moves
            if index in (move.index, *move.carried_indices)
            for end in (0, -1)
        ]
        bounds = np.searchsorted(tracks.time_s, times_s).clip(max=tracks.last).tolist()
        for first, last in zip([0, *bounds[1::2]], [*bounds[::2], tracks.last], strict=True):
            shift_m = np.linalg.norm(tracks.positions_m[last, index] - tracks.positions_m[first, index])
            angle_rad = tracks.measure_rotation_rad(index, first, last)
            if shift_m > _NOTICEABLE_M or angle_rad > _NOTICEABLE_RAD:
                message = (
                    f"Between {tracks.time_s[first]:.1f} and {tracks.time_s[last]:.1f} s {name} shifts by "
                    f"{shift_m * 1000:.0f} mm and rotates by {np.degrees(angle_rad):.0f}°. "
                    f"That is not imitated: a move takes {MOVED_M * 1000:.0f} mm or "
                    f"{np.degrees(ROTATED_RAD):.0f}°."
                )
                warnings.append(RunWarning("small_motion_omitted", message))
    return warnings


def describe_inferred_release(span: MotionSpan, tracks: FilteredTracks) -> RunWarning:
    name, under = tracks.objects[span.index].name, tracks.get_support(span.last, span.index)
    support = " and ".join(tracks.objects[index].name for index in under.indices) or "the work surface"
    is_held = under.gap_m > RESTING_GAP_M
    state = f"is last seen {under.gap_m * 1000:.0f} mm above" if is_held else "has only just arrived on"
    return RunWarning(
        "release_inferred",
        f"When the recording ends, {name} {state} {support}. Its release there is inferred.",
    )
