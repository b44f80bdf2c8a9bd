"""Retargeting of a demonstration's goals to a scene with other object poses."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from mir_cell.cell import Basket
from mir_cell.scene import Goals, Move, Scene, get_orientation, make_poses
from mir_perception.embedding import get_positions_m, replace_positions
from mir_utils.errors import JobError

SAME_POSITION_M = 0.03
_BESIDE_GAP_M = 0.02  # Between the circles that enclose two objects.
_HEADROOM_M = 0.01
_SLACK_M = 0.005


class PlacementError(JobError):
    """The destination of object `index` is occupied or outside the floor."""

    def __init__(self, names: tuple[str, ...], index: int, anchor: int, position_m: np.ndarray) -> None:
        super().__init__(
            f"There is no room where {names[index]} should go. "
            f"Clear the place, or move {names[anchor]} towards the middle of the basket."
        )
        self.index, self.position_m = index, position_m


def move_goals(goals: Goals, scene: Scene, basket: Basket, same_positions: bool = False) -> Goals:
    """Return `goals` retargeted to start from `scene`.

    Each destination follows the position and yaw of what it relates to: the objects that it is on, in or
    beside, a place where the moved object stood before, or else the move's own start, unless `same_positions`
    keeps those where they are. Paths stretch to fit, and rise over what is in the way.

    Raises:
        PlacementError: a destination is occupied or outside the floor.
    """
    demonstrated, retargeted = [goals.start], [scene]
    moves = []
    shifts_m = np.tile(scene.positions_m - goals.start.positions_m, (len(goals.time_s), 1, 1))
    for move in goals.moves:
        moved = _stretch_move(
            move,
            retargeted[-1].poses[move.index],
            _find_destination(move, demonstrated, retargeted, basket, same_positions),
        )
        if move.lifted:
            extra_m = _measure_height_shortfall_m(moved, retargeted[-1]) - _measure_height_shortfall_m(
                move, demonstrated[-1]
            )
            moved.poses[1:-1, 2] += np.maximum(extra_m, 0)[1:-1]
        is_later = goals.time_s >= move.time_s[0]
        for axis, shift_m in enumerate((moved.poses - move.poses)[:, :3].T):
            shifts_m[is_later, move.index, axis] = np.interp(goals.time_s[is_later], move.time_s, shift_m)
        moves.append(moved)
        demonstrated.append(demonstrated[-1].apply_move(move))
        retargeted.append(retargeted[-1].apply_move(moved))
    embeddings = goals.embeddings
    if goals.located:
        embeddings = replace_positions(embeddings, get_positions_m(embeddings) + shifts_m)
    demonstration_start = goals.demonstration_start or goals.start
    return replace(
        goals, start=scene, moves=tuple(moves), embeddings=embeddings, demonstration_start=demonstration_start
    )


def skip_moves(goals: Goals, count: int) -> Goals:
    """Return the goals that remain after the first `count` moves."""
    for move in goals.moves[:count]:
        is_later = (goals.time_s > move.time_s[-1]) | (not goals.located)
        goals = replace(
            goals,
            start=goals.start.apply_move(move),
            moves=goals.moves[1:],
            time_s=goals.time_s[is_later],
            embeddings=goals.embeddings[is_later],
            demonstration_start=goals.demonstration_start or goals.start,
            skipped_move_count=goals.skipped_move_count + 1,
        )
    return goals


def _find_destination(
    move: Move, demonstrated: list[Scene], retargeted: list[Scene], basket: Basket, same_positions: bool
) -> np.ndarray:
    """Return the end pose (7,) of `move`. The lists hold the scenes before each move so far."""
    index, end_m = move.index, move.poses[-1, :3]

    def follow_anchors(
        anchors: tuple[int, ...], scene_index: int = -1, rotates_offset: bool = True
    ) -> np.ndarray:
        before, after = demonstrated[scene_index], retargeted[scene_index]
        yaw = _measure_yaw_change(before, after, anchors)
        offset_m = end_m - before.positions_m[list(anchors)].mean(0)
        position_m = after.positions_m[list(anchors)].mean(0) + (
            yaw.apply(offset_m) if rotates_offset else offset_m
        )
        return make_poses(position_m, yaw * get_orientation(move.poses[-1]))

    if move.supports:
        target = follow_anchors(move.supports)
        return _match_start_equivalent(move, retargeted[-1], target)
    end_scene = demonstrated[-1].apply_move(move)
    clearances_m = _measure_clearances_m(end_scene, index, end_m, move.carried_indices)
    revisited_indices = [
        n
        for n, s in enumerate(demonstrated)
        if np.linalg.norm(s.positions_m[index] - end_m) < SAME_POSITION_M
    ]
    anchor = index if revisited_indices or clearances_m.min() > _BESIDE_GAP_M else int(clearances_m.argmin())
    target = move.poses[-1]
    if not (same_positions and anchor == index):
        # A free destination keeps its direction in the cell, however the object itself is rotated.
        target = follow_anchors(
            (anchor,), revisited_indices[-1] if revisited_indices else -1, rotates_offset=anchor != index
        )
    target = _match_start_equivalent(move, retargeted[-1], target)

    # The nearest position with the demonstrated clearance, or with the required one if that is less.
    steps_m = np.linspace(-0.2, 0.2, 81)
    candidates_m = target[:3] + np.stack(np.meshgrid(steps_m, steps_m, 0), axis=-1).reshape(-1, 3)
    candidates_m[:, 2] = end_m[2]
    corners_m = get_orientation(target).apply(end_scene.shapes[index].vertices_m)
    is_free = (
        _measure_clearances_m(retargeted[-1], index, candidates_m, move.carried_indices).min(-1)
        >= min(clearances_m.min(), 0) - _SLACK_M
    )
    is_free &= basket.compute_clearance_m(candidates_m[:, None] + corners_m).min(-1) >= (
        min(basket.compute_clearance_m(end_scene.compute_corners_m(index)).min(), 0) - _SLACK_M / 2
    )
    distances_m = np.where(is_free, np.linalg.norm((candidates_m - target[:3])[:, :2], axis=1), np.inf)
    is_unconstrained = move.lifted and anchor == index and not revisited_indices
    if not is_free.any() or (distances_m.min() > SAME_POSITION_M and not is_unconstrained):
        raise PlacementError(end_scene.objects.names, index, anchor, target[:3])
    return np.append(candidates_m[distances_m.argmin()], target[3:])


def _measure_yaw_change(before: Scene, after: Scene, anchors: tuple[int, ...]) -> Rotation:
    """Return the yaw change of one anchor, modulo its symmetry, or of the line between two anchors."""
    if len(anchors) > 1:
        old, new = (
            complex(*(scene.positions_m[anchors[1]] - scene.positions_m[anchors[0]])[:2])
            for scene in (before, after)
        )
        return Rotation.from_rotvec((0, 0, np.angle(new * old.conjugate())))
    old_orientation, new_orientation = (get_orientation(scene.poses[anchors[0]]) for scene in (before, after))
    nearest = before.objects[anchors[0]].symmetry.get_nearest_equivalent(new_orientation, old_orientation)
    _, _, z, w = (nearest * old_orientation.inv()).as_quat()
    return Rotation.from_rotvec((0, 0, 2 * np.arctan2(z, w)))


def _match_start_equivalent(move: Move, scene: Scene, end_pose: np.ndarray) -> np.ndarray:
    """Return the symmetric equivalent of `end_pose` that corresponds to the object's pose in `scene`."""
    start = get_orientation(scene.poses[move.index])
    nearest = scene.objects[move.index].symmetry.get_nearest_equivalent(start, get_orientation(move.poses[0]))
    return make_poses(end_pose[:3], get_orientation(end_pose) * nearest.inv() * start)


