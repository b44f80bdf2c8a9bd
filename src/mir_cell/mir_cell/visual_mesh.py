"""The surface of an object as it is drawn and seen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class VisualMesh:
    """A triangle mesh in the frame of the object's `Shape`. It may be concave.

    Attributes:
        vertices_m: (V, 3).
        faces: (F, 3) vertex indices, counter-clockwise when seen from outside.
        uv: (V, 2) texture coordinates as in OBJ: v = 0 is the bottom row of `texture`.
        texture: (H, W, 3) uint8 RGB, top row first. Given together with `uv`.
        vertex_rgb: (V, 3) from 0 to 255, used if there is no texture.
    """

    vertices_m: np.ndarray
    faces: np.ndarray
    uv: np.ndarray | None = None
    texture: np.ndarray | None = None
    vertex_rgb: np.ndarray | None = None

    def to_arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """The fields that are set, by `prefix` and name."""
        values = {prefix + field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> VisualMesh:
        names = [field.name for field in fields(cls) if prefix + field.name in arrays]
        return cls(**{name: arrays[prefix + name] for name in names})

    @property
    def has_colour(self) -> bool:
        return self.texture is not None or self.vertex_rgb is not None

    @cached_property
    def mean_rgb(self) -> tuple[float, float, float]:
        """The area-weighted mean colour, from 0 to 255."""
        red, green, blue = self.sample_surface(2000)[2].mean(0).tolist()
        return red, green, blue

    @cached_property
    def _area_vectors_m2(self) -> np.ndarray:
        first, second, third = self.vertices_m[self.faces].swapaxes(0, 1)
        return np.cross(second - first, third - first) / 2

    @property
    def area_m2(self) -> float:
        return float(np.linalg.norm(self._area_vectors_m2, axis=1).sum())

    def sample_surface(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Samples the surface uniformly and deterministically.

        Returns:
            Points in metres, outward unit normals and RGB from 0 to 255, each (count, 3).
            The RGB is NaN if the mesh has no colour.
        """
        normals = self._area_vectors_m2
        areas = np.linalg.norm(normals, axis=1)
        face_indices = np.searchsorted(areas.cumsum(), (np.arange(count) + 0.5) / count * areas.sum())
        weights = np.random.default_rng(0).dirichlet(np.ones(3), count)

        def interpolate(vertex_values: np.ndarray) -> np.ndarray:
            return np.einsum("nk,nkd->nd", weights, vertex_values[self.faces[face_indices]])

        if self.texture is not None and self.uv is not None:
            height, width = self.texture.shape[:2]
            columns, rows = np.floor(interpolate(self.uv) * (width, height)).astype(int).T
            rgb = self.texture[height - 1 - rows % height, columns % width].astype(float)
        elif self.vertex_rgb is not None:
            rgb = interpolate(self.vertex_rgb)
        else:
            rgb = np.full((count, 3), np.nan)
        return interpolate(self.vertices_m), normals[face_indices] / areas[face_indices, None], rgb
