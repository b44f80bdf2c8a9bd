"""The pick-and-place primitive: through the air if the object was lifted, or else along its support."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.polyline import resample_by_count, resample_by_spacing
from mir_cell.robots.sawyer import STROKE_M
from mir_cell.scene import get_orientation, make_poses
from mir_sim_bridge.planning.cartesian_trajectory import GripperMotion, get_gripper_orientation
from mir_tracking_agent.trackers.sampling.convex_collision import UP, ConvexPolytope
from mir_tracking_agent.trackers.sampling.elastic_band import (
    KNOT_SPACING_M,
    OBJECT_MARGIN_M,
    deform_path,
    get_knots_m,
)
from mir_tracking_agent.trackers.sampling.grasp_generation import (
    GraspPose,
    GraspSettings,
    choose_openings,
    generate_grasps,
)
from mir_tracking_agent.trackers.sampling.placement import Placement, PlacementSettings, find_placement
from mir_tracking_agent.trackers.sampling.primitive import (
    GripperTrajectory,
    MovePlanningProblem,
    compute_gripper_poses,
)
from mir_tracking_agent.trackers.sampling.rim_grasps import generate_rim_grasps

_RIM_CLEARANCE_M, _VERTICAL_RADIUS_M = 0.007, 0.03
_BLUR_M = 0.003
_KNOT_SPACING_RAD = np.radians(5)
_SETTLE_S = 0.2


@dataclass(frozen=True)
class PickPlaceSettings:
    """The parameters of pick-and-place proposals.

    Attributes:
        squeeze_m: the fingers are commanded this far past the object's width, which saturates their force.
        container_release_heights_m: the candidates in a container, where the fingers may not fit lower.
        slide_cost_m: the penalty for sliding a grasped object that the demonstration pushed.
        repeat_cost_m: the penalty for each better proposal with the same closing axis, for diversity.
    """

    squeeze_m: float = 0.018
    release_height_m: float = 0.0015
    container_release_heights_m: tuple[float, ...] = (0.003, 0.009, 0.015, 0.021)
    slide_cost_m: float = 0.004
    repeat_cost_m: float = 0.002
    grasps: GraspSettings = field(default_factory=GraspSettings)
    placement: PlacementSettings = field(default_factory=PlacementSettings)


@dataclass(frozen=True, eq=False)
class PickPlace:
    """Picks the object up by `grasp`, and releases it `release_height_m` above `placement`.

    `openings_m` are those of the approach and of the release.
    """

    problem: MovePlanningProblem
    grasp: GraspPose
    placement: Placement
    release_height_m: float
    openings_m: tuple[float, float]
    cost_m: float
    settings: PickPlaceSettings

    @property
    def name(self) -> tuple[object, ...]:
        return self.grasp.name

    @property
    def end_pose(self) -> np.ndarray:
        """The object's final pose (7,)."""
        return make_poses(
            self.placement.position_m, self.grasp.carry_rotation * get_orientation(self.problem.pose)
        )

    @property
    def sampling_std(self) -> np.ndarray:
        """Of the end position and yaw, the grasp's position and tilt, the opening and the margin."""
        return np.array([0.004, 0.004, 0.001, 0.1, 0.002, 0.005, 0.004, 0.08, 0.06, 0.08, 0.005, 0.003])

    def create_trajectory(self, parameter_offset: np.ndarray) -> GripperTrajectory:
        problem, grasp = self.problem, self.grasp
        shift_m, yaw_rad, grasp_shift_m, tilt_rad, opening_m, margin_m = np.split(
            parameter_offset, [3, 4, 7, 10, 11]
        )
        start_m = problem.pose[:3]
        end_m = self.placement.position_m + shift_m + self.release_height_m * UP
        carry_rotation = Rotation.from_rotvec(yaw_rad * UP) * grasp.carry_rotation
        end_orientation = carry_rotation * get_orientation(problem.pose)
        exit_m = _get_clear_position(problem, start_m, get_orientation(problem.pose))
        entry_m = _get_clear_position(problem, end_m, end_orientation)
        path_m = get_knots_m(
            _raise_ends(problem.move.poses[:, :3], exit_m, entry_m, start_m, end_m), exit_m, entry_m, _BLUR_M
        )
        path_m = resample_by_count(
            path_m, max(len(path_m), int(carry_rotation.magnitude() / _KNOT_SPACING_RAD))
        )

        # A lifted object rotates in the middle of its path, where it is clear of its supports.
        fractions = np.linspace(*((-0.2, 1.2) if problem.move.lifted else (0, 1)), len(path_m)).clip(0, 1)
        first_attitude = grasp.orientation * Rotation.from_rotvec(tilt_rad)
        attitudes = _interpolate_attitudes(first_attitude, carry_rotation * first_attitude, fractions)
        rotations = attitudes * first_attitude.inv()
        offsets_m = rotations.apply(grasp.pinch_m + grasp.orientation.apply(grasp_shift_m) - start_m)
        if not problem.move.lifted and grasp.is_tipping:
            lowest_m = (rotations.as_matrix()[:, 2] @ (problem.solid.corners_m - start_m).T).min(1)
            path_m[:, 2] = (
                np.linspace(start_m[2] + lowest_m[0], end_m[2] + lowest_m[-1], len(path_m)) - lowest_m
            )

        moving_bodies = ConvexPolytope.from_gripper(path_m + offsets_m, attitudes, grasp.width_m)
        for index in (problem.move.index, *problem.move.carried_indices):
            pose, shape = problem.scene.poses[index], problem.scene.objects[index].shape
            moving_bodies.append(
                ConvexPolytope.from_shape(
                    shape, path_m + rotations.apply(pose[:3] - start_m), rotations * get_orientation(pose)
                )
            )
        deformed_path = deform_path(
            problem, path_m, moving_bodies, OBJECT_MARGIN_M + margin_m[0], airborne=problem.move.lifted
        )
        poses = compute_gripper_poses(deformed_path.path_m + offsets_m, attitudes)
        pick_pose = poses[0] + np.append(start_m - exit_m, np.zeros(3))
        place_pose = poses[-1] + np.append(end_m - entry_m, np.zeros(3))
        end_scene = problem.scene.apply_move(
            replace(problem.move, poses=np.array([problem.pose, make_poses(end_m, end_orientation)]))
        )

        motion = GripperMotion(
            problem.compute_pose_above(pick_pose, problem.scene),
            min(self.openings_m[0] + opening_m[0], STROKE_M),
        )
        motion.follow(pick_pose, problem.free_speed_m_s).wait(_SETTLE_S / 2)
        motion.grip(max(grasp.width_m - self.settings.squeeze_m, 0)).wait(_SETTLE_S / 2)
        grasp_index = len(motion.waypoints) - 1
        if entry_m[2] > end_m[2]:  # A stop above the rim keeps the arm from cutting the corner.
            motion.follow(poses, problem.loaded_speed_m_s).wait(_SETTLE_S / 2).follow(
                place_pose, problem.loaded_speed_m_s
            )
        else:
            motion.follow(poses, problem.loaded_speed_m_s)
        motion.wait(_SETTLE_S).grip(self.openings_m[1]).wait(_SETTLE_S / 2)
        motion.follow(problem.compute_pose_above(place_pose, end_scene), problem.free_speed_m_s)
        object_path_m = resample_by_spacing(
            np.vstack([start_m, deformed_path.path_m, end_m - self.release_height_m * UP]), KNOT_SPACING_M
        )
        return GripperTrajectory(motion.waypoints, object_path_m, grasp_index, deformed_path.detour_m)


