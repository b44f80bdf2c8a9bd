"""Geometry of untimed paths (N, 3)."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

_SAMPLE_SPACING_M = 0.0015


def compute_arc_lengths_m(path_m: np.ndarray) -> np.ndarray:
    """Return the cumulative arc length (N,) at each point."""
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(path_m, axis=0), axis=1)))


def resample_by_count(path_m: np.ndarray, count: int) -> np.ndarray:
    """Return `count` equidistant points on the path, including both ends."""
    arc_lengths_m = compute_arc_lengths_m(path_m)
    samples_m = np.linspace(0, arc_lengths_m[-1], count)
    return np.column_stack([np.interp(samples_m, arc_lengths_m, column) for column in path_m.T])


def resample_by_spacing(path_m: np.ndarray, spacing_m: float) -> np.ndarray:
    """Return equidistant points on the path, at most `spacing_m` apart."""
    return resample_by_count(path_m, int(compute_arc_lengths_m(path_m)[-1] / spacing_m) + 2)


def compute_distances_m(points_m: np.ndarray, path_m: np.ndarray) -> np.ndarray:
    """Return the distance from each of `points_m` to the path."""
    return KDTree(resample_by_spacing(path_m, _SAMPLE_SPACING_M)).query(points_m)[0]


def compute_deviations_m(first_m: np.ndarray, second_m: np.ndarray) -> np.ndarray:
    """Return the distances from samples of each path to the other. Their mean is the path error."""
    return np.append(
        compute_distances_m(resample_by_spacing(first_m, _SAMPLE_SPACING_M), second_m),
        compute_distances_m(resample_by_spacing(second_m, _SAMPLE_SPACING_M), first_m),
    )
