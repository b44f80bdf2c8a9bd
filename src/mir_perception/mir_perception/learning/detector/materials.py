"""Random colours and procedural textures. RGB is from 0 to 1."""

from __future__ import annotations

from colorsys import hsv_to_rgb
from dataclasses import dataclass

import cv2
import numpy as np

TEXTURE_PX = 128
TEXTURE_COUNT = 1024

NAMED_HSV = np.array(
    [
        [(-14, 0.6, 0.36), (13, 1, 1)],
        [(80, 0.27, 0.15), (168, 1, 1)],
        [(203, 0.33, 0.2), (250, 1, 1)],
    ]
)
"""Bounds of hue (degrees), saturation and value of what is called red, green and blue."""
_SKIN_HSV = ((4, 0.2, 0.35), (30, 0.58, 1))
_WOOD_HSV = ((18, 0.25, 0.3), (46, 0.72, 0.92))
_YELLOW_HSV = ((20, 0.65, 0.55), (60, 1, 1))
_VIVID_HSV = ((0, 0.35, 0.3), (360, 1, 1))
_PASTEL_HSV = ((0, 0.08, 0.5), (360, 0.5, 1))


@dataclass(frozen=True, eq=False)
class Material:
    """A base colour, two pattern colours, and how strongly a texture shades and mixes them."""

    rgb: np.ndarray
    grain: float = 0.0
    pattern: float = 0.0
    pattern_rgb: np.ndarray | None = None
    texture_index: int = 0
    period_m: float = 0.1
    specular: float = 0.0

    def to_row(self) -> list[float]:
        """Return the 14 numbers that the renderer reads."""
        pattern_rgb = [0.0] * 6 if self.pattern_rgb is None else self.pattern_rgb.ravel().tolist()
        properties = [self.grain, self.pattern, self.texture_index, self.period_m, self.specular]
        return [*self.rgb.tolist(), *pattern_rgb, *properties]


def sample_hsv(rng: np.random.Generator, bounds: np.ndarray | tuple) -> np.ndarray:
    hue_deg, saturation, value = (
        low + (high - low) * rng.random() for low, high in zip(*bounds, strict=True)
    )
    return np.array(hsv_to_rgb(hue_deg / 360 % 1, saturation, value))


def sample_grey(rng: np.random.Generator, low: float = 0.03, high: float = 0.98) -> np.ndarray:
    return np.minimum(rng.uniform(low, high) * rng.normal(1, 0.025, 3), 1)


def sample_skin(rng: np.random.Generator) -> np.ndarray:
    return sample_hsv(rng, _SKIN_HSV)


def sample_object_colour(rng: np.random.Generator) -> np.ndarray:
    draw = rng.random()
    if draw < 0.04:
        return np.eye(3)[rng.integers(3)]
    if draw < 0.36:
        return sample_hsv(rng, NAMED_HSV[rng.integers(3)])
    if draw < 0.58:
        return sample_grey(rng, *((0.8, 0.98), (0.8, 0.98), (0.05, 0.18), (0.2, 0.8))[rng.integers(4)])
    return sample_hsv(rng, (_WOOD_HSV, _YELLOW_HSV, _VIVID_HSV, _VIVID_HSV, _PASTEL_HSV)[rng.integers(5)])


def sample_surface_colour(rng: np.random.Generator) -> np.ndarray:
    draw = rng.random()
    if draw < 0.64:
        return sample_grey(rng, 0.3 if draw < 0.56 else 0.05)
    return sample_hsv(rng, _WOOD_HSV if draw < 0.85 else _PASTEL_HSV if draw < 0.94 else _VIVID_HSV)


def sample_material(
    rng: np.random.Generator, rgb: np.ndarray, pattern_probability: float, period_m: float = 0.1
) -> Material:
    """Return a material of base colour `rgb`, with random wear, gloss and, sometimes, a pattern."""
    has_pattern = rng.random() < pattern_probability
    sample_colour = sample_object_colour if rng.random() < 0.6 else sample_grey
    return Material(
        rgb,
        grain=max(rng.uniform(-0.5, 1), 0),
        pattern=min(rng.uniform(0.3, 2), 1) * has_pattern,
        pattern_rgb=np.array([sample_colour(rng), sample_colour(rng)]) if has_pattern else None,
        texture_index=int(rng.integers(TEXTURE_COUNT)),
        period_m=period_m * rng.uniform(0.7, 1.6),
        specular=max(rng.uniform(-0.5, 0.6), 0),
    )


def make_textures(rng: np.random.Generator) -> np.ndarray:
    """Return (TEXTURE_COUNT, S, S, 3) float32: a signed shading, then a mask for each pattern colour."""
    return np.stack(
        [np.dstack([_make_grain(rng), _make_mask(rng), _make_mask(rng)]) for _ in range(TEXTURE_COUNT)]
    )


def _make_grain(rng: np.random.Generator) -> np.ndarray:
    """Stains, wood grain and scratches."""
    grain = np.zeros((TEXTURE_PX, TEXTURE_PX), np.float32)
    for _ in range(4):
        noise = rng.normal(0, rng.uniform(0, 0.09), 2 ** rng.integers(1, 8, 2)).astype(np.float32)
        grain += cv2.resize(noise, grain.shape, interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(6)):
        start = rng.integers(TEXTURE_PX, size=2)
        end = start + (rng.normal(size=2) * np.exp(rng.uniform(0, 4.5))).astype(int)
        cv2.line(grain, start.tolist(), end.tolist(), rng.uniform(-0.7, 0.3))
    return grain


def _make_mask(rng: np.random.Generator) -> np.ndarray:
    """Bands as on a label, and patches of all sizes."""
    mask = np.zeros((TEXTURE_PX, TEXTURE_PX), np.uint8)
    for _ in range(rng.integers(3)):
        top = rng.integers(TEXTURE_PX)
        mask[top : top + rng.integers(2, 45)] = 255
    for _ in range(int(np.exp(rng.uniform(0, 4)))):
        box = (
            rng.uniform(0, TEXTURE_PX, 2),
            np.exp(rng.uniform(0, 4, 2)),
            rng.choice([0, rng.uniform(0, 180)]),
        )
        level = int(rng.choice([0, 255, 255, rng.integers(256)]))
        if rng.random() < 0.3:
            cv2.ellipse(mask, box, level, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), level, cv2.LINE_AA)
    return cv2.GaussianBlur(mask, (0, 0), np.exp(rng.uniform(-1, 1))).astype(np.float32) / 255
