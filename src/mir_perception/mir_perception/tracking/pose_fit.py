"""Fitting a known shape's pose to its silhouette in both views."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.object_set import SceneObject
from mir_cell.scene import get_orientation, make_poses
from mir_perception.photometric.surface_model import VIEW_DIRECTIONS
from mir_perception.tracking.silhouette import Silhouette
from mir_perception.tracking.yaw_descriptor import ORDERS, compute_yaw_descriptor

_START_YAW_COUNT = 12
_MAX_STANCE_COUNT = 10
_SAME_STANCE_COSINE, _SAME_FACE_COSINE = np.cos(np.radians([25, 6]))
_OUTLIER_STDS = 2.0
_CENTRE_STD_M = 0.004
_YAW_DESCRIPTOR_STD = 0.1
_TILT_STD_RAD = 0.06
_CONTACT_STD_M = 0.0005
_BOTTOM_M = 0.002
_DAMPING = np.array([0.02] * 3 + [0.3] * 3) ** -2.0


@dataclass(frozen=True, eq=False)
class PoseFits:
    """C `poses` (C, 7), their negative log-likelihoods (C,), and the silhouette's residuals (C, 2, 24)."""

    poses: np.ndarray
    costs: np.ndarray
    residuals_px: np.ndarray

    def __getitem__(self, indices: np.ndarray) -> PoseFits:
        return PoseFits(self.poses[indices], self.costs[indices], self.residuals_px[indices])

    @classmethod
    def concatenate(cls, parts: list[PoseFits]) -> PoseFits:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