def propose_pick_places(
    problem: MovePlanningProblem, settings: PickPlaceSettings, tilt_offsets_rad: tuple[float, ...] = (0.0,)
) -> list[PickPlace]:
    """Return a proposal for each grasp, by increasing cost. See `generate_grasps` for `tilt_offsets_rad`."""
    placement = find_placement(problem, settings.placement)
    grasps = generate_grasps(problem, placement, tilt_offsets_rad, settings.grasps) + generate_rim_grasps(
        problem, placement
    )
    if not grasps:
        return []
    pinches_m = np.array([grasp.pinch_m for grasp in grasps])
    attitudes = Rotation.concatenate([grasp.orientation for grasp in grasps])
    rotations = Rotation.concatenate([grasp.carry_rotation for grasp in grasps])
    widths_m = np.array([grasp.width_m for grasp in grasps])
    pick_openings_m, pick_shortfalls_m = choose_openings(
        problem, pinches_m, attitudes, widths_m, settings.grasps, with_carried_objects=True
    )

    heights_m = np.array(
        settings.container_release_heights_m
        if problem.get_containers(placement.position_m)
        else [settings.release_height_m]
    )
    heights_m = heights_m if problem.move.lifted else np.zeros(1)
    end_pinches_m = placement.position_m + rotations.apply(pinches_m - problem.pose[:3])
    end_attitudes = rotations * attitudes
    place_openings_m, place_shortfalls_m = np.swapaxes(
        [
            choose_openings(problem, end_pinches_m + height_m * UP, end_attitudes, widths_m, settings.grasps)
            for height_m in heights_m
        ],
        0,
        1,
    )
    # An overlap is infeasible, whereas low clearance is only a risk.
    place_costs_m = (
        0.5 * place_shortfalls_m + 2 * np.maximum(place_shortfalls_m - 0.008, 0) + 0.3 * heights_m[:, None]
    )
    costs_m = np.array([grasp.cost_m for grasp in grasps]) + pick_shortfalls_m + place_costs_m.min(0)
    costs_m += placement.cost_m + settings.slide_cost_m * (not problem.move.lifted)

    proposals, repeat_counts = [], Counter[object]()
    for index in costs_m.argsort(kind="stable"):
        grasp, level = grasps[index], place_costs_m[:, index].argmin()
        cost_m = costs_m[index] + settings.repeat_cost_m * repeat_counts[grasp.name[0]]
        repeat_counts[grasp.name[0]] += 1
        openings_m = pick_openings_m[index], place_openings_m[level, index]
        proposals.append(PickPlace(problem, grasp, placement, heights_m[level], openings_m, cost_m, settings))
    return sorted(proposals, key=lambda proposal: proposal.cost_m)


