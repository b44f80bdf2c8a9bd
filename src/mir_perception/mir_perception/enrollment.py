"""Making an objects file of what lies on the work surface."""

from __future__ import annotations

from collections import Counter
from colorsys import rgb_to_hsv

import cv2
import numpy as np
import yaml

from mir_cell.camera import Cameras
from mir_cell.cell import Basket
from mir_cell.object_set import MAX_OBJECT_COUNT, ObjectSet, SceneObject
from mir_cell.scene import Scene, get_orientation
from mir_cell.shape import Shape
from mir_perception.detectors.appearance_detector import AppearanceDetector
from mir_perception.tracking.object_discovery import discover_objects
from mir_perception.tracking.primitive_fit import fit_primitive
from mir_perception.tracking.support_relations import find_support
from mir_utils.errors import JobError

_HUE_NAMES = {
    14: "red",
    42: "orange",
    70: "yellow",
    168: "green",
    198: "teal",
    255: "blue",
    305: "purple",
    342: "pink",
}
_MAX_GAP_M = 0.02
_MIN_OVERLAP_FRACTION = 0.6
_PLATE_ASPECT, _MIN_PLATE_M, _PLATE_FLOOR_M = 4.0, 0.1, 0.006
_PREVIEW_PX = 640


def enroll_objects(
    images: np.ndarray, cameras: Cameras, basket: Basket, detector: AppearanceDetector
) -> Scene:
    """Return named boxes and cylinders for what stands still in `images` (N, 2, S, S, 3).

    Raises:
        JobError: there are none, or more than `MAX_OBJECT_COUNT`.
    """
    objects: list[SceneObject] = []
    poses: list[np.ndarray] = []
    median_images = np.median(images, 0).astype(np.float32)
    for entry in discover_objects(images, cameras, basket, detector):
        shape, pose = fit_primitive(entry.silhouette, entry.centre_m, basket, median_images)
        rgb = _measure_colour(
            median_images, cameras, get_orientation(pose).apply(shape.vertices_m) + pose[:3], entry.rgb
        )
        if shape.cylinder_m and _name_shape(shape) == "plate":
            # Things rest on a plate's floor, and not at the height of its rim.
            pose[2] -= (shape.cylinder_m[1] - _PLATE_FLOOR_M) / 2
            shape = Shape.cylinder((shape.cylinder_m[0], _PLATE_FLOOR_M), shape.mass_kg)
        # Solids do not overlap: the less confident one is a part of the other, such as its cap.
        if all(
            np.linalg.norm(pose[:3] - other[:3])
            > _MIN_OVERLAP_FRACTION * np.ptp(shape.vertices_m, axis=0).min()
            for other in poses
        ):
            objects.append(
                SceneObject(f"{name_colour(rgb)}_{_name_shape(shape)}", shape, tuple(rgb.round().tolist()))
            )
            poses.append(pose)
    scene = Scene(ObjectSet(objects), np.reshape(poses, (-1, 7)))
    indices = [
        index for index in range(len(objects)) if find_support(scene, index, basket).gap_m < _MAX_GAP_M
    ]
    if not indices:
        raise JobError(
            "No object is seen on the work surface in the first frames. Start the recording with the "
            "objects at "
            "rest in view of both cameras, and check the basket's position and floor_m in the cell file."
        )
    if len(indices) > MAX_OBJECT_COUNT:
        names = ", ".join(objects[index].name for index in indices)
        raise JobError(
            f"{len(indices)} objects are seen ({names}), and the limit is {MAX_OBJECT_COUNT}. Remove some."
        )
    indices.sort(key=lambda index: poses[index][1])
    counts: Counter[str] = Counter()
    named = []
    for entry_object in (objects[index] for index in indices):
        counts[name := entry_object.name] += 1
        named.append(
            SceneObject(
                name if counts[name] == 1 else f"{name}_{counts[name]}",
                entry_object.shape,
                entry_object.colour_rgb,
            )
        )
    return Scene(ObjectSet(named), scene.poses[indices])


