"""What `--encoder` selects: an object detector, and a frame embedder."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mir_cell.camera import Cameras
from mir_cell.object_set import PRIMARY_RGB, ObjectSet
from mir_perception.detectors.appearance_detector import ROLE, SHIPPED_PATH, AppearanceDetector
from mir_perception.detectors.detections import ObjectDetector
from mir_perception.detectors.fixed_colour_detector import Encoding, FixedColourDetector
from mir_perception.embedders import FrameEmbedder, create_session, get_encoder_path, load_onnx_embedder
from mir_perception.linear_probe import Probe
from mir_perception.tracking.stereo_matching import match_best_candidates

__all__ = ["Encoder", "Encoding", "PairEstimate", "load_embedder"]

DEFAULT_NAME = "mir"


@dataclass(frozen=True, eq=False)
class PairEstimate:
    """What one pair shows, with no tracking.

    Attributes:
        embedding: (D,).
        positions_m: (K, 3) centres in `base`; NaN for an object that neither camera sees.
        std_px: (K,) the larger of the views' expected errors; infinite unless both see the object.
    """

    embedding: np.ndarray
    positions_m: np.ndarray
    std_px: np.ndarray


class Encoder:
    """A shipped encoder's name or an ONNX file, loaded.

    `mir` is two networks: one with a channel each for objects that are described only as red, green and blue,
    for which it is the more precise, and the appearance detector for all others. A file from `mir export`
    with position labels replaces the first, and one from `mir train-detector` replaces both. Any other model
    only embeds, and `mir` detects beside it.

    Attributes:
        sha256: of the model's file; for `mir`, of both.
        origin: the data, options and seed that trained it; empty for a foreign model.
        probe_error_m: of a linear read-out of positions, for an export without position labels.
        embedder: the model, if it only embeds.
    """

    def __init__(self, name: str = DEFAULT_NAME, threads: int | None = None) -> None:
        self.name, self._thread_count = name, threads
        paths = [get_encoder_path(name), *([SHIPPED_PATH] if name == DEFAULT_NAME else [])]
        self.sha256 = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
        session = create_session(name, threads)
        metadata = session.get_modelmeta().custom_metadata_map
        self.origin: dict[str, Any] = (
            json.loads(metadata["origin"]) if {"format", "origin"} <= metadata.keys() else {}
        )
        self.probe_error_m = (
            Probe.from_json(metadata["probe"]).error_m if self.origin and "probe" in metadata else None
        )
        self._is_appearance_only = metadata.get("role") == ROLE
        self.embedder: FrameEmbedder | None = None
        if self._is_appearance_only:
            self.appearance_detector = AppearanceDetector(name, session)
        elif self.origin and len(session.get_outputs()) > 1:
            self.fixed_colour_detector = FixedColourDetector(name, session)
        else:
            self.embedder = load_onnx_embedder(name, threads)
        self.has_positions = self.embedder is None

    @cached_property
    def appearance_detector(self) -> AppearanceDetector:
        return AppearanceDetector(DEFAULT_NAME, create_session(str(SHIPPED_PATH), self._thread_count))

    @cached_property
    def fixed_colour_detector(self) -> FixedColourDetector:
        return FixedColourDetector(DEFAULT_NAME, create_session(DEFAULT_NAME, self._thread_count))

    def get_detector(self, objects: ObjectSet) -> ObjectDetector:
        """Return the detector that finds `objects`."""
        is_named_only = all(
            entry.name in PRIMARY_RGB and entry.display_rgb == PRIMARY_RGB[entry.name] for entry in objects
        )
        return (
            self.fixed_colour_detector
            if is_named_only and not self._is_appearance_only
            else self.appearance_detector
        )

    def get_photograph_detector(self, objects: ObjectSet) -> ObjectDetector:
        """Return the detector for an uncalibrated image. The shipped fixed-colour one misses dull shades."""
        return self.appearance_detector if self.name == DEFAULT_NAME else self.get_detector(objects)

    def get_embedder(self, objects: ObjectSet) -> FrameEmbedder:
        """Return the embedder for frames that show `objects`."""
        return self.embedder or _DetectionEmbedder(
            self.name, self.sha256, self.get_detector(objects), objects
        )

    def estimate_pair(
        self, images: np.ndarray, cameras: Cameras, objects: ObjectSet, expected_m: np.ndarray | None = None
    ) -> PairEstimate:
        """Detect and embed one pair (2, S, S, 3). `expected_m` (K, 3) decides between look-alikes."""
        detections, embeddings = self.get_detector(objects).detect_and_embed(images[None], cameras, objects)
        best, points_m = match_best_candidates(detections[:, :, :-1], cameras, expected_m)
        is_visible = best.logits[0] > 0
        return PairEstimate(
            (self.embedder.embed(images[None], cameras) if self.embedder else embeddings)[0],
            np.where(is_visible.any(0)[:, None], points_m[0], np.nan),
            np.where(is_visible, best.centre_std_px[0], np.inf).max(0),
        )


@dataclass(frozen=True, eq=False)
class _DetectionEmbedder:
    name: str
    sha256: str
    detector: ObjectDetector
    objects: ObjectSet
    has_positions: bool = True

    def embed(self, images: np.ndarray, cameras: Cameras) -> np.ndarray:
        """See `FrameEmbedder`."""
        return np.concatenate(
            [self.detector.detect_and_embed(pair[None], cameras, self.objects)[1] for pair in images]
        )


def load_embedder(name: str, objects: ObjectSet, thread_count: int | None = None) -> FrameEmbedder:
    """Return the embedder that `--encoder name` selects, for frames that show `objects`."""
    return Encoder(name, thread_count).get_embedder(objects)
