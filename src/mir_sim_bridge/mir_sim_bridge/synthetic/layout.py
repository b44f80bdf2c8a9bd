"""Random positions at which objects stand apart on the floor."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.cell import Basket

_CLEARANCE_M = 0.035  # The clearance that a finger needs.
_CANDIDATE_COUNT, _ITERATION_COUNT = 12, 60


def sample_layout(basket: Basket, radii_m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return centres (K, 2) in `base` of discs on the floor, `_CLEARANCE_M` apart or else as far as fits."""
    limits_m = np.maximum(np.divide(basket.floor_m, 2) - radii_m[:, None], 0)
    centres_m = rng.uniform(-limits_m, limits_m, (_CANDIDATE_COUNT, *limits_m.shape))
    min_distances_m = (radii_m[:, None] + radii_m + _CLEARANCE_M) * (1 - np.eye(len(radii_m)))
    for _ in range(_ITERATION_COUNT):
        offsets_m = centres_m[:, :, None] - centres_m[:, None]
        distances_m = np.linalg.norm(offsets_m, axis=-1, keepdims=True)
        overlaps_m = np.maximum(min_distances_m[..., None] - distances_m, 0)
        centres_m += 0.4 * (overlaps_m * offsets_m / (distances_m + 1e-9)).sum(2)
        centres_m = centres_m.clip(-limits_m, limits_m)
    best_m = centres_m[overlaps_m.max((1, 2, 3)).round(3).argmin()]
    rotation = Rotation.from_euler("z", basket.yaw_rad).as_matrix()[:2, :2]
    return best_m @ rotation.T + basket.position_m[:2]
