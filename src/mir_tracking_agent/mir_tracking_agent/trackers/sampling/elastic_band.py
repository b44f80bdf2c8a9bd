"""Minimal deformation of a path so that the bodies that follow it are collision-free."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mir_cell.polyline import (
    compute_arc_lengths_m,
    compute_deviations_m,
    resample_by_count,
    resample_by_spacing,
)
from mir_tracking_agent.trackers.sampling.convex_collision import UP, ConvexPolytope, compute_overlap
from mir_tracking_agent.trackers.sampling.primitive import MovePlanningProblem

KNOT_SPACING_M = 0.004
OBJECT_MARGIN_M = 0.01  # Perception errs by 3 mm for each of two objects, and the arm by as much again.
BASKET_MARGIN_M, OBSTACLE_MARGIN_M = 0.004, 0.015
# A shallower overlap is resolved by the nearest exit; a deeper one, by a detour over or around.
_DEEP_OVERLAP_M = 0.02
_RAMP_SLOPE = 2.0
_ITERATION_COUNT = 8
_MIN_EXIT_Z = -0.3


@dataclass(frozen=True, eq=False)
class DeformedPath:
    """A path, and the deviation `detour_m` that the cell's obstacles forced on it."""

    path_m: np.ndarray
    detour_m: float


def get_knots_m(
    reference_path_m: np.ndarray, start_m: np.ndarray, end_m: np.ndarray, blur_m: float
) -> np.ndarray:
    """Return equidistant knots on the smoothed reference path, warped to `start_m` and `end_m`."""
    path_m = resample_by_spacing(reference_path_m, KNOT_SPACING_M)
    path_m = gaussian_filter1d(path_m, blur_m / KNOT_SPACING_M, axis=0, mode="nearest")
    along_m, warps_m = compute_arc_lengths_m(path_m)[:, None], []
    for target_m, end, distance_m in ((start_m, 0, along_m), (end_m, -1, along_m[-1] - along_m)):
        reach_m = min(2 * np.linalg.norm(target_m - path_m[end]) + KNOT_SPACING_M, along_m[-1, 0])
        warps_m.append((target_m - path_m[end]) * np.maximum(1 - distance_m / max(reach_m, 1e-9), 0))
    return resample_by_spacing(path_m + sum(warps_m), KNOT_SPACING_M)


def deform_path(
    problem: MovePlanningProblem,
    path_m: np.ndarray,
    moving_bodies: list[ConvexPolytope],
    margin_m: float = OBJECT_MARGIN_M,
    airborne: bool = True,
) -> DeformedPath:
    """Return a collision-free path with the same ends. Each moving body has one pose per knot.

    Unless `airborne`, the path stays on its support and is deformed only horizontally.
    """

    def list_overlaps(obstacles: Iterable[ConvexPolytope], margin_m: float) -> list[_Overlap]:
        return [
            _Overlap(*compute_overlap(part, obstacle), path_m, margin_m)
            for obstacle in obstacles
            for part in moving_bodies
        ]

    def resolve_overlaps(start_m: np.ndarray, overlaps: list[_Overlap]) -> np.ndarray:
        if airborne:
            return _relax_band(_shift_out_of_overlaps(start_m, overlaps, UP), path_m, overlaps)
        return np.column_stack([_relax_band(start_m, path_m, overlaps)[:, :2], path_m[:, 2]])

    scene_overlaps = list_overlaps(
        (solid for i, solid in problem.static_objects.items() if airborne or i not in problem.move.supports),
        margin_m,
    )
    obstacle_overlaps = list_overlaps(problem.obstacles, OBSTACLE_MARGIN_M)
    for plane in problem.cell.basket.planes if airborne else ():
        heights_m = np.min(
            [(part.corners_m @ plane[:3] + plane[3]).min(-1) for part in moving_bodies], axis=0
        )
        axes = np.broadcast_to(plane[:3], (len(path_m), 1, 3))
        scene_overlaps.append(_Overlap(axes, -heights_m[:, None], path_m, BASKET_MARGIN_M))

    free_m = resolve_overlaps(path_m, scene_overlaps)
    if all(obstacle.compute_depth_m(free_m).max() <= 0 for obstacle in obstacle_overlaps):
        return DeformedPath(free_m, 0.0)
    side = np.cross(UP, path_m[-1] - path_m[0])
    side = side / np.linalg.norm(side) if side.any() else np.eye(3)[0]
    directions = (side, -side, UP) if airborne else (side, -side)
    detours_m = [
        resolve_overlaps(
            _shift_out_of_overlaps(path_m, obstacle_overlaps, direction), scene_overlaps + obstacle_overlaps
        )
        for direction in directions
    ]
    sizes_m = [compute_deviations_m(detour_m, free_m).max() for detour_m in detours_m]
    residual_depths_m = [
        max(obstacle.compute_depth_m(detour_m).max() for obstacle in scene_overlaps + obstacle_overlaps)
        for detour_m in detours_m
    ]
    best = int(np.argmin(sizes_m + 10 * np.maximum(residual_depths_m, 0)))
    return DeformedPath(detours_m[best], float(sizes_m[best]))


