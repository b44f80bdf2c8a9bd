"""What rests on or in what, and what counts as lifted or moved, judged from poses alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from mir_cell.cell import Basket
from mir_cell.scene import Scene, Stacks, get_orientation

TOUCHING_M = 0.007
"""A gap smaller than this is within the error of perception, and counts as contact."""
LIFTED_M = 0.015
"""An object that stays this far above what is under it has been lifted."""
MOVED_M = 0.025
"""A smaller shift is a nudge, such as a demonstrator gives in passing, and is not imitated."""
ROTATED_RAD = np.radians(30)
"""A smaller rotation in place, modulo symmetry, is a nudge too."""

_OVERHANG_M = 0.004
_SAME_LEVEL_M = 0.004
_MAX_PENETRATION_M = 0.012  # A deeper overlap is lateral: the objects stand side by side.
_MIN_CONTACT_POINT_COUNT = 5
_MIN_UPWARD_NORMAL_Z = 0.05  # A tapered pot bears what is wedged in it.
_PROBE_DEPTHS_M = np.linspace(0, 0.015, 7)
_TRIANGLE = np.array([(1, 0), (-0.5, 0.87), (-0.5, -0.87)])


@dataclass(frozen=True, eq=False)
class SupportSurface:
    """What is under an object.

    Attributes:
        indices: the objects that would bear it, the main one first; empty for the work surface.
        planes: (P, 4) the surface there, as in `Basket.planes`.
        gap_m: from that surface up to the object's lowest corner.
    """

    indices: tuple[int, ...]
    planes: np.ndarray
    gap_m: float

    @property
    def index(self) -> int | None:
        """The main support, or None for the work surface."""
        return self.indices[0] if self.indices else None


@dataclass(frozen=True, eq=False)
class _Contact:
    """Where an object would touch object `index` if it were lowered by `gap_m`; `points_m` is (N, 3)."""

    index: int
    plane: np.ndarray
    gap_m: float
    points_m: np.ndarray
    is_under_centre: bool


def find_support(scene: Scene, index: int, basket: Basket) -> SupportSurface:
    """Return the highest support of object `index`: one under its centre of mass, or several around it."""
    shape, pose, corners_m = scene.objects[index].shape, scene.poses[index], scene.compute_corners_m(index)
    centre_m = get_orientation(pose).apply(shape.centre_of_mass_m) + pose[:3]
    floor = SupportSurface((), basket.planes, float(basket.compute_clearance_m(corners_m).min()))
    radii_m = np.array([other.radius_m for other in scene.shapes])
    is_near = np.linalg.norm(scene.positions_m[:, :2] - pose[:2], axis=1) < radii_m + shape.radius_m
    contacts = []
    for other in np.flatnonzero(is_near).tolist():
        if (
            other != index
            and scene.compute_corners_m(other)[:, 2].min() < corners_m[:, 2].min() + _SAME_LEVEL_M
        ):
            find_contact = (
                _find_concave_contact if scene.objects[other].shape.is_concave else _find_convex_contact
            )
            if contact := find_contact(scene, other, index, corners_m, centre_m):
                contacts.append(contact)

    for highest in sorted(contacts, key=lambda contact: contact.gap_m):
        level = [contact for contact in contacts if 0 <= contact.gap_m - highest.gap_m < _SAME_LEVEL_M]
        level.sort(key=lambda contact: (not contact.is_under_centre, contact.gap_m))
        # A container under a block that it holds does not bear what stands on that block.
        if level[0].is_under_centre or (
            highest.gap_m < floor.gap_m - _SAME_LEVEL_M
            and is_within_contour(np.vstack([contact.points_m for contact in level]), centre_m)
        ):
            return SupportSurface(
                tuple(contact.index for contact in level), level[0].plane[None], level[0].gap_m
            )
    return floor


def find_stacks(scene: Scene, basket: Basket) -> Stacks:
    """Return a pair (top, bottom) for each support of each object, containers included."""
    footings = (find_support(scene, index, basket) for index in range(len(scene.objects)))
    return frozenset(
        (top, bottom)
        for top, under in enumerate(footings)
        if under.gap_m < TOUCHING_M
        for bottom in under.indices
    )


def _get_planes(scene: Scene, index: int) -> np.ndarray:
    """Return (F, 4) the faces of the object's hull in `base`."""
    pose, faces = scene.poses[index], scene.objects[index].shape.faces
    normals = get_orientation(pose).apply(faces[:, :3])
    return np.column_stack([normals, faces[:, 3] - normals @ pose[:3]])


