"""What the trackers that learn share: the clock, the learning curve, the best run and the evaluation."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mir_cell.cell import Cell
from mir_cell.scene import Goals
from mir_cell.trajectory import Trajectory
from mir_sim_bridge.adoption import adopt
from mir_sim_bridge.plan import CurvePoint, Plan, PlanningError, PlanningOptions, Progress, ignore_progress
from mir_tracking_agent.trackers.embedding.goals import InferredTask, create_task
from mir_tracking_agent.trackers.embedding.tracker import EmbeddingTracker
from mir_tracking_agent.trackers.rl.goal_tracking_env import GoalTrackingEnv

ACTION_REPEAT = 4
"""The agents act every 0.2 s."""
_FIRST_EVALUATION_SEED = 10**9  # Beyond those of training.


class Policy(Protocol):
    def start_episode(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function from an observation of `GoalTrackingEnv` to an action, for one episode."""


class LearningTracker(EmbeddingTracker):
    """A tracker that learns. It takes the moves of an encoder with positions, which are in its embedding."""

    def create_task(self, goals: Goals, cell: Cell, progress: Progress) -> InferredTask:
        return create_task(goals, cell, progress)


@dataclass(frozen=True)
class PolicyEvaluation:
    """For each reset: the paper's two stages, and the fraction of the goals that was reached."""

    lifted: list[bool]
    stacked: list[bool]
    goal_fractions: list[float]


def run_episode(policy: Policy, env: GoalTrackingEnv, **reset_arguments: Any) -> Trajectory:
    """Run `policy` in closed loop until the episode is truncated, then release and retreat."""
    get_action, (observation, _), is_truncated = policy.start_episode(), env.reset(**reset_arguments), False
    while not is_truncated:
        observation, _, _, is_truncated, _ = env.step(get_action(observation))
    return env.finish_episode()


def evaluate_policy(
    policy: Policy, env: GoalTrackingEnv, reset_count: int, progress: Progress = ignore_progress
) -> PolicyEvaluation:
    evaluation = PolicyEvaluation([], [], [])
    for index in range(reset_count):
        progress(f"Evaluating the policy: reset {index + 1} of {reset_count}")
        run_episode(policy, env, seed=_FIRST_EVALUATION_SEED + index)
        is_lifted, is_stacked = env.get_outcome()
        evaluation.lifted.append(is_lifted)
        evaluation.stacked.append(is_stacked)
        evaluation.goal_fractions.append(env.goal_fraction)
    return evaluation


class TrainingMonitor:
    """Tests a policy from the unperturbed start, and keeps the learning curve and the runs.

    Attributes:
        is_solved: whether the last run reached every goal and was verified. Only if `verify` is true.
    """

    def __init__(
        self, cell: Cell, search: PlanningOptions, progress: Progress = ignore_progress, verify: bool = True
    ) -> None:
        self._cell, self._search, self._progress, self._verify = cell, search, progress, verify
        self._start_time_s = time.monotonic()
        self._runs: list[tuple[tuple[bool, bool, int], Trajectory]] = []
        self.curve: list[CurvePoint] = []
        self.is_solved = False

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._start_time_s

    @property
    def budget_fraction(self) -> float:
        return self.elapsed_s / self._search.budget_s

    def resume(self, curve: list[CurvePoint]) -> None:
        """Continue `curve`, and count the time that it took against the budget."""
        self.curve = curve
        self._start_time_s -= curve[-1].seconds

    def record_test(self, step_count: int, policy: Policy, env: GoalTrackingEnv) -> None:
        trajectory = run_episode(policy, env, options={"jitter": False})
        reached_count, goal_count = len(env.reward.matches), len(env.task.sequence)
        is_stacked, is_verified = env.get_outcome()[1], False
        if self._verify and is_stacked:
            with suppress(PlanningError):
                is_verified = bool(adopt(trajectory, env.task.goals, self._cell, self._search))
        self._runs.append(((is_verified, is_stacked, reached_count), trajectory))
        self.curve.append(CurvePoint(round(self.elapsed_s, 1), step_count, reached_count, goal_count))
        self.is_solved = is_verified and reached_count == goal_count
        self._progress(f"Learning: {reached_count} of {goal_count} goals after {step_count} steps")

    def create_plan(self, goals: Goals) -> Plan:
        """Return the verified run that reached most goals (latest on ties), or raise PlanningError."""
        _, trajectory = max(reversed(self._runs), key=lambda run: run[0])
        return adopt(trajectory, goals, self._cell, self._search, tuple(self.curve))
