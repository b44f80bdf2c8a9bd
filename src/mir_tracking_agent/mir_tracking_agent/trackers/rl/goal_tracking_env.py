"""`mir/GoalTracking-v0`: following one demonstration's goals, as a Gymnasium environment."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from mir_cell.cell import Cell, load_cell
from mir_cell.robots.sawyer import NEUTRAL_RAD, STROKE_M, STROKE_S
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_perception.embedders import get_encoder_path
from mir_sim_bridge.physics.arm_simulator import ROBOT, CellSim
from mir_sim_bridge.physics.gripper import compute_opening_m
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.physics.velocity_control import VelocityController
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_tracking_agent.goal_reward import GoalReward
from mir_tracking_agent.scene_embedder import SceneEmbedder
from mir_tracking_agent.trackers.embedding.goals import InferredTask
from mir_tracking_agent.trackers.rl.distillation import DistilledEncoder, distil_encoder
from mir_tracking_agent.trackers.rl.task_loading import load_task
from mir_utils.errors import InputError

JOINTS, PINCH, YAW, OPENINGS = slice(0, 7), slice(7, 10), slice(10, 12), slice(12, 14)
VELOCITY, PROGRESS = slice(14, 18), 18
"""Parts of an observation. The current features (D,) follow from `FEATURES_START`, then the active goal's."""
FEATURES_START = 19
_OBSERVATION_LIMIT = 1e4


@dataclass(frozen=True)
class EnvironmentSettings:
    """Timing, speeds and resets.

    Attributes:
        control: `cartesian` actions are velocities of x, y, z, yaw and the opening; `joint` actions are those
            of the seven joints and the opening. Each is from -1 to 1.
        action_repeat: control periods of 50 ms for each step.
        move_duration_s: an episode is truncated after this long for each demonstrated move.
        speed_fraction: of the cell's speed limit on each axis, so that all three together keep within it.
        start_height_m: of the pinch point above the objects' mean position, after a reset.
        object_jitter_m, joint_jitter_rad: half widths of a reset's uniform noise.
        distilled_substep_count: physics steps in each quarter of a control period, with a distilled encoder.
            The cell's own model, which is used without one, makes 5.
    """

    control: Literal["cartesian", "joint"] = "cartesian"
    action_repeat: int = 1
    move_duration_s: float = 8.0
    speed_fraction: float = 0.5
    yaw_speed_rad_s: float = 1.0
    joint_speed_rad_s: float = 0.5
    start_height_m: float = 0.11
    object_jitter_m: float = 0.005
    joint_jitter_rad: float = 0.03
    distilled_substep_count: int = 1

    def __post_init__(self) -> None:
        if self.control not in ("cartesian", "joint"):
            raise InputError(f"control is {self.control!r}. Choose 'cartesian' or 'joint'.")
        if self.action_repeat < 1:
            raise InputError(f"action_repeat is {self.action_repeat}. Give 1 or more.")


@dataclass(frozen=True, eq=False)
class ResetState:
    """The start of an episode: the set-points, `qpos`, and the features (N, D) of the frames before it."""

    joints_rad: np.ndarray
    opening_m: float
    qpos: np.ndarray
    features: np.ndarray


class GoalTrackingEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """The simulated cell under the goal reward. Without `distilled`, every step is rendered and encoded.

    `reset` takes the options `state`, a `ResetState`, and `jitter`, which is true by default.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / PERIOD_S)}  # noqa: RUF012

    def __init__(
        self,
        task: InferredTask,
        cell: Cell,
        distilled: DistilledEncoder | None = None,
        settings: EnvironmentSettings = EnvironmentSettings(),
        near_rad: np.ndarray = NEUTRAL_RAD,
        render_mode: str | None = None,
    ) -> None:
        task.require_goals()
        self.task, self.settings, self.render_mode = task, settings, render_mode
        self._cell, self._distilled = cell, distilled
        self._renderer: SceneEmbedder | None = None
        self.sim = CellSim(cell, task.goals.objects)
        if distilled:
            self.sim.model.opt.timestep = PERIOD_S / 4 / settings.distilled_substep_count
        self.controller = VelocityController(self.sim)
        self.start_features = task.sequence.metric.transform(task.goals.embeddings[0])
        self.step_s = settings.action_repeat * PERIOD_S
        self.max_step_count = round(settings.move_duration_s * len(task.goals.moves) / self.step_s)

        positions_m = np.vstack(
            [task.goals.start.positions_m, *(move.poses[:, :3] for move in task.goals.moves)]
        )
        self.bounds_m = np.array([positions_m.min(0) - 0.06, positions_m.max(0) + 0.06])
        start_m = np.append(
            task.goals.start.positions_m[:, :2].mean(0),
            task.goals.start.positions_m[:, 2].max() + settings.start_height_m,
        )
        self.bounds_m[:, 2] = cell.basket.position_m[2] + 0.014, max(self.bounds_m[1, 2], start_m[2]) + 0.02
        self._start_rad = ArmKinematics(cell).solve(np.r_[start_m, 0, 0, 0, 0][None], near_rad).joints_rad[0]
        self._start_opening_m = STROKE_M

        cartesian_speeds = [
            *[settings.speed_fraction * cell.limits.pinch_speed_m_s] * 3,
            settings.yaw_speed_rad_s,
        ]
        arm_speeds = cartesian_speeds if settings.control == "cartesian" else [settings.joint_speed_rad_s] * 7
        self.speeds = np.array([*arm_speeds, STROKE_M / STROKE_S])
        self.action_space = Box(-1, 1, self.speeds.shape)
        size = FEATURES_START + 2 * len(self.start_features)
        self.observation_space = Box(-_OBSERVATION_LIMIT, _OBSERVATION_LIMIT, (size,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        self.reward = GoalReward(self.task.sequence)
        if state := options.get("state"):
            self.controller.reset(state.joints_rad, state.opening_m, state.qpos)
            for features in state.features:
                self.reward.update(features)
        else:
            joints_rad, poses = (
                self._sample_start()
                if options.get("jitter", True)
                else (self._start_rad, self.task.goals.start.poses)
            )
            self.controller.reset(
                joints_rad, self._start_opening_m, make_qpos(joints_rad, self._start_opening_m, poses)
            )
        self._step_count, self._waypoints = 0, [(self.controller.joints_rad, self.controller.opening_m)]
        self._lifted_indices: set[int] = set()
        return self._get_observation(self.get_features()), self._get_info()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """The episode never terminates early: the last goal can be reached before its object is set down."""
        if np.shape(action) != self.speeds.shape or not np.isfinite(action).all():
            raise ValueError(f"action must be {len(self.speeds)} finite numbers, not {action!r}.")
        self._step_robot(self.speeds * np.clip(action, -1, 1))
        touching = self.sim.compute_contacts()[:ROBOT]
        self._lifted_indices.update(np.flatnonzero(touching[:, ROBOT] & (touching.sum(1) == 1)).tolist())
        self._step_count += 1
        reward = self.reward.update(features := self.get_features())
        is_truncated = self._step_count >= self.max_step_count
        return self._get_observation(features), float(reward), False, is_truncated, self._get_info()

    def render(self) -> Any:
        """Return both views side by side, if `render_mode` is `rgb_array`."""
        return np.hstack(list(self._get_renderer().render(self.sim.data.qpos))) if self.render_mode else None

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
            self._renderer = None

    @property
    def goal_fraction(self) -> float:
        """The fraction of the goals that this episode has reached."""
        return len(self.reward.matches) / len(self.task.sequence)

    def get_features(self) -> np.ndarray:
        """Return the current state's embedding (D,), under the task's `EmbeddingMetric`."""
        if self._distilled:
            return self._distilled.predict(self.sim.pinch_m, self.sim.poses[:, :3])
        renderer = self._get_renderer()
        return self.task.sequence.metric.transform(renderer.embed_pair(renderer.render(self.sim.data.qpos)))

    def finish_episode(self) -> Trajectory:
        """Open the gripper and raise it, which no goal shows. Return every set-point since `reset`."""
        for rise_m_s, opening_m_s, duration_s in (
            (0, 0, 0.2),
            (0, self.speeds[-1], 0.7),
            (0.1, self.speeds[-1], 0.6),
            (0, 0, 0.4),
        ):
            for _ in range(round(duration_s / PERIOD_S)):
                self._advance(
                    self.controller.solve_joint_velocities(np.array([0, 0, rise_m_s, 0])), opening_m_s
                )
        return Trajectory(*map(np.array, zip(*self._waypoints, strict=True)))

    def get_outcome(self) -> tuple[bool, bool]:
        """Return whether the task's objects were lifted, and whether they are now also stacked as in it."""
        is_lifted = self._lifted_indices >= self.task.goals.lifted
        is_released = not self.sim.compute_contacts()[ROBOT, :ROBOT].any()
        return is_lifted, is_lifted and is_released and self.sim.find_stacks() == self.task.goals.stacks

    def _step_robot(self, velocities: np.ndarray) -> None:
        """Hold the `velocities` of an action for `action_repeat` control periods."""
        count, velocities_rad_s = self.settings.action_repeat, velocities[:7]
        if self.settings.control == "cartesian":
            # The controller bounds one period's displacement, so it is given that of the whole step.
            velocities_rad_s = (
                self.controller.solve_joint_velocities(count * velocities, self.bounds_m) / count
            )
        for _ in range(count):
            self._advance(velocities_rad_s, velocities[-1])

    def _advance(self, velocities_rad_s: np.ndarray, opening_velocity_m_s: float) -> None:
        self.controller.step(velocities_rad_s, opening_velocity_m_s)
        self._waypoints.append((self.controller.joints_rad, self.controller.opening_m))

    def _sample_start(self) -> tuple[np.ndarray, np.ndarray]:
        settings, poses = self.settings, self.task.goals.start.poses.copy()
        shifts_m = settings.object_jitter_m * self.np_random.uniform(-1, 1, (len(poses), 2))
        # The first joint and the last keep the gripper vertical; so do opposite changes of two pitch joints.
        base, shoulder, elbow, wrist = settings.joint_jitter_rad * self.np_random.uniform(-1, 1, 4)
        poses[:, :2] += shifts_m
        return self._start_rad + np.array([base, shoulder, 0, elbow, 0, -shoulder - elbow, wrist]), poses

    def _get_renderer(self) -> SceneEmbedder:
        self._renderer = self._renderer or SceneEmbedder(
            self._cell, self.task.goals.objects, self.task.load_embedder()
        )
        return self._renderer

    def _get_observation(self, features: np.ndarray) -> np.ndarray:
        yaw_rad, sequence = self.controller.yaw_rad, self.task.sequence
        openings_m = compute_opening_m(self.sim.knuckle_rad), self.controller.opening_m
        velocity = self.controller.compute_pinch_velocity()
        parts = (
            self.sim.joints_rad,
            self.sim.pinch_m,
            (np.cos(yaw_rad), np.sin(yaw_rad), *openings_m, *velocity, self.goal_fraction),
            features - self.start_features,
            sequence.features[self.reward.active_index] - self.start_features,
        )
        return np.concatenate(parts, dtype=np.float32).clip(-_OBSERVATION_LIMIT, _OBSERVATION_LIMIT)

    def _get_info(self) -> dict[str, Any]:
        return {"goals_reached": len(self.reward.matches), "goal_count": len(self.task.sequence)}


