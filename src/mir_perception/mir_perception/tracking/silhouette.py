"""An object's silhouette in both views, pooled over frames, and a convex shape's residuals against it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mir_cell.camera import Cameras, stack_projections
from mir_perception.detectors.detections import Detections
from mir_perception.detectors.queries import CONTOUR_DIRECTIONS
from mir_perception.tracking.yaw_descriptor import (
    compute_view_bearing_rad,
    compute_yaw_descriptor,
    rotate_yaw_descriptors,
)

_MIN_STD_PX = 0.6  # Errors of neighbouring directions, and of calibration, do not average out.
_MIN_PROBABILITY = 1e-3


@dataclass(frozen=True, eq=False)
class Silhouette:
    """What both cameras saw of an object while it stood still.

    Attributes:
        supports_px, std_px: (2, 24) as in `Detections`. A view that did not see it has a huge `std_px`.
        yaw_descriptor: (3,) complex, in `base`.
        yaw_std_scale: from 1 for a clear view upwards.
    """

    cameras: Cameras
    supports_px: np.ndarray
    std_px: np.ndarray
    yaw_descriptor: np.ndarray
    yaw_std_scale: float

    def replace_with_hull(self, offsets_m: np.ndarray, centre_m: np.ndarray) -> Silhouette:
        """Return the silhouette of vertices (V, 3) about `centre_m`, with this one's uncertainty."""
        residuals_px = self.compute_residuals((offsets_m + centre_m)[None])[0][0]
        return replace(
            self,
            supports_px=self.supports_px - residuals_px,
            yaw_descriptor=compute_yaw_descriptor(offsets_m),
        )

    def compute_residuals(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Compare the convex hulls of `points_m` (C, V, 3) with the silhouette.

        Returns:
            (C, 2, 24) observed minus predicted supports in pixels; (C, 2, 24, 3) the predictions' gradients
            with respect to the extreme points; and (C, 2, 24, 3) those points.
        """
        matrices = stack_projections(self.cameras)
        scaled = points_m[:, None] @ matrices[..., :3].swapaxes(1, 2) + matrices[:, None, :, 3]
        reach_px = CONTOUR_DIRECTIONS @ (scaled[..., :2] / scaled[..., 2:]).swapaxes(2, 3)
        extremes = reach_px.argmax(-1)
        predicted_px = np.take_along_axis(reach_px, extremes[..., None], -1)
        depths_m = np.take_along_axis(scaled[..., 2], extremes, -1)[..., None]
        gradients = (
            CONTOUR_DIRECTIONS @ matrices[:, :2, :3] - predicted_px * matrices[:, None, 2, :3]
        ) / depths_m
        return (
            self.supports_px - predicted_px[..., 0],
            gradients,
            points_m[np.arange(len(points_m))[:, None, None], extremes],
        )


def compute_probabilities(detections: Detections) -> np.ndarray:
    return (1 / (1 + np.exp(-detections.logits))).clip(_MIN_PROBABILITY)


def compute_centre_errors_px(detections: Detections) -> np.ndarray:
    """Return the error to expect of each centre, allowing that the detection may be of something else."""
    return np.hypot(detections.centre_std_px, 0.4) / compute_probabilities(detections)


def compute_yaw_descriptors(detections: Detections, cameras: Cameras) -> tuple[np.ndarray, np.ndarray]:
    """Return (T, 3) complex descriptors in `base` of detections (T, 2), and (T,) their weights."""
    bearings_rad = np.stack(
        [
            compute_view_bearing_rad(camera, detections.centres_px[:, view])
            for view, camera in enumerate(cameras)
        ],
        1,
    )
    descriptors = rotate_yaw_descriptors(
        np.ascontiguousarray(detections.yaw_descriptors, float).view(complex), bearings_rad
    )
    weights = compute_centre_errors_px(detections) ** -4.0 * detections.visible_fractions.clip(0.1, 1) ** 2
    return (weights[..., None] * descriptors).sum(1) / weights.sum(1)[:, None], weights.sum(1)


def pool_silhouettes(detections: Detections, cameras: Cameras) -> Silhouette:
    """Average one object's detections (T, 2), weighting each direction by how well it is seen."""
    precisions = (
        compute_probabilities(detections)[..., None] / np.hypot(detections.support_std_px, 0.2)
    ) ** 2
    weights = precisions**2 / (precisions**2).sum(0)
    descriptors, yaw_weights = compute_yaw_descriptors(detections, cameras)
    return Silhouette(
        cameras,
        (weights * detections.supports_px).sum(0),
        np.hypot(_MIN_STD_PX, 1.5 * (weights * precisions).sum(0) ** -0.5),
        np.average(descriptors, 0, yaw_weights),
        max(float(yaw_weights.max() / 4) ** -0.25, 1),
    )
