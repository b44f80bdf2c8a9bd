"""From the objects' tracks to what a tracker must reproduce."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.cell import Basket
from mir_cell.scene import Goals, Move, get_orientation, make_poses
from mir_perception.embedding import replace_positions
from mir_perception.tracking.goal_warnings import describe_inferred_release, list_omitted_motions
from mir_perception.tracking.motion_spans import (
    RESTING_GAP_M,
    SET_DOWN_M,
    FilteredTracks,
    MotionSpan,
    find_motion_spans,
    is_supported_by,
)
from mir_perception.tracking.support_relations import LIFTED_M, MOVED_M, ROTATED_RAD
from mir_perception.tracking.tracks import TrackedSequence
from mir_utils.errors import JobError

_ROTATION_COST_M = 0.012  # For each radian. It outweighs the error in a carried object's offset.
_RELEASED_S = 1.0
_MIN_FALL_M, _FALL_S = 0.06, 0.2
_GOAL_FRAMES = (5, 10)
_GOAL_PERIOD_S = 0.5


def extract_goals(observation: TrackedSequence, basket: Basket) -> Goals:
    """Return the start scene, the moves in execution order, and the goal frames.

    Raises:
        InputError: if the objects are not as the objects file says.
        JobError: if what was seen cannot be trusted, nothing moves, or an object begins or ends in the air.
    """
    observation.require_trusted()
    tracks = FilteredTracks(observation, basket)
    spans = find_motion_spans(tracks)
    if not spans:
        raise JobError(
            f"Nothing moves in this demonstration: no object shifts by {MOVED_M * 1000:.0f} mm, rises by "
            f"{LIFTED_M * 1000:.0f} mm or rotates by {np.degrees(ROTATED_RAD):.0f}°. "
            "Record it again, with the whole task in view of both cameras."
        )
    moves = _build_moves(spans, tracks)
    rested_s = observation.time_s[-1] - max(move.time_s[-1] for move in moves)
    held_spans = [span for span in spans if tracks.get_support(span.last, span.index).gap_m > RESTING_GAP_M]
    is_released = bool(rested_s >= _RELEASED_S) and not held_spans
    warnings = list_omitted_motions(moves, tracks)
    if not is_released:
        last_span = held_spans[-1] if held_spans else max(spans, key=lambda span: span.last)
        warnings.append(describe_inferred_release(last_span, tracks))
    frames = _select_goal_frames(tracks)
    embeddings = observation.embedding[frames]
    if observation.located:  # One pair misplaces what a hand hides, and would set a goal that cannot be met.
        embeddings = replace_positions(embeddings, tracks.positions_m[frames])
    return Goals(
        start=observation.get_scene(0),
        moves=moves,
        time_s=observation.time_s[frames],
        embeddings=embeddings,
        stacks=_infer_final_stacks(moves, tracks),
        released=is_released,
        warnings=tuple(warnings),
        encoder=observation.encoder,
        located=observation.located,
    )


def _build_moves(spans: list[MotionSpan], tracks: FilteredTracks) -> tuple[Move, ...]:
    """Return the moves. Simultaneous spans are serialized, since the gripper moves one object at a time."""
    spans = list(spans)
    for n in range(len(spans) - 1):
        cause, displaced = spans[n : n + 2]
        if (
            displaced.first < cause.last
            and not displaced.lifted
            and not is_supported_by(cause.index, displaced.index, cause.first, tracks)
        ):
            spans[n : n + 2] = displaced, cause
    moves = [_build_move(span, _find_carried_indices(span, spans, tracks), tracks) for span in spans]

    # A carried object may slip on its base in the demonstration. It is placed so that it ends where it did.
    for (placement, drag), span in zip(pairwise(moves), spans[1:], strict=True):
        if placement.index in drag.carried_indices:
            end_pose, inverse = tracks.poses[span.last, placement.index], drag.rotation.inv()
            position_m = drag.poses[0, :3] + inverse.apply(end_pose[:3] - drag.poses[-1, :3])
            if (
                not placement.carried_indices
                and np.linalg.norm(position_m - placement.poses[-1, :3]) < MOVED_M
            ):
                placement.poses[-1] = make_poses(position_m, inverse * get_orientation(end_pose))
    return tuple(moves)


def _find_carried_indices(
    base: MotionSpan, spans: list[MotionSpan], tracks: FilteredTracks
) -> tuple[int, ...]:
    """Return the objects that stand on the base throughout its span, with no span of their own."""
    moving = {span.index for span in spans if span.first < base.last and base.first < span.last}
    return tuple(
        index
        for index in tracks.indices
        if index not in moving
        and all(is_supported_by(index, base.index, frame, tracks) for frame in (base.first, base.last))
    )


def _resolve_end_orientation(
    span: MotionSpan, carried_indices: tuple[int, ...], tracks: FilteredTracks
) -> Rotation:
    """Return the equivalent end orientation that best explains the carried objects' poses."""
    start, end = tracks.poses[span.first], tracks.poses[span.last]
    symmetry, start_orientation = tracks.objects[span.index].symmetry, get_orientation(start[span.index])
    nearest = symmetry.get_nearest_equivalent(get_orientation(end[span.index]), start_orientation)
    equivalents = symmetry.list_equivalents(nearest, step_rad=np.radians(3))
    rotations = equivalents * start_orientation.inv()
    costs_m = _ROTATION_COST_M * rotations.magnitude()
    for index in carried_indices:
        start_offset_m, end_offset_m = (poses[index, :3] - poses[span.index, :3] for poses in (start, end))
        costs_m += np.linalg.norm(rotations.apply(start_offset_m) - end_offset_m, axis=1)
        carried = tracks.objects[index]
        errors_rad = carried.symmetry.compute_error_rad(
            rotations * get_orientation(start[index]), get_orientation(end[index])
        )
        costs_m += carried.shape.radius_m * errors_rad
    return equivalents[int(costs_m.argmin())]


