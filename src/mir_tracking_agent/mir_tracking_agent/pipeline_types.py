"""The options of an imitation, and the results of its stages."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mir_cell.camera import Cameras
from mir_cell.cell import Cell
from mir_cell.scene import Goals
from mir_perception.encoder import Encoder
from mir_perception.imaging.stereo import StereoPair
from mir_perception.tracking.tracks import TrackedSequence
from mir_sim_bridge.plan import CurvePoint, Plan, PlanningOptions
from mir_tracking_agent.reporting.goal_metrics import GoalProgress, Rendering
from mir_utils.diagnostics import RunWarning


@dataclass(frozen=True)
class Options:
    """How to imitate.

    Attributes:
        encoder: a name or a file.
        tracker: a name. None selects the default for the encoder.
        scene: a bag whose first frames show where the objects start. By default, as demonstrated.
        overwrite: whether an earlier result in the output directory may be replaced.
    """

    encoder: str = "mir"
    tracker: str | None = None
    search: PlanningOptions = field(default_factory=PlanningOptions)
    scene: Path | None = None
    overwrite: bool = False


class Stopwatch:
    """Accumulates wall-clock seconds by stage name."""

    def __init__(self, seconds: dict[str, float] | None = None) -> None:
        self.seconds = dict(seconds or {})

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start_s = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] = round(self.seconds.get(stage, 0) + time.perf_counter() - start_s, 3)


@dataclass(frozen=True, eq=False)
class TrackedDemonstration:
    """The result of perception. Any number of imitations can be planned from it.

    Attributes:
        cell: the cell of the recording.
        simulated: whether the recording was rendered, if it says.
        frames: an evenly spaced subset of the pairs, for the report.
        observation: of the listed objects that were seen.
        warnings: what reading the bag and tracking inferred or omitted.
        seconds: wall-clock time by stage.
    """

    bag: Path
    cell: Cell
    cameras: Cameras
    encoder: Encoder
    simulated: bool | None
    frames: tuple[StereoPair, ...]
    observation: TrackedSequence
    warnings: tuple[RunWarning, ...]
    seconds: dict[str, float]


@dataclass(frozen=True, eq=False)
class Imitation:
    """The result of planning. Fields after the stage that failed are empty, and `reason` says why.

    Attributes:
        cell: the cell that the plan is for, with unlisted objects as obstacles.
        overlay: an RGB image of what to change in the scene.
        scene_warnings: what was inferred about the start scene, if that is not the demonstration's.
    """

    tracked: TrackedDemonstration
    cell: Cell
    options: Options
    stopwatch: Stopwatch
    goals: Goals | None = None
    plan: Plan | None = None
    rendering: Rendering | None = None
    progress: GoalProgress | None = None
    curve: tuple[CurvePoint, ...] = ()
    overlay: np.ndarray | None = None
    reason: str | None = None
    scene_warnings: tuple[RunWarning, ...] = ()

    @property
    def observation(self) -> TrackedSequence:
        return self.tracked.observation

    @property
    def encoder(self) -> Encoder:
        return self.tracked.encoder

    @property
    def warnings(self) -> tuple[RunWarning, ...]:
        """All that any stage inferred or omitted, without duplicates."""
        goal_warnings = self.goals.warnings if self.goals else ()
        return tuple(dict.fromkeys((*self.tracked.warnings, *goal_warnings, *self.scene_warnings)))

    def copy_for_retry(self) -> Imitation:
        """Return the same demonstration and goals without a plan, for another trial."""
        stopwatch = Stopwatch(self.stopwatch.seconds)
        return replace(self, stopwatch=stopwatch, plan=None, rendering=None, progress=None, reason=None)
