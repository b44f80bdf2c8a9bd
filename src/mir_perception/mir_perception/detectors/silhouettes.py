"""Silhouettes of known geometry, as boolean masks of both views."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from mir_cell.camera import Camera, Cameras

MASK_SIZE_PX = 64
MIN_DEPTH_M = 0.05
_KERNEL = np.ones((3, 3), np.uint8)
_SUBPIXEL_BITS = 4


def draw_spheres(cameras: Cameras, spheres: np.ndarray) -> np.ndarray:
    """Return (2, MASK_SIZE_PX, MASK_SIZE_PX) the silhouettes of `spheres` (N, 4): centres and radii in m."""
    masks = np.zeros((2, MASK_SIZE_PX, MASK_SIZE_PX), np.uint8)
    for mask, camera in zip(masks, cameras, strict=True):
        depths_m = (spheres[:, :3] - camera.position_m) @ camera.base_from_optical[:3, 2]
        in_front, depths_m = spheres[depths_m > MIN_DEPTH_M], depths_m[depths_m > MIN_DEPTH_M]
        # Off the optical axis a sphere projects to an ellipse, whose major axis this approximates.
        distances_m = np.linalg.norm(in_front[:, :3] - camera.position_m, axis=1)
        focal_px = camera.intrinsics[0, 0] * MASK_SIZE_PX / camera.width
        radii_px = focal_px * in_front[:, 3] * np.minimum(distances_m / depths_m, 1.5) / depths_m
        circles = np.column_stack([project_to_mask(camera, in_front[:, :3]), radii_px])
        circles = circles[(abs(circles[:, :2] - MASK_SIZE_PX / 2).max(1) - radii_px) < MASK_SIZE_PX / 2 + 1]
        for u, v, radius in np.round(circles * 2**_SUBPIXEL_BITS).astype(int).tolist():
            cv2.circle(mask, (u, v), radius, 1, cv2.FILLED, cv2.LINE_8, _SUBPIXEL_BITS)
    return masks.view(bool)


def draw_convex_hulls(cameras: Cameras, point_sets_m: Sequence[np.ndarray], margin_px: int = 0) -> np.ndarray:
    """Return (2, MASK_SIZE_PX, MASK_SIZE_PX) the silhouettes of the hulls of point sets (V, 3) in `base`.

    A negative `margin_px` shrinks them.
    """
    masks = np.zeros((2, MASK_SIZE_PX, MASK_SIZE_PX), np.uint8)
    for mask, camera in zip(masks, cameras, strict=True):
        for points_m in point_sets_m:
            if ((points_m - camera.position_m) @ camera.base_from_optical[:3, 2]).min() > MIN_DEPTH_M:
                hull_px = cv2.convexHull(np.round(project_to_mask(camera, points_m)).astype(np.int32))
                cv2.fillConvexPoly(mask, hull_px, 1)
        mask[:] = (cv2.dilate if margin_px > 0 else cv2.erode)(mask, _KERNEL, iterations=abs(margin_px))
    return masks.view(bool)


def project_to_mask(camera: Camera, points_m: np.ndarray) -> np.ndarray:
    """Return the mask coordinates (..., 2) of `points_m` (..., 3) in `base`."""
    return (camera.project(points_m) + 0.5) * MASK_SIZE_PX / camera.width - 0.5


def sample_masks(masks: np.ndarray, cameras: Cameras, points_m: np.ndarray) -> np.ndarray:
    """Return (2, N) the value of `masks` (2, M, M) at each of `points_m` (N, 3); False outside an image."""
    values = []
    for mask, camera in zip(masks, cameras, strict=True):
        columns, rows = np.round(project_to_mask(camera, points_m)).clip(-1, MASK_SIZE_PX).astype(int).T
        values.append(np.pad(mask, 1)[rows + 1, columns + 1])
    return np.stack(values)


def dilate_masks(masks: np.ndarray, radius_px: int = 1) -> np.ndarray:
    """Return each of `masks` (2, M, M), grown by `radius_px`."""
    return np.stack([cv2.dilate(mask.view(np.uint8), _KERNEL, iterations=radius_px) for mask in masks]) > 0


def find_thin_regions(masks: np.ndarray) -> np.ndarray:
    """Return the parts of `masks` (2, M, M) that are under three pixels wide and apart from wider ones."""
    cores = np.stack([cv2.erode(mask.view(np.uint8), _KERNEL, borderValue=0) for mask in masks]) > 0
    return masks & ~dilate_masks(cores, 2)


def measure_largest_regions_px(masks: np.ndarray) -> np.ndarray:
    """Return (2,) the area of the largest connected region in each of `masks` (2, M, M)."""
    statistics = (cv2.connectedComponentsWithStats(mask.view(np.uint8))[2] for mask in masks)
    return np.array([rows[1:, cv2.CC_STAT_AREA].max(initial=0) for rows in statistics])
