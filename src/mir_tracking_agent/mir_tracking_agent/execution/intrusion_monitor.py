"""Gives the intrusion detector the silhouettes of the arm and the objects, and confirms its detections."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mir_cell.cell import Basket
from mir_cell.object_set import ObjectSet
from mir_perception.detectors.intruder_segmentation import SegmentFn, detect_motionless_intruder
from mir_perception.detectors.intrusion import ExpectedMasks, IntrusionDetector
from mir_perception.detectors.silhouettes import draw_convex_hulls, draw_spheres
from mir_tracking_agent.execution.expectation import Expectation
from mir_tracking_agent.execution.live_perception import LiveView

_CABLE_SPHERE_STRIDE = 4  # Neighbouring spheres overlap widely once they are enlarged.


@dataclass(frozen=True)
class IntrusionMonitorSettings:
    """Margins and counts of `IntrusionMonitor`.

    Attributes:
        confirmations: an intruder is confirmed by any (area in mask pixels, count of consecutive pairs).
        static_tolerance_m: an object that is estimated further from its expected position counts as moving.
        object_margin_m, object_margin_px: around an object's bounding sphere, and around its silhouette.
        lag_pair_count: the images may lag behind the joints by this many pairs.
        cable_reach_m: how far from the arm its cables may hang.
    """

    confirmations: tuple[tuple[int, int], ...] = ((24, 2), (14, 3))
    static_tolerance_m: float = 0.011
    object_margin_m: float = 0.012
    object_margin_px: int = 2
    lag_pair_count: int = 2
    cable_reach_m: float = 0.12


class IntrusionMonitor:
    """Its methods take `arm_spheres` (N, 4): centres in `base` and radii, in m, that cover the arm."""

    def __init__(
        self,
        objects: ObjectSet,
        basket: Basket,
        segment: SegmentFn,
        settings: IntrusionMonitorSettings | None = None,
    ) -> None:
        self._objects, self._basket, self._segment = objects, basket, segment
        self._settings = settings = settings or IntrusionMonitorSettings()
        self._radii_m = np.array([shape.radius_m for shape in objects.shapes])
        self._detector: IntrusionDetector | None = None
        self._recent_masks: deque[np.ndarray] = deque(maxlen=settings.lag_pair_count + 1)
        self._consecutive_counts = np.zeros(len(settings.confirmations), int)

    def detect_intrusion(self, view: LiveView, arm_spheres: np.ndarray, expected: Expectation) -> bool:
        """Add the next view, and return whether an intruder is confirmed."""
        self._detector = self._detector or IntrusionDetector(view.cameras, self._basket, self._segment)
        masks = self._draw_expected_masks(view, arm_spheres, expected)
        area_px = self._detector.measure_intrusion_px(view.images, masks)
        min_areas_px, min_counts = np.transpose(self._settings.confirmations)
        self._consecutive_counts = (self._consecutive_counts + 1) * (area_px >= min_areas_px)
        return bool((self._consecutive_counts >= min_counts).any())

    def detect_motionless_intruder(
        self, view: LiveView, arm_spheres: np.ndarray, corners_m: Sequence[np.ndarray]
    ) -> bool:
        """Return whether `view` shows an intruder, with no background model.

        Args:
            corners_m: the vertices (V, 3) in `base` of each known object and obstacle.
        """
        explained = draw_spheres(view.cameras, arm_spheres)
        explained |= draw_convex_hulls(view.cameras, corners_m, self._settings.object_margin_px)
        probabilities = self._segment(view.images, view.cameras)
        return detect_motionless_intruder(probabilities, explained, view.cameras, self._basket)

    def _draw_expected_masks(
        self, view: LiveView, arm_spheres: np.ndarray, expected: Expectation
    ) -> ExpectedMasks:
        settings, cameras, margin_px = self._settings, view.cameras, self._settings.object_margin_px
        errors_m = np.linalg.norm(view.positions_m - expected.poses[:, :3], axis=1)
        is_static = ~expected.is_moving & (errors_m < settings.static_tolerance_m)
        # An object's orientation is known only where it is expected, so elsewhere its bounding sphere counts.
        object_spheres = np.column_stack([view.positions_m, self._radii_m + settings.object_margin_m])
        object_spheres = object_spheres[~is_static & np.isfinite(view.positions_m).all(1)]
        corners_m = expected.compute_corners_m(self._objects)
        moving_m = [corners for index, corners in corners_m.items() if not is_static[index]]
        self._recent_masks.append(
            draw_spheres(cameras, np.vstack([arm_spheres, object_spheres]))
            | draw_convex_hulls(cameras, moving_m, margin_px)
        )
        occluded = np.any(self._recent_masks, axis=0)
        object_bits, contours = np.zeros_like(occluded, int), np.zeros_like(occluded)
        for index in np.flatnonzero(is_static).tolist():
            interior = draw_convex_hulls(cameras, [corners_m[index]], -margin_px)
            object_bits |= interior << index
            contours |= draw_convex_hulls(cameras, [corners_m[index]], margin_px) & ~interior
        sparse_spheres = arm_spheres[::_CABLE_SPHERE_STRIDE]
        cable_zone = draw_spheres(cameras, sparse_spheres + np.array([0, 0, 0, settings.cable_reach_m]))
        return ExpectedMasks(occluded, contours, object_bits, cable_zone)
