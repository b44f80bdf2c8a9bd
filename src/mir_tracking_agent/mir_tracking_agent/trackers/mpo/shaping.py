"""What training adds to the goal reward: a shaping potential, and resets to states along the task."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate
from math import hypot, pi, remainder

import numpy as np

from mir_cell.polyline import compute_arc_lengths_m, resample_by_count
from mir_cell.robots.sawyer import STROKE_M
from mir_cell.scene import Move, Scene
from mir_sim_bridge.physics.arm_simulator import ROBOT
from mir_sim_bridge.physics.gripper import compute_opening_m
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.plan import Plan
from mir_tracking_agent.trackers.rl.goal_tracking_env import GoalTrackingEnv, ResetState

PRIVILEGED_SIZE = 18
"""The length of `ShapedReward.privileged_inputs`."""
_PATH_POINT_COUNT = 60


@dataclass(frozen=True)
class ShapingSettings:
    """The terms of the potential, which is in metres of motion saved.

    Attributes:
        unit_m: a rise of the potential by this much is a reward of 1.
        goal_weight: multiplies the goal reward.
        action_weight: multiplies the cost of an action, its squared norm. The arm's lag smooths full-speed
            reversals, so without that cost a policy can settle into them and never grasp.
        yaw_radius_m: converts a yaw error into a horizontal one.
        approach_tolerance_m, approach_slope, approach_height_m: a funnel above the grasp. Beyond the
            tolerance, the gripper should be higher by the slope times its misalignment, up to the height.
        closure_m: the value of closing the gripper within `grasp_radius_m` of the grasp, and of opening it
            with the object within `placement_radius_m` of its end.
        path_weight: multiplies the object's progress along its path.
        deviation_slope, deviation_scale_m: the cost of the object's distance from that path, which is
            quadratic below the scale.
        max_raise_m, clearance_m: a lifted object's path is raised by up to the first, to pass the second
            above its end. Otherwise a policy cuts the corner and shoves the support.
        retreat_m: a move is complete once the gripper is this far above the released object.
        disturbance_weight, disturbance_range_m: the cost of displacing another object, within the range.
    """

    unit_m: float = 0.025
    goal_weight: float = 0.2
    action_weight: float = 0.12
    yaw_radius_m: float = 0.03
    approach_tolerance_m: float = 0.01
    approach_slope: float = 2.5
    approach_height_m: float = 0.05
    closure_m: float = 0.08
    grasp_radius_m: float = 0.016
    placement_radius_m: float = 0.012
    path_weight: float = 1.5
    deviation_slope: float = 3.0
    deviation_scale_m: float = 0.025
    max_raise_m: float = 0.02
    clearance_m: float = 0.03
    retreat_m: float = 0.06
    disturbance_weight: float = 4.0
    disturbance_range_m: tuple[float, float] = (0.008, 0.04)


@dataclass(frozen=True, eq=False)
class MoveTarget:
    """What the potential measures during one move.

    Attributes:
        start_positions_m: (K, 3) of the objects before the move.
        path_m, remaining_m: (N, 3) the moved object's path, and (N,) the length from each point to its end.
        grasp_offset_m: (3,) of the pinch point from the object's centre.
        yaws_rad: (N,) of the gripper along the path.
    """

    start_positions_m: np.ndarray
    path_m: np.ndarray
    remaining_m: np.ndarray
    grasp_offset_m: np.ndarray
    yaws_rad: np.ndarray


@dataclass(frozen=True, eq=False)
class Curriculum:
    """A target for each move, and the states to reset to, each with the index of its move."""

    targets: list[MoveTarget]
    reset_states: list[tuple[int, ResetState]]


def create_curriculum(
    env: GoalTrackingEnv, plan: Plan, settings: ShapingSettings = ShapingSettings()
) -> Curriculum:
    """Simulate `plan` in `env`. Keep its states and its grasp poses, and none of its actions."""
    goals, trajectory = env.task.goals, plan.trajectory
    joints_rad, opening_m = trajectory.joints_rad[0], trajectory.opening_m[0]
    env.controller.reset(joints_rad, opening_m, make_qpos(joints_rad, opening_m, goals.start.poses))
    reset_states, features, offsets_m, yaws_rad = [], [], [], []
    for index, (joints_rad, opening_m) in enumerate(
        zip(trajectory.joints_rad, trajectory.opening_m, strict=True)
    ):
        env.sim.step(joints_rad, opening_m)
        if index % env.settings.action_repeat == 0:
            features.append(env.get_features())
        state = ResetState(env.sim.joints_rad, opening_m, env.sim.data.qpos.copy(), np.array(features))
        reset_states.append((int(np.searchsorted(plan.move_end_indices[:-1], index)), state))
        offsets_m.append(env.sim.pinch_m - env.sim.poses[:, :3])
        yaws_rad.append(env.controller.yaw_rad)

    targets, scenes = [], accumulate(goals.moves[:-1], Scene.apply_move, initial=goals.start)
    for move, scene, grasp_index, end_index in zip(
        goals.moves, scenes, plan.grasp_indices, plan.move_end_indices, strict=True
    ):
        path_m = _create_path_m(move, settings)
        # A push has no grasp, so its object is gripped at its centre and dragged.
        offset_m = np.zeros(3) if grasp_index is None else offsets_m[grasp_index][move.index]
        end_yaws_rad = np.unwrap(yaws_rad)[[grasp_index or end_index, end_index]]
        remaining_m = compute_arc_lengths_m(path_m[::-1])[::-1]
        targets.append(
            MoveTarget(
                scene.positions_m, path_m, remaining_m, offset_m, np.linspace(*end_yaws_rad, len(path_m))
            )
        )
    return Curriculum(targets, reset_states)


def _create_path_m(move: Move, settings: ShapingSettings) -> np.ndarray:
    """Return the move's path (N, 3), raised between its ends if its object is lifted."""
    path_m = resample_by_count(move.poses[:, :3], _PATH_POINT_COUNT)
    if move.lifted:
        raises_m = (path_m[-1, 2] + settings.clearance_m - path_m[:, 2]).clip(0, settings.max_raise_m)
        path_m = np.vstack([path_m[0], path_m + np.outer(raises_m, (0, 0, 1)), path_m[-1]])
    return resample_by_count(path_m, _PATH_POINT_COUNT)


