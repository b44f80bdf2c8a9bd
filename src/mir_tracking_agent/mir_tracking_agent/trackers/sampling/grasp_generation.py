"""Generation of grasps, ranked by geometry alone."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.robots.sawyer import STROKE_M
from mir_cell.scene import get_orientation
from mir_sim_bridge.physics.gripper import PAD_HALF_WIDTH_M, PAD_LENGTH_M, compute_reach_m
from mir_sim_bridge.planning.grasps import compute_heading, find_grasps
from mir_tracking_agent.trackers.sampling.convex_collision import (
    UP,
    ConvexPolytope,
    compute_clearance_m,
    measure_gripper_clearance_m,
)
from mir_tracking_agent.trackers.sampling.placement import Placement
from mir_tracking_agent.trackers.sampling.primitive import MovePlanningProblem

MAX_WIDTH_M = STROKE_M - 0.003
_OPPOSED_COSINE = -np.cos(np.radians(45))
_MAX_ELEVATION = np.sin(np.radians(35))
_SAME_AXIS_COSINE = np.cos(np.radians(6))
_MAX_AXIS_COUNT = 12
_LATERAL_OFFSETS_M = np.array([0, -0.008, 0.008, -0.018, 0.018])
_HEIGHT_OFFSETS_M = np.arange(0, 0.031, 0.003)
_THROAT_M = 0.038  # How far above the pinch point an object may reach before it meets the knuckles.
_FLUSH_M = 0.0015
_MIN_UPRIGHT_Z = np.cos(np.radians(30))


@dataclass(frozen=True)
class GraspSettings:
    """The clearances and the counts of grasp generation.

    Attributes:
        tip_clearance_m: the desired height of the fingertips above the object's support.
        opening_margins_m: the candidate excesses of the opening over the object's width.
        ample_clearance_m: around the fingers; less than this adds to a grasp's cost.
        min_tilt_rad: a smaller tilt of the gripper is rounded to zero.
        max_rotation_count: of the symmetric equivalents of the carry rotation, for each closing axis. They
            differ by `min_rotation_difference_rad`, and cost at most `rotation_cost_range_m` over the best.
        max_grasp_count: for each tilt offset.
    """

    tip_clearance_m: float = 0.006
    opening_margins_m: tuple[float, ...] = (0.036, 0.026, 0.018, 0.012, 0.007)
    ample_clearance_m: float = 0.009
    min_tilt_rad: float = math.radians(10)
    max_rotation_count: int = 3
    min_rotation_difference_rad: float = math.radians(50)
    rotation_cost_range_m: float = 0.012
    max_grasp_count: int = 90


@dataclass(frozen=True, eq=False)
class GraspPose:
    """The gripper's pose on the object as it stands now, and the object's width between the pads.

    Attributes:
        name: identifies it in a slightly different scene too. Its first item is the closing axis.
        carry_rotation: in `base`; takes the object to an equivalent of its final orientation.
    """

    name: tuple[object, ...]
    pinch_m: np.ndarray
    orientation: Rotation
    width_m: float
    cost_m: float
    carry_rotation: Rotation

    @property
    def is_tipping(self) -> bool:
        return bool(self.carry_rotation.apply(UP)[2] < _MIN_UPRIGHT_Z)


@dataclass(frozen=True, eq=False)
class _GraspGrid:
    """Grasps with one gripper orientation, by offset along the object (A) and by height (H).

    Attributes:
        corners_m: (A, H, V, 3) of the gripper, closed on the object and open.
        costs_m: (A, H); infinite where the pads miss the object or it is too wide.
    """

    orientation: Rotation
    pinches_m: np.ndarray
    widths_m: np.ndarray
    corners_m: np.ndarray
    costs_m: np.ndarray


def generate_grasps(
    problem: MovePlanningProblem,
    placement: Placement,
    tilt_offsets_rad: tuple[float, ...],
    settings: GraspSettings,
) -> list[GraspPose]:
    """Return the grasps that can take the object to `placement`; none if it is too wide.

    Args:
        tilt_offsets_rad: about the closing axis, from the tilt that is most upright at both ends.
    """
    rotations = list_carry_rotations(problem, placement)
    is_confined = bool(
        problem.get_containers(placement.position_m) or problem.get_containers(problem.pose[:3])
    )
    grasps = []
    for axis in find_closing_axes(problem):
        sideways = np.cross(UP, axis) / np.linalg.norm(axis[:2])
        upright = np.column_stack([axis, sideways, np.cross(axis, sideways)])
        evaluate_tilt = cache(partial(_evaluate_grid, problem, settings, upright))
        axis_name = tuple(np.round(4 * axis).astype(int).tolist())
        for rank, (rotation, tilt_rad, rotation_cost_m) in enumerate(
            _select_rotations(rotations, upright, settings)
        ):
            for offset_rad in tilt_offsets_rad:
                grid = evaluate_tilt(tilt_rad + offset_rad)
                end_corners_m = (
                    placement.position_m + (grid.corners_m - problem.pose[:3]) @ rotation.as_matrix().T
                )
                end_bottom_m = (
                    placement.position_m[2]
                    + rotation.apply(problem.solid.corners_m - problem.pose[:3])[:, 2].min()
                )
                gaps_m = np.minimum(
                    _measure_support_gaps(problem, grid.corners_m, problem.solid.corners_m[:, 2].min()),
                    _measure_support_gaps(problem, end_corners_m, end_bottom_m),
                )
                costs_m = (
                    grid.costs_m + rotation_cost_m + 2 * np.maximum(settings.tip_clearance_m - gaps_m, 0)
                )
                costs_m[gaps_m < -settings.tip_clearance_m] = np.inf
                cells = list(enumerate(costs_m.argmin(1).tolist()))
                if is_confined:  # A higher grasp keeps the fingers further out of a container.
                    cells = [(0, height) for height in range(cells[0][1], len(_HEIGHT_OFFSETS_M), 2)]
                grasps += [
                    GraspPose(
                        (axis_name, rank, offset_rad, cell[is_confined]),
                        grid.pinches_m[cell],
                        grid.orientation,
                        float(grid.widths_m[cell]),
                        float(costs_m[cell]),
                        rotation,
                    )
                    for cell in cells
                    if np.isfinite(costs_m[cell])
                ]
    return sorted(grasps, key=lambda grasp: grasp.cost_m)[: settings.max_grasp_count * len(tilt_offsets_rad)]


def choose_openings(
    problem: MovePlanningProblem,
    pinches_m: np.ndarray,
    orientations: Rotation,
    widths_m: np.ndarray,
    settings: GraspSettings,
    with_carried_objects: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for N grasps, the opening with the most finger clearance, and the clearance shortfall."""
    options_m = np.minimum(widths_m + np.array(settings.opening_margins_m)[:, None], STROKE_M)
    solids = [
        solid for index, solid in problem.static_objects.items() if index not in problem.concave_points_m
    ]
    solids += [
        ConvexPolytope.from_scene(problem.scene, index)
        for index in problem.move.carried_indices
        if with_carried_objects
    ]
    outside_m = compute_clearance_m(
        ConvexPolytope.from_gripper(pinches_m, orientations, options_m), [*solids, *problem.obstacles]
    )
    for points_m in problem.concave_points_m.values():
        outside_m = np.minimum(
            outside_m, measure_gripper_clearance_m(points_m, pinches_m, orientations, options_m)
        )
    clearances_m = np.minimum((options_m - widths_m) / 2, outside_m).clip(
        max=settings.ample_clearance_m + 0.004
    )
    best = clearances_m.argmax(0), np.arange(len(widths_m))
    return options_m[best], np.maximum(settings.ample_clearance_m - clearances_m[best], 0)


