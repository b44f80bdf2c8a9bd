"""Imitating stacks with many encoders and trackers, and judging each by the paper's two stages."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_experiments.benchmark.ground_truth import evaluate_trajectory
from mir_experiments.benchmark.runner import get_cached_encoder
from mir_experiments.confidence_intervals import Rate
from mir_experiments.reproduction.config import ExperimentConfig, ExperimentContext, make_stacking_case
from mir_perception.encoder import Encoder
from mir_perception.tracking.move_segmentation import extract_goals
from mir_perception.tracking.tracks import observe_objects
from mir_sim_bridge.physics.perturbation import sample_perturbations
from mir_sim_bridge.plan import CurvePoint, Plan, PlanningError, PlanningOptions
from mir_sim_bridge.synthetic.demonstration_renderer import SyntheticDemonstration
from mir_sim_bridge.tracker_plugins import load_tracker
from mir_tracking_agent.trackers.embedding.goals import EmbeddingGoals, infer_task
from mir_tracking_agent.trackers.embedding.tracker import EmbeddingTracker
from mir_utils.errors import JobError

_PLANNING_BUDGET_S = 5.0  # A misread goal can ask for the impossible, and no longer search mends that.
_START_PAIR_COUNT, _GOAL_STRIDE = 3, 5


@dataclass(frozen=True)
class Method:
    encoder: str
    tracker: str = "embedding"

    def __str__(self) -> str:
        return f"{Path(self.encoder).stem}, {self.tracker}"


@dataclass
class TrialRecord:
    """One method on one demonstration.

    Attributes:
        claimed: whether it gave a verified plan. If not, its best effort is judged, as the paper does.
        lifted, stacked: for each attempt, from the true scene, perturbed.
    """

    method: Method
    manipulator: str
    seed: int
    lifted: list[bool]
    stacked: list[bool]
    claimed: bool = False
    seconds: float = 0.0
    curve: tuple[CurvePoint, ...] = field(default=())


def imitate_all(
    context: ExperimentContext, methods: Sequence[Method], manipulators: Sequence[str], seeds: Sequence[int]
) -> list[TrialRecord]:
    demonstrations = list(product(manipulators, seeds))
    results = context.workers.map(
        partial(_imitate_demonstration, context.config, methods), demonstrations, "demonstrations"
    )
    return [record for records in results for record in records]


def compute_stage_rate(records: Sequence[TrialRecord], stage: str) -> Rate:
    return Rate.from_clusters([getattr(record, stage) for record in records])


def _imitate_demonstration(
    experiment_config: ExperimentConfig, methods: Sequence[Method], case_key: tuple[str, int]
) -> list[TrialRecord]:
    demonstration, records = make_stacking_case(*case_key), []
    perturbations = sample_perturbations(
        experiment_config.attempts, len(DEFAULT_OBJECTS), np.random.default_rng(case_key[1])
    )
    for method in methods:
        record = TrialRecord(method, *case_key, [False] * len(perturbations), [False] * len(perturbations))
        started_s = time.perf_counter()
        best = _plan_best_trajectory(method, demonstration, experiment_config)
        record.seconds, record.claimed = round(time.perf_counter() - started_s, 2), isinstance(best, Plan)
        records.append(record)
        if best is None:
            continue
        record.curve = best.curve
        for attempt_index, perturbation in enumerate(perturbations):
            poses = np.concatenate(
                [perturbation.apply_to(demonstration.poses[0])[None], demonstration.poses[1:]]
            )
            evaluation = evaluate_trajectory(
                best.trajectory, poses, DEFAULT_OBJECTS, Cell(), perturbation.friction
            )
            record.lifted[attempt_index], record.stacked[attempt_index] = (
                evaluation.lifted,
                evaluation.stacked,
            )
    return records


def _plan_best_trajectory(
    method: Method, demonstration: SyntheticDemonstration, experiment_config: ExperimentConfig
) -> Plan | PlanningError | None:
    cell, encoder, tracker = Cell(), get_cached_encoder(method.encoder), load_tracker(method.tracker)
    is_planner = method.tracker in ("sampling", "embedding")
    search = PlanningOptions(
        experiment_config.seed, budget_s=_PLANNING_BUDGET_S if is_planner else experiment_config.budget_s
    )
    try:
        if isinstance(tracker, EmbeddingTracker):
            task = infer_task(_embed_goals(demonstration, encoder), cell)
            task.require_moves()
            return tracker.plan_task(task, cell, search)
        observation = observe_objects(
            demonstration.pairs, demonstration.cameras, DEFAULT_OBJECTS, cell.basket, encoder
        )
        return tracker.plan(extract_goals(observation, cell.basket), cell, search)
    except PlanningError as failure:
        return failure
    except JobError:
        return None


def _embed_goals(demonstration: SyntheticDemonstration, encoder: Encoder) -> EmbeddingGoals:
    """The detector sees the first frames alone, so it can neither steer nor reject a plan."""
    pairs, cameras = demonstration.pairs, demonstration.cameras
    start = observe_objects(
        pairs[:_START_PAIR_COUNT], cameras, DEFAULT_OBJECTS, Cell().basket, encoder
    ).get_scene(0)
    goal_pairs = [pairs[0], *pairs[:0:-_GOAL_STRIDE][::-1]]
    embeddings = encoder.get_embedder(DEFAULT_OBJECTS).embed(
        np.stack([pair.images for pair in goal_pairs]), cameras
    )
    return EmbeddingGoals(start, np.array([pair.time_s for pair in goal_pairs]), embeddings, encoder.name)
