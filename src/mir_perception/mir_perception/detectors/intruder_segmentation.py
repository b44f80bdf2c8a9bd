"""The encoder's mask of hands and tools, and whether it can be relied on in a given cell.

The network tells a glove from a shadow in a basket like those that it was trained on. Elsewhere it also marks
wood, plates and curtains. It is then uncertain over large areas, which `measure_uncertain_fraction` shows.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mir_cell.camera import Cameras
from mir_cell.cell import Basket
from mir_perception.detectors.silhouettes import dilate_masks, sample_masks
from mir_perception.encoder import Encoder
from mir_perception.segmentation_labels import INTRUDER_MASK

type SegmentFn = Callable[[np.ndarray, Cameras], np.ndarray]
"""Maps images (2, S, S, 3) to the probabilities (2, M, M) that a pixel shows a hand, a tool or clutter."""

_UNCERTAIN, _LIKELY, _CERTAIN = 0.1, 0.5, 0.8
_CONTOUR_WIDTH_PX = 3
_GUARDED_HEIGHT_M = 0.1
_GRID_SHAPE = (24, 24, 10)
_MIN_OCCUPIED_FRACTION = 0.007
_MAX_UNCERTAIN_FRACTION = 0.08  # A hand of the surface's colour leaves the network uncertain around it.


def segment_intruders(encoder: Encoder, images: np.ndarray, cameras: Cameras) -> np.ndarray:
    """With `encoder` bound, a `SegmentFn`."""
    return encoder.fixed_colour_detector.encode_pairs(images[None], cameras).masks[0, :, INTRUDER_MASK]


def measure_uncertain_fraction(probabilities: np.ndarray, explained: np.ndarray) -> float:
    """Return the fraction of undecided pixels, outside `explained` and the edges of the network's masks."""
    is_contour = dilate_masks(probabilities > _CERTAIN, _CONTOUR_WIDTH_PX)
    return float(((probabilities > _UNCERTAIN) & ~is_contour & ~explained).mean())


def detect_motionless_intruder(
    probabilities: np.ndarray, explained: np.ndarray, cameras: Cameras, basket: Basket
) -> bool:
    """Return whether something reaches over the floor from outside an image. This needs no background model.

    Args:
        probabilities: (2, M, M) from a `SegmentFn`.
        explained: (2, M, M) the pixels of the arm and of known objects.
    """
    if measure_uncertain_fraction(probabilities, explained) > _MAX_UNCERTAIN_FRACTION:
        return False
    is_marked = (probabilities > _LIKELY) & ~explained
    is_border = np.ones_like(is_marked)
    is_border[:, 1:-1, 1:-1] = False
    is_attached = ndimage.binary_propagation(is_marked & is_border, np.ones((1, 3, 3)), is_marked)
    # The visual hull of the marks. A shadow or a curtain is rarely marked in both views of one point.
    grid = np.indices(_GRID_SHAPE).reshape(3, -1).T
    offsets_m = ((grid + 0.5) / _GRID_SHAPE - (0.5, 0.5, 0)) * (*basket.floor_m, _GUARDED_HEIGHT_M)
    points_m = Rotation.from_euler("z", basket.yaw_rad).apply(offsets_m) + basket.position_m
    is_inside = sample_masks(is_attached, cameras, points_m).any(0)
    is_inside &= sample_masks(probabilities > _UNCERTAIN, cameras, points_m).all(0)
    return bool(is_inside.mean() >= _MIN_OCCUPIED_FRACTION)
