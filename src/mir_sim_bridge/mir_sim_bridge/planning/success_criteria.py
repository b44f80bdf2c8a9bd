"""The criteria for a simulated move to match the demonstrated one, in the search and in verification."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.object_set import ObjectSet, SceneObject
from mir_cell.polyline import compute_deviations_m, compute_distances_m
from mir_cell.scene import Move, get_orientation
from mir_utils.errors import JobError

PATH_TOLERANCE_M = 0.032
END_TOLERANCE_M = 0.027
ORIENTATION_TOLERANCE_RAD = np.radians(16)
DISTURBANCE_TOLERANCE_M = 0.02
_DISTURBANCE_TOLERANCE_RAD = np.radians(20)
_SETTLED_STEPS, _SETTLED_M = 4, 0.002

_DEFAULT_REMEDY = "Give the objects more room, or show the task in another way."


@dataclass(frozen=True)
class MoveFailure:
    """The time in the demonstration at which a move failed, the reason, and a remedy."""

    time_s: float
    reason: str
    remedy: str = _DEFAULT_REMEDY

    def create_error(self) -> JobError:
        return JobError(
            f"No plan reproduces the demonstration at {self.time_s:.1f} s: {self.reason}. {self.remedy}"
        )


@dataclass(frozen=True)
class MoveEvaluation:
    """How a simulated move compares with the demonstrated one.

    Attributes:
        path_error_m: the mean distance between the two paths.
        orientation_error_rad: at the end, modulo symmetry.
        disturbance_m: the largest displacement of another object.
    """

    path_error_m: float
    orientation_error_rad: float
    disturbance_m: float
    failure: MoveFailure | None


def compute_orientation_error_rad(
    scene_object: SceneObject, pose: np.ndarray, expected_pose: np.ndarray
) -> float:
    """Return the angle between two resting poses (7,), modulo the object's symmetry.

    A slight tilt of `expected_pose`, from a sloping wall or from perception, need not be reproduced.
    """
    expected = get_orientation(expected_pose)
    references = Rotation.concatenate([expected, scene_object.shape.level_orientation(expected)])
    return float(scene_object.symmetry.compute_error_rad(get_orientation(pose), references).min())


def evaluate_move(
    move: Move, objects: ObjectSet, poses: np.ndarray, support_indices: Collection[int], detour_m: float = 0.0
) -> MoveEvaluation:
    """Compare the objects' simulated `poses` (N, K, 7) with `move`.

    Args:
        support_indices: the objects on which the moved one ended.
        detour_m: the additional path deviation that obstacles make necessary.
    """
    names = objects.names
    name, reference_m, path_m = names[move.index], move.poses[:, :3], poses[:, move.index, :3]
    deviations_m = compute_deviations_m(path_m, reference_m)
    end_error_m = float(np.linalg.norm(path_m[-1] - reference_m[-1]))
    error_rad = compute_orientation_error_rad(objects[move.index], poses[-1, move.index], move.poses[-1])
    displacements_m, rotations_rad = _measure_disturbances(move, objects, poses)
    travel_m, expected_travel_m = (
        np.linalg.norm(path - path[0], axis=1).max() for path in (path_m, reference_m)
    )

    end_s, failure = float(move.time_s[-1]), None
    if travel_m < expected_travel_m / 2 and expected_travel_m > DISTURBANCE_TOLERANCE_M:
        slip = "slips from the fingers" if move.lifted else "does not follow the fingers"
        failure = MoveFailure(float(move.time_s[0]), f"{name} {slip}")
    elif set(support_indices) != set(move.supports):
        actual, expected = (_format_supports(indices, names) for indices in (support_indices, move.supports))
        failure = MoveFailure(end_s, f"{name} ends on {actual}, not on {expected}")
    elif deviations_m.max() > PATH_TOLERANCE_M + detour_m:
        worst_s = float(move.time_s[compute_distances_m(reference_m, path_m).argmax()])
        failure = MoveFailure(worst_s, f"{name} leaves its path by {deviations_m.max() * 1000:.0f} mm")
    elif end_error_m > END_TOLERANCE_M:
        failure = MoveFailure(end_s, f"{name} ends {end_error_m * 1000:.0f} mm from its place")
    elif error_rad > ORIENTATION_TOLERANCE_RAD:
        failure = MoveFailure(
            end_s, f"{name} ends {np.degrees(error_rad):.0f}° from the demonstrated orientation"
        )
    elif displacements_m.max() > DISTURBANCE_TOLERANCE_M:
        other = names[displacements_m.argmax()]
        failure = MoveFailure(end_s, f"moving {name} shifts {other} by {displacements_m.max() * 1000:.0f} mm")
    elif rotations_rad.max() > _DISTURBANCE_TOLERANCE_RAD:
        other = names[rotations_rad.argmax()]
        failure = MoveFailure(
            end_s, f"moving {name} rotates {other} by {np.degrees(rotations_rad.max()):.0f}°"
        )
    elif np.linalg.norm(path_m[-1] - path_m[-_SETTLED_STEPS]) > _SETTLED_M:
        failure = MoveFailure(end_s, f"{name} does not come to rest")
    return MoveEvaluation(float(deviations_m.mean()), error_rad, float(displacements_m.max()), failure)


def check_contacts(
    move: Move, name: str, hit_obstacle: bool, basket_force_n: float, limit_n: float
) -> MoveFailure | None:
    """Return a failure if moving the object `name` hit an obstacle or exceeded `limit_n` on the basket."""
    start_s = float(move.time_s[0])
    if hit_obstacle:
        return MoveFailure(start_s, f"moving {name} hits an obstacle", "Move the objects away from it.")
    if basket_force_n > limit_n:
        return MoveFailure(
            start_s, f"the gripper presses on the basket with {basket_force_n:.0f} N to move {name}"
        )
    return None


def _measure_disturbances(move: Move, objects: ObjectSet, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each object's maximum displacement and final rotation, (K,) each.

    Those of a carried object are relative to the moved one.
    """
    expected_m = np.tile(poses[0, :, :3], (len(poses), 1, 1))
    expected = [get_orientation(pose) for pose in poses[0]]
    base_rotations = get_orientation(poses[:, move.index]) * expected[move.index].inv()
    for index in (move.index, *move.carried_indices):
        offset_m = poses[0, index, :3] - poses[0, move.index, :3]
        expected_m[:, index] = poses[:, move.index, :3] + base_rotations.apply(offset_m)
        expected[index] = base_rotations[-1] * expected[index]
    rotations_rad = (Rotation.concatenate(expected).inv() * get_orientation(poses[-1])).magnitude()
    for index in np.flatnonzero(rotations_rad > _DISTURBANCE_TOLERANCE_RAD):
        rotations_rad[index] = objects[index].symmetry.compute_error_rad(
            get_orientation(poses[-1, index]), expected[index]
        )
    return np.linalg.norm(poses[..., :3] - expected_m, axis=2).max(0), rotations_rad


def _format_supports(indices: Collection[int], names: Sequence[str]) -> str:
    return " and ".join(names[index] for index in sorted(indices)) or "the work surface"