class PoseFitter:
    """Gauss-Newton on the support function of a convex hull's image, for many poses at once."""

    def __init__(self, scene_object: SceneObject) -> None:
        self._shape = scene_object.shape
        self.symmetry = scene_object.symmetry
        self._down_normals = _select_stances(scene_object)
        self._starts = self._list_orientations(_START_YAW_COUNT)
        self.distinct_orientations = self._list_orientations(3 * _START_YAW_COUNT)
        """Each stance at every 10° of yaw, without those that symmetry repeats."""
        self.is_primitive = scene_object.visual is None
        self.min_height_m = float(-self._shape.faces[:, 3].max())
        """The minimum height of its centre above a surface that it stands on."""
        extremes = (VIEW_DIRECTIONS @ self._shape.vertices_m.T).argmax(1)
        self.outline_points_m = self._shape.vertices_m[np.unique(extremes)]
        """(V, 3) at most a hundred vertices, which span nearly the whole hull."""

    def list_equivalent_ups(self, orientation: Rotation) -> np.ndarray:
        """Return (E, 3) the upward direction in the object's frame, for each equivalent of `orientation`."""
        return self.symmetry.list_equivalents(orientation).as_matrix()[:, 2]

    def _list_orientations(self, yaw_count: int) -> Rotation:
        parts = []
        for normal in self._down_normals:
            stance = Rotation.align_vectors((0, 0, -1), normal)[0]
            order = (self.list_equivalent_ups(stance) @ -normal > _SAME_FACE_COSINE).sum()
            yaws_rad = np.arange(-(-yaw_count // order)) * 2 * np.pi / yaw_count
            parts.append(Rotation.from_rotvec(np.outer(yaws_rad, (0, 0, 1))) * stance)
        return Rotation.concatenate(parts)

    def search_poses(self, silhouette: Silhouette, centre_m: np.ndarray) -> PoseFits:
        """Return a fit from each stance and yaw. `centre_m` is the track's estimate of the position."""
        starts = make_poses(np.tile(centre_m, (len(self._starts), 1)), self._starts)
        return self.refine_poses(silhouette, centre_m, starts, iteration_count=4)

    def refine_poses(
        self,
        silhouette: Silhouette,
        centre_m: np.ndarray,
        poses: np.ndarray,
        surface: np.ndarray | None = None,
        iteration_count: int = 3,
    ) -> PoseFits:
        """Fit from `poses` (C, 7), kept about level or, given its planes (P, 4), standing on `surface`."""
        positions_m, rotations = poses[:, :3], get_orientation(poses).as_matrix()
        normals = self._shape.resting_normals
        local_downs = normals[(rotations[:, 2] @ normals.T).argmin(1)]
        for remaining in range(iteration_count, -1, -1):
            # Each term is rows of the Jacobian for a translation and a rotation in `base`, with residuals.
            offsets_m = self.outline_points_m @ rotations.swapaxes(1, 2)
            residuals_px, gradients, extremes_m = silhouette.compute_residuals(
                offsets_m + positions_m[:, None]
            )
            scaled = (residuals_px / silhouette.std_px).reshape(len(poses), -1)
            softened = 1 + (scaled / _OUTLIER_STDS) ** 2
            weights = softened**-0.5
            rows = _make_rows(gradients, extremes_m - positions_m[:, None, None]).reshape(len(poses), -1, 6)
            terms = [
                (rows * (weights / silhouette.std_px.ravel())[..., None], scaled * weights),
                (
                    np.tile(np.eye(3, 6) / _CENTRE_STD_M, (len(poses), 1, 1)),
                    (centre_m - positions_m) / _CENTRE_STD_M,
                ),
                _compute_yaw_term(silhouette, offsets_m),
                _compute_level_term((rotations @ local_downs[..., None])[..., 0])
                if surface is None
                else self._compute_contact_term(surface, positions_m, offsets_m, local_downs),
            ]
            jacobian, residuals = (np.concatenate(parts, axis=1) for parts in zip(*terms, strict=True))
            if remaining:
                transposed = jacobian.swapaxes(1, 2)
                steps = np.linalg.solve(
                    transposed @ jacobian + np.diag(_DAMPING), transposed @ residuals[..., None]
                )
                positions_m = positions_m + steps[:, :3, 0]
                rotations = Rotation.from_rotvec(steps[:, 3:, 0]).as_matrix() @ rotations
        priors = np.square(residuals[:, scaled.shape[1] :]).sum(1)
        costs = (_OUTLIER_STDS**2 * np.log(softened).sum(1) + priors) / 2
        return PoseFits(make_poses(positions_m, Rotation.from_matrix(rotations)), costs, residuals_px)

    def _compute_contact_term(
        self, surface: np.ndarray, positions_m: np.ndarray, offsets_m: np.ndarray, local_downs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the Jacobian rows and residuals that put the bottom face's vertices on `surface`."""
        depths_m = local_downs @ self.outline_points_m.T
        weights = (depths_m > depths_m.max(1, keepdims=True) - _BOTTOM_M) / _CONTACT_STD_M
        heights_m = (offsets_m + positions_m[:, None]) @ surface[:, :3].T + surface[:, 3]
        rows = _make_rows(surface[heights_m.argmin(-1), :3], offsets_m)
        return weights[..., None] * rows, -weights * heights_m.min(-1)


def _make_rows(gradients: np.ndarray, offsets_m: np.ndarray) -> np.ndarray:
    """Return (..., 6) derivatives by translation and rotation, from those by the points at `offsets_m`."""
    return np.concatenate([gradients, np.cross(offsets_m, gradients)], axis=-1)


def _compute_yaw_term(silhouette: Silhouette, offsets_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    expected, std = compute_yaw_descriptor(offsets_m), _YAW_DESCRIPTOR_STD * silhouette.yaw_std_scale
    rows = (1j * ORDERS * expected).view(float)[..., None] * np.eye(6)[5]
    return rows / std, (silhouette.yaw_descriptor - expected).view(float) / std


def _compute_level_term(downs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.tile(np.eye(6)[3:5], (len(downs), 1, 1))
    return rows / _TILT_STD_RAD, np.cross(downs, (0, 0, -1))[:, :2] / _TILT_STD_RAD


def _select_stances(scene_object: SceneObject) -> np.ndarray:
    """Return (S, 3) outward normals of the largest faces that it can stand on, one of each symmetric set."""
    shape, symmetry = scene_object.shape, scene_object.symmetry
    first, second, third = shape.vertices_m[shape.triangles].swapaxes(0, 1)
    area_vectors = np.cross(second - first, third - first)
    areas = np.linalg.norm(area_vectors, axis=1)
    normals = shape.resting_normals
    face_areas = (normals @ area_vectors.T > _SAME_FACE_COSINE * areas) @ areas
    selected: list[np.ndarray] = []
    for normal in normals[np.argsort(-face_areas, kind="stable")]:
        equivalents = symmetry.list_equivalents(Rotation.identity()).apply(normal)
        if not selected or (equivalents @ np.transpose(selected)).max() < _SAME_STANCE_COSINE:
            selected.append(normal)
    return np.array(selected[:_MAX_STANCE_COUNT])
