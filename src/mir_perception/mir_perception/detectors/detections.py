"""What an object detector returns, and the protocol that it follows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np

from mir_cell.camera import Cameras
from mir_cell.object_set import ObjectSet

ABSENT_LOGIT = -20.0
_SAME_INSTANCE_FRACTION = 0.3


@dataclass(frozen=True, eq=False)
class Detections:
    """Candidate detections. Leading dimensions (...) are pairs, views, queries and candidates, or fewer.

    Attributes:
        logits: (...) log-odds that the candidate is what the query describes.
        centres_px: (..., 2) u and v of the object's centre, even if that is hidden.
        centre_std_px: (...) the error to expect of it.
        supports_px: (..., 24) the silhouette's support function, hidden parts included: the largest dot
            product of its points with each of `CONTOUR_DIRECTIONS`.
        support_std_px: (..., 24) the error to expect of each.
        yaw_descriptors: (..., 6) real and imaginary parts in turn, relative to `compute_view_bearing_rad`.
        rgb: (..., 3) the estimated surface colour, from 0 to 1.
        visible_fractions: (...) of the silhouette.
        held_logits: (...) log-odds that the object is held, or that the manipulator holds one.
        openings_m: (...) the gap between the manipulator's fingertips.
    """

    logits: np.ndarray
    centres_px: np.ndarray
    centre_std_px: np.ndarray
    supports_px: np.ndarray
    support_std_px: np.ndarray
    yaw_descriptors: np.ndarray
    rgb: np.ndarray
    visible_fractions: np.ndarray
    held_logits: np.ndarray
    openings_m: np.ndarray

    def __getitem__(self, index: object) -> Detections:
        """Index the leading dimensions, from the first."""
        return self.map_arrays(lambda array: array[index])

    def map_arrays(self, function: Callable[[np.ndarray], np.ndarray]) -> Detections:
        return Detections(*(function(getattr(self, field.name)) for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Detections]) -> Detections:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


class ObjectDetector(Protocol):
    def detect_objects(self, images: np.ndarray, cameras: Cameras | None, objects: ObjectSet) -> Detections:
        """Return (N, 2, K + 1, M) candidates for each object, then for the manipulator's pinch point.

        Args:
            images: (N, 2, S, S, 3) uint8 RGB.
            cameras: theirs, or None if the scale is unknown.
        """

    def detect_and_embed(
        self, images: np.ndarray, cameras: Cameras, objects: ObjectSet
    ) -> tuple[Detections, np.ndarray]:
        """Return the same, and (N, 3K + 119) embeddings with the layout of `mir_perception.embedding`."""


def compute_radii_px(supports_px: np.ndarray) -> np.ndarray:
    """Return (...) half the mean width of silhouettes (..., 24). Opposite directions cancel the position."""
    return supports_px.mean(-1).clip(2)


def is_same_instance(first_supports_px: np.ndarray, second_supports_px: np.ndarray) -> np.ndarray:
    """Return whether silhouettes (..., 24), which broadcast, agree in position and size."""
    radii_px = np.minimum(compute_radii_px(first_supports_px), compute_radii_px(second_supports_px))
    return abs(first_supports_px - second_supports_px).mean(-1) < _SAME_INSTANCE_FRACTION * radii_px + 0.5
