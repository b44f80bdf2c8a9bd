"""Task-agnostic exploration: random pick-and-drop motions, by random detours. It reads no goal."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mir_cell.robots.sawyer import STROKE_M
from mir_cell.scene import Scene
from mir_tracking_agent.trackers.rl import goal_tracking_env
from mir_tracking_agent.trackers.rl.goal_tracking_env import GoalTrackingEnv


@dataclass(frozen=True)
class ExplorationSettings:
    """The distribution of the motions.

    Attributes:
        action_noise: the standard deviation that is added to each action.
        via_point_count: uniformly random points through which an object is carried.
        heights_m: the range of those points, above the highest object's centre.
        margin_m: they lie up to this far outside the rectangle of the objects' centres.
        approach_height_m: of the gripper above an object's centre, before it descends.
        closed_m: the commanded opening of a grasp.
        finger_clearance_m: a grasp gains nothing from fingers farther than this from other objects' centres.
        tolerances: of x, y, z, yaw and the opening, within which a waypoint counts as reached.
        max_step_count: for each waypoint.
    """

    action_noise: float = 0.1
    via_point_count: int = 2
    heights_m: tuple[float, float] = (0.04, 0.1)
    margin_m: float = 0.03
    approach_height_m: float = 0.05
    closed_m: float = 0.02
    finger_clearance_m: float = 0.06
    tolerances: tuple[float, ...] = (0.01, 0.01, 0.01, 0.15, 0.01)
    max_step_count: int = 7


@dataclass(frozen=True, eq=False)
class ExplorationEpisode:
    """T + 1 `observations` of `GoalTrackingEnv`, and the T `actions` (T, 5) between them."""

    observations: np.ndarray
    actions: np.ndarray


def explore(
    env: GoalTrackingEnv,
    rng: np.random.Generator,
    settings: ExplorationSettings = ExplorationSettings(),
) -> ExplorationEpisode:
    """Close the gripper where a random object starts, and open it at a uniformly random point.

    It knows the start scene and the gripper's own state, but neither the simulated objects nor the task.
    """
    observations, actions = [env.reset(seed=int(rng.integers(10**9)))[0]], []
    for waypoint in _sample_waypoints(env, rng, settings):
        for _ in range(settings.max_step_count):
            observation = observations[-1]
            cosine, sine = observation[goal_tracking_env.YAW]
            commanded_m = observation[goal_tracking_env.OPENINGS][1]
            error = (
                waypoint - np.r_[observation[goal_tracking_env.PINCH], np.arctan2(sine, cosine), commanded_m]
            )
            error[3] = (error[3] + np.pi / 2) % np.pi - np.pi / 2
            if (abs(error) < settings.tolerances).all():
                break
            action = error / (1.3 * env.step_s * env.speeds)  # Below unit gain, since the arm lags.
            action[:3] /= max(abs(action[:3]).max(), 1)
            actions.append((action.clip(-1, 1) + rng.normal(0, settings.action_noise, 5)).clip(-1, 1))
            observations.append(env.step(actions[-1])[0])
    return ExplorationEpisode(np.array(observations), np.array(actions, np.float32))


def _sample_waypoints(
    env: GoalTrackingEnv, rng: np.random.Generator, settings: ExplorationSettings
) -> Iterator[np.ndarray]:
    """Yield targets for x, y, z, yaw and the opening."""
    scene = env.task.goals.start
    index = int(rng.integers(len(scene.objects)))
    start_m, yaw_rad = scene.positions_m[index], _select_grasp_yaw_rad(scene, index, settings)
    low_m, high_m = scene.positions_m.min(0) - settings.margin_m, scene.positions_m.max(0) + settings.margin_m
    low_m[2], high_m[2] = scene.positions_m[:, 2].max() + np.array(settings.heights_m)
    *via_points_m, above_end_m = rng.uniform(low_m, high_m, (settings.via_point_count, 3))
    end_m = np.append(above_end_m[:2], rng.uniform(start_m[2], above_end_m[2]))
    lift_m = np.append(start_m[:2], rng.uniform(start_m[2], low_m[2]))
    yield np.r_[np.add(start_m, (0, 0, settings.approach_height_m)), yaw_rad, STROKE_M]
    yield np.r_[start_m, yaw_rad, STROKE_M]
    for position_m in (start_m, lift_m, *via_points_m, above_end_m, end_m):
        yield np.r_[position_m, yaw_rad, settings.closed_m]
    yield np.r_[end_m, yaw_rad, STROKE_M]


def _select_grasp_yaw_rad(scene: Scene, index: int, settings: ExplorationSettings) -> float:
    """Return a heading along which object `index` is narrow, and the open fingers miss the other objects."""
    yaws_rad = np.linspace(-np.pi / 2, np.pi / 2, 24, endpoint=False)
    axes = np.column_stack([np.cos(yaws_rad), np.sin(yaws_rad)])
    widths_m = np.ptp(scene.compute_corners_m(index)[:, :2] @ axes.T, axis=0)
    offsets_m = np.delete(scene.positions_m, index, axis=0)[:, :2] - scene.positions_m[index, :2]
    fingers_m = np.stack([axes, -axes])[:, :, None] * STROKE_M / 2
    clearances_m = np.linalg.norm(offsets_m - fingers_m, axis=3).min(
        (0, 2), initial=settings.finger_clearance_m
    )
    return float(yaws_rad[(widths_m - 2 * clearances_m).argmin()])
