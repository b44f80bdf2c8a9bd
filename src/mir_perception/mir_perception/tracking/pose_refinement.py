"""Correcting the detector's poses against the pixels: while an object stands still, and while it moves."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from mir_cell.camera import Cameras
from mir_cell.cell import Basket
from mir_cell.scene import get_orientation, make_poses
from mir_perception.photometric.evidence import SceneEvidence, SceneTerms
from mir_perception.photometric.pose_search import (
    NEARBY_SHIFTS_M,
    make_grid_m,
    rotate_poses,
    search_shifts,
)
from mir_perception.tracking.pose_fit import PoseFits, PoseFitter
from mir_perception.tracking.stationary_poses import StationaryInterval, select_consistent_fits


@dataclass(frozen=True, eq=False)
class SearchDepth:
    """How widely the pose of one stationary interval is searched.

    Attributes:
        range_m: how far the detector may err.
        shifts_m: (N, 3) the first grid of translations.
        candidate_count: of that grid's best poses are refined, by rotations of `coarse_steps_rad`.
        fine_steps_rad: the same for the pose that is finally selected.
        drops_m: where to look under the object, which the detector may have lost in a container.
    """

    range_m: float
    shifts_m: np.ndarray
    candidate_count: int = 4
    coarse_steps_rad: tuple[float, ...] = (0.07, 0.04)
    fine_steps_rad: tuple[float, ...] = (0.035, 0.02)
    drops_m: tuple[float, ...] = ()


@dataclass(frozen=True)
class RefinementConfig:
    """Costs and scores are in the nats of `PoseFits`.

    Attributes:
        silhouette_weight: of the cost of the detector's silhouette.
        position_weight: of a heavy-tailed cost of leaving the detector's position.
        max_contact_cost: of sinking into the work surface or hovering above it. Objects also stand on others.
        snap_m: a mesh's start that is this near the work surface is also tried on it.
        grid_gap_m: any start that is this near is tried only on it.
        inverted_cost: meshes are usually modelled upright, and seldom stand upside down.
        clear: for a box or a cylinder that both cameras see well, whose edges suffice.
        uncertain, raised: for any other object, on the work surface or above it.
        min_score: above which the pixels alone show that the object is there.
        max_error_px: a detection whose expected error is smaller is clear.
        max_moving_error_px: the same while the object moves, when less precision is needed.
    """

    silhouette_weight: float = 0.5
    position_std_m: float = 0.003
    position_weight: float = 3.0
    contact_std_m: float = 0.002
    max_contact_cost: float = 6.0
    snap_m: float = 0.015
    grid_gap_m: float = 0.005
    inverted_cost: float = 3.0
    clear: SearchDepth = SearchDepth(0.012, make_grid_m(0.0025, 2, 2, 1), 2, (0.05,), (0.025,))
    uncertain: SearchDepth = SearchDepth(0.04, make_grid_m(0.0025, 4, 4, 2))
    raised: SearchDepth = SearchDepth(0.06, uncertain.shifts_m, drops_m=(0.012, 0.024, 0.036, 0.048, 0.06))
    min_score: float = 10.0
    max_error_px: float = 1.3
    max_moving_error_px: float = 2.0


_CONFIG = RefinementConfig()
_MOVING_SHIFTS_M = make_grid_m(0.004, 7, 7, 5)
_UP = np.eye(7)[2]
_MAX_EQUIVALENT_COUNT = 8
_STATIONARY_ERROR_PX = 0.5
_SAME_FACE_COSINE = 0.9
_ROTATION_STEP_RAD = np.radians(20)


@dataclass(frozen=True, eq=False)
class _IntervalSearch:
    """Scores the poses of one stationary interval by its pixels, its silhouette and contact."""

    terms: SceneTerms
    interval: StationaryInterval
    fitter: PoseFitter
    basket: Basket
    depth: SearchDepth

    def search_candidates(self, known: np.ndarray) -> PoseFits:
        """Return the best fits in order, from each orientation and from the `known` poses (C, 7)."""
        depth, symmetry = self.depth, self.fitter.symmetry
        orientations = Rotation.concatenate([get_orientation(known), self.fitter.distinct_orientations])
        starts = make_poses(np.tile(self.interval.centre_m, (len(orientations), 1)), orientations)
        starts = np.concatenate([starts, *(starts[: len(known)] - drop_m * _UP for drop_m in depth.drops_m)])
        gaps_m = self._compute_gaps_m(starts[:, :3], get_orientation(starts).as_matrix())
        snapped = starts - np.outer(gaps_m, _UP)
        # A gap beyond the grid may also be a low support, or an error of the cell file that must show.
        is_snapped = abs(gaps_m) < (_CONFIG.grid_gap_m if self.fitter.is_primitive else _CONFIG.snap_m)
        starts = np.concatenate([snapped[is_snapped], starts[abs(gaps_m) >= _CONFIG.grid_gap_m]])
        coarse = self._search(starts, depth.shifts_m)
        poses = coarse.poses[np.argsort(coarse.costs)]
        ups = get_orientation(poses).as_matrix()[:, 2]
        face_indices = np.flatnonzero(~np.tril(ups @ ups.T > _SAME_FACE_COSINE, -1).any(1))
        poses = poses[np.union1d(np.arange(len(poses))[: depth.candidate_count], face_indices[:3])]
        if not self.fitter.is_primitive and 1 < len(symmetry.rotations) <= _MAX_EQUIVALENT_COUNT:
            # A scan's symmetry is approximate, and only the true one of the equivalents fits in detail.
            count = len(symmetry.rotations)
            rotations = Rotation.concatenate([get_orientation(pose) * symmetry.rotations for pose in poses])
            poses = self._select_best(make_poses(poses[:, :3].repeat(count, 0), rotations), count).poses
        is_near = np.linalg.norm(known[:, :3] - self.interval.centre_m, axis=1) < depth.range_m
        fine = self.optimize_poses(np.concatenate([poses, known[1:][is_near[1:]]]), depth.coarse_steps_rad)
        return fine[np.argsort(fine.costs)]

    def optimize_poses(self, poses: np.ndarray, steps_rad: tuple[float, ...]) -> PoseFits:
        """Improve each of `poses` (C, 7) by a pattern search, with one round for each of `steps_rad`."""
        gaps_m = self._compute_gaps_m(poses[:, :3], get_orientation(poses).as_matrix())
        is_level = (
            self.fitter.is_primitive and abs(gaps_m).min() < _CONFIG.snap_m and not self.interval.is_held
        )
        axes = np.eye(3)[2 * is_level :]
        directions = np.vstack([np.zeros(3), axes, -axes])
        for step_rad in steps_rad:
            fits = self._select_best(rotate_poses(poses, step_rad * directions), len(directions))
            poses = fits.poses
        return fits

    def _select_best(self, starts: np.ndarray, group_size: int) -> PoseFits:
        """Return the best fit near each `group_size` consecutive `starts`."""
        fits = self._search(starts, NEARBY_SHIFTS_M)
        return fits[fits.costs.reshape(-1, group_size).argmin(1) + np.arange(0, len(starts), group_size)]

    def _search(self, starts: np.ndarray, shifts_m: np.ndarray) -> PoseFits:
        poses, costs = search_shifts(self.terms.all, self._compute_priors, starts, shifts_m)
        fits = self.fitter.refine_poses(self.interval.silhouette, poses[:, :3], poses, iteration_count=0)
        is_inverted = get_orientation(poses).as_matrix()[:, 2, 2] < -0.7
        costs += _CONFIG.silhouette_weight * fits.costs + _CONFIG.inverted_cost * is_inverted
        return PoseFits(poses, costs, fits.residuals_px)

    def _compute_gaps_m(self, positions_m: np.ndarray, rotations: np.ndarray) -> np.ndarray:
        points_m = self.fitter.outline_points_m @ rotations.swapaxes(1, 2) + positions_m[:, None]
        return self.basket.compute_clearance_m(points_m).min(1)

    def _compute_priors(
        self, positions_m: np.ndarray, rotations: np.ndarray, shifts_m: np.ndarray
    ) -> np.ndarray:
        gaps_m = self._compute_gaps_m(positions_m, rotations)[:, None] + shifts_m[:, 2]
        contact_costs = ((gaps_m / _CONFIG.contact_std_m) ** 2 / 2).clip(max=_CONFIG.max_contact_cost)
        std_m = _CONFIG.position_std_m * self.interval.silhouette.yaw_std_scale
        offsets = (positions_m[:, None] + shifts_m - self.interval.centre_m) / std_m
        return contact_costs + _compute_robust_costs(offsets)


def _compute_robust_costs(offsets: np.ndarray) -> np.ndarray:
    """Return Student's negative log-likelihood of `offsets` (..., D), which are in standard deviations."""
    squares = np.einsum("...d,...d", offsets, offsets)
    return _CONFIG.position_weight * np.log1p(squares / (2 * _CONFIG.position_weight))


