"""Conversion between a camera's intrinsics and a CameraInfo, live or in a bag."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from mir_cell.camera import Camera
from mir_utils.errors import InputError

_MIN_FOCAL_PX = 10  # Some uncalibrated drivers publish a focal length of 1.
_FISHEYE_FIT_RAD = np.radians(65)
_OPENCV_TERM_COUNTS = (4, 5, 8, 12, 14)
# The names that drivers and calibration tools use, without case, separators and digits.
_FISHEYE_MODELS = {"equidistant", "equi", "fisheye", "kannalabrandt", "kb", "opencvfisheye"}
_OPENCV_MODELS = {"", "plumbbob", "rationalpolynomial", "radtan", "radialtangential", "brownconrady"}
_OPENCV_MODELS |= {"opencv", "pinhole", "thinprism"}
_REMEDY = "Run `mir calibrate`, and pass the cell file with --cell"


def parse_camera_info(info: Any, base_from_optical: np.ndarray, rectified: bool = False) -> Camera:
    """Return the camera that a CameraInfo describes, after its region of interest and binning.

    Args:
        base_from_optical: (4, 4) pose of the unrectified optical frame.
        rectified: whether the images are already undistorted, so that R and P apply in place of K and D.

    Raises:
        InputError: the message holds no calibration, or an inconsistent or unsupported one.
    """
    k, p = np.reshape(info.k, (3, 3)), np.reshape(info.p, (3, 4))[:, :3]
    matrix, other_matrix = (p, k) if rectified else (k, p)
    if not matrix.any() and not any(info.d):
        matrix = other_matrix  # Without distortion, a driver may fill in only one of them.
    focal_px = matrix.diagonal()[:2]
    is_finite = np.isfinite([*matrix.flat, *info.d, *info.r]).all()
    if not (is_finite and focal_px.min() >= _MIN_FOCAL_PX and info.width and info.height):
        raise InputError(
            f"its camera_info holds no calibration (focal length {focal_px[0]:g}, size {info.width}×"
            f"{info.height}). {_REMEDY}"
        )
    if matrix[2, :2].any():
        raise InputError(
            f"the camera matrix in its camera_info has the last row {matrix[2].tolist()}, not [0, 0, 1], so "
            f"it may be transposed. {_REMEDY}"
        )
    pose = np.array(base_from_optical, float)
    if rectified and np.isclose(np.linalg.det(rotation := np.reshape(info.r, (3, 3))), 1, atol=1e-3):
        pose[:3, :3] = pose[:3, :3] @ rotation.T
    offset_px, size_px = _get_region_px(info)
    binning = np.array([info.binning_x or 1, info.binning_y or 1])
    (fx, fy), (cx, cy) = focal_px / binning, (matrix[:2, 2] - offset_px + 0.5) / binning - 0.5
    width, height = np.maximum(size_px // binning, 1).tolist()
    intrinsics = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return Camera(width, height, intrinsics, pose, () if rectified else _convert_distortion(info))


def format_camera_info(camera: Camera) -> dict[str, Any]:
    """Return the CameraInfo fields that describe the lens, in the order of the message definition."""
    terms, matrix = np.array(camera.distortion or [0] * 5, float), camera.intrinsics.astype(float)
    return {
        "height": camera.height,
        "width": camera.width,
        "distortion_model": "plumb_bob" if len(terms) <= 5 else "rational_polynomial",
        "d": terms,
        "k": matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": np.column_stack([matrix, np.zeros(3)]).ravel(),
    }


def _get_region_px(info: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the offset and the size of the region of interest, each as (x, y)."""
    roi = info.roi
    offset_px = np.array([roi.x_offset, roi.y_offset])
    size_px = np.array([roi.width or info.width, roi.height or info.height])
    if (offset_px + size_px > (info.width, info.height)).any():
        raise InputError(
            f"the region of interest in its camera_info ({size_px[0]}×{size_px[1]} at {offset_px.tolist()}) "
            f"exceeds the calibrated size {info.width}×{info.height}, so K may already include the crop. "
            f"{_REMEDY}"
        )
    return offset_px, size_px


def _convert_distortion(info: Any) -> tuple[float, ...]:
    """Return OpenCV's coefficients. Drivers pad `d` with zeros, or omit its trailing zeros."""
    model = re.sub("[^a-z]", "", info.distortion_model.lower())
    terms = tuple(map(float, info.d))
    used_count = len(np.trim_zeros(np.array(terms), "b"))
    padded = terms + (0.0,) * max(_OPENCV_TERM_COUNTS)
    if model in _FISHEYE_MODELS and terms and used_count <= 4:
        return _fit_rational_model(padded[:4])
    if not used_count:
        return ()
    if model in _OPENCV_MODELS and used_count <= max(_OPENCV_TERM_COUNTS):
        min_count = len(terms) if len(terms) in _OPENCV_TERM_COUNTS else used_count
        return padded[: next(count for count in _OPENCV_TERM_COUNTS if count >= min_count)]
    raise InputError(
        f"its lens model, {info.distortion_model!r} with {len(terms)} terms, is unknown. "
        "Calibrate it as plumb_bob, rational_polynomial or equidistant"
    )


def _fit_rational_model(terms: tuple[float, ...]) -> tuple[float, ...]:
    """Fit OpenCV's rational model to an equidistant one, so that later stages need only one model."""
    angle = np.linspace(0.01, _FISHEYE_FIT_RAD, 200)
    radius = np.tan(angle)
    scale = angle * np.polyval([*terms[::-1], 1], angle**2) / radius
    powers = radius[:, None] ** [2, 4, 6]
    k1, k2, k3, k4, k5, k6 = np.linalg.lstsq(
        np.hstack([powers, -scale[:, None] * powers]), scale - 1, rcond=None
    )[0].tolist()
    return (k1, k2, 0.0, 0.0, k3, k4, k5, k6)
