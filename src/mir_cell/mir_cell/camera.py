"""Pinhole cameras and triangulation. Pixel (0, 0) is the centre of the top-left pixel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

CAMERA_NAMES = ("front_left", "front_right")
IMAGE_SIZE_PX = 128


@dataclass(frozen=True, eq=False)
class Camera:
    """A calibrated camera. Its optical frame has x right, y down and z forward.

    Attributes:
        intrinsics: (3, 3), as `k` in a CameraInfo.
        base_from_optical: (4, 4) pose of the optical frame in `base`.
        distortion: OpenCV's coefficients; empty for an ideal lens. Projection ignores them.
    """

    width: int
    height: int
    intrinsics: np.ndarray
    base_from_optical: np.ndarray
    distortion: tuple[float, ...] = ()

    @classmethod
    def from_look_at(
        cls, camera_position_m: np.ndarray, target_m: np.ndarray, focal_px: float, roll_rad: float = 0.0
    ) -> Camera:
        """Return an ideal camera of `IMAGE_SIZE_PX` that points at `target_m`, rolled by `roll_rad`."""
        forward = np.subtract(target_m, camera_position_m) / np.linalg.norm(
            np.subtract(target_m, camera_position_m)
        )
        heading = np.arctan2(forward[1], forward[0])
        horizontal = np.array([np.sin(heading), -np.cos(heading), 0.0])
        right = np.cos(roll_rad) * horizontal + np.sin(roll_rad) * np.cross(forward, horizontal)
        pose = make_pose_matrix(
            np.column_stack([right, np.cross(forward, right), forward]), camera_position_m
        )
        centre_px = (IMAGE_SIZE_PX - 1) / 2
        intrinsics = np.array([[focal_px, 0, centre_px], [0, focal_px, centre_px], [0, 0, 1]])
        return cls(IMAGE_SIZE_PX, IMAGE_SIZE_PX, intrinsics, pose)

    @property
    def position_m(self) -> np.ndarray:
        return self.base_from_optical[:3, 3]

    @property
    def projection(self) -> np.ndarray:
        """(3, 4) matrix from homogeneous points in `base` to pixels times depth."""
        return self.intrinsics @ np.linalg.inv(self.base_from_optical)[:3]

    def compute_depth_m(self, point_m: np.ndarray) -> float:
        """Return the distance of a point in `base` along the optical axis."""
        return float((point_m - self.position_m) @ self.base_from_optical[:3, 2])

    def project(self, points_m: np.ndarray) -> np.ndarray:
        """Return the pixels (..., 2) of points (..., 3) in `base`."""
        return project(self.projection, points_m)


Cameras = tuple[Camera, Camera]


def make_pose_matrix(rotation: np.ndarray, position_m: ArrayLike) -> np.ndarray:
    """Return the homogeneous transform (4, 4) of a rotation matrix (3, 3) and a position."""
    return np.vstack([np.column_stack([rotation, position_m]), (0, 0, 0, 1)])


def get_optical_frame(camera_name: str) -> str:
    return f"{camera_name}_optical_frame"


def stack_projections(cameras: Cameras) -> np.ndarray:
    """Return the projection matrices (2, 3, 4), left then right."""
    return np.stack([camera.projection for camera in cameras])


def project(projection: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Return the pixels (..., 2) of points (..., 3) under a projection matrix (3, 4)."""
    scaled = points_m @ projection[:, :3].T + projection[:, 3]
    return scaled[..., :2] / scaled[..., 2:]


def compute_rays(cameras: Cameras, pixels: np.ndarray) -> np.ndarray:
    """Return the unit directions (..., 2 views, 3) in `base` through `pixels` (..., 2 views, 2)."""
    homogeneous = np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1)
    directions = np.einsum(
        "vij,...vj->...vi", np.linalg.inv(stack_projections(cameras)[..., :3]), homogeneous
    )
    return directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def triangulate(cameras: Cameras, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangulate `pixels` (..., 2 views, 2) by the midpoint method.

    Returns:
        The points (..., 3) in `base`, and the distances (...) between the two rays, in metres.
    """
    directions = compute_rays(cameras, pixels)
    projectors = np.eye(3) - directions[..., :, None] * directions[..., None, :]
    origins_m = np.stack([camera.position_m for camera in cameras])
    points = np.linalg.solve(projectors.sum(-3), (projectors @ origins_m[..., None]).sum(-3))[..., 0]
    residuals_m = projectors @ (points[..., None, :] - origins_m)[..., None]
    return points, np.linalg.norm(residuals_m[..., 0], axis=-1).sum(-1)
