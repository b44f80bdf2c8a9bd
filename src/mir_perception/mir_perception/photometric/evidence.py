"""The stored frames of a recording, as scores of one object's pose among the others."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import cv2
import numpy as np

from mir_cell.camera import Cameras
from mir_cell.object_set import ObjectSet
from mir_cell.scene import get_orientation
from mir_perception.photometric.background import Background
from mir_perception.photometric.edge_term import EdgeModel, EdgeTerm
from mir_perception.photometric.region_term import RegionTerm
from mir_perception.photometric.response_maps import ScoreTerm, Window
from mir_perception.photometric.surface_model import build_surface_model

_TARGET_LEVEL, _MAX_GAIN = 80.0, 4.0
_MIN_MARGIN_PX, _MAX_MARGIN_PX = 2, 20
_POOLED_FRAME_COUNT, _GAIN_SAMPLE_COUNT = 3, 1000
_EDGE_WEIGHT = 90.0


@dataclass(frozen=True, eq=False)
class SceneTerms:
    """Both views' terms for one object at one time."""

    regions: list[RegionTerm]
    edges: list[EdgeTerm]

    @property
    def all(self) -> list[ScoreTerm]:
        return [*self.regions, *self.edges]

    def score_regions(self, pose: np.ndarray) -> np.ndarray:
        """Return each view's log-likelihood ratio of the object at `pose` against its absence."""
        arguments = pose[None, :3], get_orientation(pose[None]).as_matrix(), np.zeros((1, 3))
        return np.array([term.score_poses(*arguments)[0, 0] for term in self.regions])