_task_cache: dict[tuple[object, ...], tuple[InferredTask, Cell, DistilledEncoder | None]] = {}


def make_environment(
    demonstration: str | Path,
    encoder: str = "mir",
    cell: str | Path | None = None,
    objects: str | Path | None = None,
    distilled: bool = True,
    render_mode: str | None = None,
    **settings: Any,
) -> GoalTrackingEnv:
    """The entry point of `mir/GoalTracking-v0`. `settings` are fields of `EnvironmentSettings`.

    Consecutive calls with the same unchanged files, as from `gymnasium.make_vec`, share their preparation.
    """
    environment_settings = EnvironmentSettings(**settings)
    paths = [
        None if path is None else Path(path).resolve()
        for path in (demonstration, cell, objects, get_encoder_path(str(encoder)))
    ]
    key = (*paths, *(path.stat().st_mtime_ns for path in paths if path and path.exists()), distilled)
    if key not in _task_cache:
        task, loaded_cell = load_task(Path(demonstration), load_cell(paths[1], paths[2]), str(encoder))
        _task_cache.clear()
        _task_cache[key] = task, loaded_cell, distil_encoder(task, loaded_cell) if distilled else None
    return GoalTrackingEnv(*_task_cache[key], environment_settings, render_mode=render_mode)


make_environment.metadata = GoalTrackingEnv.metadata  # type: ignore[attr-defined]  # `gymnasium.make` reads it.
