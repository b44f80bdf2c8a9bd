"""From a recorded demonstration to a verified trajectory: `track_demonstration`, then `plan_imitation`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from mir_cell.camera import Cameras
from mir_cell.cell import Cell
from mir_cell.scene import Goals
from mir_demo_capture.demonstration import Demonstration, open_demonstration
from mir_demo_capture.recording_validation import extract_task, observe_demonstration
from mir_perception.encoder import Encoder
from mir_perception.imaging.stereo import StereoPair
from mir_perception.tracking.tracks import observe_objects
from mir_sim_bridge.plan import Plan, PlanningError, Progress, ignore_progress
from mir_sim_bridge.tracker_plugins import load_tracker, select_tracker_name
from mir_tracking_agent import scene_check
from mir_tracking_agent.pipeline_types import Imitation, Options, Stopwatch, TrackedDemonstration
from mir_tracking_agent.reporting.goal_metrics import score_run
from mir_tracking_agent.reporting.result_files import check_output_directory, write_outputs
from mir_tracking_agent.unlisted_obstacles import add_unlisted_obstacles, plan_around_unlisted
from mir_utils.atomic_io import lock_directory
from mir_utils.diagnostics import RunWarning
from mir_utils.errors import JobError
from mir_utils.html_report import get_frame_stride

_SCENE_PAIR_COUNT = 5


def imitate(
    bag: Path,
    output_directory: Path,
    cell: Cell,
    options: Options | None = None,
    progress: Progress = ignore_progress,
) -> dict[str, Any]:
    """Write result.json, report.html and, on success, the trajectory. Return the contents of result.json.

    Raises:
        InputError: the input was refused or another run uses `output_directory`, which is unchanged.
    """
    return imitate_to_directory(bag, output_directory, cell, options or Options(), progress)[1]


def imitate_to_directory(
    bag: Path, output_directory: Path, cell: Cell, options: Options, progress: Progress
) -> tuple[Imitation, dict[str, Any]]:
    """As `imitate`, and also return the imitation."""
    with lock_directory(output_directory):
        check_output_directory(output_directory, options.overwrite)
        start = open_demonstration(options.scene, cell) if options.scene else None
        imitation = attempt_imitation(open_demonstration(bag, cell), options, progress, start)
        progress("Writing the report")
        return imitation, write_outputs(output_directory, imitation)


def attempt_imitation(
    demonstration: Demonstration,
    options: Options,
    progress: Progress = ignore_progress,
    start: Demonstration | None = None,
) -> Imitation:
    """Run all of `imitate` but the files."""
    if options.tracker:
        load_tracker(options.tracker)  # A wrong name is refused before the slow stages.
    progress("Tracking the objects")
    imitation = plan_imitation(track_demonstration(demonstration, options.encoder), options, progress, start)
    if not (imitation.goals and imitation.plan):
        return imitation
    progress("Rendering the plan")
    try:
        return review_plan(imitation, imitation.goals, imitation.plan, (start or demonstration).cameras)
    except JobError as error:
        return replace(imitation, plan=None, reason=str(error))


def track_demonstration(demonstration: Demonstration, encoder: str | Encoder = "mir") -> TrackedDemonstration:
    """Track the objects through the demonstration, with a loaded encoder or the name or file of one."""
    stopwatch, stride, frames = Stopwatch(), get_frame_stride(len(demonstration)), []

    def retain_frames() -> Iterator[StereoPair]:
        for index, pair in enumerate(demonstration.pairs()):
            if index % stride == 0:
                frames.append(pair)
            yield pair

    with stopwatch("observe"):
        encoder = Encoder(encoder) if isinstance(encoder, str) else encoder
        observation = observe_demonstration(demonstration, encoder, retain_frames())
    return TrackedDemonstration(
        demonstration.path,
        demonstration.cell,
        demonstration.cameras,
        encoder,
        demonstration.simulated,
        tuple(frames),
        observation,
        (*_list_bag_warnings(demonstration), *observation.warnings),
        stopwatch.seconds,
    )


def plan_imitation(
    tracked: TrackedDemonstration,
    options: Options | None = None,
    progress: Progress = ignore_progress,
    start: Demonstration | None = None,
) -> Imitation:
    """Plan and verify a trajectory, from the first frames of `start` if given. A failure is in `reason`.

    The result files also need `review_plan`, which takes about as long.

    Raises:
        InputError: the tracker is unknown, or the objects file does not fit the images.
    """
    imitation = create_imitation(tracked, (start or tracked).cell, options or Options())
    assert imitation.options.tracker
    tracker = load_tracker(imitation.options.tracker)
    try:
        with imitation.stopwatch("goals"):
            goals = extract_task(tracked.observation, tracked.cell.basket)
        imitation = replace(imitation, goals=goals)
        observation = tracked.observation
        if start:
            pairs = list(islice(start.pairs(), _SCENE_PAIR_COUNT))
            observation = observe_objects(
                pairs, start.cameras, goals.objects, start.cell.basket, tracked.encoder
            )
            goals = scene_check.fit_goals(goals, observation, start.cell.basket)
            imitation = replace(imitation, goals=goals, scene_warnings=observation.warnings)
        cell, unlisted = imitation.cell, observation.unlisted
        imitation = replace(imitation, cell=add_unlisted_obstacles(cell, unlisted))
        with imitation.stopwatch("plan"):
            plan = plan_around_unlisted(tracker, goals, cell, unlisted, imitation.options.search, progress)
        return replace(imitation, plan=plan, curve=plan.curve)
    except JobError as error:
        if start and isinstance(error, scene_check.SceneError):
            imitation = replace(
                imitation, overlay=scene_check.draw_overlay(error, pairs[-1].images, start.cameras)
            )
        return replace(
            imitation, reason=str(error), curve=error.curve if isinstance(error, PlanningError) else ()
        )


def create_imitation(tracked: TrackedDemonstration, cell: Cell, options: Options) -> Imitation:
    """Return an imitation in `cell` with no goals yet. Its options name the encoder and tracker in use."""
    tracker_name = select_tracker_name(options.tracker, tracked.encoder.has_positions)
    options = replace(options, encoder=tracked.encoder.name, tracker=tracker_name)
    return Imitation(tracked, cell, options, Stopwatch(tracked.seconds))


def review_plan(imitation: Imitation, goals: Goals, plan: Plan, cameras: Cameras) -> Imitation:
    """Return `imitation` with the plan, its rendering through `cameras` and its goal reward."""
    with imitation.stopwatch("reward"):
        embedder = imitation.encoder.get_embedder(goals.objects)
        rendering, progress = score_run(goals, imitation.cell, cameras, embedder, plan.trajectory, plan.poses)
    return replace(imitation, plan=plan, rendering=rendering, progress=progress, curve=plan.curve)


def _list_bag_warnings(demonstration: Demonstration) -> list[RunWarning]:
    warnings = [
        RunWarning("bag_damaged", f"In the bag, {loss}.")
        for loss in demonstration.bag_index.list_data_losses()
    ]
    if demonstration.skipped_s > 0:
        message = f"The first {demonstration.skipped_s:.2f} s are unusable. Times count from their end."
        warnings.append(RunWarning("frames_skipped", message))
    return warnings