class SceneEvidence:
    """Images of K objects in some of T frames.

    Args:
        images: (2, S, S, 3) by frame index.
        poses: (T, K, 7) the current estimates, which the caller updates in place.
        errors_px: (T, 2, K) to expect of those, in each view.
        visibility: (T, 2, K) from 0 to 1.
    """

    def __init__(
        self,
        images: dict[int, np.ndarray],
        cameras: Cameras,
        objects: ObjectSet,
        poses: np.ndarray,
        errors_px: np.ndarray,
        visibility: np.ndarray,
    ) -> None:
        self.cameras, self.frames = cameras, np.array(sorted(images))
        self._images, self._objects, self._poses = images, objects, poses
        self.errors_px, self._visibility = errors_px, visibility
        self._get_background = cache(self._build_background)
        self._get_palette = cache(self._estimate_palette)
        self._get_edge_model = cache(lambda index: EdgeModel(objects[index].shape))
        self._get_depth_m = lru_cache(4 * len(objects))(self._render_depth_m)

    def create_terms(
        self,
        index: int,
        frames: slice,
        centre_m: np.ndarray,
        range_m: float,
        has_edges: bool = True,
        has_regions: bool = True,
    ) -> SceneTerms | None:
        """Return the terms of object `index` within `range_m` of `centre_m`; None if no frame is stored.

        The object must be still during `frames`, of which the clearest are averaged.
        """
        stored = self.frames[(self.frames >= frames.start) & (self.frames < frames.stop)]
        if not len(stored):
            return None
        terms = SceneTerms([], [])
        for view, camera in enumerate(self.cameras):
            clearest = self._sort_frames(stored, view, index)[:_POOLED_FRAME_COUNT]
            image = np.mean([self._get_image(frame, view) for frame in clearest], 0, np.float32)
            window = Window.around(camera, centre_m, self._objects[index].shape.radius_m + range_m)
            is_hidden = ~window.get_image_mask()
            if has_regions:
                depth_m = window.crop_image(self._render_others_m(index, view, clearest[0]))
                is_hidden |= depth_m < camera.compute_depth_m(centre_m)
                model, palette = build_surface_model(self._objects[index]), self._get_palette(index, view)
                odds = self._get_background(index, view).compute_odds(image, window)
                terms.regions.append(
                    RegionTerm(model, window.crop_image(image), window, palette, odds, is_hidden)
                )
            if has_edges:
                weight = _EDGE_WEIGHT * (0.25 + 0.75 * self._visibility[clearest, view, index].mean())
                terms.edges.append(EdgeTerm(self._get_edge_model(index), image, window, weight, is_hidden))
        return terms

    def _sort_frames(self, frames: np.ndarray, view: int, index: int) -> np.ndarray:
        """Return the clearest first, and of equally clear ones the latest."""
        return frames[np.argsort(self._visibility[frames, view, index].round(2), kind="stable")[::-1]]

    def _render_others_m(self, index: int, view: int, frame: int) -> np.ndarray:
        camera = self.cameras[view]
        depth_m = np.full((camera.height, camera.width), np.inf, np.float32)
        for other in range(len(self._objects)):
            if other != index:
                np.minimum(depth_m, self._get_frame_depth_m(other, view, frame), out=depth_m)
        return depth_m

    @cached_property
    def _exposure_gains(self) -> np.ndarray:
        levels = self._images[self.frames[0]][:, ::4, ::4].mean((1, 2, 3))
        return (_TARGET_LEVEL / levels.clip(1)).clip(1, _MAX_GAIN)

    def _get_image(self, frame: int, view: int) -> np.ndarray:
        return cv2.convertScaleAbs(self._images[frame][view], alpha=self._exposure_gains[view])

    def _get_frame_depth_m(self, index: int, view: int, frame: int) -> np.ndarray:
        return self._get_depth_m(index, view, self._poses[frame, index].tobytes())

    def _render_depth_m(self, index: int, view: int, pose_bytes: bytes) -> np.ndarray:
        model = build_surface_model(self._objects[index])
        return model.render_depth_m(np.frombuffer(pose_bytes), self.cameras[view])

    def _build_background(self, index: int, view: int) -> Background:
        """The plates are the first frame and the last."""
        frames, masks = self.frames[[0, -1]], []
        for frame in frames:
            is_beside = np.isinf(self._get_frame_depth_m(index, view, frame))
            margin_px = min(_MIN_MARGIN_PX + 2 * self.errors_px[frame, view, index], _MAX_MARGIN_PX)
            masks.append(cv2.distanceTransform(is_beside.view(np.uint8), cv2.DIST_L2, 3) < margin_px)
        return Background([self._get_image(frame, view) for frame in frames], masks)

    def _estimate_palette(self, index: int, view: int) -> np.ndarray:
        """Return the object's palette, scaled by the typical ratio of its clearest frame to its albedo."""
        frame, camera = self._sort_frames(self.frames, view, index)[0], self.cameras[view]
        model, pose = build_surface_model(self._objects[index]), self._poses[frame, index]
        rotation = get_orientation(pose).as_matrix()
        areas_px = model.compute_areas_px(pose[None, :3], rotation[None], camera, _GAIN_SAMPLE_COUNT)[0]
        points_px = camera.project(model.points_m[:_GAIN_SAMPLE_COUNT] @ rotation.T + pose[:3])
        columns, rows = points_px.round().astype(int).clip(0, (camera.width - 1, camera.height - 1)).T
        is_clear = self._render_others_m(index, view, frame)[rows, columns] > camera.compute_depth_m(pose[:3])
        albedo = model.palette[model.classes[:_GAIN_SAMPLE_COUNT]]
        # Squared areas favour the middle of the silhouette, which a small error in the pose leaves covered.
        weights = np.square(areas_px * albedo.sum(1)) * (is_clear + 0.01)
        ratios = np.log((self._get_image(frame, view)[rows, columns] + 1.0) / albedo)
        luminances = np.average(ratios, 1, albedo.mean(0) ** 2)[:, None]
        parts = np.hstack([luminances, ratios - luminances])
        order = parts.argsort(0)
        middles = (weights[order].cumsum(0) >= weights.sum() / 2).argmax(0)
        medians = np.take_along_axis(parts, order, 0)[middles, range(4)]
        return (model.palette * np.exp(medians[0] + medians[1:])).astype(np.float32)
