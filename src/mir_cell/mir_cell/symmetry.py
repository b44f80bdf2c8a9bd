"""The rotations that leave an object unchanged, and orientation errors modulo those."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from mir_cell.array_cache import get_cache_path, read_cached_arrays, write_cached_arrays
from mir_cell.visual_mesh import VisualMesh

_SURFACE_TOLERANCE_M = 0.0022  # About the error of perception, so near-cubes count as cubes.
_SCREENING_FRACTION, _MATCHING_FRACTION = 0.8, 0.95
_CACHE_VERSION = 1  # Increment when the derivation changes.
_SURFACE_SAMPLE_COUNT, _PROBE_STRIDE = 6000, 15
_COLOUR_NEIGHBOUR_COUNT = 120  # Averages out print, which the cameras do not resolve.
_COLOUR_TOLERANCE = 35.0  # Mean RGB difference, from 0 to 255.
_REVOLUTION_TEST_ANGLES_RAD = np.radians([22.5, 45, 90, 137.5])
_POLYGON_ORDERS = (8, 6, 5, 3)
_CUBE_ROTATIONS = Rotation.create_group("O")


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Rotations about the object's centre, in its own frame, that leave it unchanged.

    Attributes:
        rotations: (S,) the discrete ones, the identity included.
        revolution_axis: (3,) a unit axis about which every rotation is a symmetry too, or None.
    """

    rotations: Rotation
    revolution_axis: np.ndarray | None = None

    def list_equivalents(self, orientation: Rotation, step_rad: float = np.pi / 12) -> Rotation:
        """Return the equivalents of one `orientation`, every `step_rad` about a revolution axis."""
        equivalents = orientation * self.rotations
        if self.revolution_axis is None:
            return equivalents
        spins = Rotation.from_rotvec(np.outer(np.arange(0, 2 * np.pi - 1e-9, step_rad), self.revolution_axis))
        return Rotation.concatenate([equivalents[index] * spins for index in range(len(equivalents))])

    def get_nearest_equivalent(self, orientation: Rotation, reference: Rotation) -> Rotation:
        """Return the equivalent of `orientation` nearest to `reference`. Either may be single or (N,)."""
        relative = (reference.inv() * orientation).as_matrix()[..., None, :, :] @ self.rotations.as_matrix()
        if (axis := self.revolution_axis) is not None:
            quaternions = Rotation.from_matrix(relative.reshape(-1, 3, 3)).as_quat()
            twists_rad = 2 * np.arctan2(quaternions[:, :3] @ axis, quaternions[:, 3])
            untwist = Rotation.from_rotvec(-np.outer(twists_rad, axis)).as_matrix()
            relative = relative @ untwist.reshape(relative.shape)
        nearest = np.trace(relative, axis1=-2, axis2=-1).argmax(-1)[..., None, None, None]
        return reference * Rotation.from_matrix(np.take_along_axis(relative, nearest, -3)[..., 0, :, :])

    def compute_error_rad(self, orientation: Rotation, reference: Rotation) -> np.ndarray:
        """Return the angle between two orientations modulo the symmetry. Either may be single or (N,)."""
        nearest = self.get_nearest_equivalent(orientation, reference)
        return np.asarray((reference.inv() * nearest).magnitude())


def compute_box_symmetry(edges_m: tuple[float, float, float]) -> Symmetry:
    changes_m = abs(abs(_CUBE_ROTATIONS.as_matrix()) @ edges_m - edges_m).max(1)
    return Symmetry(_CUBE_ROTATIONS[changes_m / 2 <= _SURFACE_TOLERANCE_M])


def compute_cylinder_symmetry() -> Symmetry:
    return Symmetry(Rotation.from_rotvec([(0, 0, 0), (np.pi, 0, 0)]), np.array([0.0, 0.0, 1.0]))


def _cache_on_disk(derive: Callable[[], Symmetry], *inputs: np.ndarray | None) -> Symmetry:
    """Call `derive` unless its result for these `inputs` is cached."""
    keys = (b"" if array is None else array.tobytes() for array in inputs)
    path = get_cache_path("symmetries", bytes([_CACHE_VERSION]), *keys)
    if (arrays := read_cached_arrays(path)) is None:
        symmetry = derive()
        arrays = {"quaternions": symmetry.rotations.as_quat()}
        if symmetry.revolution_axis is not None:
            arrays["revolution_axis"] = symmetry.revolution_axis
        write_cached_arrays(path, arrays)
    return Symmetry(Rotation.from_quat(arrays["quaternions"]), arrays.get("revolution_axis"))


def compute_mesh_symmetry(mesh: VisualMesh) -> Symmetry:
    """Return the symmetry, tested about the file's axes, the principal axes and the largest face."""
    return _cache_on_disk(lambda: _derive_mesh_symmetry(mesh), mesh.vertices_m, mesh.faces)


