"""The default embedding: the K objects' centres, scaled, then 119 numbers for the manipulator."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from mir_cell.camera import Cameras
from mir_perception.detectors.detections import Detections
from mir_perception.tracking.stereo_matching import match_best_candidates

MANIPULATOR_SIZE = 119
POSITION_SIZE = 9
EMBEDDING_SIZE = POSITION_SIZE + MANIPULATOR_SIZE
"""With three objects, and of every encoder from `mir export`."""
ORIGIN_M = (0.6, 0.0, 0.1)
UNIT_M = 0.1
LEARNED_LENGTH = 0.06
"""The manipulator part's norm. It orders frames in which no object moves, and cannot outweigh a move."""

_WAVE_COUNT = 58
_WAVE_LENGTH_SCALE_M = 0.06
_GRASP_WEIGHT = 0.5


def get_positions_m(embeddings: np.ndarray) -> np.ndarray:
    """Return (..., K, 3) centres in `base`."""
    return embeddings[..., :-MANIPULATOR_SIZE].reshape(*embeddings.shape[:-1], -1, 3) * UNIT_M + ORIGIN_M


def replace_positions(embeddings: np.ndarray, centres_m: np.ndarray) -> np.ndarray:
    """Return a copy of the embeddings that holds these centres (..., K, 3) instead."""
    scaled = ((centres_m - ORIGIN_M) / UNIT_M).reshape(*embeddings.shape[:-1], -1)
    return np.concatenate([scaled, embeddings[..., -MANIPULATOR_SIZE:]], axis=-1).astype(np.float32)


def embed_detections(detections: Detections, cameras: Cameras) -> np.ndarray:
    """Return (N, 3K + 119) embeddings of an `ObjectDetector`'s output, each from its own pair alone.

    The manipulator part has Fourier features of the pinch point, so that distance in it grows with distance
    in space for about 0.1 m; then whether the manipulator holds an object, does not, or is out of view.
    """
    best, points_m = match_best_candidates(detections, cameras)
    visibility = expit(best.logits[:, :, -1].mean(1) + 1)[:, None]
    holding = expit(best.held_logits[:, :, -1].mean(1))[:, None]
    phases_rad = (points_m[:, -1] - ORIGIN_M) @ _make_wave_vectors().T
    waves = np.hstack([np.cos(phases_rad), np.sin(phases_rad)]) / np.sqrt(_WAVE_COUNT)
    state = np.hstack(
        [visibility * waves, _GRASP_WEIGHT * visibility * np.hstack([holding, 1 - holding]), 1 - visibility]
    )
    return replace_positions(
        LEARNED_LENGTH * state / np.linalg.norm(state, axis=1, keepdims=True), points_m[:, :-1]
    )


def _make_wave_vectors() -> np.ndarray:
    """Return (58, 3) in radians a metre: a Fibonacci hemisphere of directions, at four frequencies."""
    indices = np.arange(_WAVE_COUNT)
    z, angles_rad = (indices + 0.5) / _WAVE_COUNT, indices * np.pi * (3 - np.sqrt(5))
    directions = np.column_stack(
        [np.sqrt(1 - z**2) * np.cos(angles_rad), np.sqrt(1 - z**2) * np.sin(angles_rad), z]
    )
    return directions * (0.6 * (1 + indices % 4) / _WAVE_LENGTH_SCALE_M)[:, None]


def select_objects(embeddings: np.ndarray, object_indices: np.ndarray) -> np.ndarray:
    """Return the embeddings with only these objects' centres."""
    return replace_positions(embeddings, get_positions_m(embeddings)[..., object_indices, :])
