"""Imitates a demonstration on a cell: from the bag to the trials' results. The executor node wraps it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mir_cell.arm import Arm, MotionStoppedError
from mir_cell.cell import Cell, Obstacle
from mir_cell.object_set import ObjectSet
from mir_cell.robots.sawyer import NEUTRAL_RAD
from mir_cell.scene import Goals, Scene, format_task_outcome
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.recording_store import find_newest_recording
from mir_demo_capture.recording_validation import extract_task
from mir_perception.detectors.blobs import DEFAULT_COLOURS, Colours
from mir_perception.encoder import Encoder
from mir_sim_bridge.plan import Plan, PlanningOptions
from mir_tracking_agent.example_demonstration import write_example
from mir_tracking_agent.execution import run_results
from mir_tracking_agent.execution.live_perception import ViewSource
from mir_tracking_agent.execution.live_scoring import LiveScorer
from mir_tracking_agent.execution.operator_interface import Operator, Phase
from mir_tracking_agent.execution.scene_monitor import SceneMonitor, SceneObservation
from mir_tracking_agent.execution.trial import Trial
from mir_tracking_agent.pipeline import create_imitation, review_plan, track_demonstration
from mir_tracking_agent.pipeline_types import Imitation, Options
from mir_tracking_agent.reporting import result_files
from mir_tracking_agent.scene_check import SceneError, draw_overlay, fit_goals
from mir_tracking_agent.unlisted_obstacles import add_unlisted_obstacles
from mir_utils.atomic_io import lock_directory, require_new, write_text_atomic
from mir_utils.errors import InputError, JobError, MirError

type Result = dict[str, Any]
"""The contents of result.json."""


class CellConnection(Protocol):
    """What a run needs of a cell. Methods that wait raise `MotionStoppedError` on a stop request."""

    @property
    def arm(self) -> Arm: ...

    def reset_objects(self, scene: Scene) -> None:
        """Put the simulated cell's objects as in `scene`."""

    def connect(self, objects: ObjectSet, needs_arm: bool) -> ViewSource:
        """Wait for the sensors, and return new views of `objects`. Raises `InputError` if one is absent."""

    def plan(
        self, goals: Goals, search: PlanningOptions, near_rad: np.ndarray, obstacles: Sequence[Obstacle]
    ) -> tuple[Plan, str]:
        """Return a verified plan and the name of the tracker that made it. Raises `JobError` for none."""

    def record(self, path: Path, metadata: Mapping[str, str], objects: ObjectSet) -> AbstractContextManager:
        """Record the cell's topics during a `with` block."""

    def publish_outcome(self, outcome: Mapping[str, Any]) -> None:
        """Publish how the trial ended, and store that in the open bag."""

    def publish_detected(self, detected: Mapping[str, Any]) -> None: ...


@dataclass(frozen=True)
class RunSettings:
    """How to run.

    Attributes:
        execute: whether the arm may move. Otherwise the run ends with a plan from the live scene.
        is_supervised: whether the operator is offered to release and park after a trial.
    """

    options: Options = field(default_factory=Options)
    is_simulated: bool = False
    execute: bool = False
    is_supervised: bool = True
    trial_count: int = 1
    max_replans: int = 3
    colours: Colours = field(default_factory=lambda: DEFAULT_COLOURS)