def _build_move(span: MotionSpan, carried_indices: tuple[int, ...], tracks: FilteredTracks) -> Move:
    frames = slice(span.first, span.last + 1)
    time_s, poses = tracks.time_s[frames], tracks.poses[frames, span.index].copy()
    start, end = (tracks.get_support(frame, span.index) for frame in (span.first, span.last))
    name = tracks.objects.names[span.index]
    if start.gap_m > SET_DOWN_M:
        raise JobError(
            f"At {time_s[0]:.1f} s {name} is already in the air. Record again, from before it is picked up."
        )
    if end.gap_m > SET_DOWN_M:
        raise JobError(
            f"The recording ends at {tracks.time_s[-1]:.1f} s with {name} held {end.gap_m * 1000:.0f} mm up, "
            "so there is no telling where it should go. Record again, until it has been put down."
        )
    # Lowering an object into a container imitates dropping it in.
    if not any(tracks.objects[index].shape.is_concave for index in end.indices):
        _reject_fall(span, tracks)
    poses[-1] = make_poses(poses[-1, :3], _resolve_end_orientation(span, carried_indices, tracks))
    if end.gap_m > RESTING_GAP_M:
        time_s = np.append(time_s, time_s[-1] + tracks.period_s)
        poses = np.vstack([poses, poses[-1] - end.gap_m * np.eye(7)[2]])
    return Move(span.index, time_s, poses, span.lifted, end.index, carried_indices, end.indices[1:])


def _reject_fall(span: MotionSpan, tracks: FilteredTracks) -> None:
    """Raise `JobError` if the object descends quickly to its end, and arrives with nothing holding it."""
    frames = slice(span.first, span.last + 1)
    time_s, heights_m = tracks.time_s[frames], tracks.positions_m[frames, span.index, 2]
    landing = np.flatnonzero(heights_m > heights_m[-1] + RESTING_GAP_M).max(initial=-1) + 1
    drop_m = np.interp(time_s[landing] - _FALL_S, time_s, heights_m) - heights_m[-1]
    if drop_m > _MIN_FALL_M and tracks.is_released[span.first + landing, span.index]:
        raise JobError(
            f"At {time_s[landing]:.1f} s {tracks.objects.names[span.index]} falls by {drop_m * 1000:.0f} mm. "
            "The arm can only carry and push: show the object being put down."
        )


def _infer_final_stacks(moves: tuple[Move, ...], tracks: FilteredTracks) -> frozenset[tuple[int, int]]:
    """Return the stacks from each object's last move, or from its initial supports if it has none."""
    supports = {i: tracks.get_support(0, i).indices for i in tracks.indices}
    supports |= {move.index: move.supports for move in moves}
    return frozenset((top, bottom) for top, bottoms in supports.items() for bottom in bottoms)


def _select_goal_frames(tracks: FilteredTracks) -> np.ndarray:
    """Return the first frame index, then evenly spaced ones that end with the last."""
    stride = int(np.clip(round(_GOAL_PERIOD_S / tracks.period_s), *_GOAL_FRAMES))
    return np.append(0, np.arange(tracks.last, 0, -stride)[::-1])