class _Overlap:
    """The penetration of one moving body into one obstacle, as a function of the knots' positions.

    The margin shrinks towards the path's ends, where the body may touch the obstacle.
    """

    def __init__(self, axes: np.ndarray, depths_m: np.ndarray, path_m: np.ndarray, margin_m: float) -> None:
        along_m, (first_m, last_m) = compute_arc_lengths_m(path_m), -depths_m[[0, -1]].min(1)
        margins_m = np.minimum(first_m + along_m, last_m + along_m[-1] - along_m).clip(max=margin_m)
        self._axes = axes
        self._limits_m = depths_m + margins_m[:, None] + (axes @ path_m[..., None])[..., 0] - 1e-9

    def compute_depth_m(self, path_m: np.ndarray) -> np.ndarray:
        return self._compute_axis_depths_m(path_m).min(1)

    def compute_push_m(self, path_m: np.ndarray) -> np.ndarray:
        """Return the shortest translation (N, 3) that frees each knot, excluding downward ones."""
        depths_m = self._compute_axis_depths_m(path_m)
        inside = depths_m.min(1) > 0
        depths_m[self._axes[..., 2] < _MIN_EXIT_Z] = np.inf
        nearest = np.arange(len(path_m)), depths_m.argmin(1)
        return (inside * depths_m[nearest])[:, None] * self._axes[nearest]

    def compute_exit_distance_m(self, path_m: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Return the distance (N,) along `direction` that frees each knot."""
        depths_m, rates = self._compute_axis_depths_m(path_m), (self._axes @ direction).clip(1e-6)
        return np.where(depths_m.min(1) > 0, (depths_m / rates).min(1), 0)

    def _compute_axis_depths_m(self, path_m: np.ndarray) -> np.ndarray:
        return self._limits_m - (self._axes @ path_m[..., None])[..., 0]


def _shift_out_of_overlaps(path_m: np.ndarray, overlaps: list[_Overlap], direction: np.ndarray) -> np.ndarray:
    """Shift the knots along `direction` out of all deep overlaps, with a ramp on either side."""
    along_m = compute_arc_lengths_m(path_m)
    for _ in range(len(overlaps)):  # Leaving one obstacle may mean entering the next.
        exits_m = [
            obstacle.compute_exit_distance_m(path_m, direction)
            for obstacle in overlaps
            if obstacle.compute_depth_m(path_m).max() > _DEEP_OVERLAP_M
        ]
        if not exits_m:
            break
        shifts_m = (np.max(exits_m, axis=0) - _RAMP_SLOPE * abs(along_m[:, None] - along_m)).max(1)
        shifts_m[[0, -1]] = 0
        path_m = path_m + shifts_m[:, None] * direction
    return path_m


def _relax_band(path_m: np.ndarray, target_m: np.ndarray, overlaps: list[_Overlap]) -> np.ndarray:
    """Relax the path as an elastic band: overlaps push knots out, and smoothing spreads the shifts."""
    overlaps = [
        obstacle for obstacle in overlaps if obstacle.compute_depth_m(path_m).max() > -_DEEP_OVERLAP_M
    ]
    for _ in range(_ITERATION_COUNT):
        shifts_m = gaussian_filter1d(path_m - target_m, 0.8, axis=0, mode="nearest")
        shifts_m[[0, -1]] = 0
        path_m = resample_by_count(target_m + shifts_m, len(path_m))
        for obstacle in overlaps:
            path_m[1:-1] += obstacle.compute_push_m(path_m)[1:-1]
    return path_m
