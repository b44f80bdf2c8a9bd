"""The positions that one object could take in a scene, and the features of the scene at each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy  # It imports `interpolate` on first use, which spares the other trackers 0.2 s.
from scipy.spatial.distance import cdist

from mir_cell.cell import Basket
from mir_cell.scene import Scene
from mir_perception.tracking.support_relations import find_support

type FeatureFunction = Callable[[np.ndarray], np.ndarray]
"""Renders object poses (N, K, 7), and returns their features (N, D) under an `EmbeddingMetric`."""


@dataclass(frozen=True)
class CandidateSettings:
    """Where one object's positions are searched.

    Attributes:
        margin_m: the search covers the floor up to this far from the objects' bounding rectangle.
        spacing_m: between candidates. It grows if a side would have more than `max_side_count`.
        heights_m: of the candidates in motion, above their resting height on the floor.
        rendered_spacing_m: between the positions that are rendered. Features are interpolated in between.
        penetration_m: candidates may intersect other objects by this much, which is the error of perception.
    """

    margin_m: float = 0.15
    spacing_m: float = 0.018
    max_side_count: int = 18
    heights_m: tuple[float, ...] = (0.0, 0.025, 0.05, 0.075, 0.1)
    rendered_spacing_m: float = 0.05
    penetration_m: float = 0.008


@dataclass(frozen=True, eq=False)
class Candidates:
    """C positions of one object, while the others stay still. The first is its current position.

    Attributes:
        positions_m: (C, 3). The first `len(supports)` are at rest, and the others in motion.
        supports: for each position at rest, the object under it, or None for the floor.
        features: (C, D) of the scene with the object there.
    """

    object_index: int
    positions_m: np.ndarray
    supports: list[int | None]
    features: np.ndarray


def create_candidates(
    scene: Scene,
    object_index: int,
    basket: Basket,
    get_features: FeatureFunction,
    settings: CandidateSettings,
) -> Candidates:
    """Render the object on each other object and on a coarse grid, and interpolate a fine grid."""
    exact_m, supports = [scene.positions_m[object_index]], [find_support(scene, object_index, basket).index]
    for other in set(range(len(scene.objects))) - {object_index, supports[0]}:
        raised = scene.poses[object_index].copy()
        raised[:3] = *scene.positions_m[other, :2], scene.positions_m[:, 2].max() + 0.3
        surface = find_support(scene.with_pose(object_index, raised), object_index, basket)
        if surface.index == other:
            exact_m.append(raised[:3] - (0, 0, surface.gap_m))
            supports.append(other)

    heights_m = np.array(settings.heights_m)
    coarse_m = _create_floor_grid(scene, object_index, basket, settings.rendered_spacing_m, settings)
    # Alternate columns at half and at full height: each height is then sampled at half the density.
    is_odd = np.indices(coarse_m.shape[:2]).sum(0) % 2
    top_m = max(heights_m[-1], np.ptp(np.array(exact_m)[:, 2]) + heights_m[1])
    airborne_m = coarse_m + np.where(is_odd, top_m, top_m / 2)[..., None] * (0, 0, 1)
    rendered_m = np.vstack([exact_m, coarse_m.reshape(-1, 3), airborne_m.reshape(-1, 3)])
    poses = np.tile(scene.poses, (len(rendered_m), 1, 1))
    poses[:, object_index, :3] = rendered_m
    rendered_features = get_features(poses)

    floor_m = _create_floor_grid(scene, object_index, basket, settings.spacing_m, settings).reshape(-1, 3)
    moving_m = np.vstack(
        [np.add(floor_m, (0, 0, height_m)) for height_m in heights_m * top_m / heights_m[-1]]
    )
    floor_m, moving_m = (
        positions_m[_find_collision_free(scene, object_index, positions_m, settings.penetration_m)]
        for positions_m in (floor_m, moving_m)
    )
    grid_m = np.vstack([floor_m, moving_m])
    interpolate = scipy.interpolate.RBFInterpolator(
        rendered_m / settings.rendered_spacing_m, rendered_features, smoothing=1e-3, kernel="cubic"
    )
    return Candidates(
        object_index,
        np.vstack([exact_m, grid_m]),
        supports + [None] * len(floor_m),
        np.vstack([rendered_features[: len(exact_m)], interpolate(grid_m / settings.rendered_spacing_m)]),
    )


def _create_floor_grid(
    scene: Scene, object_index: int, basket: Basket, spacing_m: float, settings: CandidateSettings
) -> np.ndarray:
    """Return (X, Y, 3) centres at which the object rests on the basket."""
    cosine, sine = np.abs([np.cos(basket.yaw_rad), np.sin(basket.yaw_rad)])
    half_floor_m = np.array([[cosine, sine], [sine, cosine]]) @ basket.floor_m / 2
    low_m, high_m = scene.positions_m[:, :2].min(0), scene.positions_m[:, :2].max(0)
    low_m = np.clip(basket.position_m[:2] - half_floor_m, low_m - settings.margin_m, low_m)
    high_m = np.clip(basket.position_m[:2] + half_floor_m, high_m, high_m + settings.margin_m)
    lengths_m = np.minimum(high_m - low_m, settings.spacing_m * (settings.max_side_count - 1))
    counts = np.maximum(np.round(lengths_m / spacing_m).astype(int) + 1, 2)
    axes_m = [np.linspace(*bounds) for bounds in zip(low_m, high_m, counts, strict=True)]
    grid_m = np.stack(np.meshgrid(*axes_m, [0.0], indexing="ij"), axis=-1)[:, :, 0]
    offsets_m = scene.compute_corners_m(object_index) - scene.positions_m[object_index]
    planes = basket.planes
    lowest_m = (offsets_m @ planes[:, :3].T).min(0)
    grid_m[..., 2] = (-(grid_m[..., :2] @ planes[:, :2].T + planes[:, 3] + lowest_m) / planes[:, 2]).max(-1)
    return grid_m


def get_extents_m(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Return each object's horizontal inradius (K,) and half height (K,), as it stands in `scene`."""
    angles_rad = np.linspace(0, np.pi, 12, endpoint=False)
    directions = np.vstack(
        [np.column_stack([np.cos(angles_rad), np.sin(angles_rad), 0 * angles_rad]), (0, 0, 1)]
    )
    half_widths_m = np.array(
        [
            np.ptp(scene.compute_corners_m(index) @ directions.T, axis=0) / 2
            for index in range(len(scene.objects))
        ]
    )
    return half_widths_m[:, :-1].min(1), half_widths_m[:, -1]


def _find_collision_free(
    scene: Scene, object_index: int, positions_m: np.ndarray, penetration_m: float
) -> np.ndarray:
    """Return a mask (N,) of the positions at which the object's inscribed cylinder meets no other's."""
    radii_m, half_heights_m = get_extents_m(scene)
    is_beside = (
        cdist(positions_m[:, :2], scene.positions_m[:, :2]) > radii_m + radii_m[object_index] - penetration_m
    )
    is_above = (
        positions_m[:, 2:] - scene.positions_m[:, 2]
        > half_heights_m + half_heights_m[object_index] - penetration_m
    )
    return np.delete(is_beside | is_above, object_index, axis=1).all(1)
