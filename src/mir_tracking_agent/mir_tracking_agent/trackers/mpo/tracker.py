"""Trackers that train MPO on one demonstration's goals."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mir_cell.cell import Cell
from mir_cell.robots.sawyer import NEUTRAL_RAD
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_sim_bridge.plan import Plan, PlanningOptions, Progress, ignore_progress
from mir_tracking_agent.trackers.embedding.goals import InferredTask
from mir_tracking_agent.trackers.mpo.shaping import create_curriculum
from mir_tracking_agent.trackers.mpo.training import MpoPolicy, TrainingSettings, train_policy
from mir_tracking_agent.trackers.rl.distillation import distil_encoder
from mir_tracking_agent.trackers.rl.goal_tracking_env import EnvironmentSettings, GoalTrackingEnv
from mir_tracking_agent.trackers.rl.training_monitor import ACTION_REPEAT, LearningTracker, TrainingMonitor
from mir_tracking_agent.trackers.sampling.tracker import SamplingTracker

_SETTINGS = EnvironmentSettings(action_repeat=ACTION_REPEAT)
_RESIDUAL_SCALE = 0.08  # Of the speeds: a few millimetres are enough to spoil a plan.


class MpoTracker(LearningTracker):
    """Learns from random weights, with resets to states along the task."""

    def plan_task(
        self,
        task: InferredTask,
        cell: Cell,
        search: PlanningOptions,
        near_rad: np.ndarray = NEUTRAL_RAD,
        progress: Progress = ignore_progress,
    ) -> Plan:
        monitor = TrainingMonitor(cell, search, progress)
        self.train(MpoPolicy(task, search.seed), task, cell, search, monitor, near_rad, progress)
        return monitor.create_plan(task.goals)

    def train(
        self,
        policy: MpoPolicy,
        task: InferredTask,
        cell: Cell,
        search: PlanningOptions,
        monitor: TrainingMonitor,
        near_rad: np.ndarray = NEUTRAL_RAD,
        progress: Progress = ignore_progress,
        save_checkpoint: Callable[[], None] | None = None,
    ) -> None:
        plan = SamplingTracker().plan(task.goals, cell, PlanningOptions(search.seed), near_rad, progress)
        create_env = partial(GoalTrackingEnv, task, cell, distil_encoder(task, cell), _SETTINGS, near_rad)
        curriculum = create_curriculum(create_env(), plan)
        train_policy(policy, create_env, curriculum, monitor, search.seed, save_checkpoint, progress)


class WarmMpoTracker(LearningTracker):
    """The policy corrects the sampled plan, and so begins as good as that."""

    def plan_task(
        self,
        task: InferredTask,
        cell: Cell,
        search: PlanningOptions,
        near_rad: np.ndarray = NEUTRAL_RAD,
        progress: Progress = ignore_progress,
    ) -> Plan:
        monitor = TrainingMonitor(cell, search, progress)
        plan = SamplingTracker().plan(task.goals, cell, search, near_rad, progress)
        create_env = partial(_ResidualEnv, plan.trajectory, task, cell, distil_encoder(task, cell), _SETTINGS)
        env, policy = create_env(), MpoPolicy(task, search.seed)
        settings = TrainingSettings(episode_step_count=env.max_step_count, start_probability=1)
        train_policy(
            policy,
            create_env,
            create_curriculum(env, plan),
            monitor,
            search.seed,
            progress=progress,
            settings=settings,
        )
        return monitor.create_plan(task.goals)


class _ResidualEnv(GoalTrackingEnv):
    """Actions are small velocities that add to those of a reference trajectory."""

    def __init__(self, reference: Trajectory, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._start_rad, self._start_opening_m = reference.joints_rad[0], reference.opening_m[0]
        waypoints = np.column_stack([reference.joints_rad, reference.opening_m])
        self._velocities = np.diff(waypoints, axis=0, append=waypoints[-1:]) / PERIOD_S
        self.max_step_count = int(np.ceil(len(reference) / self.settings.action_repeat))

    def _step_robot(self, velocities: np.ndarray) -> None:
        residual = _RESIDUAL_SCALE * velocities
        residual_rad_s = self.controller.solve_joint_velocities(residual)
        for _ in range(self.settings.action_repeat):
            reference = self._velocities[min(len(self._waypoints), len(self._velocities)) - 1]
            self._advance(reference[:7] + residual_rad_s, reference[7] + residual[4])

    def _sample_start(self) -> tuple[np.ndarray, np.ndarray]:
        return self._start_rad, super()._sample_start()[1]
