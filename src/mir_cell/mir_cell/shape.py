"""The geometry of one object."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from mir_cell.convex_decomposition import decompose_mesh
from mir_cell.visual_mesh import VisualMesh

_CYLINDER_SIDE_COUNT = 32
_COPLANAR = 2e-3
_UP = np.array([0.0, 0.0, 1.0])
_MAX_LEVELLING_RAD = np.radians(30)
_SURFACE_SAMPLE_COUNT = 3000


@dataclass(frozen=True, eq=False)
class Shape:
    """A solid whose origin, the object's centre, is the middle of its bounding box.

    All but `concave_mesh` and `convex_parts_m` describes its convex hull.

    Attributes:
        vertices_m: (V, 3) corners of its hull.
        box_m: its edge lengths if it is a box, which simulates faster than a mesh.
        cylinder_m: its diameter and height if it is a cylinder, whose axis is z.
        concave_mesh: its true surface if it is concave.
    """

    vertices_m: np.ndarray
    mass_kg: float
    box_m: tuple[float, float, float] | None = None
    cylinder_m: tuple[float, float] | None = None
    concave_mesh: VisualMesh | None = None

    @classmethod
    def box(cls, edges_m: tuple[float, float, float], mass_kg: float = 0.2) -> Shape:
        return cls(np.array(list(product((-0.5, 0.5), repeat=3))) * edges_m, mass_kg, edges_m)

    @classmethod
    def cylinder(cls, size_m: tuple[float, float], mass_kg: float = 0.2) -> Shape:
        """Return a cylinder about the z axis. `size_m` is the diameter and the height."""
        angles_rad = np.arange(_CYLINDER_SIDE_COUNT) * 2 * np.pi / _CYLINDER_SIDE_COUNT
        vertices = np.array([(np.cos(angle), np.sin(angle), z) for z in (-1, 1) for angle in angles_rad])
        return cls(vertices * (size_m[0], *size_m) / 2, mass_kg, cylinder_m=size_m)

    @classmethod
    def hull(cls, points_m: np.ndarray, mass_kg: float = 0.2) -> Shape:
        corners = points_m[ConvexHull(points_m).vertices]
        return cls(corners - (corners.min(0) + corners.max(0)) / 2, mass_kg)

    @property
    def is_concave(self) -> bool:
        return self.concave_mesh is not None

    @cached_property
    def convex_parts_m(self) -> tuple[np.ndarray, ...]:
        """The vertices (V, 3) of each convex part. The first use of a new concave mesh takes seconds."""
        return decompose_mesh(self.concave_mesh) if self.concave_mesh else (self.vertices_m,)

    @cached_property
    def surface_samples(self) -> tuple[np.ndarray, np.ndarray]:
        """Points (N, 3) in metres spread evenly over the true surface, and their outward normals (N, 3)."""
        mesh = self.concave_mesh or VisualMesh(self.vertices_m, self.triangles)
        return mesh.sample_surface(_SURFACE_SAMPLE_COUNT)[:2]

    @cached_property
    def _hull(self) -> ConvexHull:
        return ConvexHull(self.vertices_m)

    @cached_property
    def faces(self) -> np.ndarray:
        """(F, 4) planes, with outward normals n and offsets d: n·x + d ≤ 0 inside."""
        planes = self._hull.equations
        is_coplanar = planes[:, :3] @ planes[:, :3].T > 1 - _COPLANAR**2
        return planes[np.unique(is_coplanar.argmax(1))]

    @cached_property
    def triangles(self) -> np.ndarray:
        """(T, 3) vertex indices of the hull's triangles, counter-clockwise when seen from outside."""
        triangles = self._hull.simplices
        first, second, third = self.vertices_m[triangles].swapaxes(0, 1)
        is_outward = (np.cross(second - first, third - first) * self._hull.equations[:, :3]).sum(1) > 0
        return np.where(is_outward[:, None], triangles, triangles[:, ::-1])

    @cached_property
    def edges(self) -> np.ndarray:
        """(E, 2) vertex indices of the edges between faces, without the faces' diagonals."""
        hull = self._hull
        normals = hull.equations[:, :3]
        is_crease = np.einsum("ti,tki->tk", normals, normals[hull.neighbors]) <= 1 - _COPLANAR**2
        opposite = hull.simplices[:, [[1, 2], [0, 2], [0, 1]]]
        return np.unique(np.sort(opposite[is_crease], axis=1), axis=0)

    @cached_property
    def centre_of_mass_m(self) -> np.ndarray:
        triangles = self.vertices_m[self._hull.simplices]
        apex = self.vertices_m.mean(0)
        volumes = abs(np.linalg.det(triangles - apex))
        return np.average((triangles.sum(1) + apex) / 4, axis=0, weights=volumes)

    @cached_property
    def resting_normals(self) -> np.ndarray:
        """(S, 3) outward normals of the faces on which it can stand."""
        normals, offsets = self.faces[:, :3], self.faces[:, 3]
        projections_m = self.centre_of_mass_m - normals * (normals @ self.centre_of_mass_m + offsets)[:, None]
        return normals[(projections_m @ normals.T + offsets).max(1) < 1e-5]

    def level_orientation(self, orientation: Rotation, up: np.ndarray = _UP) -> Rotation:
        """Return the nearest orientation that rests on a plane with normal `up`, unless over 30° away."""
        normals = orientation.apply(self.resting_normals)
        lowest = normals[(normals @ up).argmin()]
        if -lowest @ up < np.cos(_MAX_LEVELLING_RAD):
            return orientation
        return Rotation.align_vectors(-up, lowest)[0] * orientation

    @cached_property
    def radius_m(self) -> float:
        return float(np.linalg.norm(self.vertices_m, axis=1).max())


Shapes = tuple[Shape, ...]