def _measure_clearances_m(
    scene: Scene, index: int, positions_m: np.ndarray, ignored: tuple[int, ...]
) -> np.ndarray:
    """Return horizontal clearances (..., K) between bounding circles, with `index` at `positions_m`."""
    radii_m = np.array(
        [
            np.linalg.norm((scene.compute_corners_m(i) - scene.positions_m[i])[:, :2], axis=1).max()
            for i in range(len(scene.objects))
        ]
    )
    clearances_m = (
        np.linalg.norm(positions_m[..., None, :2] - scene.positions_m[:, :2], axis=-1)
        - radii_m
        - radii_m[index]
    )
    clearances_m[..., [index, *ignored]] = np.inf
    return clearances_m


def _stretch_move(move: Move, start: np.ndarray, end: np.ndarray) -> Move:
    """Warp `move` to lead from pose `start` to pose `end`, keeping its height and lateral deviations."""
    end_m = end[:3]
    path_m = move.poses[:, :3] - move.poses[0, :3]
    planar = path_m[:, 0] + 1j * path_m[:, 1]
    chord, new_chord = planar[-1], complex(*(end_m - start[:3])[:2])
    fractions, rotation = np.linspace(0, 1, len(planar)), 1.0 + 0j
    if abs(chord) > SAME_POSITION_M:
        fractions, rotation = np.clip((planar / chord).real, 0, 1), np.exp(1j * np.angle(new_chord / chord))
    planar = fractions * new_chord + rotation * (planar - fractions * chord)
    height_m = path_m[:, 2] + fractions * (end_m[2] - start[2] - path_m[-1, 2])
    orientations = Slerp((0, 1), get_orientation(np.array([start, end])))(np.linspace(0, 1, len(planar)))
    return replace(
        move,
        poses=make_poses(start[:3] + np.column_stack([planar.real, planar.imag, height_m]), orientations),
    )


def _measure_height_shortfall_m(move: Move, scene: Scene) -> np.ndarray:
    """Return the additional height (N,) that each path point needs to clear the other objects."""
    tops_m = np.array([scene.compute_corners_m(i)[:, 2].max() for i in range(len(scene.objects))])
    below_centre_m = scene.positions_m[move.index, 2] - scene.compute_corners_m(move.index)[:, 2].min()
    slopes_m = 3 * np.maximum(
        _measure_clearances_m(scene, move.index, move.poses[:, :3], move.carried_indices), 0
    )
    required_m = (tops_m + below_centre_m + _HEADROOM_M - slopes_m).max(-1)
    return np.maximum(required_m - move.poses[:, 2], 0)
