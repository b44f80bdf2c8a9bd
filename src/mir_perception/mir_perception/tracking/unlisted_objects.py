"""Objects in the work area that the objects file does not list."""

from __future__ import annotations

import numpy as np

from mir_cell.camera import Cameras
from mir_cell.cell import Basket
from mir_cell.object_set import ObjectSet, SceneObject
from mir_cell.scene import Scene
from mir_perception.detectors.appearance_detector import AppearanceDetector
from mir_perception.detectors.queries import CONTOUR_DIRECTIONS
from mir_perception.enrollment import name_colour
from mir_perception.tracking.object_discovery import DiscoveredObject, discover_objects
from mir_perception.tracking.primitive_fit import fit_primitive
from mir_utils.diagnostics import RunWarning

_MIN_SCORE, _MIN_MOVED_SCORE = 2.0, 5.0
_SAME_POSITION_M, _MOVED_M = 0.015, 0.04
_SAME_RGB = 50.0


def find_unlisted_objects(
    frames: list[tuple[np.ndarray, Scene]], cameras: Cameras, basket: Basket, detector: AppearanceDetector
) -> tuple[Scene, list[str], list[RunWarning]]:
    """Return the unlisted objects that stand still, a doubt for each that moved, and a warning for the rest.

    Args:
        frames: the images (2, S, S, 3) and the listed objects' poses, at the start, the middle and the end.
            An object counts if it is found in two of them, which no part of a moving manipulator is.
    """
    found = [_discover_beside(scene, images, cameras, basket, detector) for images, scene in frames]
    static: list[DiscoveredObject] = []
    for entry in sorted((entry for entries in found for entry in entries), key=lambda entry: -entry.score):
        frame_count = sum(_is_near(entry, entries, _SAME_POSITION_M) for entries in found)
        if frame_count >= min(len(frames), 2) and not _is_near(entry, static, _SAME_POSITION_M):
            static.append(entry)
    quality_errors = [
        f"An unlisted {name_colour(before.rgb)} object at {_format_position(before.centre_m)} is moved. "
        "List every object that the task uses; `mir enroll BAG --out objects.yaml` finds them."
        for before in found[0]
        if before.score > _MIN_MOVED_SCORE
        and not _is_near(before, found[-1], _MOVED_M)
        and any(
            after.score > _MIN_MOVED_SCORE
            and np.linalg.norm(after.rgb - before.rgb) < _SAME_RGB
            and not _is_near(after, found[0], _SAME_POSITION_M)
            for after in found[-1]
        )
    ]
    fits = [fit_primitive(entry.silhouette, entry.centre_m, basket) for entry in static]
    objects = ObjectSet(
        SceneObject(f"unlisted {name_colour(entry.rgb)} object", shape, tuple(entry.rgb.round().tolist()))
        for entry, (shape, _) in zip(static, fits, strict=True)
    )
    scene = Scene(objects, np.reshape([pose for _, pose in fits], (-1, 7)))
    warnings = [
        RunWarning(
            "unlisted_object", f"An {name} stands at {_format_position(position_m)}; its size is estimated."
        )
        for name, position_m in zip(objects.names, scene.positions_m, strict=True)
    ]
    return scene, quality_errors, warnings


def _discover_beside(
    scene: Scene, images: np.ndarray, cameras: Cameras, basket: Basket, detector: AppearanceDetector
) -> list[DiscoveredObject]:
    """Return what neither has a listed object's silhouette nor lies inside one, as its cap or label does."""
    corners_m = [scene.compute_corners_m(index) for index in range(len(scene.objects))]
    supports_px = [
        [(camera.project(points_m) @ CONTOUR_DIRECTIONS.T).max(0) for points_m in corners_m]
        for camera in cameras
    ]
    known_px = np.reshape(supports_px, (2, -1, len(CONTOUR_DIRECTIONS)))
    return [
        entry
        for entry in discover_objects(images[None], cameras, basket, detector, known_px, _MIN_SCORE)
        if not any(
            ((points_m.min(0) < entry.centre_m) & (entry.centre_m < points_m.max(0))).all()
            for points_m in corners_m
        )
    ]


def _is_near(entry: DiscoveredObject, others: list[DiscoveredObject], distance_m: float) -> bool:
    return any(np.linalg.norm(entry.centre_m - other.centre_m) < distance_m for other in others)


def _format_position(position_m: np.ndarray) -> str:
    return f"x = {position_m[0]:.2f} m, y = {position_m[1]:.2f} m"
