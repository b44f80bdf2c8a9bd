"""The objects of a scene: their names, shapes and appearance."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mir_cell.shape import Shape, Shapes
from mir_cell.symmetry import (
    Symmetry,
    compute_box_symmetry,
    compute_cylinder_symmetry,
    compute_mesh_symmetry,
    restrict_to_texture,
)
from mir_cell.visual_mesh import VisualMesh

type Rgb = tuple[float, float, float]

MAX_OBJECT_COUNT = 8
PRIMARY_RGB: dict[str, Rgb] = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
"""The names that imply an appearance. These objects come first in an objects file, in this order."""


@dataclass(frozen=True, eq=False)
class SceneObject:
    """One rigid object.

    Attributes:
        colour_rgb: from 0 to 255, as the user estimated it. None for a bare `red`, `green` or `blue`, and
            for a textured mesh.
        visual: the mesh of the objects file, with its texture if it has one. None for a box or a cylinder.
    """

    name: str
    shape: Shape
    colour_rgb: Rgb | None = None
    visual: VisualMesh | None = None

    @property
    def display_rgb(self) -> Rgb:
        """The given colour, else the mean texture colour, else the primary of its name; from 0 to 255."""
        if self.colour_rgb is not None:
            return self.colour_rgb
        if self.visual is not None and self.visual.has_colour:
            return self.visual.mean_rgb
        return PRIMARY_RGB[self.name]

    @cached_property
    def surface(self) -> VisualMesh:
        """A coloured mesh of any object: `visual` or else the hull, in `display_rgb` if it is untextured."""
        mesh = self.visual or VisualMesh(self.shape.vertices_m, self.shape.triangles)
        if mesh.has_colour:
            return mesh
        return replace(mesh, vertex_rgb=np.tile(np.array(self.display_rgb, float), (len(mesh.vertices_m), 1)))

    @cached_property
    def shape_symmetry(self) -> Symmetry:
        """The symmetry of its geometry alone: orientations that a silhouette cannot tell apart."""
        if self.shape.box_m:
            return compute_box_symmetry(self.shape.box_m)
        if self.shape.cylinder_m:
            return compute_cylinder_symmetry()
        return compute_mesh_symmetry(self.visual or VisualMesh(self.shape.vertices_m, self.shape.triangles))

    @cached_property
    def symmetry(self) -> Symmetry:
        """The symmetry of its geometry and texture. Orientations are compared modulo this."""
        if self.visual is not None and self.visual.has_colour:
            return restrict_to_texture(self.shape_symmetry, self.visual)
        return self.shape_symmetry


class ObjectSet(tuple[SceneObject, ...]):
    """An ordered, immutable sequence of objects. Arrays of poses are indexed in this order."""

    __slots__ = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self)

    @property
    def shapes(self) -> Shapes:
        return tuple(entry.shape for entry in self)

    @property
    def display_rgb(self) -> np.ndarray:
        """(K, 3) from 0 to 255."""
        return np.array([entry.display_rgb for entry in self], float).reshape(-1, 3)

    @classmethod
    def from_shapes(cls, shapes: Iterable[Shape]) -> ObjectSet:
        """Return three `shapes` as the objects red, green and blue."""
        return cls(SceneObject(name, shape) for name, shape in zip(PRIMARY_RGB, shapes, strict=True))


DEFAULT_OBJECTS = ObjectSet.from_shapes([Shape.box((0.05, 0.05, 0.05))] * len(PRIMARY_RGB))
