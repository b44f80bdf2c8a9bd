"""Selection of the pose in which to release an object."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import minimum_filter
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from mir_cell.scene import get_orientation
from mir_sim_bridge.planning.grasps import compute_heading
from mir_tracking_agent.trackers.sampling.convex_collision import UP, ConvexPolytope, compute_clearance_m
from mir_tracking_agent.trackers.sampling.primitive import MovePlanningProblem

_STEPS_M = np.linspace(-0.03, 0.03, 25)
_GRID_M = np.stack(np.meshgrid(_STEPS_M, _STEPS_M, 0), axis=-1).reshape(-1, 3)
_MAX_SHIFT_M = 0.021
_SHIFTS_M = _GRID_M[np.linalg.norm(_GRID_M, axis=1) <= _MAX_SHIFT_M + 0.002]
_FLAT_M = 0.001
_MIN_SURFACE_NORMAL_Z = np.cos(np.radians(30))
_HEIGHT_MAP_CELL_M, _WALL_GAP_CELLS = 0.0015, (2, 4)


@dataclass(frozen=True)
class PlacementSettings:
    """The margins for which a placement is shifted from the demonstrated position.

    Attributes:
        stability_margin_m: of the centre of mass inside the support polygon.
        neighbour_clearance_m: from any other object.
        overhang_clearance_m: from a neighbour of a stack, which could be pushed under the top object.
    """

    stability_margin_m: float = 0.017
    neighbour_clearance_m: float = 0.004
    overhang_clearance_m: float = 0.014


@dataclass(frozen=True, eq=False)
class Placement:
    """The object's final centre, one of its equivalent orientations there, and a cost."""

    position_m: np.ndarray
    orientation: Rotation
    cost_m: float


def find_placement(problem: MovePlanningProblem, settings: PlacementSettings) -> Placement:
    """Return the demonstrated end pose, levelled on its supports and minimally shifted for the margins."""
    supports = [problem.static_objects[index] for index in problem.move.supports]
    is_contained = any(index in problem.concave_points_m for index in problem.move.supports)
    normal = UP
    if len(supports) == 1 and not is_contained:
        top_normal = supports[0].normals[supports[0].normals[:, 2].argmax()]
        normal = top_normal if top_normal[2] > _MIN_SURFACE_NORMAL_Z else UP
    resting = problem.shape.level_orientation(get_orientation(problem.move.poses[-1]), normal)
    positions_m = problem.move.poses[-1, :3] + _SHIFTS_M
    if is_contained:
        positions_m[:, 2], risks_m = _rest_in_container(problem, resting, positions_m)
    elif supports:
        positions_m[:, 2], risks_m = _rest_on_supports(
            problem, resting, positions_m, supports, normal, settings
        )
    else:
        positions_m[:, 2], risks_m = _rest_on_work_surface(problem, resting, positions_m)

    neighbours = [
        solid for index, solid in problem.static_objects.items() if index not in problem.move.supports
    ]
    enclosing = [
        problem.static_objects[index] for index in problem.get_containers(problem.move.poses[-1, :3])
    ]
    neighbours = [solid for solid in (*neighbours, *problem.obstacles) if solid not in enclosing]
    gaps_m = compute_clearance_m([ConvexPolytope.from_shape(problem.shape, positions_m, resting)], neighbours)
    if supports:
        risks_m += 1.2 * np.maximum(settings.overhang_clearance_m - gaps_m, 0)
    shifts_m = np.linalg.norm(_SHIFTS_M, axis=1)
    risks_m += 3 * np.maximum(settings.neighbour_clearance_m - gaps_m, 0) + 8 * np.maximum(
        shifts_m - _MAX_SHIFT_M, 0
    )
    best = (shifts_m + risks_m).argmin()
    return Placement(positions_m[best], resting, 0.2 * float(shifts_m[best] + risks_m[best]))


def _rest_on_work_surface(
    problem: MovePlanningProblem, resting: Rotation, positions_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the resting height of the centre and a risk cost, in metres, for each position (N, 3)."""
    planes = problem.cell.basket.planes
    lowest_m = (resting.apply(problem.shape.vertices_m) @ planes[:, :3].T).min(0) + planes[:, 3]
    rises_m = -(positions_m @ planes[:, :3].T + lowest_m) / planes[:, 2]
    # An object that is released on the base of a wall tips over.
    return positions_m[:, 2] + rises_m.max(1), 0.5 * (rises_m.max(1) - rises_m[:, 0])


def _rest_on_supports(
    problem: MovePlanningProblem,
    resting: Rotation,
    positions_m: np.ndarray,
    supports: list[ConvexPolytope],
    normal: np.ndarray,
    settings: PlacementSettings,
) -> tuple[np.ndarray, np.ndarray]:
    """As `_rest_on_work_surface`, on the top faces of convex `supports`, which have this `normal`."""
    heights_m = [support.corners_m @ normal for support in supports]
    lowest_m = (resting.apply(problem.shape.vertices_m) @ normal).min()
    rises_m = (max(map(np.max, heights_m)) - lowest_m - positions_m @ normal) / normal[2]
    top_corners_m = np.vstack(
        [
            support.corners_m[height_m > height_m.max() - _FLAT_M, :2]
            for support, height_m in zip(supports, heights_m, strict=True)
        ]
    )
    # A ridge alone has a degenerate hull.
    triangle_m = _FLAT_M * compute_heading(np.arange(3) * 2 * np.pi / 3)[:, :2]
    edges = ConvexHull((top_corners_m[:, None] + triangle_m).reshape(-1, 2)).equations
    centres_m = positions_m + resting.apply(problem.shape.centre_of_mass_m)
    margins_m = -(centres_m[:, :2] @ edges[:, :2].T + edges[:, 2]).max(1)
    return positions_m[:, 2] + rises_m, 3 * np.maximum(settings.stability_margin_m - margins_m, 0)


def _rest_in_container(
    problem: MovePlanningProblem, resting: Rotation, positions_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `_rest_on_work_surface`. The risk is how much higher it would rest if it were a little wider."""
    half_count = int(problem.shape.radius_m / _HEIGHT_MAP_CELL_M) + max(_WALL_GAP_CELLS) + 2
    steps_m = _HEIGHT_MAP_CELL_M * np.arange(-half_count, half_count + 1)
    columns_m = np.stack(np.meshgrid(steps_m, steps_m, indexing="ij"), axis=-1)
    normals = resting.apply(problem.shape.faces[:, :3])
    slopes = np.where(abs(normals[:, 2]) < 1e-6, 1e-6, normals[:, 2])
    crossings_m = -(columns_m @ normals[:, :2].T + problem.shape.faces[:, 3]) / slopes
    underside_m = crossings_m[..., slopes < 0].max(-1)
    underside_m[underside_m > crossings_m[..., slopes > 0].min(-1)] = np.inf

    points_m = np.vstack([problem.sample_surface_m(index) for index in problem.move.supports])
    cells = np.rint((points_m[:, :2] - positions_m[:, None, :2]) / _HEIGHT_MAP_CELL_M).astype(int)
    rows, columns = np.moveaxis(cells.clip(-half_count, half_count) + half_count, -1, 0)
    floor_heights_m = _rest_on_work_surface(problem, resting, positions_m)[0]
    heights_m, *widened_m = (
        np.maximum(
            (points_m[:, 2] - minimum_filter(underside_m, 2 * gap + 1)[rows, columns]).max(1), floor_heights_m
        )
        for gap in (0, *_WALL_GAP_CELLS)
    )
    return heights_m, 2 * (np.mean(widened_m, axis=0) - heights_m.min())
