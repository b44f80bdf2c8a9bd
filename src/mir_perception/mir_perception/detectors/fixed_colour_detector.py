"""The detector within an encoder from `mir export`, which has a channel each for red, green and blue."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import onnxruntime
from scipy import ndimage, special

from mir_cell.camera import IMAGE_SIZE_PX, Cameras
from mir_cell.cell import CANONICAL_CAMERAS
from mir_cell.object_set import PRIMARY_RGB, ObjectSet
from mir_perception.detectors.appearance_detector import brighten_images
from mir_perception.detectors.detections import ABSENT_LOGIT, Detections
from mir_perception.detectors.queries import CONTOUR_DIRECTIONS
from mir_perception.embedders import FORMAT
from mir_perception.embedding import get_positions_m, select_objects
from mir_perception.imaging.rectification import resize_camera
from mir_perception.segmentation_labels import (
    AMODAL_MASKS,
    INTRUDER_MASK,
    MASK_STRIDE_PX,
    ROBOT_MASK,
    VISIBLE_MASKS,
)
from mir_perception.tracking.yaw_descriptor import rotate_yaw_descriptors
from mir_utils.errors import InputError

_DIM_LEVEL = 30
_RADII_PX = np.arange(0.5, 44, dtype=np.float32)
_CONTACT_PX = 4


@dataclass(frozen=True, eq=False)
class Encoding:
    """The outputs of such an encoder for N pairs, each on its own, for 2 views and 3 objects.

    Attributes:
        embedding: (N, 128).
        centres_px: (N, 2, 3, 2) as u, v; a hidden object's is a guess.
        spread_px: (N, 2, 3) the error to expect of each centre.
        presence: (N, 2, 3) the probability that some of the object is visible.
        footprints: (N, 2, 3, 6) yaw descriptors, real and imaginary parts in turn.
        masks: (N, 2, 8, 64, 64) probabilities, in the order of `segmentation_labels`.
    """

    embedding: np.ndarray
    centres_px: np.ndarray
    spread_px: np.ndarray
    presence: np.ndarray
    footprints: np.ndarray
    masks: np.ndarray

    @property
    def positions_m(self) -> np.ndarray:
        """(N, 3, 3) the objects' centres, from single pairs."""
        return get_positions_m(self.embedding)


class FixedColourDetector:
    """An `ObjectDetector` with one candidate for each object. It does not locate the manipulator."""

    def __init__(self, name: str, session: onnxruntime.InferenceSession) -> None:
        if (version := session.get_modelmeta().custom_metadata_map["format"]) != str(FORMAT):
            raise InputError(f"{name} has encoder format {version}, not {FORMAT}. Upgrade MIR.")
        self._session = session

    def encode_pairs(self, images: np.ndarray, cameras: Cameras) -> Encoding:
        """Run the model on uint8 RGB `images` (N, 2, S, S, 3), resized to 128×128."""
        size_px = (IMAGE_SIZE_PX, IMAGE_SIZE_PX)
        matrices = np.array([resize_camera(camera, size_px).projection for camera in cameras], np.float32)
        views = np.array(
            [[cv2.resize(view, size_px, interpolation=cv2.INTER_AREA) for view in pair] for pair in images]
        )
        inputs = {
            "images": brighten_images(views, _DIM_LEVEL),
            "projections": np.tile(matrices, (len(images), 1, 1, 1)),
        }
        return Encoding(*self._session.run(None, inputs))

    def detect_objects(self, images: np.ndarray, cameras: Cameras | None, objects: ObjectSet) -> Detections:
        """See `ObjectDetector`."""
        return self.detect_and_embed(images, cameras or CANONICAL_CAMERAS, objects)[0]

    def detect_and_embed(
        self, images: np.ndarray, cameras: Cameras, objects: ObjectSet
    ) -> tuple[Detections, np.ndarray]:
        """See `ObjectDetector`. The objects' names must be among red, green and blue."""
        scale, encoding = images.shape[2] / IMAGE_SIZE_PX, self.encode_pairs(images, cameras)
        masks = encoding.masks
        contour_px = scale * (_trace_contours(encoding) + 0.5) - 0.5
        is_manipulator = masks[:, :, ROBOT_MASK] + masks[:, :, INTRUDER_MASK] > 0.5
        surroundings = ndimage.maximum_filter(masks[:, :, AMODAL_MASKS] > 0.5, size=(1, 1, 1, 3, 3))
        is_touched = (surroundings & is_manipulator[:, :, None]).sum((-2, -1)) >= _CONTACT_PX
        detections = Detections(
            special.logit(encoding.presence.clip(1e-4, 1 - 1e-4)),
            scale * (encoding.centres_px + 0.5) - 0.5,
            scale * encoding.spread_px,
            (contour_px @ CONTOUR_DIRECTIONS.T).max(-2),
            scale * encoding.spread_px[..., None].repeat(len(CONTOUR_DIRECTIONS), -1),
            # Its descriptors are relative to the line of sight, a quarter turn from the image's right.
            rotate_yaw_descriptors(encoding.footprints.view(np.complex64), np.array(np.pi / 2)).view(float),
            np.broadcast_to(np.eye(3), (len(images), 2, 3, 3)),
            masks[:, :, VISIBLE_MASKS].sum((-2, -1)) / masks[:, :, AMODAL_MASKS].sum((-2, -1)).clip(1),
            np.where(is_touched, 3.0, -5.0),
            np.zeros_like(encoding.presence),
        )
        indices = np.array([list(PRIMARY_RGB).index(name) for name in objects.names])
        detections = detections[:, :, [*indices, 0], None]
        detections.logits[:, :, -1] = ABSENT_LOGIT
        return detections, select_objects(encoding.embedding, indices)


def _trace_contours(encoding: Encoding) -> np.ndarray:
    """Return (N, 2, 3, 24, 2) silhouette points. Summing a mask along a ray gives a sub-pixel length."""
    masks, centres_px = encoding.masks[:, :, AMODAL_MASKS], encoding.centres_px[..., None, :]
    size = masks.shape[-1]
    rays_px = centres_px[..., None, :] + CONTOUR_DIRECTIONS[:, None] * _RADII_PX[:, None]
    cells = ((rays_px + 0.5) / MASK_STRIDE_PX - 0.5).clip(0, size - 1).reshape(masks.size // size**2, -1, 2)
    cells[..., 1] += size * np.arange(len(cells))[:, None]
    samples = cv2.remap(masks.reshape(-1, size), cells, None, cv2.INTER_LINEAR).reshape(rays_px.shape[:-1])
    lengths_px = np.minimum.accumulate((2 * samples - 0.5).clip(0, 1), axis=-1).sum(-1)
    return centres_px + lengths_px[..., None] * CONTOUR_DIRECTIONS
