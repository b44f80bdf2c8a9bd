"""The constant transforms in a bag, from /tf_static and /tf."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.camera import make_pose_matrix
from mir_demo_capture.rosbag import serialization
from mir_demo_capture.rosbag.storage import Message
from mir_utils.errors import InputError

# A transform on /tf counts as constant if 95% of its samples are this close to their median.
_MAX_JITTER_M = 0.003
_MAX_JITTER_RAD = 0.005
_MAX_SAMPLE_COUNT = 200  # For each publisher on /tf, which can send a million messages.
_REMEDY = "Correct it, or pass a calibrated cell file with --cell"


@dataclass
class _Edge:
    """A frame's parent, and samples of its pose in that parent as position and xyzw quaternion."""

    topic: str
    parent: str
    samples: list[tuple[float, ...]] = field(default_factory=list)

    def estimate_pose(self, frame: str) -> np.ndarray:
        samples = np.array(self.samples)
        if not (abs(samples) < 1e6).all() or abs(np.linalg.norm(samples[:, 3:], axis=1) - 1).max() > 0.1:
            raise InputError(f"the transform to {frame!r} on {self.topic} is not a valid pose. {_REMEDY}")
        samples[:, 3:] *= np.where(samples[:, 3:] @ samples[0, 3:] < 0, -1, 1)[:, None]
        median = np.median(samples, axis=0)
        median[3:] += 1e-12 * samples[0, 3:]  # The median of unrelated rotations can be zero.
        rotation = Rotation.from_quat(median[3:])
        offset_m = np.quantile(np.linalg.norm(samples[:, :3] - median[:3], axis=1), 0.95)
        angle_rad = np.quantile((Rotation.from_quat(samples[:, 3:]) * rotation.inv()).magnitude(), 0.95)
        if offset_m > _MAX_JITTER_M or angle_rad > _MAX_JITTER_RAD:
            raise InputError(
                f"the transform from {self.parent!r} to {frame!r} on {self.topic} moves by "
                f"{offset_m * 1000:.0f} mm and {np.degrees(angle_rad):.1f}°, and the cameras must be fixed. "
                f"{_REMEDY}"
            )
        return make_pose_matrix(rotation.as_matrix(), median[:3])


class TransformTree:
    """Collects TFMessages. Those of /tf are parsed only if the static ones do not connect two frames."""

    def __init__(self) -> None:
        self._static_edges: dict[str, _Edge] = {}
        self._samples: dict[bytes, list[Message]] = defaultdict(list)
        self._counts: Counter[bytes] = Counter()
        self._random = random.Random(0)

    @property
    def root_frames(self) -> list[str]:
        """The frames that have no parent."""
        return sorted({edge.parent for edge in self._all_edges.values()} - set(self._all_edges))

    def add_message(self, message: Message) -> None:
        """Add a TFMessage. The latest static transform of a frame replaces earlier ones, as in tf2."""
        if message.topic.is_latched:
            self._static_edges |= _parse_edges([message])
            return
        key = _read_first_frame_pair(message.data)
        self._counts[key] += 1
        if len(samples := self._samples[key]) < _MAX_SAMPLE_COUNT:
            samples.append(message)
        elif (index := self._random.randrange(self._counts[key])) < _MAX_SAMPLE_COUNT:  # Reservoir sampling.
            samples[index] = message

    def find_pose(self, frame: str) -> np.ndarray | None:
        """Return the (4, 4) pose of `frame` in `base`, or None if no transforms connect them.

        Raises:
            InputError: a transform between them is invalid, moves, or is part of a loop.
        """
        pose = _compose_pose(frame, self._static_edges)
        return _compose_pose(frame, self._all_edges) if pose is None else pose

    @cached_property
    def _all_edges(self) -> dict[str, _Edge]:
        return _parse_edges(chain.from_iterable(self._samples.values())) | self._static_edges


def _read_first_frame_pair(data: bytes) -> bytes:
    """Return the parent and child names of a TFMessage's first transform, which identify its publisher."""
    byte_order: Literal["little", "big"] = "little" if data[1:2] == b"\x01" else "big"
    parent_end = 20 + int.from_bytes(data[16:20], byte_order)
    child_start = -(-parent_end // 4) * 4 + 4
    child_end = child_start + int.from_bytes(data[child_start - 4 : child_start], byte_order)
    return data[20:parent_end] + data[child_start:child_end]


def _parse_edges(messages: Iterable[Message]) -> dict[str, _Edge]:
    edges: dict[str, _Edge] = {}
    for message in messages:
        fields = serialization.deserialize_message(message)
        for stamped in fields.transforms if fields else ():
            frame, parent = stamped.child_frame_id.lstrip("/"), stamped.header.frame_id.lstrip("/")
            if frame not in edges or edges[frame].parent != parent:
                edges[frame] = _Edge(message.topic.name, parent)
            position, rotation = stamped.transform.translation, stamped.transform.rotation
            edges[frame].samples.append(
                (position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w)
            )
    return edges


def _compose_pose(frame: str, edges: dict[str, _Edge]) -> np.ndarray | None:
    chains = [_list_ancestors(name, edges) for name in (frame, serialization.BASE_FRAME)]
    if frame == serialization.BASE_FRAME or chains[0][-1] != chains[1][-1]:
        return None
    poses = [np.eye(4), np.eye(4)]
    for side, ancestors in enumerate(chains):
        for name in ancestors:
            if name not in chains[1 - side]:  # Frames above the common ancestor may move.
                poses[side] = edges[name].estimate_pose(name) @ poses[side]
    return np.linalg.inv(poses[1]) @ poses[0]


def _list_ancestors(frame: str, edges: dict[str, _Edge]) -> list[str]:
    """Return the frames from `frame` up to the root of its tree."""
    ancestors = {frame: None}
    while frame in edges:
        frame = edges[frame].parent
        if frame in ancestors:
            raise InputError(f"the transform to {frame!r} is part of a loop. {_REMEDY}")
        ancestors[frame] = None
    return list(ancestors)
