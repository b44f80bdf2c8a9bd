"""One object's track: a smoothed path, and a pose for each interval in which it stands still."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Slerp

from mir_cell.camera import Cameras
from mir_cell.cell import Basket
from mir_cell.object_set import SceneObject
from mir_cell.scene import Scene, get_orientation, make_poses
from mir_perception.detectors.detections import Detections
from mir_perception.photometric.evidence import SceneEvidence
from mir_perception.tracking.detection_stream import interpolate_rows
from mir_perception.tracking.pose_fit import PoseFitter
from mir_perception.tracking.pose_refinement import refine_centres, refine_intervals
from mir_perception.tracking.silhouette import compute_centre_errors_px
from mir_perception.tracking.smoothing import remove_excursions, smooth_path
from mir_perception.tracking.stationary_poses import StationaryInterval, estimate_stationary_poses
from mir_perception.tracking.support_relations import TOUCHING_M, find_support

_RELEASED_GAP_M = 0.012  # An object that nothing holds cannot hover, so a gap up to this is error.
_PLATE_ASPECT, _RIM_M = 6, 0.018  # A plate is listed as a thin disc, and is seen by its raised rim.


class ObjectTrack:
    """The track of object `index` of a scene, from its associated `detections` (T, 2) at `time_s` (T,)."""

    def __init__(
        self,
        index: int,
        scene_object: SceneObject,
        time_s: np.ndarray,
        detections: Detections,
        cameras: Cameras,
    ) -> None:
        self.index, self._time_s, self._cameras = index, time_s, cameras
        self._fitter = PoseFitter(scene_object)
        self._centres_px = detections.centres_px.astype(float)
        self._errors_px = compute_centre_errors_px(detections)
        path_m = smooth_path(time_s, self._centres_px, self._errors_px, cameras)
        visible_fractions = (detections.visible_fractions * (detections.logits > 0)).min(1)
        self._path_m = remove_excursions(time_s, path_m, visible_fractions)
        self.intervals = estimate_stationary_poses(self._fitter, time_s, self._path_m, detections, cameras)

    def compute_poses(self, target_time_s: np.ndarray) -> np.ndarray:
        """Return (N, 7) poses at `target_time_s`: the intervals' own, and the path bent to meet those."""
        time_s, path_m, intervals = self._time_s, self._path_m, self.intervals
        if len(intervals) == 1:
            return np.tile(intervals[0].pose, (len(target_time_s), 1))
        poses = np.array([interval.pose for interval in intervals])
        for interval_index in range(1, len(poses)):
            rotation = self._fitter.symmetry.get_nearest_equivalent(
                get_orientation(poses[interval_index]), get_orientation(poses[interval_index - 1])
            )
            poses[interval_index] = make_poses(poses[interval_index, :3], rotation)
        parts = [np.arange(interval.frames.start, interval.frames.stop) for interval in intervals]
        frames, poses = np.concatenate(parts), poses.repeat([len(part) for part in parts], 0)
        positions_m = path_m + interpolate_rows(time_s, time_s[frames], poses[:, :3] - path_m[frames])
        positions_m[frames] = poses[:, :3]
        steps = np.interp(target_time_s, time_s, np.arange(len(time_s)))
        return make_poses(
            interpolate_rows(target_time_s, time_s, positions_m), Slerp(frames, get_orientation(poses))(steps)
        )

    def refine_poses(self, evidence: SceneEvidence, basket: Basket) -> None:
        """Correct the intervals' poses, and then the path between them, against the pixels."""
        refine_intervals(evidence, self.index, self._fitter, self.intervals, basket)
        if len(self.intervals) > 1:
            poses = self.compute_poses(self._time_s)
            centres_px, errors_px = refine_centres(
                evidence, self.index, self.intervals, poses, self._centres_px, self._errors_px
            )
            self._path_m = smooth_path(self._time_s, centres_px, errors_px, self._cameras)

    def set_on_support(self, interval: StationaryInterval, scene: Scene, basket: Basket) -> None:
        """Stand `interval`'s pose on what is under it in `scene`, unless it is held clear of that."""
        support = find_support(scene, self.index, basket)
        shape = scene.objects[self.index].shape
        is_plate = shape.cylinder_m is not None and shape.cylinder_m[0] > _PLATE_ASPECT * shape.cylinder_m[1]
        if support.gap_m > (TOUCHING_M if interval.is_held else _RELEASED_GAP_M) + is_plate * _RIM_M:
            return
        planes = support.planes
        fits = self._fitter.refine_poses(interval.silhouette, interval.centre_m, interval.pose[None], planes)
        interval.pose = fits.poses[0]
        corners_m = scene.with_pose(self.index, interval.pose).compute_corners_m(self.index)
        interval.pose[2] -= (corners_m @ planes[:, :3].T + planes[:, 3]).min()
