"""A resumable MPO run on disk: its checkpoint, its policy and the policy's closed-loop evaluation."""

from __future__ import annotations

import hashlib
import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mir_cell.cell import Cell
from mir_sim_bridge.plan import CurvePoint, PlanningOptions, Progress, ignore_progress
from mir_tracking_agent.trackers.embedding.goals import InferredTask
from mir_tracking_agent.trackers.mpo.tracker import MpoTracker
from mir_tracking_agent.trackers.mpo.training import MpoPolicy
from mir_tracking_agent.trackers.rl.goal_tracking_env import EnvironmentSettings, GoalTrackingEnv
from mir_tracking_agent.trackers.rl.training_monitor import ACTION_REPEAT, TrainingMonitor, evaluate_policy
from mir_utils.atomic_io import atomic_output, lock_directory, prepare_output_directory, write_text_atomic

FORMAT = 1
CHECKPOINT, POLICY, EVALUATION = "checkpoint.pt", "policy.pt", "evaluation.json"


def learn_policy(
    task: InferredTask,
    cell: Cell,
    search: PlanningOptions,
    output_directory: Path,
    reset_count: int = 100,
    progress: Progress = ignore_progress,
) -> dict[str, Any]:
    """Train, or resume, until `search.budget_s` is spent in all; evaluate on renderings; return the result.

    Raises:
        InputError: `output_directory` holds other files, or a run on another task or seed.
    """
    task.require_goals()
    goals = task.goals
    digest = hashlib.sha256(goals.embeddings.tobytes() + goals.start.poses.tobytes()).hexdigest()
    with lock_directory(output_directory):
        prepare_output_directory(
            output_directory,
            "settings.json",
            {"format": FORMAT, "encoder": goals.encoder, "goals_sha256": digest, "seed": search.seed},
        )
        policy, monitor = MpoPolicy(task, search.seed), TrainingMonitor(cell, search, progress, verify=False)
        if (output_directory / CHECKPOINT).exists():
            checkpoint = torch.load(output_directory / CHECKPOINT, weights_only=True)
            policy.agent.load_state_dict(checkpoint["agent"])
            monitor.resume([CurvePoint(**point) for point in checkpoint["curve"]])

        def save_checkpoint() -> None:
            checkpoint = {
                "agent": policy.agent.state_dict(),
                "curve": [asdict(point) for point in monitor.curve],
            }
            for name, state in ((CHECKPOINT, checkpoint), (POLICY, policy.agent.actor.state_dict())):
                with atomic_output(output_directory / name) as temporary_path:
                    torch.save(state, temporary_path)

        if not monitor.curve or monitor.budget_fraction < 1:
            MpoTracker().train(
                policy, task, cell, search, monitor, progress=progress, save_checkpoint=save_checkpoint
            )
        with closing(
            GoalTrackingEnv(task, cell, settings=EnvironmentSettings(action_repeat=ACTION_REPEAT))
        ) as env:
            evaluation = evaluate_policy(load_policy(output_directory, task), env, reset_count, progress)
        result = {
            "format": FORMAT,
            "steps": policy.agent.step_count,
            "resets": reset_count,
            "lift_rate": float(np.mean(evaluation.lifted)),
            "stack_rate": float(np.mean(evaluation.stacked)),
            "goal_rate": float(np.mean(evaluation.goal_fractions)),
            **asdict(evaluation),
            "learning_curve": [asdict(point) for point in monitor.curve],
        }
        write_text_atomic(output_directory / EVALUATION, json.dumps(result, indent=2))
    return result


def load_policy(directory: Path, task: InferredTask) -> MpoPolicy:
    """Load the policy that `learn_policy` saved for `task`."""
    policy = MpoPolicy(task, seed=0)
    policy.agent.actor.load_state_dict(torch.load(directory / POLICY, weights_only=True))
    return policy
