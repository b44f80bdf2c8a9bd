"""Lighting, lens and sensor effects on an image, for training and the benchmark."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from mir_cell.camera import IMAGE_SIZE_PX


@dataclass(frozen=True)
class CameraEffects:
    """The parameters of the effects. The defaults leave an image unchanged.

    Attributes:
        gains: of red, green and blue: exposure and colour cast.
        haze: the level, out of 1, to which black is raised.
        smear_px: motion blur's extent along u and v.
        noise: the sensor's standard deviation, out of 255.
    """

    gains: tuple[float, float, float] = (1.0, 1.0, 1.0)
    gamma: float = 1.0
    saturation: float = 1.0
    haze: float = 0.0
    blur_px: float = 0.0
    smear_px: tuple[int, int] = (1, 1)
    noise: float = 0.0
    jpeg_quality: int | None = None

    @classmethod
    def random(cls, rng: np.random.Generator) -> CameraEffects:
        """Return random effects, which range from nearly none to dim, tinted and noisy."""
        severity = rng.uniform(0.2, 1.3)
        warmth = rng.normal(0, 0.2 * severity)
        exposure = rng.normal(0.05, 0.35 * severity)
        return cls(
            gains=tuple(np.exp(exposure + warmth * np.array([1, 0, -1]) + rng.normal(0, 0.04, 3))),
            gamma=np.exp(rng.normal(-0.08, 0.18 * severity)),
            saturation=rng.uniform(0.75, 1.15),
            haze=rng.uniform(0, 0.12) * (rng.random() < 0.4),
            blur_px=max(rng.uniform(-0.3, 1.1), 0),
            smear_px=tuple(rng.choice([1, 3, 5], 2, p=[0.92, 0.06, 0.02]).tolist()),
            noise=rng.uniform(0, 6 * severity),
            jpeg_quality=int(rng.integers(45, 96)) if rng.random() < 0.6 else None,
        )

    def apply(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a uint8 RGB `image` with the effects applied."""
        mixing = self.saturation * np.eye(3) + (1 - self.saturation) / 3
        image = cv2.transform(image, np.diag(self.gains) @ mixing)
        response = self.haze + (1 - self.haze) * np.linspace(0, 1, 256) ** self.gamma
        image = cv2.blur(cv2.LUT(image, np.round(255 * response).astype(np.uint8)), self.smear_px)
        if self.blur_px:
            image = cv2.GaussianBlur(image, (5, 5), self.blur_px)
        top, left = rng.integers(IMAGE_SIZE_PX, size=2)
        height, width = image.shape[:2]
        grain = _get_noise_field(height, width)[top : top + height, left : left + width]
        image = cv2.addWeighted(image, 1, grain, self.noise, 0, dtype=cv2.CV_8U)
        if self.jpeg_quality is None:
            return image
        _, jpeg = cv2.imencode(
            ".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality]
        )
        return cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)


@cache
def _get_noise_field(height: int, width: int) -> np.ndarray:
    """Return a field of unit Gaussian noise. Cropping it is much faster than sampling for each image."""
    return np.random.default_rng(0).standard_normal(
        (height + IMAGE_SIZE_PX, width + IMAGE_SIZE_PX, 3), np.float32
    )
