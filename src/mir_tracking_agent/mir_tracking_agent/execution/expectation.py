"""What the monitors compare a view with."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from mir_cell.object_set import ObjectSet
from mir_cell.scene import Scene


@dataclass(frozen=True, eq=False)
class Expectation:
    """What the plan predicts for one instant.

    Attributes:
        poses: (K, 7) of the objects; NaN for one whose pose is unknown.
        moving_indices: the objects that lag behind their plan, and are not checked for displacement.
        support_indices: the objects on which the held one is to be placed.
    """

    poses: np.ndarray
    moving_indices: Collection[int] = ()
    support_indices: Collection[int] = ()

    @property
    def is_moving(self) -> np.ndarray:
        """(K,) `moving_indices` as a mask."""
        return np.isin(np.arange(len(self.poses)), list(self.moving_indices))

    def compute_corners_m(self, objects: ObjectSet) -> dict[int, np.ndarray]:
        """Return the vertices (V, 3) in `base` of each object whose pose is known, by its index."""
        scene, indices = Scene(objects, self.poses), np.flatnonzero(np.isfinite(self.poses).all(1))
        return {index: scene.compute_corners_m(index) for index in indices.tolist()}
