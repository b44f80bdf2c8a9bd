"""Fitting a box or a cylinder of unknown size to a silhouette, and to the images' edges."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy  # It imports `optimize` on first use, which most runs never reach.
from scipy.spatial.transform import Rotation

from mir_cell.cell import Basket
from mir_cell.scene import get_orientation, make_poses
from mir_cell.shape import Shape
from mir_perception.detectors.detections import compute_radii_px
from mir_perception.photometric.edge_term import EdgeModel, EdgeTerm
from mir_perception.photometric.pose_search import (
    NEARBY_SHIFTS_M,
    NEARBY_YAWS_RAD,
    make_grid_m,
    rotate_poses,
    search_shifts,
)
from mir_perception.photometric.response_maps import Window
from mir_perception.tracking.silhouette import Silhouette
from mir_perception.tracking.stereo_matching import compute_pixel_sizes_m

_CONTACT_M, _CONTACT_STD_M, _POSITION_STD_M = 0.016, 0.001, 0.002
_YAWS_RAD, _SHIFTS_M, _SEARCH_RANGE_M = (
    np.outer(np.radians(np.arange(0, 180, 10)), (0, 0, 1)),
    make_grid_m(0.0025, 2, 2, 1),
    0.018,
)
_EDGE_RANGE_M = (0.004, 0.25)
_LOG_ASPECT_STD = 0.4
_UNSEEN_STD_PX = 50.0
_EDGE_WEIGHT = 150.0
_SIZE_STEPS = (1.12, 1.06)
_CUBE_BONUS = 3.0
_DENSITY_KG_M3, _MASS_RANGE_KG = 600, (0.01, 0.5)
_UNIT_BOX, _UNIT_CYLINDER = Shape.box((1, 1, 1)).vertices_m, Shape.cylinder((1, 1)).vertices_m
_CUBE, _BOX, _CYLINDER = (0, 0, 0), (0, 1, 2), (0, 0, 1)
"""Which size parameter each of the x, y and z extents takes."""


@dataclass(frozen=True, eq=False)
class _Fit:
    size_indices: tuple[int, int, int]
    edges_m: np.ndarray
    pose: np.ndarray
    cost: float

    def make_shape(self) -> Shape:
        x_m, y_m, z_m = self.edges_m.round(3).tolist()
        is_cylinder = self.size_indices == _CYLINDER
        volume_m3 = self.edges_m.prod() * (np.pi / 4 if is_cylinder else 1)
        mass_kg = round(float(np.clip(_DENSITY_KG_M3 * volume_m3, *_MASS_RANGE_KG)), 3)
        return Shape.cylinder((x_m, z_m), mass_kg) if is_cylinder else Shape.box((x_m, y_m, z_m), mass_kg)


def fit_primitive(
    silhouette: Silhouette, centre_m: np.ndarray, basket: Basket, images: np.ndarray | None = None
) -> tuple[Shape, np.ndarray]:
    """Return the box or upright cylinder that best explains `silhouette`, and its pose.

    The mass is a guess, from the density of wood.

    Args:
        images: (2, S, S, 3), whose edges then settle the kind, the yaw and the size.
    """
    starts = [(_CUBE, 0.0), (_CYLINDER, 0.0), *((_BOX, yaw_rad) for yaw_rad in np.radians([0, 30, 60]))]
    fits = [_fit_silhouette(silhouette, centre_m, basket, *start) for start in starts]
    if images is not None:
        fits = [_fit_edges(fit, silhouette, images) for fit in fits]
    best = min(fits, key=lambda fit: fit.cost - _CUBE_BONUS * (fit.size_indices == _CUBE))
    return best.make_shape(), best.pose


def _fit_silhouette(
    silhouette: Silhouette,
    centre_m: np.ndarray,
    basket: Basket,
    size_indices: tuple[int, int, int],
    yaw_rad: float,
) -> _Fit:
    """Fit freely, and then again on the work surface if that is near."""
    unit_m, view = (
        _UNIT_CYLINDER if size_indices == _CYLINDER else _UNIT_BOX,
        silhouette.std_px.mean(1).argmin(),
    )
    pixel_m = compute_pixel_sizes_m(silhouette.cameras, centre_m)[view]
    log_edge = np.log(1.5 * compute_radii_px(silhouette.supports_px[view]) * pixel_m)

    def unpack(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        edges_m = np.exp(parameters[4:]).take(size_indices).clip(*_EDGE_RANGE_M)
        cosine, sine = np.cos(parameters[3]), np.sin(parameters[3])
        return edges_m, unit_m * edges_m @ [[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]] + parameters[:3]

    def compute_residuals(parameters: np.ndarray, is_on_surface: bool) -> np.ndarray:
        points_m = unpack(parameters)[1]
        return np.concatenate(
            [
                (silhouette.compute_residuals(points_m[None])[0] / silhouette.std_px).ravel(),
                (parameters[4:] - parameters[4:].mean()) / _LOG_ASPECT_STD,
                [is_on_surface * basket.compute_clearance_m(points_m).min() / _CONTACT_STD_M],
            ]
        )

    parameters = np.array([*centre_m, yaw_rad, *[log_edge] * (max(size_indices) + 1)])
    has_depth = silhouette.std_px.mean(1).max() < _UNSEEN_STD_PX
    for is_on_surface in (False, True) if has_depth else (True,):
        result = scipy.optimize.least_squares(
            compute_residuals, parameters, x_scale="jac", ftol=1e-2, max_nfev=8, args=(is_on_surface,)
        )
        edges_m, points_m = unpack(parameters := result.x)
        if basket.compute_clearance_m(points_m).min() > _CONTACT_M:
            break
    return _Fit(
        size_indices,
        edges_m,
        make_poses(parameters[:3], Rotation.from_rotvec((0, 0, parameters[3]))),
        result.cost,
    )


def _fit_edges(start: _Fit, silhouette: Silhouette, images: np.ndarray) -> _Fit:
    """Search over yaw, then change one size at a time while that lowers the cost."""
    weights = 1 / silhouette.std_px.mean(1)
    model, radius_m = EdgeModel(start.make_shape()), 1.2 * start.make_shape().radius_m + _SEARCH_RANGE_M
    terms = [
        EdgeTerm(
            model,
            image,
            Window.around(camera, start.pose[:3], radius_m),
            _EDGE_WEIGHT * weight / weights.sum(),
        )
        for image, camera, weight in zip(images, silhouette.cameras, weights, strict=True)
    ]

    def compute_priors(positions_m: np.ndarray, _rotations: np.ndarray, shifts_m: np.ndarray) -> np.ndarray:
        return np.square((positions_m[:, None] + shifts_m - start.pose[:3]) / _POSITION_STD_M).sum(-1) / 2

    def select_pose(fit: _Fit, is_coarse: bool) -> _Fit:
        shape = fit.make_shape()
        terms[0].model = terms[1].model = EdgeModel(shape)
        yaws_rad, shifts_m = (_YAWS_RAD, _SHIFTS_M) if is_coarse else (NEARBY_YAWS_RAD, NEARBY_SHIFTS_M)
        poses, edge_costs = search_shifts(
            terms, compute_priors, rotate_poses(fit.pose[None], yaws_rad), shifts_m
        )
        points_m = shape.vertices_m @ get_orientation(poses).as_matrix().swapaxes(1, 2) + poses[:, None, :3]
        costs = np.square(silhouette.compute_residuals(points_m)[0] / silhouette.std_px).sum((1, 2)) / 2
        costs += edge_costs
        return replace(fit, pose=poses[costs.argmin()], cost=costs.min())

    best = select_pose(select_pose(start, True), False)
    for step in _SIZE_STEPS:
        for index in set(start.size_indices):
            factors = np.where(np.equal(start.size_indices, index), step, 1)
            resized = (
                replace(best, edges_m=(best.edges_m * factors**sign).clip(*_EDGE_RANGE_M)) for sign in (1, -1)
            )
            best = min(best, *(select_pose(fit, False) for fit in resized), key=lambda fit: fit.cost)
    return best
