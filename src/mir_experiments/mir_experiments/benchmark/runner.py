"""Runs a suite with MIR and with the baseline, on the same demonstrations."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet
from mir_cell.trajectory import Trajectory
from mir_demo_capture.recording_validation import extract_task
from mir_experiments.benchmark import baseline, ground_truth
from mir_experiments.benchmark.cases import Case, render_case
from mir_experiments.benchmark.closed_loop import run_loop
from mir_experiments.benchmark.faults import CAUSE_PATTERNS
from mir_experiments.confidence_intervals import Rate
from mir_perception.detectors.blobs import track_blobs
from mir_perception.encoder import Encoder
from mir_perception.tracking.tracks import observe_objects
from mir_sim_bridge.synthetic.demonstration_renderer import SyntheticDemonstration
from mir_sim_bridge.tracker_plugins import load_tracker, select_tracker_name
from mir_tracking_agent.pipeline_types import Options
from mir_tracking_agent.unlisted_obstacles import plan_around_unlisted
from mir_utils.errors import MirError
from mir_utils.parallel import Workers

HEADER = (
    "setting",
    "method",
    "success",
    "wrong",
    "refused",
    "path mm",
    "position mm",
    "p95 mm",
    "seconds",
    "cause named",
)
_FRICTION_RANGE = (0.8, 1.2)


@dataclass
class BenchmarkResult:
    """One method on one demonstration. With no success and no `refusal`, it claimed a plan that failed.

    Attributes:
        names_cause: whether the refusal names the injected fault; None without both.
        is_path_guessed: whether the run warned that it did not see the path, which is then not compared.
    """

    setting: str
    method: str
    seed: int
    success: bool = False
    refusal: str | None = None
    names_cause: bool | None = None
    is_path_guessed: bool = False
    path_error_m: float | None = None
    orientation_error_rad: float | None = None
    seconds: float = 0.0
    position_errors_m: list[float] = field(default_factory=list, repr=False)


def run_cases(cases: Sequence[Case], cell: Cell, options: Options, workers: Workers) -> list[BenchmarkResult]:
    has_positions = get_cached_encoder(options.encoder).has_positions
    options = replace(options, tracker=select_tracker_name(options.tracker, has_positions))
    load_tracker(str(options.tracker))
    results = workers.map(partial(run_case, cell, options), cases, "demonstrations")
    return [outcome for outcomes in results for outcome in outcomes]


def run_case(cell: Cell, options: Options, case: Case) -> list[BenchmarkResult]:
    demonstration, objects, cell = render_case(case, cell)
    friction = np.random.default_rng(case.seed).uniform(*_FRICTION_RANGE)

    def evaluate_method(
        method: str, solve: Callable[[BenchmarkResult], Trajectory | None]
    ) -> BenchmarkResult:
        outcome, started_s = BenchmarkResult(case.name, method, case.seed), time.perf_counter()
        try:
            trajectory = solve(outcome)
        except MirError as error:
            trajectory, outcome.refusal = None, str(error)
            if pattern := CAUSE_PATTERNS.get(case.scenario.fault or ""):
                outcome.names_cause = bool(re.search(pattern, outcome.refusal))
        outcome.seconds = time.perf_counter() - started_s
        if trajectory:
            evaluation = ground_truth.evaluate_trajectory(
                trajectory,
                demonstration.poses,
                demonstration.objects,
                demonstration.cell,
                friction,
                not outcome.is_path_guessed,
            )
            outcome.success, outcome.path_error_m = evaluation.success, evaluation.path_error_m
            outcome.orientation_error_rad = evaluation.orientation_error_rad
        return outcome

    mir_outcome = evaluate_method("MIR", partial(_run_mir, case, demonstration, objects, cell, options))
    has_baseline = objects.names == DEFAULT_OBJECTS.names and not (case.scenario.loop or case.scenario.fault)
    return (
        [mir_outcome]
        if not has_baseline
        else [mir_outcome, evaluate_method("blobs", partial(_run_blobs, demonstration, cell))]
    )


def format_table_rows(outcomes: Sequence[BenchmarkResult]) -> list[list[object]]:
    """Return rows under `HEADER`: each setting, then all together. Errors and times are medians."""
    settings = list(dict.fromkeys(outcome.setting for outcome in outcomes))
    rows: list[list[object]] = []
    for setting in [*settings, *["all"] * (len(settings) > 1)]:
        for method in dict.fromkeys(outcome.method for outcome in outcomes):
            group = [
                outcome
                for outcome in outcomes
                if outcome.method == method and setting in (outcome.setting, "all")
            ]
            paths_m = [outcome.path_error_m for outcome in group if outcome.path_error_m is not None]
            errors_m = [error_m for outcome in group for error_m in outcome.position_errors_m]
            refused = sum(outcome.refusal is not None for outcome in group)
            wrong = len(group) - refused - sum(outcome.success for outcome in group)
            errors = [
                _format_quantile_mm(paths_m, 0.5),
                _format_quantile_mm(errors_m, 0.5),
                _format_quantile_mm(errors_m, 0.95),
            ]
            seconds = f"{np.median([outcome.seconds for outcome in group]):.2f}"
            causes = [outcome.names_cause for outcome in group if outcome.names_cause is not None]
            named = f"{sum(causes)}/{len(causes)}" if causes else None
            rows.append(
                [
                    setting,
                    method,
                    Rate.from_outcomes(outcome.success for outcome in group),
                    wrong,
                    refused,
                    *errors,
                    seconds,
                    named,
                ]
            )
    return rows


def _run_mir(
    case: Case,
    demonstration: SyntheticDemonstration,
    objects: ObjectSet,
    cell: Cell,
    options: Options,
    outcome: BenchmarkResult,
) -> Trajectory | None:
    encoder = get_cached_encoder(options.encoder)
    tracker = load_tracker(select_tracker_name(options.tracker, encoder.has_positions))
    observation = observe_objects(demonstration.pairs, demonstration.cameras, objects, cell.basket, encoder)
    outcome.position_errors_m = _measure_errors_m(observation.positions_m, demonstration)
    outcome.is_path_guessed = any(warning.code == "path_guessed" for warning in observation.warnings)
    goals = extract_task(observation.drop_unseen_objects(), cell.basket)
    if not case.scenario.loop:
        return plan_around_unlisted(tracker, goals, cell, observation.unlisted, options.search).trajectory
    outcome.success = run_loop(
        case.scenario.loop,
        goals,
        demonstration.poses[0],
        ground_truth.compute_true_stacks(demonstration.poses, objects, cell),
        cell,
        encoder,
        lambda remaining_goals, near_rad: tracker.plan(remaining_goals, cell, options.search, near_rad),
        case.seed,
    )
    return None


def _run_blobs(demonstration: SyntheticDemonstration, cell: Cell, outcome: BenchmarkResult) -> Trajectory:
    positions_m = baseline.fill_missing_positions_m(track_blobs(demonstration.pairs, demonstration.cameras))
    outcome.position_errors_m = _measure_errors_m(positions_m, demonstration)
    return baseline.make_scripted_trajectory(positions_m, cell)


def _measure_errors_m(positions_m: np.ndarray, demonstration: SyntheticDemonstration) -> list[float]:
    return (
        np.linalg.norm(positions_m - demonstration.poses[:, : positions_m.shape[1], :3], axis=2)
        .ravel()
        .tolist()
    )


def _format_quantile_mm(values_m: Sequence[float], fraction: float) -> str | None:
    return f"{1000 * np.quantile(values_m, fraction):.1f}" if values_m else None


@cache
def get_cached_encoder(name: str) -> Encoder:
    """Return a single-threaded encoder, loaded once per worker process."""
    return Encoder(name, threads=1)
