"""Per-pixel scores around an object, summed over its projected points for many translations at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from mir_cell.camera import Camera

_MARGIN_PX = 3


class ScoreTerm(Protocol):
    def score_poses(self, positions_m: np.ndarray, rotations: np.ndarray, shifts_m: np.ndarray) -> np.ndarray:
        """Return (C, N) nats for `positions_m` (C, 3) and `rotations` (C, 3, 3) under `shifts_m` (N, 3)."""


@dataclass(frozen=True, eq=False)
class Window:
    """A square of `size_px` in a camera's image, from the pixel `corner_px`. It may exceed the image."""

    camera: Camera
    centre_m: np.ndarray
    corner_px: np.ndarray
    size_px: int

    @classmethod
    def around(cls, camera: Camera, centre_m: np.ndarray, radius_m: float) -> Window:
        distance_m = np.linalg.norm(centre_m - camera.position_m)
        half_px = int(min(radius_m * camera.intrinsics[0, 0] / distance_m, camera.width)) + _MARGIN_PX
        corner_px = camera.project(centre_m).round().clip(-camera.width, 2 * camera.width) - half_px
        return cls(camera, centre_m, corner_px, 2 * half_px)

    def crop_image(
        self, image: np.ndarray, scale: int = 1, interpolation: int = cv2.INTER_NEAREST
    ) -> np.ndarray:
        """Return the window of `image`, enlarged by `scale`. Beyond the image its border repeats."""
        warp = np.column_stack([np.eye(2) / scale, self.corner_px + 0.5 / scale - 0.5])
        flags, size_px = interpolation | cv2.WARP_INVERSE_MAP, (scale * self.size_px,) * 2
        return cv2.warpAffine(image, warp, size_px, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def get_image_mask(self) -> np.ndarray:
        """Return (S, S) whether each of its pixels is in the image."""
        columns, rows = self.corner_px[:, None] + np.arange(self.size_px)
        return ((rows >= 0) & (rows < self.camera.height))[:, None] & (
            (columns >= 0) & (columns < self.camera.width)
        )

    def sum_responses(
        self,
        maps: np.ndarray,
        channels: np.ndarray,
        points_px: np.ndarray,
        weights: np.ndarray,
        shifts_m: np.ndarray,
    ) -> np.ndarray:
        """Return (C, N) weighted sums of `maps` (channels, scale S, scale S) under `shifts_m` (N, 3).

        Args:
            channels, points_px, weights: (C, P), (C, P, 2) and (C, P), of P points at each of C poses.
        """
        side = maps.shape[1]
        scale = side // self.size_px
        # Over a few centimetres, a translation shifts all the points' images alike.
        steps_px = self.camera.project(self.centre_m + shifts_m) - self.camera.project(self.centre_m)
        # Shifts that differ along the line of sight have the same step, and a coarse grid needs few steps.
        stride = 1 if np.ptp(steps_px) < 4 else scale
        steps, inverse = np.unique(
            stride * np.round(scale / stride * steps_px).astype(np.intp) @ (1, side), return_inverse=True
        )
        cells = np.floor(scale * (points_px - self.corner_px + 0.5)).astype(np.intp)
        indices = ((channels * side + cells[..., 1]) * side + cells[..., 0])[..., None] + steps
        return (weights[:, None].astype(np.float32) @ maps.take(indices, mode="clip"))[:, 0, inverse]


def select_points(is_selected: np.ndarray) -> np.ndarray:
    """Return (C, P) indices that include all those at which a row of `is_selected` is true."""
    return np.argsort(~is_selected, axis=1, kind="stable")[:, : max(is_selected.sum(1).max(), 1)]
