"""Smoothing one object's triangulated detections into a path, and finding its stationary intervals."""

from __future__ import annotations

import numpy as np
from scipy.linalg import solveh_banded

from mir_cell.camera import Cameras, compute_rays

# Detection errors are correlated over this time, so a higher frame rate adds no evidence.
_ERROR_LIFETIME_S = 0.1
_MAX_EVIDENCE = 2.0  # A keyframe stands for the skipped frames around it.
_OUTLIER_ERRORS = 2.5
_MOVING_COST_PER_S = 25.0
_SLOW_M_S = 0.02
_ACCELERATION_DENSITY = 0.15
_ITERATION_COUNT = 14

_STILL_M_S = 0.012
MIN_STATIONARY_S = 0.25
_STILL_M = 0.003
_MAX_EXCURSION_M, _HIDDEN_FRACTION = 0.035, 0.6


def smooth_path(
    time_s: np.ndarray, centres_px: np.ndarray, error_px: np.ndarray, cameras: Cameras
) -> np.ndarray:
    """Return (N, 3) the most likely path, given centres (N, 2, 2) and their errors (N, 2).

    Moving costs about the same at any speed, so weak evidence leaves an object where it was,
    and strong evidence is followed without lag. The minimum is found by reweighted least squares.
    """
    directions = compute_rays(cameras, centres_px)
    projectors = np.eye(3) - directions[..., :, None] * directions[..., None, :]
    camera_positions_m = np.stack([camera.position_m for camera in cameras])
    ray_offsets_m = (projectors @ camera_positions_m[..., None])[..., 0]
    steps_s = np.diff(time_s).clip(1e-3)
    fraction = (
        (np.gradient(time_s)[:, None] / _ERROR_LIFETIME_S).clip(1e-2, _MAX_EVIDENCE) if len(steps_s) else 1.0
    )
    is_clear = error_px.max(1) <= np.median(error_px.max(1))
    initial_m = np.median(
        np.linalg.solve(projectors.sum(1), ray_offsets_m.sum(1)[..., None])[is_clear, :, 0], axis=0
    )
    focal_px = np.array([camera.intrinsics[0, 0] for camera in cameras])
    error_m = error_px * np.linalg.norm(initial_m - camera_positions_m, axis=1) / focal_px

    weights, speeds_m_s = fraction / error_m**2, np.full_like(steps_s, 5 * _SLOW_M_S)
    acceleration_bands = _build_acceleration_penalty(steps_s)
    for _ in range(_ITERATION_COUNT):
        speed_weights = _MOVING_COST_PER_S / (steps_s * (_SLOW_M_S + speeds_m_s) * (speeds_m_s + 1e-4))
        bands = acceleration_bands.copy()
        bands[0] += np.r_[speed_weights, 0] + np.r_[0, speed_weights]
        bands[1, :-1] -= speed_weights
        path_m = _solve_banded(
            bands,
            np.einsum("nv,nvij->nij", weights, projectors),
            np.einsum("nv,nvi->ni", weights, ray_offsets_m),
        )
        residuals_m = np.linalg.norm((projectors @ path_m[:, None, :, None])[..., 0] - ray_offsets_m, axis=-1)
        weights = fraction / (error_m**2 + (residuals_m / _OUTLIER_ERRORS) ** 2)
        speeds_m_s = np.linalg.norm(np.diff(path_m, axis=0), axis=1) / steps_s
    return path_m


def _build_acceleration_penalty(steps_s: np.ndarray) -> np.ndarray:
    """Return (3, N) the diagonal and two lower bands of the acceleration penalty on one coordinate."""
    before, after = 1 / steps_s[:-1], 1 / steps_s[1:]
    stencil = np.array([before, -before - after, after])
    stencil /= np.sqrt(_ACCELERATION_DENSITY * (steps_s[:-1] + steps_s[1:]) / 2)
    bands = np.zeros((3, len(steps_s) + 1))
    for row, column in zip(*np.tril_indices(3), strict=True):
        bands[row - column, column : column + len(before)] += stencil[row] * stencil[column]
    return bands


def _solve_banded(bands: np.ndarray, information: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Solve the banded system of the temporal penalty (3, N) and each frame's information (N, 3, 3)."""
    matrix = np.zeros((7, len(targets), 3))
    matrix[::3] = bands[..., None]
    for row, column in zip(*np.tril_indices(3), strict=True):
        matrix[row - column, :, column] += information[:, row, column]
    return solveh_banded(matrix.reshape(7, -1), targets.ravel(), lower=True).reshape(-1, 3)


def find_stationary_intervals(time_s: np.ndarray, path_m: np.ndarray) -> list[slice]:
    """Return the intervals in time order. The first and last frames are always in one, however short."""
    moving = np.linalg.norm(np.diff(path_m, axis=0), axis=1) > _STILL_M_S * np.diff(time_s)
    starts = [0]
    for frame in range(1, len(time_s)):
        if moving[frame - 1] or np.linalg.norm(path_m[frame] - path_m[starts[-1]]) > _STILL_M:
            starts.append(frame)
    return [
        slice(start, stop)
        for start, stop in zip(starts, [*starts[1:], len(time_s)], strict=True)
        if start == 0 or stop == len(time_s) or time_s[stop - 1] - time_s[start] >= MIN_STATIONARY_S
    ]


def remove_excursions(time_s: np.ndarray, path_m: np.ndarray, visible_fractions: np.ndarray) -> np.ndarray:
    """Return the path without its short, level trips that return to their start while it is partly hidden.

    Those are the detector's error about an object that a hand covers. `visible_fractions` are (N,).
    """
    path_m, intervals = path_m.copy(), find_stationary_intervals(time_s, path_m)
    for index, before in enumerate(intervals):
        for after in intervals[index + 1 :]:
            offsets_m = path_m[before.stop - 1 : after.start + 1] - path_m[before.stop - 1]
            distances_m = np.linalg.norm(offsets_m, axis=1)
            if distances_m.max() > _MAX_EXCURSION_M:
                break
            between = slice(before.stop, after.start)
            is_hidden = visible_fractions[before.stop - 1 + distances_m.argmax()] < _HIDDEN_FRACTION
            if is_hidden and distances_m[-1] < 2 * _STILL_M and offsets_m[:, 2].max() < _MAX_EXCURSION_M / 2:
                path_m[between] = path_m[before.stop - 1]
    return path_m
