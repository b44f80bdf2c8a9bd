"""Compares the two views at points of the known work surface.

Whatever lies on the surface, a shadow included, has the same colour in both. Anything above it does not.
Colours are (2, M, M, 3) logarithms of levels, with M = `MASK_SIZE_PX`.
"""

from __future__ import annotations

import cv2
import numpy as np

from mir_cell.camera import Camera, Cameras
from mir_cell.cell import Basket
from mir_perception.detectors.silhouettes import MASK_SIZE_PX, MIN_DEPTH_M, project_to_mask

LEVEL_OFFSET = 20.0
"""Colours are log(level + this), so that noise in dark pixels does not count as a large ratio."""

_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + np.float32(LEVEL_OFFSET))
_KERNEL = np.ones((3, 3), np.uint8)
_MAX_LOCAL_OFFSET, _OFFSET_SIGMA_PX = 0.3, 6
_OUTSIDE_PX = -9


class SurfaceStereo:
    """The first comparison estimates the cameras' difference in gain, vignetting and gloss."""

    def __init__(self, cameras: Cameras, basket: Basket) -> None:
        self._maps = [_map_surface_pixels(cameras[side], cameras[1 - side], basket) for side in (0, 1)]
        self._offset: np.ndarray | None = None

    def compare_views(self, colours: np.ndarray, shows_surface: np.ndarray) -> np.ndarray:
        """Return (2, M, M) the mismatch with the other view; NaN where either lacks `shows_surface`."""
        warped, is_shared = np.empty_like(colours), np.empty_like(shows_surface)
        for side, pixel_map in enumerate(self._maps):
            other_colours, other_mask = colours[1 - side], shows_surface[1 - side].view(np.uint8)
            warped[side] = cv2.remap(
                other_colours, pixel_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
            is_shared[side] = cv2.remap(other_mask, pixel_map, None, cv2.INTER_NEAREST)
        is_shared &= shows_surface
        if self._offset is None:
            self._offset = np.stack(list(map(_estimate_offset, colours - warped, is_shared)))
        return np.where(is_shared, compute_mismatch(colours - self._offset, warped), np.nan)


def compute_log_colours(images: np.ndarray) -> np.ndarray:
    """Return the colours of uint8 RGB `images` (2, S, S, 3)."""
    size_px = (MASK_SIZE_PX, MASK_SIZE_PX)
    return np.stack(
        [cv2.LUT(cv2.resize(image, size_px, interpolation=cv2.INTER_AREA), _LOG_LEVELS) for image in images]
    )


def compute_mismatch(colours: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return (2, M, M) how far each colour is outside the range of the 3×3 `expected` pixels around it."""
    low = np.stack([cv2.erode(view, _KERNEL) for view in expected])
    high = np.stack([cv2.dilate(view, _KERNEL) for view in expected])
    return compute_channel_max(np.maximum(low - colours, colours - high))


def compute_channel_max(colours: np.ndarray) -> np.ndarray:
    """Return `colours.max(-1)`, which is ten times slower for three channels."""
    return np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2])


def compute_median_colour(colours: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return (3,) the median of one view's `colours` (M, M, 3) within `mask`, or zero for an empty mask."""
    samples = colours[::2, ::2][mask[::2, ::2]]
    return np.median(samples, axis=0) if len(samples) else np.zeros(3, np.float32)


def _estimate_offset(differences: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Return the smooth part of one view's colour `differences` (M, M, 3) from the other view."""
    median, weights = compute_median_colour(differences, is_shared), is_shared.astype(np.float32)[..., None]
    residuals = np.clip(differences - median, -_MAX_LOCAL_OFFSET, _MAX_LOCAL_OFFSET) * weights
    total = cv2.GaussianBlur(weights, (0, 0), _OFFSET_SIGMA_PX)[..., None]
    return median + cv2.GaussianBlur(residuals, (0, 0), _OFFSET_SIGMA_PX) / (total + 0.02)


def _map_surface_pixels(camera: Camera, other_camera: Camera, basket: Basket) -> np.ndarray:
    """Return (M, M, 2) where `other_camera` sees the surface point of each pixel; `_OUTSIDE_PX` for none."""
    coordinates_px = (np.arange(MASK_SIZE_PX) + 0.5) * camera.width / MASK_SIZE_PX - 0.5
    pixels = np.stack([*np.meshgrid(coordinates_px, coordinates_px), np.ones((MASK_SIZE_PX,) * 2)], axis=-1)
    directions = pixels @ np.linalg.inv(camera.projection[:, :3]).T
    normals, offsets_m = basket.planes[:, :3], basket.planes[:, 3]
    approach = -directions @ normals.T
    heights_m = normals @ camera.position_m + offsets_m
    depths_m = np.where(approach > 0, heights_m / np.maximum(approach, 1e-6), 1e6).min(-1)
    points_m = camera.position_m + depths_m[..., None] * directions
    radius_m = max(basket.floor_m) / 2 + basket.wall_length_m
    is_on_surface = np.linalg.norm(points_m - basket.position_m, axis=-1) < radius_m
    is_on_surface &= (points_m - other_camera.position_m) @ other_camera.base_from_optical[
        :3, 2
    ] > MIN_DEPTH_M
    other_px = project_to_mask(other_camera, points_m)
    return np.where(is_on_surface[..., None], other_px, _OUTSIDE_PX).astype(np.float32)
