"""The log-likelihood ratio of an object at a pose against its absence, summed over the pixels it covers.

A pixel shows the object, the background or an occluder. Those that match the object's albedo count for the
pose, those that match the background count against it, and an occluder's count for nothing.
"""

from __future__ import annotations

import cv2
import numpy as np

from mir_perception.photometric.background import compute_shaded_odds
from mir_perception.photometric.response_maps import Window, select_points
from mir_perception.photometric.surface_model import SurfaceModel

_UPSAMPLING, _SAMPLE_COUNT = 3, 500
_NOISE_LEVELS, _NOISE_FRACTION = 3.0, 0.035
_SHADING_LOG_STD = 0.3
_MAX_ODDS = 20.0
_PIXEL_WEIGHT = 0.1
"""Neighbouring pixels are far from independent."""


class RegionTerm:
    """A `ScoreTerm` for one view.

    Args:
        rgb: (S, S, 3) the pixels of `window`.
        palette: (K, 3) the model's palette as this view shows it.
        background_odds: (S, S) as from `Background.compute_odds`.
        is_hidden: (S, S) the pixels that cannot show the object.
    """

    def __init__(
        self,
        model: SurfaceModel,
        rgb: np.ndarray,
        window: Window,
        palette: np.ndarray,
        background_odds: np.ndarray,
        is_hidden: np.ndarray,
    ) -> None:
        self._model, self._window = model, window
        levels = np.linalg.norm(palette, axis=1)[:, None, None]
        std = _NOISE_LEVELS + _NOISE_FRACTION * np.linalg.norm(rgb, axis=-1)
        std = np.hypot(std, 0.5 * model.palette_spreads[:, None, None] * levels)
        log_std = np.hypot(_SHADING_LOG_STD, model.palette_spreads)[:, None, None]
        odds = compute_shaded_odds(rgb, palette[:, None, None], std, log_std)
        scores = np.log((1 + odds.clip(max=_MAX_ODDS)) / (1 + background_odds.clip(max=_MAX_ODDS)))
        scores = (_PIXEL_WEIGHT * scores * ~is_hidden).astype(np.float32)
        self._maps = np.array([cv2.resize(item, None, fx=_UPSAMPLING, fy=_UPSAMPLING) for item in scores])

    def score_poses(self, positions_m: np.ndarray, rotations: np.ndarray, shifts_m: np.ndarray) -> np.ndarray:
        """See `ScoreTerm`."""
        model, camera = self._model, self._window.camera
        areas_px = model.compute_areas_px(positions_m, rotations, camera, _SAMPLE_COUNT)
        selected = select_points(areas_px > 0)
        points_m = model.points_m[selected] @ rotations.swapaxes(1, 2) + positions_m[:, None]
        weights = np.take_along_axis(areas_px, selected, 1)
        return self._window.sum_responses(
            self._maps, model.classes[selected], camera.project(points_m), weights, shifts_m
        )
