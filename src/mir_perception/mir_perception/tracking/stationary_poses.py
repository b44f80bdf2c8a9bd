"""An object's pose in each interval in which it stands still."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mir_cell.camera import Cameras
from mir_cell.scene import get_orientation
from mir_cell.symmetry import Symmetry
from mir_perception.detectors.detections import Detections
from mir_perception.tracking.pose_fit import PoseFits, PoseFitter
from mir_perception.tracking.silhouette import (
    Silhouette,
    compute_probabilities,
    compute_yaw_descriptors,
    pool_silhouettes,
)
from mir_perception.tracking.smoothing import MIN_STATIONARY_S, find_stationary_intervals

_ROTATION_SCALE_RAD = 0.6
_TILT_SCALE_RAD = 0.2
_MAX_TILT_COST, _SHIFT_COST = 22.0, 15.0
_SAME_POSITION_M, _SAME_ORIENTATION_RAD, _ROTATION_IN_PLACE_COST = 0.015, 0.4, 10.0
_MIN_DESCRIPTOR_CHANGE = 0.5
_MIN_DESCRIPTOR_WEIGHT = 3.0


@dataclass(eq=False)
class StationaryInterval:
    """The object keeps `pose` in `frames`. `centre_m` is the track's estimate, before any shape is fitted."""

    frames: slice
    silhouette: Silhouette
    centre_m: np.ndarray
    pose: np.ndarray
    residuals_px: np.ndarray
    is_held: bool
    stance_margin: float = np.inf
    """By how much the best fit on any other face costs more."""
    is_confirmed: bool = False
    """Whether the pixels show the object at `pose`, whatever the detector says."""


def estimate_stationary_poses(
    fitter: PoseFitter,
    time_s: np.ndarray,
    path_m: np.ndarray,
    detections: Detections,
    cameras: Cameras,
) -> list[StationaryInterval]:
    """Fit one pose to each stationary interval, in time order. Contact constraints are not applied.

    Args:
        detections: (T, 2) of this object, at `time_s`.
    """
    descriptors, weights = compute_yaw_descriptors(detections, cameras)
    intervals = [
        part
        for frames in find_stationary_intervals(time_s, path_m)
        for part in _split_at_rotations(frames, descriptors, weights)
        if part.start == 0 or part.stop == len(time_s) or np.ptp(time_s[part]) >= MIN_STATIONARY_S
    ]
    silhouettes = [pool_silhouettes(detections[frames], cameras) for frames in intervals]
    centres_m = [path_m[frames].mean(0) for frames in intervals]
    searches = [fitter.search_poses(*target) for target in zip(silhouettes, centres_m, strict=True)]
    is_held, selected = detect_held(detections), select_consistent_fits(searches, centres_m, fitter.symmetry)
    return [
        StationaryInterval(
            frames,
            silhouette,
            centre_m,
            fits.poses[best],
            fits.residuals_px[best],
            is_held[frames].mean() > 0.5,
        )
        for frames, silhouette, centre_m, fits, best in zip(
            intervals, silhouettes, centres_m, searches, selected, strict=True
        )
    ]


def detect_held(detections: Detections) -> np.ndarray:
    """Return whether the views (axis 1) that see an object say that it is held."""
    return (compute_probabilities(detections) * detections.held_logits).sum(1) > 0


def _split_at_rotations(frames: slice, descriptors: np.ndarray, weights: np.ndarray) -> list[slice]:
    """Split `frames` wherever the object rotates without translating, by binary segmentation."""
    totals, sums = weights[frames].cumsum(), (weights[frames, None] * descriptors[frames]).cumsum(0)
    before, after = totals[:-1], (totals[-1] - totals[:-1]).clip(1e-9)
    changes = np.linalg.norm(sums[:-1] / before[:, None] - (sums[-1] - sums[:-1]) / after[:, None], axis=1)
    is_valid = (changes > _MIN_DESCRIPTOR_CHANGE) & (np.minimum(before, after) > _MIN_DESCRIPTOR_WEIGHT)
    if not is_valid.any():
        return [frames]
    split = frames.start + 1 + int((is_valid * changes**2 * before * after).argmax())
    halves = (slice(frames.start, split), slice(split, frames.stop))
    return [part for half in halves for part in _split_at_rotations(half, descriptors, weights)]


def select_consistent_fits(
    searches: list[PoseFits], centres_m: list[np.ndarray], symmetry: Symmetry
) -> list[int]:
    """Return a fit from each search, by Viterbi's algorithm: good ones, with little rotation between.

    This lets a clear view decide for a poor one.
    """
    totals, parents = searches[0].costs, []
    for (before, after), centre_pair_m in zip(pairwise(searches), pairwise(centres_m), strict=True):
        # Of each later fit's equivalents, the one nearest to each earlier fit counts.
        earlier = get_orientation(before.poses.repeat(len(after.poses), 0))
        later = symmetry.get_nearest_equivalent(
            get_orientation(np.tile(after.poses, (len(before.poses), 1))), earlier
        )
        angles_rad = (earlier.inv() * later).magnitude().reshape(len(before.poses), -1)
        cosines = (earlier.as_matrix()[:, 2] * later.as_matrix()[:, 2]).sum(1).reshape(angles_rad.shape)
        tilt_costs = np.minimum((1 - cosines) / _TILT_SCALE_RAD**2, _MAX_TILT_COST)
        routes = totals[:, None] + tilt_costs + angles_rad / _ROTATION_SCALE_RAD
        shifts_m = np.linalg.norm(before.poses[:, None, :3] - after.poses[:, :3], axis=-1)
        routes += _SHIFT_COST * (shifts_m / _SAME_POSITION_M).clip(max=1) ** 2
        if np.linalg.norm(np.subtract(*centre_pair_m)) < _SAME_POSITION_M:
            routes += _ROTATION_IN_PLACE_COST * (angles_rad / _SAME_ORIENTATION_RAD).clip(max=1) ** 2
        parents.append(routes.argmin(0))
        totals = routes.min(0) + after.costs
    selected = [int(totals.argmin())]
    for parent in reversed(parents):
        selected.append(int(parent[selected[-1]]))
    return selected[::-1]