def _get_surface(scene: Scene, index: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Return surface points (N, 3) in `base`, and the z components (N,) of their normals."""
    points_m, normals = scene.objects[index].shape.surface_samples
    matrix = get_orientation(scene.poses[index]).as_matrix()
    return points_m[::stride] @ matrix.T + scene.positions_m[index], normals[::stride] @ matrix[2]


def _find_convex_contact(
    scene: Scene, bottom: int, top: int, corners_m: np.ndarray, centre_m: np.ndarray
) -> _Contact | None:
    """Return the contact with the top face of `bottom`. `corners_m` and `centre_m` are of `top`."""
    planes = _get_planes(scene, bottom)
    top_face = planes[planes[:, 2].argmax()]
    heights_m = corners_m @ top_face[:3] + top_face[3]
    centre_height_m = (top_face[:3] @ centre_m + top_face[3]) / top_face[2]
    if centre_height_m <= 0:
        return None
    probes_m = centre_m - np.outer(centre_height_m + _PROBE_DEPTHS_M, (0, 0, 1))
    if (probes_m @ planes[:, :3].T + planes[:, 3]).max(1).min() < _OVERHANG_M:
        if scene.objects[top].shape.is_concave and heights_m.min() < -_SAME_LEVEL_M:
            return None  # `bottom` is inside `top`.
        return _Contact(bottom, top_face, float(heights_m.min()), centre_m[None], True)

    points_m, normals_z = _get_surface(scene, top, stride=4)
    points_m = points_m[normals_z < -0.5]
    gaps_m = (points_m @ top_face[:3] + top_face[3]) / top_face[2]
    probes_m = points_m - np.outer(gaps_m + _SAME_LEVEL_M / 2, (0, 0, 1))
    is_over = ((probes_m @ planes[:, :3].T + planes[:, 3]).max(1) < 0) & (gaps_m > -_MAX_PENETRATION_M)
    if is_over.sum() < _MIN_CONTACT_POINT_COUNT:
        return None
    return _Contact(bottom, top_face, float(gaps_m[is_over].min()), points_m[is_over], False)


def _find_concave_contact(
    scene: Scene, bottom: int, top: int, corners_m: np.ndarray, centre_m: np.ndarray
) -> _Contact | None:
    """Return the contact with the upward-facing surface of `bottom`: its floor, walls or rim."""
    points_m, normals_z = _get_surface(scene, bottom, stride=2)
    points_m = points_m[(normals_z > _MIN_UPWARD_NORMAL_Z) & (points_m[:, 2] < centre_m[2])]
    if len(points_m) < _MIN_CONTACT_POINT_COUNT:
        return None
    planes = _get_planes(scene, top)
    distances_m = (points_m @ planes[:, :3].T + planes[:, 3]).max(1)
    gap_m, lowest_m = float(distances_m.min()), corners_m[:, 2].min()
    is_under_centre = is_within_contour(points_m, centre_m) and (
        not scene.objects[top].shape.is_concave or gap_m > -_MAX_PENETRATION_M
    )
    is_close = distances_m < gap_m + _SAME_LEVEL_M
    if not is_under_centre and not is_within_contour(corners_m, points_m[distances_m.argmin()], margin_m=0):
        return None
    return _Contact(bottom, np.array([0, 0, 1, gap_m - lowest_m]), gap_m, points_m[is_close], is_under_centre)


def is_within_contour(points_m: np.ndarray, centre_m: np.ndarray, margin_m: float = _OVERHANG_M) -> bool:
    """Return whether `centre_m` is within `margin_m` of the convex hull of `points_m`, seen from above."""
    edges = ConvexHull((points_m[:, None, :2] + 1e-5 * _TRIANGLE).reshape(-1, 2)).equations
    return bool((edges[:, :2] @ centre_m[:2] + edges[:, 2]).max() < margin_m)
