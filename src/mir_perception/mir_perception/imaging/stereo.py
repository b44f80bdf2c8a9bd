"""The rectified stereo pair that all perception takes as input."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class StereoPair:
    """Both views at one moment, undistorted and cropped to the basket.

    Attributes:
        time_s: seconds since the first pair.
        images: (2, S, S, 3) uint8 RGB, left then right. S is 128, or more for a large work area.
    """

    time_s: float
    images: np.ndarray
