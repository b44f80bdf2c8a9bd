"""Procedural textures for baskets and tables."""

from __future__ import annotations

import cv2
import numpy as np

TEXTURE_PX = 128


def make_worn_texture(rng: np.random.Generator) -> np.ndarray:
    """Return a near-white texture with grain, stains and scratches."""
    shade = np.ones((TEXTURE_PX, TEXTURE_PX), np.float32)
    for _ in range(3):
        noise = rng.normal(0, rng.uniform(0, 0.06), 2 ** rng.integers(1, 8, 2)).astype(np.float32)
        shade += cv2.resize(noise, shade.shape, interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(8)):
        cv2.line(shade, *rng.integers(TEXTURE_PX, size=(2, 2)).tolist(), rng.uniform(0.4, 1.3))
    return np.repeat((220 * shade).clip(0, 255).astype(np.uint8)[..., None], 3, axis=2)


def make_patterned_texture(rng: np.random.Generator) -> np.ndarray:
    """Return a dead-leaves texture, whose statistics resemble those of a cluttered photograph."""
    image = make_worn_texture(rng)
    saturation = rng.uniform(0, 0.7)
    for _ in range(rng.integers(3, 60)):
        rgb = 255 * (saturation * rng.random(3) + (1 - saturation) * rng.random())
        box = (rng.uniform(0, TEXTURE_PX, 2), np.exp(rng.uniform(0, 4.5, 2)), rng.uniform(0, 180))
        if rng.random() < 0.5:
            cv2.ellipse(image, box, rgb.tolist(), -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(image, cv2.boxPoints(box).astype(np.int32), rgb.tolist(), cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 2))