def _get_clear_position(
    problem: MovePlanningProblem, position_m: np.ndarray, object_orientation: Rotation
) -> np.ndarray:
    """Return `position_m`, raised until the object is above the rim of any container around it."""
    if not (problem.move.lifted and (containers := problem.get_containers(position_m))):
        return position_m
    rim_m = max(problem.static_objects[index].corners_m[:, 2].max() for index in containers)
    lowest_m = position_m[2] + object_orientation.apply(problem.shape.vertices_m)[:, 2].min()
    return position_m + max(rim_m + _RIM_CLEARANCE_M - lowest_m, 0) * UP


def _raise_ends(
    path_m: np.ndarray, exit_m: np.ndarray, entry_m: np.ndarray, start_m: np.ndarray, end_m: np.ndarray
) -> np.ndarray:
    """Return the path without its vertical travel inside containers at `start_m` and `end_m`."""
    path_m = path_m.copy()
    for clear_m, resting_m in ((exit_m, start_m), (entry_m, end_m)):
        if clear_m[2] > resting_m[2]:
            is_inside = np.linalg.norm((path_m - resting_m)[:, :2], axis=1) < _VERTICAL_RADIUS_M
            path_m[is_inside, 2] = np.maximum(path_m[is_inside, 2], clear_m[2])
    return path_m


def _interpolate_attitudes(first: Rotation, last: Rotation, fractions: np.ndarray) -> Rotation:
    """Interpolate yaw, pitch and roll, which keeps the gripper more upright than a geodesic does."""
    angles_rad = np.unwrap([first.as_euler("ZYX"), last.as_euler("ZYX")], axis=0)
    interpolated_rad = angles_rad[0] + np.outer(fractions, angles_rad[1] - angles_rad[0])
    return get_gripper_orientation(np.pad(interpolated_rad, ((0, 0), (3, 0))))
