"""An object's surface as coloured point samples, which project faster than a mesh rasterizes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial import KDTree

from mir_cell.camera import Camera
from mir_cell.object_set import SceneObject
from mir_cell.scene import get_orientation

_DENSE_COUNT = 6000
_BLUR_M = 0.004
_MIN_LEVEL = 8.0
_MAX_CLASS_COUNT, _CLASS_STD_LEVELS = 6, 12.0
_DIRECTION_COUNT, _GRID_SIZE = 96, 28
_CONVEX_TOLERANCE_M = 0.003


@dataclass(frozen=True, eq=False)
class SurfaceModel:
    """S samples in the object's frame. Every prefix of them covers the surface evenly.

    Attributes:
        points_m: (S, 3).
        planes: (4, S) the tangent plane at each: its outward normal, and its offset.
        classes: (S,) indices into `palette`.
        palette: (K, 3) albedos from 0 to 255, blurred to what a camera resolves.
        palette_spreads: (K,) the standard deviation of each class's albedo, as a fraction of its norm.
        area_m2: of the whole surface.
        visibility: (D, S) whether each is unobstructed from each of `VIEW_DIRECTIONS`. None if convex.
    """

    points_m: np.ndarray
    planes: np.ndarray
    classes: np.ndarray
    palette: np.ndarray
    palette_spreads: np.ndarray
    area_m2: float
    visibility: np.ndarray | None

    def compute_areas_px(
        self, positions_m: np.ndarray, rotations: np.ndarray, camera: Camera, sample_count: int
    ) -> np.ndarray:
        """Return (C, `sample_count`) the image area of each sample at each pose; zero if it is hidden."""
        local_cameras_m = ((camera.position_m - positions_m)[:, None] @ rotations)[:, 0]
        distances_m = np.linalg.norm(local_cameras_m, axis=1, keepdims=True)
        planes = self.planes[:, :sample_count]
        cosines = np.maximum(local_cameras_m @ planes[:3] + planes[3], 0) / distances_m
        if self.visibility is not None:
            cosines *= self.visibility[(local_cameras_m @ VIEW_DIRECTIONS.T).argmax(1), :sample_count]
        return cosines * (self.area_m2 / sample_count * (camera.intrinsics[0, 0] / distances_m) ** 2)

    def render_depth_m(self, pose: np.ndarray, camera: Camera) -> np.ndarray:
        """Return (H, W) the depth of the surface at `pose` along the optical axis; infinite beside it."""
        points_m = get_orientation(pose).as_matrix() @ self.points_m.T + pose[:3, None]
        scaled = camera.projection[:, :3] @ points_m + camera.projection[:, 3:]
        columns, rows = np.round(scaled[:2] / scaled[2].clip(1e-3)).astype(int)
        is_inside = (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.height)
        depth_m = np.full((camera.height, camera.width), np.inf, np.float32)
        np.minimum.at(depth_m, (rows[is_inside], columns[is_inside]), scaled[2, is_inside].astype(np.float32))
        # An opening fills the holes between samples, and keeps the outline.
        return cv2.morphologyEx(depth_m, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))


def _make_view_directions() -> np.ndarray:
    """Return (D, 3) a Fibonacci lattice on the unit sphere."""
    indices = np.arange(_DIRECTION_COUNT)
    z, angles_rad = 1 - (2 * indices + 1) / _DIRECTION_COUNT, indices * np.pi * (3 - np.sqrt(5))
    return np.column_stack(
        [np.sqrt(1 - z**2) * np.cos(angles_rad), np.sqrt(1 - z**2) * np.sin(angles_rad), z]
    )


VIEW_DIRECTIONS = _make_view_directions()


@lru_cache(maxsize=16)
def build_surface_model(scene_object: SceneObject) -> SurfaceModel:
    """Sample the object's mesh, or its hull if it is a box or a cylinder."""
    mesh = scene_object.surface
    points_m, normals, rgb = mesh.sample_surface(_DENSE_COUNT)
    rgb, variance = _blur_albedo(scene_object, points_m, np.maximum(rgb, _MIN_LEVEL))
    order = _order_progressively(points_m)
    points_m, normals = points_m[order], normals[order]
    faces = scene_object.shape.faces
    depths_m = -(points_m[:300] @ faces[:, :3].T + faces[:, 3]).max(1)
    return SurfaceModel(
        points_m,
        np.vstack([normals.T, -(normals * points_m).sum(1)]),
        *_quantize_albedo(rgb[order], variance[order]),
        mesh.area_m2,
        _compute_visibility(points_m, normals) if depths_m.max() > _CONVEX_TOLERANCE_M else None,
    )