class Runner:
    def __init__(
        self, cell: Cell, connection: CellConnection, operator: Operator, settings: RunSettings
    ) -> None:
        self._cell, self._connection, self._operator, self._settings = cell, connection, operator, settings
        self._encoder = Encoder(settings.options.encoder, threads=1)

    def imitate(self, bag: Path | None, output_directory: Path) -> list[Result]:
        """Run the trials, and return the result of each that began.

        Args:
            bag: by default the newest recording, or else a rendered example.

        Raises:
            InputError: if the bag, `output_directory` or the cell's set-up is refused.
        """
        with lock_directory(output_directory):
            _check_output_directory(output_directory)
            self._operator.report_progress(Phase.PERCEIVING)
            demonstration = open_demonstration(self._select_bag(bag, output_directory), self._cell)
            settings = self._settings
            tracked = track_demonstration(demonstration, self._encoder)
            imitation = create_imitation(tracked, self._cell, settings.options)
            try:
                goals = extract_task(tracked.observation, demonstration.cell.basket)
            except JobError as error:
                return [self._create_run(output_directory, imitation).write_result(_describe_error(error))]
            imitation = replace(imitation, goals=goals)
            if not settings.execute:
                return [self._create_run(output_directory, imitation).preview_plan(goals)]
            metadata = run_results.create_bag_metadata(demonstration, goals)
            if settings.trial_count == 1:
                return [self._create_run(output_directory, imitation).execute(goals, metadata)]
            results: list[Result] = []
            for number in range(1, settings.trial_count + 1):
                if results and not self._operator.confirm(f"Is trial {number} set up?"):
                    break
                run = self._create_run(output_directory / run_results.get_trial_name(number), imitation)
                results.append(run.execute(goals, metadata))
                self._operator.report_status(run_results.write_trial_summary(output_directory, results))
            return results

    def _create_run(self, directory: Path, imitation: Imitation) -> _Run:
        return _Run(
            self._cell,
            self._connection,
            self._operator,
            self._settings,
            directory,
            imitation.copy_for_retry(),
        )

    def _select_bag(self, bag: Path | None, output_directory: Path) -> Path:
        if path := bag or find_newest_recording():
            self._operator.report_status(f"Imitating {path}")
            return path.expanduser().absolute()
        if self._settings.execute and not self._settings.is_simulated:
            raise InputError("There is no recording in demos/. Record one, or name a bag with demo:=")
        self._operator.report_status("There is no recording in demos/, so this imitates a rendered example.")
        write_example(
            path := output_directory / "example", self._cell, seed=self._settings.options.search.seed
        )
        return path


