"""Monitors the work area while the arm moves: intrusions, displaced objects and missing supports."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from mir_cell.arm import MotionStoppedError
from mir_cell.camera import Cameras
from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet
from mir_cell.scene import Scene
from mir_cell.trajectory import PERIOD_S
from mir_perception.detectors.intruder_segmentation import segment_intruders
from mir_perception.detectors.silhouettes import draw_convex_hulls, draw_spheres
from mir_perception.encoder import Encoder
from mir_perception.imaging.stereo import StereoPair
from mir_perception.scene_check.image_monitor import ImageMonitor
from mir_perception.tracking.tracks import TrackedSequence, observe_objects
from mir_sim_bridge.planning.collision_checker import CollisionChecker
from mir_tracking_agent.execution.expectation import Expectation
from mir_tracking_agent.execution.intrusion_monitor import IntrusionMonitor
from mir_tracking_agent.execution.live_perception import LiveView, ViewSource
from mir_tracking_agent.trackers.sampling.convex_collision import ConvexPolytope
from mir_utils.errors import InputError

INTRUSION_MESSAGE = "A hand or an unknown object is in the work area. Take it out, and stand clear."


@dataclass(frozen=True)
class MonitorSettings:
    """Thresholds of `SceneMonitor`.

    Attributes:
        displacement_m, displacement_per_px_m: an object is displaced beyond the first, plus the second for
            each pixel of the estimate's standard deviation.
        arm_margin_m: covers cables and calibration error.
        min_exposed_fraction: of a support's silhouette, in some view, for it to be missed if undetected.
    """

    observation_pair_count: int = 5
    displacement_pair_count: int = 3
    displacement_m: float = 0.011
    displacement_per_px_m: float = 0.006
    arm_margin_m: float = 0.006
    min_exposed_fraction: float = 0.4


@dataclass(frozen=True, eq=False)
class SceneObservation:
    """The objects at rest, and the last pair that showed them."""

    observation: TrackedSequence
    images: np.ndarray
    cameras: Cameras

    @property
    def scene(self) -> Scene:
        return self.observation.get_scene(-1)


class SceneMonitor:
    """Raises `MotionStoppedError` for a failed sensor, a moved camera, an intrusion or a missing support.

    Args:
        on_view: is given each view that was checked, the pinch point (3,), and whether the arm is at rest.
    """

    def __init__(
        self,
        source: ViewSource,
        encoder: Encoder,
        cell: Cell,
        objects: ObjectSet,
        on_view: Callable[[LiveView, np.ndarray, bool], None] = lambda *_: None,
        settings: MonitorSettings | None = None,
    ) -> None:
        self.source, self.objects = source, objects
        self._encoder, self._basket, self._on_view = encoder, cell.basket, on_view
        self._settings = settings = settings or MonitorSettings()
        self._collision_checker = CollisionChecker(cell)
        # Unlike a partial, a lambda is not duplicated when the intrusion monitor is deep-copied.
        self.intrusion_monitor = IntrusionMonitor(
            objects, cell.basket, lambda images, cameras: segment_intruders(encoder, images, cameras)
        )
        self._obstacles_m = [ConvexPolytope.from_obstacle(obstacle).corners_m for obstacle in cell.obstacles]
        self._image_monitor = ImageMonitor()
        self._view_count = 0
        self._displacement_counts, self._missing_counts = np.zeros((2, len(objects)), int)

    def poll_displacement(self, joints_rad: np.ndarray, expected: Expectation) -> int | None:
        """Check the newest view, if any. Return the index of an object that is displaced, or None."""
        if view := self.source.poll_view():
            self._check_view(view, joints_rad, expected)
        return self._get_displaced_index()

    def wait_for_displacement_check(self, joints_rad: np.ndarray, expected: Expectation) -> int | None:
        """As `poll_displacement`, with the arm at rest, over enough new views to decide."""
        for _ in range(self._settings.displacement_pair_count + 1):
            self._check_view(self._wait_for_view(), joints_rad, expected)
        return self._get_displaced_index()

    def observe_scene(self, joints_rad: np.ndarray | None) -> SceneObservation:
        """Fit the objects' poses to new views. Without `joints_rad` there is no intrusion check."""
        self._wait_for_view()  # It may have been captured before the arm came to rest.
        views = [self._wait_for_view() for _ in range(self._settings.observation_pair_count)]
        pairs = [StereoPair(index * PERIOD_S, view.images) for index, view in enumerate(views)]
        cameras = views[-1].cameras
        try:
            observation = observe_objects(pairs, cameras, self.objects, self._basket, self._encoder)
        except InputError:  # A hand in front of the objects can look like a wrong calibration.
            if joints_rad is not None:
                self._check_motionless_intruder(views[-1], joints_rad)
            raise
        if joints_rad is not None:
            resting_poses = np.where(observation.is_visible.any(0)[:, None], observation.poses[-1], np.nan)
            for view in views:
                self._check_view(view, joints_rad, Expectation(resting_poses), is_at_rest=True)
            # Not the unlisted objects, as which a hand can be discovered.
            corners_m = Expectation(resting_poses).compute_corners_m(self.objects).values()
            self._check_motionless_intruder(views[-1], joints_rad, corners_m)
        self._displacement_counts[:] = 0
        return SceneObservation(observation, views[-1].images, cameras)

    def compute_arm_spheres(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return (N, 4) the centres in `base` and radii of spheres that cover the arm, with its margin."""
        margin_m = np.array([0, 0, 0, self._settings.arm_margin_m])
        return self._collision_checker.compute_spheres(joints_rad) + margin_m

    def _check_motionless_intruder(
        self, view: LiveView, joints_rad: np.ndarray, objects_m: Iterable[np.ndarray] = ()
    ) -> None:
        """Raise `MotionStoppedError` for an intruder that is part of the learned background."""
        arm_spheres, corners_m = self.compute_arm_spheres(joints_rad), [*objects_m, *self._obstacles_m]
        if self.intrusion_monitor.detect_motionless_intruder(view, arm_spheres, corners_m):
            raise MotionStoppedError("intrusion", INTRUSION_MESSAGE)

    def _wait_for_view(self) -> LiveView:
        while True:
            self.source.wait()
            if view := self.source.poll_view():
                return view

    def _get_displaced_index(self) -> int | None:
        counts = self._displacement_counts
        return int(counts.argmax()) if counts.max() >= self._settings.displacement_pair_count else None

    def _check_view(
        self, view: LiveView, joints_rad: np.ndarray, expected: Expectation, is_at_rest: bool = False
    ) -> None:
        settings = self._settings
        self._view_count += 1
        for fault in self._image_monitor.update(StereoPair(self._view_count * PERIOD_S, view.images)):
            if fault.code == "camera_moved":  # `LivePerception` detects the other faults sooner.
                message = f"The camera {fault.camera_name} has moved. Run `mir calibrate` again."
                raise MotionStoppedError(fault.code, message)
        self._on_view(view, self._collision_checker.compute_pinch_m(joints_rad), is_at_rest)
        errors_m = np.linalg.norm(view.positions_m - expected.poses[:, :3], axis=1)
        is_displaced = errors_m > settings.displacement_m + settings.displacement_per_px_m * view.std_px
        self._displacement_counts = (self._displacement_counts + 1) * (is_displaced & ~expected.is_moving)
        arm_spheres = self.compute_arm_spheres(joints_rad)
        if self.intrusion_monitor.detect_intrusion(view, arm_spheres, expected):
            raise MotionStoppedError("intrusion", INTRUSION_MESSAGE)
        self._check_supports(view, arm_spheres, expected)

    def _check_supports(self, view: LiveView, arm_spheres: np.ndarray, expected: Expectation) -> None:
        """Raise `MotionStoppedError` if a support is undetected although nothing hides it."""
        is_missing = np.zeros(len(self.objects), bool)
        for index in expected.support_indices:
            if np.isfinite(view.std_px[index]):
                continue
            corners_m = expected.compute_corners_m(self.objects)
            others_m = [corners for other, corners in corners_m.items() if other != index]
            occluded = draw_spheres(view.cameras, arm_spheres) | draw_convex_hulls(view.cameras, others_m)
            silhouette = draw_convex_hulls(view.cameras, [corners_m[index]])
            fractions = (silhouette & ~occluded).sum((1, 2)) / np.maximum(silhouette.sum((1, 2)), 1)
            # A finite position without a finite deviation means that one camera still detects it.
            fraction = fractions.min() if np.isfinite(view.positions_m[index]).all() else fractions.max()
            is_missing[index] = fraction > self._settings.min_exposed_fraction
        self._missing_counts = (self._missing_counts + 1) * is_missing
        if self._missing_counts.max() >= self._settings.displacement_pair_count:
            name = self.objects.names[self._missing_counts.argmax()]
            raise MotionStoppedError(
                "support_missing", f"The {name} object is gone, so nothing can be placed on it."
            )
