"""Exhaustive search over orientations and a grid of translations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.scene import get_orientation, make_poses
from mir_perception.photometric.response_maps import ScoreTerm

type PriorFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""As `ScoreTerm.score_poses`, but a cost."""


def make_grid_m(step_m: float, *step_counts: int) -> np.ndarray:
    """Return (N, 3) shifts of up to `step_counts` steps either way along x, y and z."""
    return step_m * np.array(list(product(*(range(-count, count + 1) for count in step_counts))))


NEARBY_YAWS_RAD = np.outer(np.radians(np.arange(-6, 7, 2)), (0, 0, 1))
NEARBY_SHIFTS_M = make_grid_m(0.0007, 2, 2, 2)


def rotate_poses(poses: np.ndarray, rotation_vectors: np.ndarray) -> np.ndarray:
    """Return (C R, 7) each of `poses` (C, 7), rotated in place by each of `rotation_vectors` (R, 3)."""
    rotations = Rotation.from_rotvec(np.tile(rotation_vectors, (len(poses), 1)))
    poses = poses.repeat(len(rotation_vectors), 0)
    return make_poses(poses[:, :3], rotations * get_orientation(poses))


def search_shifts(
    terms: Sequence[ScoreTerm], compute_priors: PriorFunction, poses: np.ndarray, shifts_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each of `poses` (C, 7) at its best shift, and (C,) the costs there."""
    arguments = poses[:, :3], get_orientation(poses).as_matrix(), shifts_m
    costs = compute_priors(*arguments) - sum(term.score_poses(*arguments) for term in terms)
    return np.column_stack([poses[:, :3] + shifts_m[costs.argmin(1)], poses[:, 3:]]), costs.min(1)
