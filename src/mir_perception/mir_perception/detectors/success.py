"""The success detectors: what was lifted, and what stands stacked at the end.

One uses the encoder's tracks, and the other colour blobs. Both are independent of the planner.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from scipy import ndimage

from mir_cell.camera import Cameras
from mir_cell.cell import Basket
from mir_cell.object_set import ObjectSet
from mir_cell.scene import Stacks, format_task_outcome, get_stack_names
from mir_cell.shape import Shape
from mir_perception.detectors.blobs import DEFAULT_COLOURS, BlobTrack, Colours, get_hsv_ranges, locate_blobs
from mir_perception.encoder import Encoder
from mir_perception.imaging.stereo import StereoPair
from mir_perception.tracking.support_relations import find_stacks, find_support
from mir_perception.tracking.tracks import TrackedSequence, observe_objects

_FINAL_WINDOW_S = 0.25
_STILL_M, _BLOB_STILL_M = 0.005, 0.01
_LIFT_M, _BLOB_LIFT_M = 0.01, 0.018
_MIN_AIRBORNE_S = 0.19  # Longer than a fall from the top of a tower.
_BLOB_ERROR_M = 0.014  # A blob's centroid is that of the visible surface, not of the object.


@dataclass(frozen=True)
class DetectionResult:
    """The lifted objects and final stacks. `unreleased` stacks have a top that is still held or moving."""

    object_names: tuple[str, ...]
    lifted: frozenset[int]
    stacks: Stacks
    unreleased: Stacks = frozenset()

    def to_named_dict(self) -> dict[str, list[Any]]:
        return format_task_outcome(self.lifted, self.stacks, self.object_names)

    def describe(self) -> str:
        stacks = [f"{top} on {bottom}" for top, bottom in get_stack_names(self.stacks, self.object_names)]
        held = "".join(
            f" Not let go: {top} on {bottom}."
            for top, bottom in get_stack_names(self.unreleased, self.object_names)
        )
        lifted = ", ".join(self.to_named_dict()["lifted"]) or "nothing"
        return f"Lifted: {lifted}. Stacked: {', '.join(stacks) or 'nothing'}.{held}"


@dataclass(frozen=True)
class Score:
    """The results of both detectors. The encoder's is authoritative, and the blobs' is a cross-check.

    Attributes:
        unchecked: the objects without a distinct hue, which the blob detector cannot find.
    """

    encoder: DetectionResult
    blobs: DetectionResult
    doubts: tuple[str, ...] = ()
    unchecked: frozenset[int] = frozenset()

    @property
    def agree(self) -> bool:
        stacks = {stack for stack in self.encoder.stacks if self.unchecked.isdisjoint(stack)}
        return (self.encoder.lifted - self.unchecked, stacks) == (self.blobs.lifted, self.blobs.stacks)

    def to_named_dict(self) -> dict[str, Any]:
        """Return the output of `mir score --json`. Optional keys are omitted when empty."""
        optional = {
            "unreleased": get_stack_names(self.encoder.unreleased, self.encoder.object_names),
            "blobs": None if self.agree else self.blobs.to_named_dict(),
            "doubts": list(self.doubts),
        }
        return self.encoder.to_named_dict() | {key: value for key, value in optional.items() if value}

    def describe(self) -> str:
        disagreement = [] if self.agree else [f"The colour blobs disagree. {self.blobs.describe()}"]
        return "\n".join([self.encoder.describe(), *disagreement, *self.doubts])


def score_pairs(
    pairs: Iterable[StereoPair],
    cameras: Cameras,
    objects: ObjectSet,
    basket: Basket,
    encoder: Encoder,
    colours: Colours = DEFAULT_COLOURS,
) -> Score:
    """Run both detectors, in one pass over the pairs."""
    ranges, blob_positions_m = get_hsv_ranges(objects, colours), []

    def locate_while_streaming() -> Iterator[StereoPair]:
        for pair in pairs:
            blob_positions_m.append(locate_blobs(pair.images, cameras, ranges))
            yield pair

    observation = observe_objects(locate_while_streaming(), cameras, objects, basket, encoder)
    return Score(
        evaluate_observation(observation, basket),
        evaluate_blobs(BlobTrack(observation.time_s, np.array(blob_positions_m)), objects, basket),
        (*observation.list_quality_errors(), *(warning.message for warning in observation.warnings)),
        frozenset(index for index, hsv_range in enumerate(ranges) if hsv_range is None),
    )


def evaluate_observation(observation: TrackedSequence, basket: Basket) -> DetectionResult:
    """Detect lifts and final stacks in the encoder's tracks."""
    is_final = observation.time_s >= observation.time_s[-1] - _FINAL_WINDOW_S
    is_held = (
        observation.held[is_final].mean(0) > 0.5
        if observation.held is not None
        else np.zeros(len(observation.objects), bool)
    )
    is_visible = observation.is_visible[is_final].mean(0) > 0.5
    is_moving = (
        np.linalg.norm(observation.positions_m[is_final] - observation.positions_m[-1], axis=2).max(0)
        > _STILL_M
    )
    resting = frozenset(
        stack for stack in find_stacks(observation.get_scene(-1), basket) if is_visible[list(stack)].all()
    )
    unreleased = frozenset((top, bottom) for top, bottom in resting if is_held[top] or is_moving[top])

    # Only displaced objects can be lifted, which saves the support test in most frames.
    is_displaced = np.linalg.norm(observation.positions_m - observation.positions_m[0], axis=2) > _LIFT_M
    # An object that ends on a new, higher support was lifted, even if the lift was occluded.
    lifted = {
        top
        for top, _ in resting - find_stacks(observation.get_scene(0), basket)
        if observation.positions_m[-1, top, 2] > observation.positions_m[0, top, 2] + _LIFT_M
    }
    for index in range(len(observation.objects)):
        is_lifted = np.zeros(len(is_displaced), bool)
        for frame in np.flatnonzero(is_displaced[:, index] & observation.is_visible[:, index]):
            is_unchanged = (
                frame
                and is_displaced[frame - 1, index]
                and (observation.poses[frame] == observation.poses[frame - 1]).all()
            )
            is_lifted[frame] = (
                is_lifted[frame - 1]
                if is_unchanged
                else find_support(observation.get_scene(frame), index, basket).gap_m > _LIFT_M
            )
        if _is_sustained(is_lifted, observation.time_s):
            lifted.add(index)
    return DetectionResult(observation.objects.names, frozenset(lifted), resting - unreleased, unreleased)


