"""Running the detector over a stream of pairs, keeping only a few numbers of each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from mir_cell.camera import Cameras
from mir_cell.object_set import ObjectSet
from mir_perception.detectors.detections import Detections
from mir_perception.encoder import Encoder
from mir_perception.imaging.stereo import StereoPair
from mir_utils.parallel import map_overlapped

_KEYFRAME_PERIOD_S = 0.29
_MOTION_PERIOD_S = 0.09
_STILL_PX, _CONFIDENT_LOGIT = 1.5, -0.5
_MAX_STORED_PAIRS = 128


@dataclass(frozen=True, eq=False)
class DetectionSequence:
    """N pairs, in T of which objects were detected. The first pair and the last are among those.

    Attributes:
        time_s: (N,).
        embeddings: (N, D).
        frame_indices: (T,) into the N pairs.
        detections: (T, 2, K, M).
        images: (2, S, S, 3) of some of the T pairs, by their index among those; always the first and last.
    """

    time_s: np.ndarray
    embeddings: np.ndarray
    frame_indices: np.ndarray
    detections: Detections
    images: dict[int, np.ndarray]


def detect_sequence(
    pairs: Iterable[StereoPair], cameras: Cameras, objects: ObjectSet, encoder: Encoder, every_pair: bool
) -> DetectionSequence:
    """Detect the objects in `pairs`, of which there must be at least one.

    Args:
        every_pair: otherwise, detection runs on keyframes, and at 10 Hz between two in which an object moved.
            The default embedding of a skipped pair is then interpolated.
    """
    detector = encoder.get_detector(objects)
    previous: Detections | None = None

    def detect_group(group: list[StereoPair]) -> tuple[list[int], Detections, np.ndarray]:
        nonlocal previous
        images, offsets = np.stack([pair.images for pair in group]), list(range(len(group) - 1))
        results = [detector.detect_and_embed(images[-1:], cameras, objects)]
        if not every_pair:
            duration_s = max(group[-1].time_s - group[0].time_s, 1e-3)
            stride = max(int(np.ceil(_MOTION_PERIOD_S * len(offsets) / duration_s)), 1)
            offsets = (
                offsets[stride - 1 :: stride] if previous and _has_moved(previous, results[0][0]) else []
            )
        previous = results[0][0]
        if offsets:
            results.insert(0, detector.detect_and_embed(images[offsets], cameras, objects))
        parts, embeddings = zip(*results, strict=True)
        return (
            [*offsets, len(group) - 1],
            Detections.concatenate(parts),
            encoder.embedder.embed(images, cameras) if encoder.embedder else np.concatenate(embeddings),
        )

    time_s: list[float] = []
    frame_indices: list[int] = []
    parts, embedding_parts = [], []
    stored: list[tuple[int, np.ndarray]] = []
    store_stride = 1
    for group, (offsets, detections, embeddings) in map_overlapped(detect_group, _group_pairs(pairs)):
        numbered = [(len(frame_indices) + n, group[offset].images) for n, offset in enumerate(offsets)]
        frame_indices += [len(time_s) + offset for offset in offsets]
        time_s += [pair.time_s for pair in group]
        parts.append(detections[:, :, :-1])
        embedding_parts.append(embeddings)
        stored += [item for item in numbered if item[0] % store_stride == 0]
        if len(stored) > _MAX_STORED_PAIRS:
            stored, store_stride = stored[::2], 2 * store_stride
    embeddings = np.concatenate(embedding_parts)
    if len(embeddings) < len(time_s):
        embeddings = interpolate_rows(np.arange(len(time_s)), np.array(frame_indices), embeddings).astype(
            np.float32
        )
    return DetectionSequence(
        np.array(time_s),
        embeddings,
        np.array(frame_indices),
        Detections.concatenate(parts),
        dict([*stored, numbered[-1]]),
    )


def interpolate_rows(targets: np.ndarray, knots: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `rows` (T, D), which belong to `knots` (T,), linearly interpolated at `targets`."""
    return np.column_stack([np.interp(targets, knots, column) for column in rows.T])


def _group_pairs(pairs: Iterable[StereoPair]) -> Iterator[list[StereoPair]]:
    """Yield consecutive pairs, each time up to and including a keyframe."""
    group, keyframe_s = [], -np.inf
    for pair in pairs:
        group.append(pair)
        if pair.time_s - keyframe_s >= _KEYFRAME_PERIOD_S:
            yield group
            group, keyframe_s = [], pair.time_s
    if group:
        yield group


def _has_moved(before: Detections, after: Detections) -> bool:
    """Return whether a confident candidate of one keyframe has no counterpart in the other."""
    before, after = before[0, :, :-1], after[0, :, :-1]
    is_near = (
        np.linalg.norm(before.centres_px[:, :, :, None] - after.centres_px[:, :, None], axis=-1) < _STILL_PX
    )
    return bool(
        ((before.logits > _CONFIDENT_LOGIT) & ~is_near.any(3)).any()
        or ((after.logits > _CONFIDENT_LOGIT) & ~is_near.any(2)).any()
    )
