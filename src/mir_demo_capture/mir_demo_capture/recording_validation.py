"""Whether a recording can be imitated. The recorder's verdict and `mir imitate` share these functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from mir_cell.cell import Basket, Cell
from mir_cell.scene import Goals
from mir_demo_capture.demonstration import Demonstration, open_demonstration
from mir_perception.detectors.success import evaluate_observation
from mir_perception.encoder import Encoder
from mir_perception.imaging.stereo import StereoPair
from mir_perception.scene_check.fault_verdict import apply_camera_faults
from mir_perception.scene_check.image_monitor import CameraFault
from mir_perception.tracking.move_segmentation import extract_goals
from mir_perception.tracking.tracks import TrackedSequence, observe_objects
from mir_utils.errors import JobError, MirError

_MAX_UNSEEN_END_S = 0.6
_UNSEEN_CODES = ("object_not_seen", "end_not_seen")


def observe_demonstration(
    demonstration: Demonstration, encoder: Encoder, pairs: Iterable[StereoPair]
) -> TrackedSequence:
    """Track the demonstration's objects through its `pairs`, and drop those that are never seen."""
    cell = demonstration.cell
    observation = observe_objects(pairs, demonstration.cameras, demonstration.objects, cell.basket, encoder)
    # The reader drops blank frames, so a dark ending leaves no trace in the pairs.
    if demonstration.duration_s - observation.time_s[-1] > _MAX_UNSEEN_END_S:
        fault = CameraFault("camera_dark", None, observation.time_s[-1])
        checks = apply_camera_faults(observation.checks, [fault], observation.time_s, observation.positions_m)
        observation = replace(observation, checks=checks)
    return observation.drop_unseen_objects()


def extract_task(observation: TrackedSequence, basket: Basket) -> Goals:
    """As `extract_goals`. A refusal also names the listed objects that were not seen, its likely cause."""
    try:
        return extract_goals(observation, basket)
    except JobError as error:
        unseen = [warning.message for warning in observation.warnings if warning.code in _UNSEEN_CODES]
        if unseen and observation.is_visible.any():
            raise JobError(" ".join([str(error), *unseen])) from error
        raise


def validate_recording(
    path: Path, cell: Cell, encoder: Encoder, cancelled: Callable[[], bool] = lambda: False
) -> tuple[bool, str]:
    """Return whether `mir imitate` would plan from the recording, and what it shows or why not."""

    def read_until_cancelled(pairs: Iterator[StereoPair]) -> Iterator[StereoPair]:
        for pair in pairs:
            if cancelled():
                raise JobError("The check was interrupted.")
            yield pair

    try:
        recording = open_demonstration(path, cell)
        observation = observe_demonstration(recording, encoder, read_until_cancelled(recording.pairs()))
        goals = extract_task(observation, recording.cell.basket)
    except MirError as error:
        return False, str(error)
    moved_names = dict.fromkeys(goals.objects.names[move.index] for move in goals.moves)
    sentences = [
        f"Moved: {' and '.join(moved_names)}.",
        evaluate_observation(observation, recording.cell.basket).describe(),
        *(warning.message for warning in (*observation.warnings, *goals.warnings)),
    ]
    return True, " ".join(sentences)