def name_colour(rgb: np.ndarray) -> str:
    """Return the everyday name of a colour from 0 to 255."""
    hue, saturation, value = rgb_to_hsv(*(rgb / 255))
    if value < 0.2 or saturation < 0.17:
        return "black" if value < 0.25 else "grey" if value < 0.72 else "white"
    name = next((name for limit_deg, name in _HUE_NAMES.items() if 360 * hue < limit_deg), "red")
    if name == "orange" and (value < 0.62 or saturation < 0.55):
        return "brown" if value < 0.62 else "beige"
    return "pink" if name == "red" and saturation < 0.5 and value > 0.6 else name


def format_objects_file(objects: ObjectSet) -> str:
    """Return the YAML of boxes and cylinders."""
    entries = {
        entry.name: {
            **(
                {"box": list(map(float, entry.shape.box_m))}
                if entry.shape.box_m
                else {"cylinder": list(map(float, entry.shape.cylinder_m or ()))}
            ),
            "colour": [round(level) for level in entry.display_rgb],
            "mass": entry.shape.mass_kg,
        }
        for entry in objects
    }
    header = (
        "# Sizes and colours are estimated from images. Masses are guessed: correct any heavy object's.\n"
    )
    return header + yaml.safe_dump(entries, sort_keys=False, default_flow_style=None)


def draw_enrollment(scene: Scene, images: np.ndarray, cameras: Cameras) -> np.ndarray:
    """Return both RGB `images`, enlarged and side by side, with each object's fitted outline and name."""
    views = []
    for image, camera in zip(images, cameras, strict=True):
        view, zoom = (
            cv2.resize(image, (_PREVIEW_PX,) * 2, interpolation=cv2.INTER_CUBIC),
            _PREVIEW_PX / camera.width,
        )
        for index, entry in enumerate(scene.objects):
            corners_px = (zoom * (camera.project(scene.compute_corners_m(index)) + 0.5)).astype(np.int32)
            lines = (
                list(corners_px[entry.shape.edges])
                if entry.shape.box_m
                else [*np.split(corners_px, 2), cv2.convexHull(corners_px)]
            )
            cv2.polylines(view, lines, True, (0, 255, 255), 1, cv2.LINE_AA)
            origin = (int(corners_px[:, 0].mean()) - 4 * len(entry.name), int(corners_px[:, 1].min()) - 6)
            for offset_px, rgb in ((1, (0, 0, 0)), (0, (255, 255, 255))):
                cv2.putText(
                    view,
                    entry.name,
                    np.add(origin, offset_px).tolist(),
                    cv2.FONT_HERSHEY_SIMPLEX,
                    0.5,
                    rgb,
                    1,
                    cv2.LINE_AA,
                )
        views.append(view)
    return np.hstack(views)


def _measure_colour(
    images: np.ndarray, cameras: Cameras, corners_m: np.ndarray, estimated_rgb: np.ndarray
) -> np.ndarray:
    """Return the mean of those pixels within the hull's silhouettes that are nearest to `estimated_rgb`.

    The other half may show what hides the object, or its shaded faces.
    """
    pixels = []
    for image, camera in zip(images, cameras, strict=True):
        hull_px = cv2.convexHull(camera.project(corners_m).round().astype(np.int32))
        pixels.append(image[cv2.fillConvexPoly(np.zeros(image.shape[:2], np.uint8), hull_px, 1) > 0])
    rgb = np.vstack([*pixels, estimated_rgb])
    distances = np.linalg.norm(rgb - estimated_rgb, axis=1)
    return rgb[distances <= np.median(distances)].mean(0)


def _name_shape(shape: Shape) -> str:
    if shape.cylinder_m is None:
        return "block"
    diameter_m, height_m = shape.cylinder_m
    return "plate" if diameter_m > max(_PLATE_ASPECT * height_m, _MIN_PLATE_M) else "cylinder"