def refine_intervals(
    evidence: SceneEvidence,
    index: int,
    fitter: PoseFitter,
    intervals: list[StationaryInterval],
    basket: Basket,
) -> None:
    """Refit the pose of each of object `index`'s `intervals` in place."""
    searches: dict[int, _IntervalSearch] = {}
    candidates = [PoseFits(item.pose[None], np.zeros(1), item.residuals_px[None]) for item in intervals]
    # The ends come first: they are the clearest, and give the others their starts.
    for interval_index in dict.fromkeys([0, len(intervals) - 1, *range(len(intervals))]):
        interval = intervals[interval_index]
        depth = _select_depth(evidence.errors_px[interval.frames, :, index], interval, fitter, basket)
        if terms := evidence.create_terms(
            index, interval.frames, interval.centre_m, depth.range_m, has_regions=depth is not _CONFIG.clear
        ):
            known = np.array([interval.pose, *(candidates[other].poses[0] for other in searches)])
            searches[interval_index] = _IntervalSearch(terms, interval, fitter, basket, depth)
            candidates[interval_index] = searches[interval_index].search_candidates(known)

    selected = select_consistent_fits(candidates, [item.centre_m for item in intervals], fitter.symmetry)
    for interval_index, search in searches.items():
        interval, fits, best = intervals[interval_index], candidates[interval_index], selected[interval_index]
        interval.pose = search.optimize_poses(fits.poses[[best]], search.depth.fine_steps_rad).poses[0]
        rotation, ups = get_orientation(interval.pose), get_orientation(fits.poses).as_matrix()[:, 2]
        is_other_face = (fitter.list_equivalent_ups(rotation) @ ups.T).max(0) < _SAME_FACE_COSINE
        interval.stance_margin = fits.costs[is_other_face].min(initial=np.inf) - fits.costs[best]
        interval.is_confirmed = bool(search.terms.score_regions(interval.pose).sum() > _CONFIG.min_score)
        interval.centre_m = interval.pose[:3]
        interval.silhouette = interval.silhouette.replace_with_hull(
            rotation.apply(fitter.outline_points_m), interval.centre_m
        )


