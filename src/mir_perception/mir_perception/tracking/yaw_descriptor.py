"""Three numbers that say which way an object is turned, whatever its shape.

They are the second, third and fourth Fourier coefficients of how far it reaches in each horizontal
direction: its elongation, its wedge and its squareness. From a low camera a cube's silhouette hardly
changes as it turns, so the encoder reads these from the shading of its faces.
"""

from __future__ import annotations

import numpy as np

from mir_cell.camera import Camera

ORDERS = np.array([2, 3, 4])
_TYPICAL = np.array([0.4, 0.15, 0.133])
_HEADINGS_RAD = np.linspace(0, 2 * np.pi, 36, endpoint=False)
HEADING_DIRECTIONS = np.array([np.cos(_HEADINGS_RAD), np.sin(_HEADINGS_RAD)])
HEADING_WAVES = 2 * np.exp(1j * np.outer(_HEADINGS_RAD, ORDERS)) / _TYPICAL


def compute_yaw_descriptor(corners_m: np.ndarray) -> np.ndarray:
    """(..., 3) complex coefficients of vertices (..., V, 3) in `base`. A cube's last has length one."""
    reach_m = (corners_m[..., :2] @ HEADING_DIRECTIONS).max(-2)
    return reach_m @ HEADING_WAVES / reach_m.sum(-1, keepdims=True)


def rotate_yaw_descriptors(footprints: np.ndarray, yaw_rad: np.ndarray) -> np.ndarray:
    """The footprints (..., 3) of the same objects, each turned by its `yaw_rad` (...)."""
    return footprints * np.exp(1j * ORDERS * yaw_rad[..., None])


def compute_view_bearing_rad(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """Return the heading of the image's rightward direction at `pixels` (..., 2).

    The detector gives descriptors relative to it. Unlike a ray's heading, it is defined when looking down.
    """
    homogeneous = np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1)
    rightward = np.cross(
        camera.base_from_optical[:3, 1], homogeneous @ np.linalg.inv(camera.projection[:, :3]).T
    )
    return np.arctan2(rightward[..., 1], rightward[..., 0])


def compute_bearing_rad(directions: np.ndarray) -> np.ndarray:
    """The heading of lines of sight (..., 3). The encoder gives footprints relative to it."""
    return np.arctan2(directions[..., 1], directions[..., 0])