def _blur_albedo(
    scene_object: SceneObject, points_m: np.ndarray, rgb: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the local mean (N, 3) and variance (N,). The spin about an axis of revolution is averaged."""
    if np.ptp(rgb, axis=0).max() < 1:
        return rgb, np.zeros(len(rgb))
    moments = np.column_stack([rgb, np.square(rgb).sum(1)])
    if (axis := scene_object.symmetry.revolution_axis) is not None:
        heights_m = points_m @ axis
        radii_m = np.linalg.norm(points_m - np.outer(heights_m, axis), axis=1)
        cells = np.round(np.column_stack([heights_m, radii_m / 2]) / _BLUR_M).astype(int)
        groups = np.unique(cells @ (1000, 1), return_inverse=True)[1]
        sums = np.column_stack([np.bincount(groups, column) for column in moments.T])
        moments = (sums / np.bincount(groups)[:, None])[groups]
    else:
        neighbour_count = np.clip(len(rgb) * np.pi * _BLUR_M**2 / scene_object.surface.area_m2, 2, 24)
        moments = moments[KDTree(points_m).query(points_m, int(neighbour_count))[1]].mean(1)
    return moments[:, :3], (moments[:, 3] - np.square(moments[:, :3]).sum(1)).clip(0)


def _quantize_albedo(rgb: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `classes`, `palette` and `palette_spreads`, by splitting the widest class at its mean."""
    classes = np.zeros(len(rgb), np.intp)
    for new_class in range(1, _MAX_CLASS_COUNT):
        members = max(
            (classes == index for index in range(new_class)),
            key=lambda mask: rgb[mask].var(0).sum() * mask.sum(),
        )
        offsets = rgb[members] - rgb[members].mean(0)
        if np.square(offsets).sum() < len(rgb) * _CLASS_STD_LEVELS**2:
            break
        principal_axis = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
        classes[np.flatnonzero(members)[offsets @ principal_axis > 0]] = new_class
    masks = [classes == index for index in range(classes.max() + 1)]
    palette = np.array([rgb[mask].mean(0) for mask in masks])
    spreads = np.sqrt([rgb[mask].var(0).sum() + variance[mask].mean() for mask in masks])
    return classes, palette, (spreads / np.linalg.norm(palette, axis=1)).astype(np.float32)


def _order_progressively(points_m: np.ndarray) -> np.ndarray:
    """Return a permutation whose prefixes are stratified: golden-ratio steps through a k-d tree."""
    leaf_order = KDTree(points_m, leafsize=1).indices
    ranks = (np.arange(len(points_m)) * (np.sqrt(5) - 1) / 2 % 1).argsort().argsort()
    return leaf_order[ranks]


def _compute_visibility(points_m: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return (D, S), from an orthographic depth buffer for each direction."""
    cell_m = 2 * np.linalg.norm(points_m, axis=1).max() / (_GRID_SIZE - 1)
    first = np.cross(VIEW_DIRECTIONS, (0, 0, 1))
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    columns, rows = (
        (axes @ points_m.T / cell_m + _GRID_SIZE / 2).astype(int)
        for axes in (first, np.cross(VIEW_DIRECTIONS, first))
    )
    cells = (np.arange(_DIRECTION_COUNT)[:, None] * _GRID_SIZE + rows) * _GRID_SIZE + columns
    heights_m, nearest_m = VIEW_DIRECTIONS @ points_m.T, np.full(_DIRECTION_COUNT * _GRID_SIZE**2, -np.inf)
    np.maximum.at(nearest_m, cells.ravel(), heights_m.ravel())
    # A slanted surface spans more depth within one cell.
    tolerances_m = 1.5 * cell_m / abs(VIEW_DIRECTIONS @ normals.T).clip(0.35)
    return heights_m > nearest_m[cells] - tolerances_m