def evaluate_blobs(track: BlobTrack, objects: ObjectSet, basket: Basket) -> DetectionResult:
    """Detect lifts and final stacks in blob tracks. A stationary object counts as released."""
    positions_m, time_s = track.positions_m, track.time_s
    is_stacked = np.zeros((len(time_s), len(objects), len(objects)), bool)
    for top, bottom in permutations(range(len(objects)), 2):
        is_stacked[:, top, bottom] = _is_stacked(
            positions_m[:, top] - positions_m[:, bottom], objects[top].shape, objects[bottom].shape
        )

    lifted = set()
    for index, shape in enumerate(objects.shapes):
        heights_m = basket.compute_clearance_m(positions_m[:, index])
        first_m = heights_m[np.isfinite(heights_m)][:1]
        standing_m = np.clip(first_m, *_get_half_height_range_m(shape)).max(initial=0)
        rise_m = abs(heights_m - first_m.max(initial=0))
        is_lifted = (
            (heights_m > standing_m + _BLOB_LIFT_M) & (rise_m > _LIFT_M) & ~is_stacked[:, index].any(1)
        )
        if _is_sustained(is_lifted, time_s):
            lifted.add(index)

    is_final = time_s >= time_s[-1] - _FINAL_WINDOW_S
    resting = frozenset(
        (top, bottom) for top, bottom in np.argwhere(is_stacked[is_final].mean(0) > 0.5).tolist()
    )
    travel_m = np.linalg.norm(
        np.fmax.reduce(positions_m[is_final]) - np.fmin.reduce(positions_m[is_final]), axis=1
    )
    unreleased = frozenset(stack for stack in resting if travel_m[stack[0]] > _BLOB_STILL_M)
    return DetectionResult(objects.names, frozenset(lifted), resting - unreleased, unreleased)


def _is_stacked(offsets_m: np.ndarray, top: Shape, bottom: Shape) -> np.ndarray:
    """Return (N,) whether the centre offsets `offsets_m` (N, 3) are consistent with a stack."""
    low_m, high_m = _get_half_height_range_m(top) + _get_half_height_range_m(bottom)
    reach_m = np.ptp(bottom.vertices_m, axis=0).max() / 2 + _BLOB_ERROR_M / 2
    has_stack_height = (offsets_m[:, 2] > low_m - _BLOB_ERROR_M) & (offsets_m[:, 2] < high_m + _BLOB_ERROR_M)
    return has_stack_height & (np.linalg.norm(offsets_m[:, :2], axis=1) < reach_m)


def _get_half_height_range_m(shape: Shape) -> np.ndarray:
    """Return the minimum and maximum height of the centre over the shape's stable poses."""
    heights_m = (shape.vertices_m @ shape.resting_normals.T).max(0)
    return np.array([heights_m.min(), heights_m.max()])


def _is_sustained(is_lifted: np.ndarray, time_s: np.ndarray) -> bool:
    spans = ndimage.find_objects(ndimage.label(is_lifted)[0])
    return any(np.ptp(time_s[span]) >= _MIN_AIRBORNE_S for span in spans)
