"""The gripper's geometry, as `mjcf/gripper.xml` models it."""

from __future__ import annotations

from typing import Any

import numpy as np

from mir_cell.robots.sawyer import STROKE_M

CLOSED_RAD = 0.8
PAD_HALF_WIDTH_M = 0.011
PAD_LENGTH_M = 0.038
GRIP_LEVER_M = 0.1
"""Knuckle torque per newton on each pad: the opening's change per radian, at mid-stroke."""


def compute_knuckle_rad(opening_m: np.ndarray | float) -> np.ndarray:
    """Return the finger joint angle for a commanded opening."""
    return CLOSED_RAD * (1 - np.clip(opening_m, 0, STROKE_M) / STROKE_M)


def compute_reach_m(width_m: np.ndarray | float) -> np.ndarray:
    """Return the fingertips' distance beyond the pinch point, which grows as the fingers close."""
    angle = compute_knuckle_rad(width_m)
    return 0.037 * np.sin(angle) + 0.044 * np.cos(angle) - 0.0434


def compute_bounding_boxes_m(opening_m: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum corners (..., 4, 3) of both fingers, the palm and the wrist.

    The corners are in the pinch point's frame.
    """
    low_m = np.array([[0, -0.0135, 0], [-0.019, -0.0135, 0], [-0.032, -0.02, 0.034], [-0.04, -0.04, 0.06]])
    high_m = np.array([[0.019, 0.0135, 0.04], [0, 0.0135, 0.04], [0.032, 0.02, 0.1], [0.04, 0.04, 0.26]])
    half_m, tip_m = np.asarray(opening_m)[..., None, None] / 2, compute_reach_m(opening_m)[..., None, None]
    x, z = np.eye(3)[[0, 2]]
    return (
        low_m + half_m * np.outer([1, -1, -1, 0], x) - tip_m * np.outer([1, 1, 1, 0], z),
        high_m + half_m * np.outer([1, -1, 1, 0], x),
    )


def compute_opening_m(knuckle_angle_rad: np.ndarray | float) -> Any:
    """Return the opening at a finger joint angle: the inverse of `compute_knuckle_rad`."""
    return STROKE_M * (1 - np.clip(knuckle_angle_rad / CLOSED_RAD, 0, 1))
