"""Object poses, and the moves and goals that a demonstration defines.

A pose is seven numbers in `base`: x, y, z in metres, then a quaternion w, x, y, z.
Objects are indexed as in their `ObjectSet`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.object_set import ObjectSet
from mir_cell.shape import Shapes
from mir_utils.diagnostics import RunWarning

Stacks = frozenset[tuple[int, int]]
"""(top, bottom) for each support of each object that rests on or in others."""


def get_orientation(poses: np.ndarray) -> Rotation:
    return Rotation.from_quat(poses[..., 3:], scalar_first=True)


def make_poses(positions_m: np.ndarray, orientations: Rotation) -> np.ndarray:
    return np.concatenate([positions_m, orientations.as_quat(scalar_first=True)], axis=-1)


def get_stack_names(stacks: Stacks, names: Sequence[str]) -> list[list[str]]:
    return sorted([names[top], names[bottom]] for top, bottom in stacks)


def format_task_outcome(lifted: frozenset[int], stacks: Stacks, names: Sequence[str]) -> dict[str, list[Any]]:
    """Return the names of the lifted and stacked objects, in the format of `mir score --json`."""
    return {"lifted": [names[index] for index in sorted(lifted)], "stacks": get_stack_names(stacks, names)}


@dataclass(frozen=True, eq=False)
class Scene:
    """The objects at one moment; `poses` is (K, 7)."""

    objects: ObjectSet
    poses: np.ndarray

    @property
    def shapes(self) -> Shapes:
        return self.objects.shapes

    @property
    def positions_m(self) -> np.ndarray:
        return self.poses[:, :3]

    def compute_corners_m(self, index: int) -> np.ndarray:
        """Return the hull vertices (V, 3) of object `index`, in `base`."""
        pose = self.poses[index]
        return get_orientation(pose).apply(self.objects[index].shape.vertices_m) + pose[:3]

    def with_pose(self, index: int, pose: np.ndarray) -> Scene:
        poses = self.poses.copy()
        poses[index] = pose
        return Scene(self.objects, poses)

    def apply_move(self, move: Move) -> Scene:
        """Return the scene at the end of `move`."""
        scene = self.with_pose(move.index, move.poses[-1])
        rotation = move.rotation
        for index in move.carried_indices:
            position_m = move.poses[-1, :3] + rotation.apply(
                self.positions_m[index] - self.positions_m[move.index]
            )
            scene.poses[index] = make_poses(position_m, rotation * get_orientation(self.poses[index]))
        return scene


@dataclass(frozen=True, eq=False)
class Move:
    """One object's motion between two resting poses.

    Attributes:
        index: the object that moves.
        time_s: (N,) times in the demonstration.
        poses: (N, 7) its path; the first and last are at rest.
        lifted: whether it left its support.
        support: the object on or in which it ends, or None for the work surface.
        carried_indices: the objects that stand on it throughout, and move rigidly with it.
        other_supports: further objects on which it ends, as a beam does on a second pillar.
    """

    index: int
    time_s: np.ndarray
    poses: np.ndarray
    lifted: bool
    support: int | None
    carried_indices: tuple[int, ...] = ()
    other_supports: tuple[int, ...] = ()

    @property
    def supports(self) -> tuple[int, ...]:
        return () if self.support is None else (self.support, *self.other_supports)

    @property
    def rotation(self) -> Rotation:
        """The rotation from the first orientation to the last, in `base`."""
        return get_orientation(self.poses[-1]) * get_orientation(self.poses[0]).inv()


@dataclass(frozen=True, eq=False)
class Goals:
    """A tracker's input: the task that was extracted from a demonstration.

    Attributes:
        start: the initial scene.
        moves: the objects' motions, in order.
        time_s: (G,) times of the frames chosen as goals.
        embeddings: (G, 128) those frames' embeddings.
        stacks: the support relations at the end.
        released: False if the recording stops as the last object arrives, so that its release is inferred.
        encoder: the name or path of the encoder that produced the embeddings.
        located: whether the embeddings begin with the objects' centres.
        warnings: what was inferred or omitted.
        demonstration_start: the scene of the first embedding, if it differs from `start`.
        skipped_move_count: how many of the demonstration's moves precede `moves`.
    """

    start: Scene
    moves: tuple[Move, ...]
    time_s: np.ndarray
    embeddings: np.ndarray
    stacks: Stacks = frozenset()
    released: bool = True
    encoder: str = "mir"
    located: bool = True
    warnings: tuple[RunWarning, ...] = ()
    demonstration_start: Scene | None = None
    skipped_move_count: int = 0

    @property
    def objects(self) -> ObjectSet:
        return self.start.objects

    @property
    def lifted(self) -> frozenset[int]:
        return frozenset(move.index for move in self.moves if move.lifted)