def list_carry_rotations(problem: MovePlanningProblem, placement: Placement) -> Rotation:
    """Return the rotations to each equivalent final orientation; only one if the object carries others."""
    start, symmetry = get_orientation(problem.pose), problem.scene.objects[problem.move.index].symmetry
    if problem.move.carried_indices:
        nearest = symmetry.get_nearest_equivalent(placement.orientation, problem.move.rotation * start)
        return Rotation.concatenate([nearest * start.inv()])
    return (
        symmetry.list_equivalents(symmetry.get_nearest_equivalent(placement.orientation, start)) * start.inv()
    )


def _select_rotations(
    rotations: Rotation, upright: np.ndarray, settings: GraspSettings
) -> list[tuple[Rotation, float, float]]:
    """Return the best distinct rotations for the gripper frame `upright` (3, 3), with tilts and costs."""
    final_up = rotations.as_matrix()[:, 2] @ upright  # In the gripper's frame.
    bisectors = final_up + upright[2]
    tilts_rad = np.arctan2(-bisectors[:, 1], bisectors[:, 2] + 1e-3)
    tilts_rad = np.where(abs(tilts_rad) < settings.min_tilt_rad, 0, tilts_rad.round(2))
    costs_m = 0.001 * rotations.magnitude() + 0.02 * abs(tilts_rad)
    costs_m += 0.02 * np.maximum(abs(final_up[:, 0]) - abs(upright[2, 0]), 0)
    costs_m[abs(final_up[:, 0]) > _MAX_ELEVATION] = np.inf
    remaining = [
        index
        for index in costs_m.argsort().tolist()
        if costs_m[index] < costs_m.min() + settings.rotation_cost_range_m
    ]
    selected: list[int] = []
    while remaining and len(selected) < settings.max_rotation_count:
        selected.append(remaining[0])
        angles_rad = (rotations[remaining] * rotations[remaining[0]].inv()).magnitude()
        remaining = np.array(remaining)[angles_rad > settings.min_rotation_difference_rad].tolist()
    return [(rotations[index], float(tilts_rad[index]), float(costs_m[index])) for index in selected]


def _measure_support_gaps(problem: MovePlanningProblem, corners_m: np.ndarray, bottom_m: float) -> np.ndarray:
    """Return the height of gripper corners (..., V, 3) above the work surface and above `bottom_m`."""
    return np.minimum(problem.cell.basket.compute_clearance_m(corners_m), corners_m[..., 2] - bottom_m).min(
        -1
    )