def _derive_mesh_symmetry(mesh: VisualMesh) -> Symmetry:
    points_m, normals, _ = mesh.sample_surface(_SURFACE_SAMPLE_COUNT)
    tree = KDTree(points_m)

    def is_symmetry(rotations: Rotation) -> np.ndarray:
        matrices = rotations.as_matrix()
        is_match = get_matching_fraction(matrices, 10 * _PROBE_STRIDE) > _SCREENING_FRACTION
        if is_match.any():
            is_match[is_match] = (
                get_matching_fraction(matrices[is_match], _PROBE_STRIDE) >= _MATCHING_FRACTION
            )
        return is_match

    def get_matching_fraction(matrices: np.ndarray, stride: int) -> np.ndarray:
        probes_m = points_m[::stride] @ matrices.swapaxes(1, 2)
        # The samples are a few millimetres apart.
        distances_m, nearest = tree.query(probes_m, distance_upper_bound=3 * _SURFACE_TOLERANCE_M)
        nearest = nearest.clip(max=len(points_m) - 1)
        plane_distances_m = abs(((probes_m - points_m[nearest]) * normals[nearest]).sum(-1))
        return (np.isfinite(distances_m) & (plane_distances_m <= _SURFACE_TOLERANCE_M)).mean(1)

    frames = (np.eye(3), np.linalg.eigh(points_m.T @ points_m)[1].T, _get_face_frame(normals))
    return max(
        (_find_symmetry_in_frame(axes, is_symmetry) for axes in frames),
        key=lambda symmetry: (symmetry.revolution_axis is not None, len(symmetry.rotations)),
    )


def restrict_to_texture(symmetry: Symmetry, mesh: VisualMesh) -> Symmetry:
    """Remove the discrete rotations that change the mesh's coarse colouring.

    An axis of revolution stays: which way a bottle's label faces is not part of a task.
    """
    if len(symmetry.rotations) == 1:
        return symmetry
    inputs = symmetry.rotations.as_quat(), symmetry.revolution_axis, *mesh.to_arrays().values()
    return _cache_on_disk(lambda: _derive_texture_symmetry(symmetry, mesh), *inputs)


def _derive_texture_symmetry(symmetry: Symmetry, mesh: VisualMesh) -> Symmetry:
    points_m, _, rgb = mesh.sample_surface(_SURFACE_SAMPLE_COUNT)
    if (axis := symmetry.revolution_axis) is not None:
        heights_m = points_m @ axis
        radii_m = np.linalg.norm(points_m - np.outer(heights_m, axis), axis=1)
        radial = np.cross(axis, np.eye(3)[abs(axis).argmin()])
        points_m = np.outer(heights_m, axis) + np.outer(radii_m, radial / np.linalg.norm(radial))
    tree, probes_m = KDTree(points_m), points_m[::_PROBE_STRIDE]

    def get_coarse_rgb(rotation: Rotation) -> np.ndarray:
        rotated_m = rotation.apply(probes_m)
        if axis is not None:  # Only the height along the axis can change.
            rotated_m = probes_m + np.outer((rotated_m - probes_m) @ axis, axis)
        return rgb[tree.query(rotated_m, _COLOUR_NEIGHBOUR_COUNT)[1]].mean(1)

    expected_rgb, rotations = get_coarse_rgb(Rotation.identity()), symmetry.rotations
    differences = [
        abs(get_coarse_rgb(rotations[i]) - expected_rgb).max(1).mean() for i in range(len(rotations))
    ]
    return Symmetry(rotations[np.less(differences, _COLOUR_TOLERANCE)], axis)


def _get_face_frame(normals: np.ndarray) -> np.ndarray:
    """Return axes as rows (3, 3): the most common of `normals`, and the most common one orthogonal to it."""
    normals = normals[::_PROBE_STRIDE]
    counts = (normals @ normals.T > 0.998).sum(1)
    first = normals[counts.argmax()]
    side = np.cross(first, normals[(counts * (1.001 - abs(normals @ first)) ** 4).argmax()])
    if np.linalg.norm(side) < 0.1:
        return np.eye(3)
    side /= np.linalg.norm(side)
    return np.array([first, side, np.cross(first, side)])


def _find_symmetry_in_frame(axes: np.ndarray, is_symmetry: Callable[[Rotation], np.ndarray]) -> Symmetry:
    """Test revolution and polygonal symmetry about each row of `axes`, and the cube's rotations."""
    frame = Rotation.from_matrix(axes.T * np.sign(np.linalg.det(axes)))
    candidates = frame * _CUBE_ROTATIONS * frame.inv()
    best = Symmetry(candidates[is_symmetry(candidates) | (candidates.magnitude() < 1e-6)])
    for index, axis in enumerate(axes):
        flips = Rotation.from_rotvec(np.pi * np.delete(axes, index, axis=0))
        ends = Rotation.concatenate([Rotation.identity(1), flips])[
            np.append(0, 1 + np.flatnonzero(is_symmetry(flips))[:1])
        ]
        if is_symmetry(Rotation.from_rotvec(np.outer(_REVOLUTION_TEST_ANGLES_RAD, axis))).all():
            return Symmetry(ends, axis)
        for order in _POLYGON_ORDERS:
            steps = Rotation.from_rotvec(np.outer(2 * np.pi * np.arange(order) / order, axis))
            if order * len(ends) > len(best.rotations) and is_symmetry(steps[1:3]).all():
                best = Symmetry(Rotation.concatenate([ends[end] * steps for end in range(len(ends))]))
    return best