@dataclass(eq=False)
class _Run:
    """One result directory. `imitation` is replaced as the run adds its first plan and its failure."""

    cell: Cell
    connection: CellConnection
    operator: Operator
    settings: RunSettings
    directory: Path
    imitation: Imitation

    def preview_plan(self, goals: Goals) -> Result:
        """Plan from the live scene. The arm need not be connected."""
        latest, outcome = None, {}
        try:
            source = self.connection.connect(goals.objects, needs_arm=False)
            latest = SceneMonitor(source, self.imitation.encoder, self.cell, goals.objects).observe_scene(
                None
            )
            goals = fit_goals(goals, latest.observation, self.cell.basket)
            self.operator.report_progress(Phase.PLANNING)
            self._plan_motion(goals, NEUTRAL_RAD, latest)
        except JobError as error:
            outcome = _describe_error(error)
            self._attach_overlay(error, latest)
        self.operator.report_status("Nothing moves without execute:=true.")
        return self.write_result(outcome)

    def execute(self, goals: Goals, metadata: Mapping[str, str]) -> Result:
        """Run and record one trial, write its result, and then offer to release and park."""
        connection, encoder = self.connection, self.imitation.encoder
        try:
            if self.settings.is_simulated:
                connection.reset_objects(goals.start)
            source = connection.connect(goals.objects, needs_arm=True)
        except JobError as error:
            return self.write_result(_describe_error(error))
        scorer = LiveScorer(goals.objects, self.cell.basket, encoder, self.settings.colours)
        monitor = SceneMonitor(source, encoder, self.cell, goals.objects, scorer.add_view)
        trial = Trial(self.cell, connection.arm, monitor, self.operator, lambda: self._update_score(scorer))
        outcome: dict[str, Any] = {}
        try:
            with connection.record(self.directory / run_results.BAG, metadata, goals.objects):
                outcome = self._run_trial(trial, goals, scorer)
            self.operator.report_progress(Phase.SCORING)
            try:
                self._update_score(scorer)
            except InputError as error:
                self.operator.report_status(f"The run cannot be scored. {error}")
            return self.write_result(
                outcome | {"detected": scorer.score.to_named_dict() if scorer.score else None}
            )
        finally:
            if self.settings.is_supervised and outcome.get("stop") not in ("declined", "interrupted"):
                self._offer_release(trial)

    def write_result(self, outcome: Mapping[str, Any]) -> Result:
        imitation = replace(self.imitation, reason=outcome.get("reason"))
        result = result_files.write_outputs(self.directory, imitation, self._add_defaults(outcome))
        report = self.directory / result_files.REPORT
        self.operator.report_status(f"{result['reason'] or 'Done.'} Report: {report}")
        return result

    def _run_trial(self, trial: Trial, goals: Goals, scorer: LiveScorer) -> dict[str, Any]:
        """Run `trial`, and store its outcome before anything else, whatever ends it."""

        def plan_motion(remaining: Goals, near_rad: np.ndarray) -> Plan:
            assert trial.latest
            return self._plan_motion(remaining, near_rad, trial.latest)

        outcome: dict[str, Any] = {}
        try:
            trial.run(goals, plan_motion, self.settings.max_replans)
            outcome = {"stop": None, "reason": _evaluate_trial(trial, scorer, goals)}
        except MirError as error:
            outcome = _describe_error(error)
            self._attach_overlay(error, trial.latest)
        except BaseException as error:
            outcome = {"stop": "error", "reason": f"The executor failed: {error!r}"}
            raise
        finally:
            outcome |= {"replans": trial.replans, "executed": trial.started}
            outcome["criteria"] = run_results.CRITERIA_VERSION
            self.connection.publish_outcome(outcome)
            if outcome["reason"]:  # Scoring and the report take seconds, in which the process may be killed.
                self.operator.report_status(outcome["reason"])
                summary = {"format": result_files.FORMAT, "success": False} | self._add_defaults(outcome)
                write_text_atomic(self.directory / result_files.RESULT, json.dumps(summary, indent=2) + "\n")
        return outcome

    def _plan_motion(self, goals: Goals, near_rad: np.ndarray, latest: SceneObservation) -> Plan:
        """Plan around the unlisted objects of `latest`, and write the report for the operator to see."""
        imitation, observation = self.imitation, latest.observation
        cell = add_unlisted_obstacles(self.cell, observation.unlisted)
        with imitation.stopwatch("plan"):
            obstacles = cell.obstacles[len(self.cell.obstacles) :]
            plan, tracker = self.connection.plan(goals, imitation.options.search, near_rad, obstacles)
        if imitation.plan and not self.settings.is_supervised:
            return plan
        options = replace(imitation.options, tracker=tracker)
        planned = replace(
            imitation, cell=cell, options=options, goals=goals, scene_warnings=observation.warnings
        )
        planned = review_plan(planned, goals, plan, latest.cameras)
        self.imitation = imitation if imitation.plan else planned
        if self.settings.is_supervised and self.settings.execute:
            self.operator.report_status(f"The plan: {result_files.write_preview(self.directory, planned)}")
        return plan

    def _update_score(self, scorer: LiveScorer) -> None:
        with self.imitation.stopwatch("score"):
            if latest := scorer.update_score():
                self.connection.publish_detected(latest.to_named_dict())

    def _offer_release(self, trial: Trial) -> None:
        try:
            if trial.started or self.connection.arm.get_state().holding:
                trial.release_and_park()
        except MirError as error:
            self.operator.report_status(str(error))

    def _attach_overlay(self, error: MirError, latest: SceneObservation | None) -> None:
        if isinstance(error, SceneError) and latest:
            self.imitation = replace(
                self.imitation, overlay=draw_overlay(error, latest.images, latest.cameras)
            )

    def _add_defaults(self, outcome: Mapping[str, Any]) -> dict[str, Any]:
        return {"simulated": self.settings.is_simulated, "executed": False, "stop": None, **outcome}


def _check_output_directory(directory: Path) -> None:
    """Raise `InputError` if a run would overwrite anything in `directory`."""
    result_files.check_output_directory(directory, overwrite=False, remedy="Choose another with out:=")
    for name in (run_results.BAG, run_results.TRIAL_SUMMARY_FILE, run_results.get_trial_name(1)):
        require_new(directory / name)


def _evaluate_trial(trial: Trial, scorer: LiveScorer, goals: Goals) -> str | None:
    """Return why a trial that ran to its end is not a success, or None if it is one."""
    score, task = scorer.update_score(), format_task_outcome(goals.lifted, goals.stacks, goals.objects.names)
    assert score and trial.goals and trial.latest
    if not run_results.is_task_fulfilled(score.to_named_dict(), task):
        return f"The detectors do not see the task done. {score.describe()}"
    if doubts := trial.latest.observation.list_quality_errors():
        return f"The end of the run cannot be verified. {' '.join(doubts)}"
    return run_results.check_end_poses(trial.goals, trial.latest.scene)


def _describe_error(error: MirError) -> dict[str, Any]:
    return {"stop": error.code if isinstance(error, MotionStoppedError) else None, "reason": str(error)}
