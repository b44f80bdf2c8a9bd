"""Exploring, learning skills from that, and only then following the demonstration's goals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from mir_cell.cell import Cell
from mir_cell.robots.sawyer import NEUTRAL_RAD
from mir_sim_bridge.plan import Plan, PlanningOptions, Progress, ignore_progress
from mir_tracking_agent.trackers.embedding.goals import InferredTask
from mir_tracking_agent.trackers.gsp.exploration import ExplorationEpisode, explore
from mir_tracking_agent.trackers.gsp.networks import SkillNetwork
from mir_tracking_agent.trackers.rl.distillation import distil_encoder
from mir_tracking_agent.trackers.rl.goal_tracking_env import EnvironmentSettings, GoalTrackingEnv
from mir_tracking_agent.trackers.rl.training_monitor import ACTION_REPEAT, LearningTracker, TrainingMonitor


@dataclass(frozen=True)
class ScheduleSettings:
    """How the budget is spent, and how long a run lasts.

    Attributes:
        exploration_fraction: of the budget. The rest trains the networks.
        test_count: runs of the policy during training.
        learning_rate: at the start of training. It falls linearly to zero.
        move_duration_s: of a run, for each demonstrated move.
        final_step_count: further steps towards the last goal, once the recogniser accepts it.
    """

    exploration_fraction: float = 0.45
    test_count: int = 6
    learning_rate: float = 3e-3
    move_duration_s: float = 12.0
    final_step_count: int = 2


_SCHEDULE = ScheduleSettings()
ENVIRONMENT_SETTINGS = EnvironmentSettings(
    action_repeat=ACTION_REPEAT, move_duration_s=_SCHEDULE.move_duration_s
)


class GspPolicy:
    """Follows the goals in turn. The recogniser decides when one is reached, and the last ends the motion."""

    def __init__(self, network: SkillNetwork, env: GoalTrackingEnv) -> None:
        self._network = network
        self._goals = network.project(env.task.sequence.features - env.start_features)

    def start_episode(self) -> Callable[[np.ndarray], np.ndarray]:
        """See `Policy`."""
        goal_index, action, memory = 0, torch.zeros(5), None
        last_index = len(self._goals) - 1

        @torch.no_grad()
        def get_action(observation: np.ndarray) -> np.ndarray:
            nonlocal goal_index, action, memory
            state = self._network.get_states(observation)
            is_reached = (
                self._network.predict_goal_logits(state.expand(len(self._goals), -1), self._goals) > 0
            )
            # A goal that the recogniser misses is skipped once it accepts a later one.
            later = is_reached[min(goal_index, last_index) :].nonzero()
            goal_index += int(later.max()) + 1 if len(later) else 0
            if goal_index > last_index + _SCHEDULE.final_step_count:
                return np.zeros(5)
            inputs = state, self._goals[min(goal_index, last_index)], action
            actions, memory = self._network(*(tensor[None, None] for tensor in inputs), memory)
            action = actions[0, 0].clamp(-1, 1)
            return action.numpy()

        return get_action


class GspTracker(LearningTracker):
    """A recurrent policy, trained with the forward-consistency loss."""

    is_full = True

    def plan_task(
        self,
        task: InferredTask,
        cell: Cell,
        search: PlanningOptions,
        near_rad: np.ndarray = NEUTRAL_RAD,
        progress: Progress = ignore_progress,
    ) -> Plan:
        monitor, rng = TrainingMonitor(cell, search, progress), np.random.default_rng(search.seed)
        torch.set_num_threads(1)
        torch.manual_seed(search.seed)
        env = GoalTrackingEnv(task, cell, distil_encoder(task, cell), ENVIRONMENT_SETTINGS, near_rad)
        episodes: list[ExplorationEpisode] = []
        while not episodes or monitor.budget_fraction < _SCHEDULE.exploration_fraction:
            progress(f"Exploring: {len(episodes)} episodes")
            episodes.append(explore(env, rng))
        network, update_count = SkillNetwork(episodes, self.is_full), 0
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        for stop_fraction in np.linspace(_SCHEDULE.exploration_fraction, 1, _SCHEDULE.test_count + 1)[1:]:
            while (fraction := monitor.budget_fraction) < stop_fraction:
                optimiser.param_groups[0]["lr"] = (
                    _SCHEDULE.learning_rate * (1 - fraction) / (1 - _SCHEDULE.exploration_fraction)
                )
                optimiser.zero_grad()
                network.compute_loss(rng).backward()
                optimiser.step()
                update_count += 1
            monitor.record_test(update_count, GspPolicy(network, env), env)
            if monitor.is_solved or monitor.budget_fraction >= 1:
                break
        return monitor.create_plan(task.goals)


class InverseModelTracker(GspTracker):
    """That paper's baseline: no memory, and no loss but that on the action."""

    is_full = False
