"""How well a shape's visible edges lie on the image's gradients.

From a low camera a cube's silhouette hardly changes as it turns, but the creases between its faces move.
Edges also show an object that has the background's colour.
"""

from __future__ import annotations

import cv2
import numpy as np

from mir_cell.shape import Shape
from mir_perception.photometric.response_maps import Window, select_points

_UPSAMPLING, _DIRECTION_COUNT = 3, 8
_HALF_RESPONSE_LEVELS = 9.0
"""The gradient, in levels a pixel, that scores one half. Saturation lets faint edges count too."""
_HIDDEN_RESPONSE = 0.4
_POINT_COUNT, _MESH_POINT_COUNT = 72, 500
_CREASE_COSINE = np.cos(np.radians(50))


class EdgeModel:
    """Points along a convex hull's edges, with the normals of the two faces that meet at each."""

    def __init__(self, shape: Shape) -> None:
        starts_m, ends_m = shape.vertices_m[shape.edges.T]
        lengths_m = np.linalg.norm(ends_m - starts_m, axis=1)
        count = _POINT_COUNT if len(lengths_m) <= 24 else _MESH_POINT_COUNT
        along_m = (np.arange(count) + 0.5) / count * lengths_m.sum()
        edges = np.searchsorted(lengths_m.cumsum(), along_m)
        self.tangents = ((ends_m - starts_m) / lengths_m[:, None])[edges]
        self.points_m = ends_m[edges] - self.tangents * (lengths_m.cumsum()[edges] - along_m)[:, None]
        heights_m = abs(self.points_m @ shape.faces[:, :3].T + shape.faces[:, 3])
        self.face_planes = shape.faces[heights_m.argpartition(1, axis=1)[:, :2].T]
        self.is_crease = self.face_planes[..., :3].prod(0).sum(-1) < _CREASE_COSINE


class EdgeTerm:
    """A `ScoreTerm` for one view, from 0 to `weight`.

    Args:
        is_hidden: (S, S) the pixels of `window` that cannot show the object.
    """

    def __init__(
        self,
        model: EdgeModel,
        image: np.ndarray,
        window: Window,
        weight: float,
        is_hidden: np.ndarray | None = None,
    ) -> None:
        self.model, self._window, self._weight = model, window, weight
        self._maps = _compute_responses(image, window)
        if is_hidden is not None:
            self._maps[:, is_hidden.repeat(_UPSAMPLING, 0).repeat(_UPSAMPLING, 1)] = _HIDDEN_RESPONSE

    def score_poses(self, positions_m: np.ndarray, rotations: np.ndarray, shifts_m: np.ndarray) -> np.ndarray:
        """See `ScoreTerm`."""
        model, camera = self.model, self._window.camera
        local_cameras_m = ((camera.position_m - positions_m)[:, None] @ rotations)[:, 0]
        planes = model.face_planes.swapaxes(1, 2)
        first, second = local_cameras_m @ planes[:, :3] + planes[:, 3:] > 0
        is_visible = (first != second) | (first & model.is_crease)
        selected = select_points(is_visible)
        points_m = model.points_m[selected] @ rotations.swapaxes(1, 2) + positions_m[:, None]
        points_px = camera.project(points_m)
        tangents_m = 0.001 * model.tangents[selected] @ rotations.swapaxes(1, 2)
        du_px, dv_px = np.moveaxis(camera.project(points_m + tangents_m) - points_px, -1, 0)
        lengths_px = np.hypot(du_px, dv_px) * np.take_along_axis(is_visible, selected, 1)
        directions = np.round(np.arctan2(du_px, -dv_px) * _DIRECTION_COUNT / np.pi).astype(np.intp)
        weights = self._weight * lengths_px / lengths_px.sum(1, keepdims=True).clip(1e-9)
        return self._window.sum_responses(
            self._maps, directions % _DIRECTION_COUNT, points_px, weights, shifts_m
        )


def _compute_responses(image: np.ndarray, window: Window) -> np.ndarray:
    """Return (directions, S, S) the saturated gradients of the enlarged window."""
    # A square root evens out the contrast of dark and bright objects' creases.
    levels = 22 * np.sqrt(image + np.float32(4))
    crop = cv2.GaussianBlur(window.crop_image(levels, _UPSAMPLING, cv2.INTER_CUBIC), (0, 0), 1)
    du, dv = (cv2.Sobel(crop, -1, *order, scale=_UPSAMPLING / 8) for order in ((1, 0), (0, 1)))
    uu, uv, vv = (cv2.transform(product, np.full((1, 3), 1 / 3)) for product in (du * du, du * dv, dv * dv))
    angles_rad = 2 * np.pi * np.arange(_DIRECTION_COUNT, dtype=np.float32)[:, None, None] / _DIRECTION_COUNT
    # The energy across a direction, less that along it.
    gradients = np.sqrt(np.maximum((uu - vv) * np.cos(angles_rad) + 2 * uv * np.sin(angles_rad), 0))
    return gradients / (gradients + _HALF_RESPONSE_LEVELS)