def _select_depth(
    errors_px: np.ndarray, interval: StationaryInterval, fitter: PoseFitter, basket: Basket
) -> SearchDepth:
    """Return the search depth for `interval`, given the detector's `errors_px` (T, 2) during it."""
    if fitter.is_primitive and errors_px.min(0).max() < _CONFIG.max_error_px:
        return _CONFIG.clear
    is_raised = basket.compute_clearance_m(interval.centre_m) > fitter.min_height_m + _CONFIG.snap_m
    return _CONFIG.raised if is_raised else _CONFIG.uncertain


def refine_centres(
    evidence: SceneEvidence,
    index: int,
    intervals: list[StationaryInterval],
    poses: np.ndarray,
    centres_px: np.ndarray,
    errors_px: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return object `index`'s `centres_px` (T, 2, 2) and `errors_px` (T, 2), corrected by the pixels.

    Args:
        poses: (T, 7) its track, whose rotation between two intervals is interpolated.
    """
    centres_px, errors_px, cameras = centres_px.astype(float), errors_px.copy(), evidence.cameras
    for before, after in pairwise(intervals):
        ends = get_orientation(poses[[before.frames.stop - 1, after.frames.start]])
        step_count = round((ends[0].inv() * ends[1]).magnitude() / _ROTATION_STEP_RAD)
        orientations = Slerp([0, 1], ends)(np.linspace(0, 1, step_count + 1))
        for frame in range(before.frames.stop, after.frames.start):
            if errors_px[frame].max() < _CONFIG.max_moving_error_px:
                continue
            position_m = poses[frame, :3]
            range_m = _CONFIG.uncertain.range_m
            terms = evidence.create_terms(
                index, slice(frame, frame + 1), position_m, range_m, has_edges=False
            )
            if not terms:
                continue
            compute_priors = partial(_compute_detection_costs, cameras, centres_px[frame], errors_px[frame])
            starts = make_poses(np.tile(position_m, (len(orientations), 1)), orientations)
            fits, costs = search_shifts(terms.all, compute_priors, starts, _MOVING_SHIFTS_M)
            best = fits[costs.argmin()]
            # A view in which a hand covers the object keeps the detector's measurement.
            for view, score in enumerate(terms.score_regions(best)):
                if score > _CONFIG.min_score:
                    centres_px[frame, view] = cameras[view].project(best[:3])
                    errors_px[frame, view] = _CONFIG.max_error_px * np.sqrt(1 + 2 * _CONFIG.min_score / score)
    for interval in intervals:
        centres_px[interval.frames] = [camera.project(interval.pose[:3]) for camera in cameras]
        errors_px[interval.frames] = _STATIONARY_ERROR_PX
    return centres_px, errors_px


def _compute_detection_costs(
    cameras: Cameras,
    centres_px: np.ndarray,
    errors_px: np.ndarray,
    positions_m: np.ndarray,
    _rotations: np.ndarray,
    shifts_m: np.ndarray,
) -> np.ndarray:
    """Return (1, N) the costs of shifts from `positions_m`, which are all the same, given one detection."""
    costs = _compute_robust_costs(shifts_m / (_CONFIG.uncertain.range_m / 4))
    for camera, centre_px, error_px in zip(cameras, centres_px, errors_px, strict=True):
        costs += _compute_robust_costs((camera.project(positions_m[0] + shifts_m) - centre_px) / error_px)
    return costs[None]
