"""What a view shows without one object, and the odds that a pixel shows a given colour."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from mir_perception.photometric.response_maps import Window

_OCCLUDER_DENSITY = 1.2e-7
"""The prior of an occluder, such as a hand, times the density of its colour, per cubed level."""
_NOISE_LEVELS, _NOISE_FRACTION = 2.5, 0.018
_INPAINTED_SCALE = 0.6
_SHADOW_PROBABILITY, _SHADOW_LOG_STD, _STEADY_LOG_STD = 0.3, 0.45, 0.03


class Background:
    """Plates of one view. Each is a frame in which the object's pixels are filled in.

    Args:
        images: (P, H, W, 3) frames, best with the object in different positions.
        masks: (P, H, W) bool, true wherever the object may be.
    """

    def __init__(self, images: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> None:
        self._is_inpainted = np.logical_and.reduce(masks).view(np.uint8)
        plates = []
        for image, mask in zip(images, masks, strict=True):
            plate = image.copy()
            for other_image, other_mask in zip(images, masks, strict=True):
                plate[mask & ~other_mask] = other_image[mask & ~other_mask]
            plates.append(cv2.inpaint(plate, self._is_inpainted, 2, cv2.INPAINT_TELEA))
        self._plates = np.array(plates, np.float32) + 1

    def compute_odds(self, image: np.ndarray, window: Window) -> np.ndarray:
        """Return (S, S) the odds of background against occluder, for the pixels of `image` in `window`."""
        # The camera's exposure may have changed since the plates.
        gains = np.median((image[::12, ::12] + 1) / self._plates[:, ::12, ::12], axis=(1, 2), keepdims=True)
        rgb, plates = window.crop_image(image), gains * [window.crop_image(plate) for plate in self._plates]
        scales = 1 + np.float32(_INPAINTED_SCALE) * window.crop_image(self._is_inpainted)
        std = scales * (_NOISE_LEVELS + _NOISE_FRACTION * np.linalg.norm(rgb, axis=-1))
        log_std = np.array([_STEADY_LOG_STD, _SHADOW_LOG_STD], np.float32)[:, None, None, None]
        steady, shadowed = compute_shaded_odds(rgb, plates, std, log_std)
        return ((1 - _SHADOW_PROBABILITY) * steady + _SHADOW_PROBABILITY * shadowed).max(0)


def compute_shaded_odds(
    rgb: np.ndarray, expected_rgb: np.ndarray, std: np.ndarray, log_std: np.ndarray
) -> np.ndarray:
    """Return the odds that `rgb` (..., 3) shows `expected_rgb` under unknown light, and not an occluder.

    Args:
        std: of each channel, in levels.
        log_std: of the light's intensity.
    """
    squared_levels, expected_levels = np.einsum("...c,...c", rgb, rgb), np.linalg.norm(expected_rgb, axis=-1)
    parallel = np.einsum("...c,...c", rgb, expected_rgb) / expected_levels + 1
    chroma = (squared_levels - np.square(parallel - 1)).clip(0) / np.square(std)
    log_std = np.hypot(log_std, 1.5 * std / parallel)
    luminance = np.square(np.log(parallel / (expected_levels + 1)) / log_std)
    # Student's kernel is like exp(-x / 2), with heavier tails.
    kernels = np.square(np.square(1 + (chroma + luminance) / 8))
    return 1 / (np.float32((2 * np.pi) ** 1.5 * _OCCLUDER_DENSITY) * kernels * std**2 * log_std * parallel)
