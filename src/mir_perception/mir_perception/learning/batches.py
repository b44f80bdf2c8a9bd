"""Augmented batches of paired frames, with their labels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from mir_cell.camera import IMAGE_SIZE_PX, project
from mir_perception.imaging.camera_effects import CameraEffects
from mir_perception.learning.objective import ACTION_UNITS
from mir_perception.segmentation_labels import INTRUDER, MASK_COUNT, MASK_STRIDE_PX, VISIBLE_MASKS
from mir_perception.tracking.yaw_descriptor import (
    compute_bearing_rad,
    compute_yaw_descriptor,
    rotate_yaw_descriptors,
)
from mir_perception.training_data import PairedEpisode

_MASK_PX = IMAGE_SIZE_PX // MASK_STRIDE_PX
_MASK_FROM_IMAGE = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, MASK_STRIDE_PX]]) / MASK_STRIDE_PX


class Batch(NamedTuple):
    """E episodes in 2 domains over T frames. All but the last two fields have one entry per pair."""

    images: Tensor
    projections: Tensor
    centres_px: Tensor
    present: Tensor
    footprints: Tensor
    masks: Tensor
    actions: Tensor
    steps: Tensor


def sample_batch(
    rng: np.random.Generator, paths: Sequence[Path], episode_count: int, frame_count: int
) -> Batch:
    views, actions, steps = [], [], []
    for index in rng.choice(len(paths), episode_count, replace=len(paths) < episode_count):
        episode = PairedEpisode.load(paths[index])
        window = rng.integers(len(episode.steps) - frame_count + 1) + np.arange(frame_count)
        for domain in rng.choice(len(episode.domains), 2, replace=False):
            views += [_load_view(rng, episode, domain, frame, view) for frame in window for view in range(2)]
        actions.append(episode.actions[window] / ACTION_UNITS)
        steps.append(episode.steps[window])
    pairs = [torch.from_numpy(np.stack(column)).unflatten(0, (-1, 2)) for column in zip(*views, strict=True)]
    return Batch._make([*pairs, torch.tensor(np.array(actions, np.float32)), torch.tensor(np.array(steps))])


def _load_view(
    rng: np.random.Generator, episode: PairedEpisode, domain: int, frame: int, view: int
) -> tuple[np.ndarray, ...]:
    image, labels = episode.decode_image(domain, frame, view), episode.decode_labels(domain, frame, view)
    warp = _sample_warp(rng)
    image = cv2.warpAffine(image, warp[:2], (IMAGE_SIZE_PX,) * 2, borderValue=cv2.mean(image))
    if rng.random() < 0.15:
        image = _add_glow(rng, image)
    image = CameraEffects.random(rng).apply(image, rng)

    projection, present = warp @ episode.projections[domain, frame, view], episode.present[domain, frame]
    labels = cv2.warpAffine(labels, (_MASK_FROM_IMAGE @ warp)[:2], (_MASK_PX,) * 2, flags=cv2.INTER_NEAREST)
    masks = np.zeros((MASK_COUNT, _MASK_PX, _MASK_PX), np.float32)
    masks[VISIBLE_MASKS.start :] = labels == np.arange(1, INTRUDER + 1)[:, None, None]
    for index in np.flatnonzero(present):
        draw_silhouette(masks[index], project(_MASK_FROM_IMAGE @ projection, episode.corners_m[frame, index]))
    centres_px = project(projection, episode.centres_m[frame])
    view_directions = np.linalg.solve(projection[:, :3], np.insert(centres_px, 2, 1, axis=1).T).T
    footprints = rotate_yaw_descriptors(
        compute_yaw_descriptor(episode.corners_m[frame]), -compute_bearing_rad(view_directions)
    ).astype(np.complex64)
    return (
        image,
        projection.astype(np.float32),
        centres_px.astype(np.float32),
        present,
        footprints.view(np.float32),
        masks,
    )


def draw_silhouette(mask: np.ndarray, corners_px: np.ndarray) -> None:
    """Fill the convex hull of `corners_px` in `mask`, anti-aliased: OpenCV would round the edges outward."""
    hull = cv2.convexHull(corners_px.astype(np.float32)).reshape(-1, 2)
    (left, top), (right, bottom) = np.clip([hull.min(0), hull.max(0) + 2], 0, len(mask)).astype(int)
    sides = np.roll(hull, -1, axis=0) - hull
    normals = sides[:, ::-1] * (1, -1) / np.linalg.norm(sides, axis=1, keepdims=True)
    nu, nv, offsets = np.vstack([normals.T, (normals * hull).sum(1)])[..., None, None]
    outside = nu * np.arange(left, right) + nv * np.arange(top, bottom)[:, None] - offsets
    mask[top:bottom, left:right] = (0.5 - outside).clip(0, 1).prod(0)


def _sample_warp(rng: np.random.Generator) -> np.ndarray:
    """Return a random similarity (3, 3). Half are whole-pixel shifts, which keep edges sharp."""
    angle_deg, zoom = (rng.normal(0, 3), np.exp(rng.uniform(-0.1, 0.25))) if rng.random() < 0.5 else (0, 1)
    warp = np.vstack([cv2.getRotationMatrix2D((IMAGE_SIZE_PX / 2,) * 2, angle_deg, zoom), (0, 0, 1)])
    warp[:2, 2] += rng.integers(-4, 5, 2)
    return warp


def _add_glow(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Add saturated, blurred patches that resemble lamps and their reflections."""
    glow = np.zeros((IMAGE_SIZE_PX // 2, IMAGE_SIZE_PX // 2, 3), np.uint8)
    rgb = np.maximum(np.eye(3)[rng.integers(3)], rng.uniform(0, 0.45, 3)) * rng.uniform(80, 255)
    for _ in range(rng.integers(1, 4)):
        ellipse = (rng.uniform(0, len(glow), 2), np.exp(rng.uniform(0.5, (2, 3))), rng.uniform(0, 180))
        cv2.ellipse(glow, ellipse, rgb.tolist(), -1)
    return cv2.add(image, cv2.resize(cv2.GaussianBlur(glow, (0, 0), rng.uniform(0.8, 2.5)), image.shape[:2]))
