"""Random colours, as RGB from 0 to 1."""

from __future__ import annotations

from colorsys import hsv_to_rgb

import numpy as np

from mir_perception.detectors.blobs import HsvRange

# Lower and upper hue (degrees), saturation and value. They span pure primaries and real, duller paint.
_OBJECT_HSV = (
    ((-10, 0.68, 0.5), (12, 1, 1)),
    ((80, 0.55, 0.42), (145, 1, 1)),
    ((208, 0.65, 0.35), (246, 1, 1)),
)
_SKIN_HSV = ((10, 0.2, 0.3), (32, 0.6, 1))
_YELLOW_HSV = ((42, 0.55, 0.7), (57, 1, 1))
_OTHER_HSV = (
    _YELLOW_HSV,
    _YELLOW_HSV,
    ((285, 0.4, 0.4), (320, 1, 1)),
    ((172, 0.4, 0.5), (185, 1, 1)),
    _SKIN_HSV,
)


def _sample_hsv(rng: np.random.Generator, bounds: tuple[tuple[float, ...], tuple[float, ...]]) -> np.ndarray:
    hue_deg, saturation, value = rng.uniform(*bounds)
    return np.array(hsv_to_rgb(hue_deg / 360 % 1, saturation, value))


def sample_object_colour(rng: np.random.Generator, index: int) -> np.ndarray:
    return _sample_hsv(rng, _OBJECT_HSV[index])


def sample_range_colour(rng: np.random.Generator, hsv_range: HsvRange) -> np.ndarray:
    """Return a colour from the interior of the blob detector's `hsv_range`."""
    low = (hsv_range.hue_deg - hsv_range.reach_deg / 2, hsv_range.saturation, 0.4)
    return _sample_hsv(
        rng, (low, (hsv_range.hue_deg + hsv_range.reach_deg / 2, min(1.7 * hsv_range.saturation, 1), 1))
    )


def sample_skin_colour(rng: np.random.Generator) -> np.ndarray:
    return _sample_hsv(rng, _SKIN_HSV)


def sample_grey(rng: np.random.Generator) -> np.ndarray:
    return (rng.uniform(0.17, 0.95) * rng.normal(1, 0.04, 3)).clip(0, 1)


def sample_any_colour(rng: np.random.Generator) -> np.ndarray:
    return sample_grey(rng) if rng.random() < 0.5 else rng.random(3)


def sample_distractor_colour(rng: np.random.Generator) -> np.ndarray:
    """Return an object's colour with probability 0.5, or else an arbitrary one."""
    return sample_object_colour(rng, int(rng.integers(3))) if rng.random() < 0.5 else sample_any_colour(rng)


def sample_clutter_colour(rng: np.random.Generator) -> np.ndarray:
    return (
        sample_grey(rng)
        if rng.random() < 0.3
        else _sample_hsv(rng, _OTHER_HSV[rng.integers(len(_OTHER_HSV))])
    )
