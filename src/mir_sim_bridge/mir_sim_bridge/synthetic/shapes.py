"""Random objects: boxes, and prisms that are tapered, stretched and sheared."""

from __future__ import annotations

import numpy as np

from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet
from mir_cell.shape import Shape


def sample_objects(rng: np.random.Generator, cube_probability: float = 0.4) -> ObjectSet:
    if rng.random() < cube_probability:
        return DEFAULT_OBJECTS
    return ObjectSet.from_shapes(_sample_shape(rng) for _ in DEFAULT_OBJECTS)


def _sample_shape(rng: np.random.Generator) -> Shape:
    size_m = rng.uniform(0.038, 0.062, 3)
    if rng.random() < 0.35:
        length_m = rng.uniform(0.065, 0.155)
        size_m *= min(1, np.sqrt(0.075 / length_m))
        size_m[rng.integers(3)] = length_m
    if rng.random() < 0.25:
        return Shape.box(tuple(size_m))
    side_count = rng.choice([4, 4, 4, 4, 5, 6, 8, 10])
    angles = (np.arange(side_count) + 0.5) * 2 * np.pi / side_count
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    ring /= np.ptp(ring, axis=0)
    taper = np.where(rng.random(2) < 0.25, rng.uniform(0.35, 1, 2), 1)
    points = np.vstack([np.insert(ring, 2, -0.5, axis=1), np.insert(ring * taper, 2, 0.5, axis=1)])
    shear = np.eye(3) + np.triu(rng.uniform(-0.6, 0.6, (3, 3)) * (rng.random((3, 3)) < 0.3), 1)
    return Shape.hull(points * size_m @ shear.T)