class ShapedReward:
    """One episode's reward: the goal reward plus the change of a potential over the simulated state.

    The potential rises as the gripper reaches, grasps, carries, releases and leaves each object in turn. Its
    change depends on the action at every step, so the critic needs far less data than for its value.

    Attributes:
        privileged_inputs: (`PRIVILEGED_SIZE`,) the simulated state after the last step, for the critic alone.
    """

    def __init__(
        self,
        env: GoalTrackingEnv,
        targets: list[MoveTarget],
        move_index: int = 0,
        settings: ShapingSettings = ShapingSettings(),
    ) -> None:
        self._env, self._targets, self._settings, self.move_index = env, targets, settings, move_index
        self._measure_state()

    def compute_reward(self, action: np.ndarray, goal_reward: float) -> float:
        """Return the reward of the environment's last step, and advance `move_index` after a move."""
        previous_m = self.potential_m
        self._measure_state()
        reward = (self.potential_m - previous_m) / self._settings.unit_m
        if self._is_move_complete and self.move_index + 1 < len(self._targets):
            self.move_index += 1
            self._measure_state()
        return (
            reward
            + self._settings.goal_weight * goal_reward
            - self._settings.action_weight * float(action @ action)
        )

    def _measure_state(self) -> None:
        env, settings, target = self._env, self._settings, self._targets[self.move_index]
        move, positions_m = env.task.goals.moves[self.move_index], env.sim.poses[:, :3]
        shifts_m = positions_m - target.start_positions_m
        position_m = positions_m[move.index]
        end_offset_m = (
            position_m - target.path_m[-1] - (0 if move.support is None else shifts_m[move.support])
        )
        grasp_offset_m = env.sim.pinch_m - position_m - target.grasp_offset_m
        path_index, remaining_m = self._project_onto_path(target, position_m)
        yaw_error_rad = remainder(env.controller.yaw_rad - target.yaws_rad[path_index], pi)

        is_touched = bool(env.sim.compute_contacts()[ROBOT, move.index])
        at_grasp = _compute_gate(grasp_offset_m, settings.grasp_radius_m)
        at_end = _compute_gate(end_offset_m, settings.placement_radius_m)
        is_squeezing = compute_opening_m(env.sim.knuckle_rad) > env.controller.opening_m + 0.005
        is_grasped = is_touched and is_squeezing and at_grasp > 0.1
        is_placed = at_end > 0.2 and not is_touched
        if is_placed:
            at_end, reach_m = 1.0, -min(grasp_offset_m[2], settings.retreat_m)
        else:
            reach_m = self._compute_reach_m(grasp_offset_m, yaw_error_rad, is_grasped or at_end > 0.5)
        closure = 1 - env.controller.opening_m / STROKE_M
        shifts_m[[move.index, *move.carried_indices]] = 0
        low_m, high_m = settings.disturbance_range_m
        disturbance_m = min(max(np.square(shifts_m).sum(1).max() ** 0.5, low_m), high_m)

        self.potential_m = float(
            settings.closure_m * ((1 - at_end) * closure * (2 * at_grasp - 1) + at_end * (2 - closure))
            - reach_m
            - settings.path_weight * remaining_m
            - settings.disturbance_weight * disturbance_m
        )
        self._is_move_complete = is_placed and grasp_offset_m[2] > settings.retreat_m
        offsets = np.concatenate([grasp_offset_m, end_offset_m]) / settings.grasp_radius_m
        flags = is_touched, is_grasped, is_placed, self.move_index
        self.privileged_inputs = np.concatenate(
            [offsets / 4, np.tanh(offsets), (np.tanh(4 * yaw_error_rad), env.goal_fraction, *flags)]
        )

    def _project_onto_path(self, target: MoveTarget, position_m: np.ndarray) -> tuple[int, float]:
        """Return the best index at which to join the path, and the cost of reaching its end from there."""
        settings, squares = self._settings, np.square(target.path_m - position_m).sum(1)
        costs_m = target.remaining_m + settings.deviation_slope * squares / (
            np.sqrt(squares) + settings.deviation_scale_m
        )
        index = int(costs_m.argmin())
        return index, min(costs_m[index], target.remaining_m[0] + settings.deviation_scale_m)

    def _compute_reach_m(self, offset_m: np.ndarray, yaw_error_rad: float, is_around_object: bool) -> float:
        """Return the distance to the grasp, by way of the funnel unless the fingers are around the object."""
        settings = self._settings
        misalignment_m = hypot(*offset_m[:2]) + settings.yaw_radius_m * abs(yaw_error_rad)
        excess_m = 0 if is_around_object else max(misalignment_m - settings.approach_tolerance_m, 0)
        funnel_m = min(settings.approach_slope * excess_m, settings.approach_height_m)
        return misalignment_m + max(offset_m[2], 2 * funnel_m - offset_m[2])


def _compute_gate(offset_m: np.ndarray, radius_m: float) -> float:
    """Return a smooth indicator of `offset_m` (3,) being shorter than `radius_m`."""
    return 1 / (1 + (hypot(*offset_m) / radius_m) ** 4)
