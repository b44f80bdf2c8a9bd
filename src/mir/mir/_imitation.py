"""Tracking and planning, over the pipeline that the `mir` command and the nodes run."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mir._recordings import StrPath, to_optional_path
from mir_cell.camera import Cameras
from mir_cell.cell import load_cell
from mir_cell.trajectory import Trajectory
from mir_demo_capture.demonstration import Demonstration
from mir_perception.encoder import Encoder
from mir_sim_bridge.plan import PlanningOptions, ignore_progress
from mir_tracking_agent import pipeline
from mir_tracking_agent.pipeline_types import Imitation, Options, TrackedDemonstration
from mir_tracking_agent.reporting import result_files
from mir_utils.atomic_io import lock_directory
from mir_utils.diagnostics import RunWarning
from mir_utils.errors import JobError


class ObjectTracks:
    """The poses of the K objects that were seen, in each of N stereo pairs.

    Attributes:
        names: (K,) in the order of the arrays. A listed object that was never seen is only in `warnings`.
        time_s: (N,) since the first pair.
        positions_m: (N, K, 3) centres in the robot's `base` frame.
        orientations: (N, K, 4) quaternions in `base`, w first.
        is_visible: (N, K) whether either camera saw part of the object.
        embeddings: (N, D) the encoder's vector for each pair.
        warnings: what was inferred or omitted.
        doubts: why the tracks are unreliable. `plan_imitation` refuses tracks that have any.
    """

    def __init__(self, tracked: TrackedDemonstration) -> None:
        self._tracked, observation = tracked, tracked.observation
        self.names: tuple[str, ...] = observation.objects.names
        self.time_s: np.ndarray = observation.time_s
        self.positions_m: np.ndarray = observation.positions_m
        self.orientations: np.ndarray = observation.poses[..., 3:]
        self.is_visible: np.ndarray = observation.is_visible
        self.embeddings: np.ndarray = observation.embedding
        self.warnings: tuple[RunWarning, ...] = tracked.warnings
        self.doubts: tuple[str, ...] = tuple(observation.list_quality_errors())


class ImitationPlan:
    """A trajectory that reproduced the demonstration in simulation.

    Attributes:
        trajectory: set-points for the Sawyer, every 0.05 s.
        names: (K,) the objects, in the order of `object_poses`.
        object_poses: (N, K, 7) the simulated position and w-first quaternion after each set-point.
        warnings: what was inferred or omitted.
    """

    def __init__(self, imitation: Imitation, cameras: Cameras) -> None:
        assert imitation.plan and imitation.goals
        self._review = partial(pipeline.review_plan, imitation, imitation.goals, imitation.plan, cameras)
        self.trajectory: Trajectory = imitation.plan.trajectory
        self.names: tuple[str, ...] = imitation.goals.objects.names
        self.object_poses: np.ndarray = imitation.plan.poses
        self.warnings: tuple[RunWarning, ...] = tuple(imitation.warnings)

    @cached_property
    def _imitation(self) -> Imitation:
        """Only the result files need the plan's rendering and goal reward."""
        return self._review()

    @property
    def result(self) -> dict[str, Any]:
        """The contents of result.json."""
        return result_files.build_result(self._imitation)

    def save(self, output_directory: StrPath, *, overwrite: bool = False) -> None:
        """Write the files of `mir imitate`.

        Raises:
            InputError: the directory is in use, or holds a result and `overwrite` is false.
        """
        directory = Path(output_directory)
        with lock_directory(directory):
            result_files.check_output_directory(
                directory, overwrite, "Choose another, or pass overwrite=True."
            )
            result_files.write_outputs(directory, self._imitation)


def track_objects(demonstration: Demonstration, *, encoder: StrPath = "mir") -> ObjectTracks:
    """Track the objects through a demonstration.

    Args:
        encoder: a shipped encoder's name, or an ONNX file.

    Raises:
        InputError: the encoder is invalid, or the calibration does not fit the images.
    """
    path = Path(encoder)
    loaded = _load_encoder(
        str(encoder), (path.resolve(), path.stat().st_mtime_ns) if path.is_file() else None
    )
    return ObjectTracks(pipeline.track_demonstration(demonstration, loaded))


def plan_imitation(
    tracks: ObjectTracks,
    *,
    scene: Demonstration | None = None,
    tracker: str | None = None,
    seed: int = PlanningOptions.seed,
    attempts: int = PlanningOptions.attempts,
    budget_s: float = PlanningOptions.budget_s,
    progress: Callable[[str], None] = ignore_progress,
) -> ImitationPlan:
    """Plan a trajectory that imitates `tracks`, and verify it in simulation.

    Args:
        scene: a recording whose first frames show where the objects start. By default, as demonstrated.
        tracker: a tracker's name, as for `--tracker`. By default, the one that suits the encoder.
        seed: the same seed gives the same plan, unless the budget runs out.
        attempts: the number of simulated checks of the plan.
        budget_s: the time limit of the search.
        progress: receives a line on each step of the search. It may raise, to cancel.

    Raises:
        JobError: nothing moves, the tracks are unreliable, or no plan passes the checks.
        InputError: an argument is invalid, or the objects do not fit the images.
    """
    options = Options(
        tracker=tracker, search=PlanningOptions(seed, attempts, budget_s), scene=scene.path if scene else None
    )
    imitation = pipeline.plan_imitation(tracks._tracked, options, progress, scene)
    if imitation.reason:
        raise JobError(imitation.reason)
    return ImitationPlan(imitation, (scene or tracks._tracked).cameras)


def imitate(
    bag: StrPath,
    output_directory: StrPath,
    *,
    cell: StrPath | None = None,
    objects: StrPath | None = None,
    scene: StrPath | None = None,
    encoder: StrPath = "mir",
    tracker: str | None = None,
    seed: int = PlanningOptions.seed,
    attempts: int = PlanningOptions.attempts,
    budget_s: float = PlanningOptions.budget_s,
    overwrite: bool = False,
    progress: Callable[[str], None] = ignore_progress,
) -> dict[str, Any]:
    """Do what `mir imitate` does, and return the contents of result.json.

    A failure is not an exception here: `success` is false, and report.html shows why.

    Raises:
        InputError: the input was refused, and `output_directory` is unchanged.
    """
    options = Options(
        encoder=str(encoder),
        tracker=tracker,
        search=PlanningOptions(seed, attempts, budget_s),
        scene=to_optional_path(scene),
        overwrite=overwrite,
    )
    loaded_cell = load_cell(to_optional_path(cell), to_optional_path(objects))
    return pipeline.imitate(Path(bag), Path(output_directory), loaded_cell, options, progress)


@lru_cache(maxsize=2)
def _load_encoder(name: str, file_identity: tuple[Path, int] | None) -> Encoder:
    """`file_identity` is only a cache key, so that a file that has been replaced is loaded again."""
    return Encoder(name)
