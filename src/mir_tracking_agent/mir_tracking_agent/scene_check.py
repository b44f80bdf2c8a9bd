"""Checks that the current scene fits a demonstration, with instructions for the operator if it does not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mir_cell.camera import Cameras
from mir_cell.cell import Basket
from mir_cell.scene import Goals, Scene
from mir_perception.tracking.support_relations import find_stacks, find_support
from mir_perception.tracking.tracks import TrackedSequence
from mir_tracking_agent.retarget import PlacementError, move_goals
from mir_utils.errors import JobError

_BEYOND_FLOOR_M = 0.03  # An object may lean on the foot of a wall.
_AIRBORNE_M = 0.02
_ZOOM = 3
_RING_PX = 16


@dataclass(frozen=True, eq=False)
class Mark:
    """A labelled position to highlight in the camera images."""

    name: str
    position_m: np.ndarray
    label: str


class SceneError(JobError):
    """The operator must change the scene at `marks`."""

    def __init__(self, message: str, marks: Sequence[Mark] = ()) -> None:
        super().__init__(message)
        self.marks = marks


def fit_goals(
    goals: Goals, observation: TrackedSequence, basket: Basket, same_positions: bool = False
) -> Goals:
    """Return `goals` retargeted to the last frame of `observation`; see `move_goals`.

    Raises:
        SceneError: the scene does not fit. The message lists every required change.
    """
    if missing := np.flatnonzero(observation.is_visible.mean(0) < 0.5).tolist():
        raise SceneError(
            " ".join(
                f"The {goals.objects.names[i]} object is missing. Put it in the basket." for i in missing
            ),
            [Mark(goals.objects.names[i], goals.start.positions_m[i], "put it here") for i in missing],
        )
    if quality_errors := observation.list_quality_errors():
        raise SceneError(f"Unsure of the scene. {' '.join(quality_errors)}")
    scene = observation.get_scene(-1)
    if changes := _list_misplaced_objects(goals, scene, basket) or _list_support_changes(
        goals.start, scene, basket
    ):
        sentences, marks = zip(*changes, strict=True)
        raise SceneError(f"The scene cannot serve this demonstration. {' '.join(sentences)}", marks)
    try:
        return move_goals(goals, scene, basket, same_positions)
    except PlacementError as error:
        raise SceneError(
            str(error), [Mark(goals.objects.names[error.index], error.position_m, "no room")]
        ) from error


def draw_overlay(error: SceneError, images: np.ndarray, cameras: Cameras) -> np.ndarray:
    """Return both views side by side and enlarged, with a labelled circle at each mark."""
    views = [cv2.resize(image, None, fx=_ZOOM, fy=_ZOOM, interpolation=cv2.INTER_CUBIC) for image in images]
    for view, camera in zip(views, cameras, strict=True):
        for mark in error.marks:
            u, v = (_ZOOM * (camera.project(mark.position_m) + 0.5)).clip(0, len(view)).astype(int).tolist()
            text = f"{mark.name}: {mark.label}"
            corner = (int(np.clip(u - 4 * len(text), 4, len(view) - 8.5 * len(text))), max(v - 56, 16))
            for rgb, thickness in (((0, 0, 0), 4), ((255, 235, 0), 1)):
                cv2.circle(view, (u, v), _ZOOM * _RING_PX, rgb, thickness + 1, cv2.LINE_AA)
                cv2.putText(view, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, rgb, thickness, cv2.LINE_AA)
    return np.hstack(views)


def _list_misplaced_objects(goals: Goals, scene: Scene, basket: Basket) -> list[tuple[str, Mark]]:
    """Return an instruction for each object that is airborne, or needed and outside the floor."""
    required_indices = {index for move in goals.moves for index in (move.index, *move.supports)}
    changes = []
    for index, (name, position_m) in enumerate(zip(scene.objects.names, scene.positions_m, strict=True)):
        if index in required_indices and basket.compute_floor_overhang_m(position_m) > _BEYOND_FLOOR_M:
            sentence = f"The {name} object is out of reach. Move it towards the middle of the basket."
            changes.append((sentence, Mark(name, position_m, "move it inward")))
        elif find_support(scene, index, basket).gap_m > _AIRBORNE_M:
            changes.append((f"Put the {name} object down.", Mark(name, position_m, "put it down")))
    return changes


def _list_support_changes(demonstrated: Scene, scene: Scene, basket: Basket) -> list[tuple[str, Mark]]:
    """Return the instructions that restore the support relations of the `demonstrated` scene."""
    expected, actual = find_stacks(demonstrated, basket), find_stacks(scene, basket)
    names = scene.objects.names
    steps = [("Take", "off", actual - expected), ("Put", "on", expected - actual)]
    return [
        (
            f"{verb} {names[top]} {preposition} {names[bottom]}, as at the demonstration's start.",
            Mark(
                names[top],
                scene.positions_m[top],
                f"{verb.lower()} it {preposition} {names[bottom]}",
            ),
        )
        for verb, preposition, stacks in steps
        for top, bottom in sorted(stacks)
    ]
