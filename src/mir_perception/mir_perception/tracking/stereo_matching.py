"""Pairing one view's candidate detections with the other's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mir_cell.camera import Cameras, triangulate
from mir_perception.detectors.detections import Detections, compute_radii_px

_CALIBRATION_STD_M = 0.005
_LOG_SIZE_STD = 0.25
_MAX_COST = 12.0
_EXPECTED_BONUS, _EXPECTED_RADIUS_M = 5.0, 0.02


@dataclass(frozen=True, eq=False)
class StereoMatches:
    """Every left candidate with every right one, with dimensions (N, Q, M left, M right).

    Attributes:
        points_m: (..., 3) triangulated centres in `base`.
        costs: (...) the negative log-likelihood that both show one object, from their rays and sizes.
    """

    points_m: np.ndarray
    costs: np.ndarray


def match_candidates(detections: Detections, cameras: Cameras) -> StereoMatches:
    """Triangulate all combinations of `detections` (N, 2, Q, M)."""

    def combine_views(array: np.ndarray) -> np.ndarray:
        return np.stack(np.broadcast_arrays(array[:, 0, :, :, None], array[:, 1, :, None]), axis=4)

    points_m, errors_m = triangulate(cameras, combine_views(detections.centres_px).astype(float))
    pixels_m = compute_pixel_sizes_m(cameras, points_m)
    variances_m2 = (
        np.square(pixels_m * combine_views(detections.centre_std_px)).sum(-1) + _CALIBRATION_STD_M**2
    )
    log_radii = np.log(pixels_m * combine_views(compute_radii_px(detections.supports_px)))
    costs = errors_m**2 / variances_m2 + (np.diff(log_radii)[..., 0] / _LOG_SIZE_STD) ** 2
    return StereoMatches(points_m, (costs / 2).clip(max=_MAX_COST))


def match_best_candidates(
    detections: Detections, cameras: Cameras, expected_m: np.ndarray | None = None
) -> tuple[Detections, np.ndarray]:
    """Return (N, 2, Q) each query's likeliest left and right candidate, and (N, Q, 3) their point.

    Args:
        expected_m: (Q, 3) favours the candidates near these points; NaN for no preference.
    """
    matches, logits = match_candidates(detections, cameras), detections.logits
    scores = logits[:, 0, :, :, None] + logits[:, 1, :, None] - matches.costs
    if expected_m is not None:
        distances_m = np.linalg.norm(matches.points_m - expected_m[:, None, None], axis=-1)
        scores += _EXPECTED_BONUS * (distances_m < _EXPECTED_RADIUS_M)
    left, right = np.divmod(scores.reshape(*scores.shape[:2], -1).argmax(-1), logits.shape[-1])
    frames, queries = np.indices(left.shape)
    return select_candidates(detections, np.stack([left, right], 1)), matches.points_m[
        frames, queries, left, right
    ]


def select_candidates(detections: Detections, indices: np.ndarray) -> Detections:
    """Return the (N, 2, Q) entries of `detections` (N, 2, Q, M) at `indices`."""
    return detections[(*np.indices(indices.shape), indices)]


def compute_pixel_sizes_m(cameras: Cameras, points_m: np.ndarray) -> np.ndarray:
    """Return (..., 2) what a pixel of each view spans at `points_m` (..., 3)."""
    distances_m = np.linalg.norm(points_m[..., None, :] - [camera.position_m for camera in cameras], axis=-1)
    return distances_m.clip(0.05) / [camera.intrinsics[0, 0] for camera in cameras]
