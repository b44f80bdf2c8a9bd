"""Detects a hand or a tool of any colour as a difference from the expected images. It is not safety-rated.

The expected images are a background model, outside the silhouettes of the arm and the listed objects. The
arm's shadow and reflection differ from it too, so a changed pixel counts only with further evidence:

- It is near a sharp edge, and the cameras disagree about its surface point, or its hue has changed.
- The network marks it as a hand or a tool, and the cameras do not agree about it. In a cell in which the
  network is unreliable, it must be near a sharp edge too.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from mir_cell.camera import Cameras
from mir_cell.cell import Basket
from mir_perception.detectors.intruder_segmentation import SegmentFn, measure_uncertain_fraction
from mir_perception.detectors.silhouettes import (
    MASK_SIZE_PX,
    dilate_masks,
    find_thin_regions,
    measure_largest_regions_px,
)
from mir_perception.detectors.surface_stereo import (
    LEVEL_OFFSET,
    SurfaceStereo,
    compute_channel_max,
    compute_log_colours,
    compute_median_colour,
    compute_mismatch,
)

_KERNEL = np.ones((3, 3), np.uint8)
_ONES = np.ones(3, np.float32)
_BEYOND_RANGE = np.float32(99)


@dataclass(frozen=True)
class IntrusionSettings:
    """Thresholds on colour are differences of `compute_log_colours`. Sizes are in masks of `MASK_SIZE_PX`.

    Attributes:
        change_threshold: from the background.
        stereo_threshold: from the other camera's view of the same surface point.
        chroma_threshold, max_shading: beyond these, a change is not a shadow that comes or goes. They apply
            where only one camera sees the surface.
        object_chroma_threshold: the same on a listed object, whose faces are lit unevenly.
        edge_threshold: the step that a change must have nearby, as a fraction of the background's level.
            Soft shadows and reflections have none.
        cable_brightness: a thin line near the arm that darkens the background by this counts as a cable.
        min_probability: of a pixel that the network marks.
        marked_change_threshold, marked_stereo_threshold: the lower thresholds for such a pixel.
        max_uncertain_fraction: of the first pair, for the network to count as reliable.
        min_candidate_count: the network is run only on pairs with this many pixels that it could mark.
        adaptation_rate: the fraction by which unchanged background follows each pair.
    """

    change_threshold: float = 0.12
    stereo_threshold: float = 0.14
    chroma_threshold: float = 0.12
    object_chroma_threshold: float = 0.3
    max_shading: float = 1.3
    edge_threshold: float = 0.4
    cable_brightness: float = -0.5
    min_probability: float = 0.4
    marked_change_threshold: float = 0.05
    marked_stereo_threshold: float = 0.08
    max_uncertain_fraction: float = 0.03
    min_candidate_count: int = 12
    adaptation_rate: float = 0.02


@dataclass(frozen=True, eq=False)
class ExpectedMasks:
    """What the known geometry covers in one pair. Each is (2, MASK_SIZE_PX, MASK_SIZE_PX).

    Attributes:
        occluded: the arm, and the objects that move.
        contours: the margins of the objects at rest.
        object_bits: a bit for each object at rest whose interior covers the pixel.
        cable_zone: where the arm's cables may hang.
    """

    occluded: np.ndarray
    contours: np.ndarray
    object_bits: np.ndarray
    cable_zone: np.ndarray


class IntrusionDetector:
    """Compares each pair with a background that the first pair initializes.

    Background that was occluded is learned when it is first visible.

    Attributes:
        foreground: (2, MASK_SIZE_PX, MASK_SIZE_PX) the unexplained pixels of the latest pair.
    """

    def __init__(
        self, cameras: Cameras, basket: Basket, segment: SegmentFn, settings: IntrusionSettings | None = None
    ) -> None:
        self._cameras, self._segment, self._settings = cameras, segment, settings or IntrusionSettings()
        self._stereo = SurfaceStereo(cameras, basket)
        shape = (2, MASK_SIZE_PX, MASK_SIZE_PX)
        self._background, self._is_known = np.zeros((*shape, 3), np.float32), np.zeros(shape, bool)
        self._is_off_surface: np.ndarray | None = None
        self._is_segmentable = np.zeros(shape, bool)
        self._object_bits = np.zeros(shape, int)
        self.foreground = np.zeros(shape, bool)

    def measure_intrusion_px(self, images: np.ndarray, masks: ExpectedMasks) -> int:
        """Return the summed area of each view's largest unexplained region, and update the background.

        Args:
            images: (2, S, S, 3) uint8 RGB.
        """
        settings, is_visible = self._settings, ~(masks.occluded | masks.contours)
        self._is_known &= ~is_visible | (masks.object_bits == self._object_bits)
        self._object_bits = np.where(is_visible, masks.object_bits, self._object_bits)
        colours, is_comparable = compute_log_colours(images), is_visible & self._is_known
        for side in (0, 1):  # Automatic exposure and white balance change the whole image.
            colours[side] -= compute_median_colour(
                colours[side] - self._background[side], is_comparable[side]
            )
        shows_surface = is_visible & (masks.object_bits == 0)
        stereo_mismatch = self._stereo.compare_views(colours, shows_surface)
        if self._is_off_surface is None:
            self._is_off_surface = dilate_masks(stereo_mismatch > settings.stereo_threshold)
            self._is_segmentable = self._find_segmentable_pixels(images, shows_surface)
        stereo_mismatch[self._is_off_surface] = np.nan

        differences = colours - self._background
        change = compute_mismatch(colours, self._background) * is_comparable
        is_changed, brightness = change > settings.change_threshold, differences @ _ONES / 3
        is_unshaded, is_near_edge = self._compare_with_shading(colours, brightness, is_comparable, masks)
        is_sharp_change = is_changed & is_near_edge
        is_solid = np.where(
            np.isnan(stereo_mismatch), is_unshaded, stereo_mismatch > settings.stereo_threshold
        )
        foreground = is_sharp_change & is_solid

        candidates = is_sharp_change | ((change > settings.marked_change_threshold) & self._is_segmentable)
        # The network marks objects of most colours, so it is not applied to the listed ones.
        candidates &= shows_surface & ~(stereo_mismatch < settings.marked_stereo_threshold)
        if candidates.sum() >= settings.min_candidate_count:
            foreground |= candidates & (self._segment(images, self._cameras) > settings.min_probability)
        is_cable = dilate_masks(find_thin_regions(is_changed & (brightness < settings.cable_brightness)))
        self.foreground = foreground & ~(is_cable & masks.cable_zone)

        rates = np.where(self._is_known, np.float32(settings.adaptation_rate) * ~is_changed, 1) * is_visible
        self._background += rates[..., None] * differences
        self._is_known |= is_visible
        return int(measure_largest_regions_px(self.foreground).sum())

    def _find_segmentable_pixels(self, images: np.ndarray, shows_surface: np.ndarray) -> np.ndarray:
        """Return (2, M, M) where the network leaves the first pair unmarked; nowhere if it is unreliable."""
        probabilities = self._segment(images, self._cameras)
        is_marked = dilate_masks(shows_surface & (probabilities > self._settings.min_probability))
        uncertain_fraction = measure_uncertain_fraction(probabilities, ~shows_surface)
        return ~is_marked & (uncertain_fraction < self._settings.max_uncertain_fraction)

    def _compare_with_shading(
        self, colours: np.ndarray, brightness: np.ndarray, is_comparable: np.ndarray, masks: ExpectedMasks
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (2, M, M) where a colour cannot be the shaded background, and where a sharp edge is near."""
        settings = self._settings
        levels, background_levels = (
            np.maximum(np.exp(values) - LEVEL_OFFSET, 1) for values in (colours, self._background)
        )
        gains = (levels @ _ONES) / (background_levels @ _ONES)  # A shadow scales all channels by one factor.
        shaded = np.log(gains[..., None] * background_levels + LEVEL_OFFSET)
        limits = np.where(masks.object_bits > 0, settings.object_chroma_threshold, settings.chroma_threshold)
        is_unshaded = compute_channel_max(abs(colours - shaded)) > limits
        is_unshaded |= abs(brightness) > settings.max_shading
        # Relative to the brightest channel, since a reflection changes a dark one by a large ratio.
        contrast = (levels - background_levels) / np.exp(compute_channel_max(self._background))[..., None]
        return is_unshaded, _find_edges(contrast, is_comparable, settings.edge_threshold)


def _find_edges(differences: np.ndarray, is_valid: np.ndarray, threshold: float) -> np.ndarray:
    """Return (2, M, M) the pixels within two of a step of over `threshold` among the valid `differences`."""
    steps = []
    for values, valid in zip(differences, is_valid[..., None], strict=True):
        high = cv2.dilate(np.where(valid, values, -_BEYOND_RANGE), _KERNEL)
        steps.append(high - cv2.erode(np.where(valid, values, _BEYOND_RANGE), _KERNEL))
    return dilate_masks(compute_channel_max(np.stack(steps)) > threshold)
