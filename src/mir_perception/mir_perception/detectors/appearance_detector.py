"""The default detector, which finds any object from a description of its colours and shape."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from mir_cell.camera import Cameras
from mir_cell.object_set import ObjectSet
from mir_perception.detectors.detections import Detections
from mir_perception.detectors.queries import IS_MANIPULATOR, PALETTE, make_flag_query, make_object_query
from mir_perception.embedding import embed_detections
from mir_utils.errors import InputError

FORMAT, ROLE = 2, "detector"
SHIPPED_PATH = Path(__file__).parent / "detector.onnx"
_SPARE_CANDIDATE_COUNT = 2
_SIMILAR_RGB = 0.2
_DIM_LEVEL, _BLUR_PX = 20, 0.4


class AppearanceDetector:
    """An `ObjectDetector` on a model from `mir train-detector`.

    Attributes:
        origin: the settings of each stage that trained it.
    """

    def __init__(self, name: str, session: onnxruntime.InferenceSession) -> None:
        metadata = session.get_modelmeta().custom_metadata_map
        if metadata["format"] != str(FORMAT):
            raise InputError(f"{name} has detector format {metadata['format']}, not {FORMAT}. Upgrade MIR.")
        self._session = session
        self.origin: dict[str, Any] = json.loads(metadata["origin"])

    def detect_objects(self, images: np.ndarray, cameras: Cameras | None, objects: ObjectSet) -> Detections:
        """See `ObjectDetector`. There are more candidates where objects look alike."""
        queries = np.array(
            [
                [*(make_object_query(entry, pixel_m) for entry in objects), make_flag_query(IS_MANIPULATOR)]
                for pixel_m in (estimate_pixel_sizes_m(cameras) if cameras else (None, None))
            ]
        )
        return self.run_queries(images, queries, count_candidates(queries[0, :-1]))

    def detect_and_embed(
        self, images: np.ndarray, cameras: Cameras, objects: ObjectSet
    ) -> tuple[Detections, np.ndarray]:
        """See `ObjectDetector`."""
        detections = self.detect_objects(images, cameras, objects)
        return detections, embed_detections(detections, cameras)

    def run_queries(self, images: np.ndarray, queries: np.ndarray, candidate_count: int) -> Detections:
        """Return (N, V, Q, `candidate_count`) candidates, roughly in order of confidence.

        Args:
            images: (N, V, S, S, 3) uint8 RGB, with S a multiple of 16.
            queries: (V, Q, QUERY_SIZE) for each view.
        """
        inputs = {
            "images": brighten_images(images).reshape(-1, *images.shape[2:]),
            "queries": np.tile(queries, (len(images), 1, 1)),
            "ranks": np.arange(candidate_count),
        }
        outputs = self._session.run(None, inputs)
        return Detections(*(array.reshape(*images.shape[:2], *array.shape[1:]) for array in outputs))


def count_candidates(queries: np.ndarray) -> int:
    """Return how many candidates each of `queries` (Q, QUERY_SIZE) needs, so that its own is among them."""
    rgb = queries[:, PALETTE].reshape(len(queries), -1, 3).mean(1)
    is_similar = np.linalg.norm(rgb[:, None] - rgb, axis=-1) < _SIMILAR_RGB
    return int(is_similar.sum(1).max()) + _SPARE_CANDIDATE_COUNT


def estimate_pixel_sizes_m(cameras: Cameras) -> list[float]:
    """Return what a pixel of each view spans at the point that both optical axes pass nearest to."""
    axes = np.stack([camera.base_from_optical[:3, 2] for camera in cameras])
    baseline_m = cameras[1].position_m - cameras[0].position_m
    distances_m = np.linalg.lstsq((axes * [[1], [-1]]).T, baseline_m, rcond=None)[0]
    return [
        max(distance_m, 0.1) / camera.intrinsics[0, 0]
        for distance_m, camera in zip(distances_m, cameras, strict=True)
    ]


def brighten_images(images: np.ndarray, min_level: float = _DIM_LEVEL) -> np.ndarray:
    """Raise the mean level of dark `images` (N, V, H, W, 3), and blur the noise that this amplifies."""
    levels = images[:, :, ::4, ::4].mean((2, 3, 4))
    images = images.copy() if levels.min() < min_level else images
    for index in map(tuple, np.argwhere(levels < min_level)):
        gain = min_level / max(levels[index], 2)
        blurred = cv2.GaussianBlur(images[index].astype(np.float32), (5, 5), _BLUR_PX * np.sqrt(gain))
        images[index] = cv2.convertScaleAbs(blurred, alpha=gain)
    return images