def find_closing_axes(problem: MovePlanningProblem) -> np.ndarray:
    """Return closing axes (A, 3): across opposed faces, their horizontal parts, and at minimum widths."""
    normals = problem.solid.normals
    first, second = np.nonzero(np.triu(normals @ normals.T < _OPPOSED_COSINE))
    order = np.argsort((normals[first] * normals[second]).sum(1).round(2), kind="stable")
    across = (normals[first] - normals[second])[order]
    across = across[abs(across[:, 2]) < _MAX_ELEVATION * np.linalg.norm(across, axis=1)]
    narrowest = compute_heading(
        np.array([grasp.yaw_rad for grasp in find_grasps(problem.scene, problem.move.index)])
    )
    axes: list[np.ndarray] = []
    for axis in np.vstack([np.stack([across, across * (1, 1, 0)], axis=1).reshape(-1, 3), narrowest]):
        axis = axis / np.linalg.norm(axis)
        if len(axes) < _MAX_AXIS_COUNT and all(abs(axis @ known) < _SAME_AXIS_COSINE for known in axes):
            axes.append(axis)
    return np.reshape(axes, (-1, 3))


def _evaluate_grid(
    problem: MovePlanningProblem, settings: GraspSettings, upright: np.ndarray, tilt_rad: float
) -> _GraspGrid:
    """Sample grasps around the centre of mass, with `upright` (3, 3) tilted about its closing axis."""
    frame = upright @ Rotation.from_rotvec((tilt_rad, 0, 0)).as_matrix()
    centre_m = problem.pose[:3] + get_orientation(problem.pose).apply(problem.shape.centre_of_mass_m)
    corners_m = (problem.solid.corners_m - centre_m) @ frame
    normals = problem.solid.normals @ frame
    offsets_m = (corners_m @ normals.T).max(0)
    carried_m = np.vstack(
        [
            problem.scene.compute_corners_m(index)
            for index in (problem.move.index, *problem.move.carried_indices)
        ]
    )
    lowest_m = max(((carried_m - centre_m) @ frame[:, 2]).max() - _THROAT_M, -0.006)
    along_m, raises_m = np.meshgrid(_LATERAL_OFFSETS_M, lowest_m + _HEIGHT_OFFSETS_M, indexing="ij")

    # Rays from a grid on each pad find where it meets the object, and on which faces.
    pad_y, pad_z = np.meshgrid(
        np.linspace(-0.9, 0.9, 3) * PAD_HALF_WIDTH_M, np.linspace(0.05, 1, 7) * PAD_LENGTH_M
    )
    ys_m = along_m[..., None] + pad_y.ravel()
    zs_m = raises_m[..., None] + pad_z.ravel() - compute_reach_m(np.ptp(corners_m[:, 0]))
    slack_m = offsets_m - ys_m[..., None] * normals[:, 1] - zs_m[..., None] * normals[:, 2]
    reaches_m = np.stack([slack_m / (side * normals[:, 0]).clip(1e-6) for side in (1, -1)])
    exits_m, faces = reaches_m.min(-1), reaches_m.argmin(-1)
    hit = (exits_m.sum(0) > 0) & (slack_m[..., abs(normals[:, 0]) < 1e-6] > 0).all(-1)
    sides_m = np.where(hit, exits_m, -1).max(-1)
    flush = hit & (exits_m > sides_m[..., None] - _FLUSH_M)
    contacts = flush.sum(-1).clip(1)
    slants_rad = ((np.arccos(abs(normals[faces, 0]).clip(0, 1)) * flush).sum(-1) / contacts).mean(0)
    contacts_m = np.stack(
        [(flush * coordinates_m).sum(-1) / contacts for coordinates_m in (ys_m, zs_m)], axis=-1
    )

    widths_m = sides_m.sum(0).clip(0)
    pinches_m = centre_m + np.stack([(sides_m[0] - sides_m[1]) / 2, along_m, raises_m], axis=-1) @ frame.T
    gripper = Rotation.from_matrix(frame)
    gripper_corners_m = np.concatenate(
        [
            part.corners_m
            for opening_m in (widths_m, np.minimum(widths_m + settings.opening_margins_m[1], STROKE_M))
            for part in ConvexPolytope.from_gripper(pinches_m, gripper, opening_m)
        ],
        axis=-2,
    )
    costs_m = (
        0.03 * slants_rad
        + 0.01 * (1 - frame[2, 2] ** 8)
        + 0.004 * (1 - flush.mean((0, -1)))
        + 0.2 * np.linalg.norm(contacts_m[0] - contacts_m[1], axis=-1)
        + 0.15 * abs(along_m)
        + 0.05 * abs(raises_m)
    )
    costs_m[~hit.any(-1) | (widths_m > MAX_WIDTH_M)] = np.inf
    return _GraspGrid(gripper, pinches_m, widths_m, gripper_corners_m, costs_m)
