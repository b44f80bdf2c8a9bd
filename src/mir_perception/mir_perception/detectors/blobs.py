"""Object detection by colour thresholds, as an independent check on the encoder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pydantic import Field

from mir_cell.camera import Cameras, triangulate
from mir_cell.object_set import PRIMARY_RGB, ObjectSet
from mir_perception.imaging.stereo import StereoPair
from mir_utils.errors import InputError
from mir_utils.yaml_file import ConfigModel, read_yaml

_MIN_AREA_FRACTION = 0.001  # Of the image: 16 pixels at the encoder's size.
_MAX_RAY_GAP_M = 0.025
_MIN_VALUE = 0.12
_SAMPLE_FRACTION = 0.025  # Of the image side: the half-width of the patch that a colour is sampled from.
_SAMPLE_REACH_DEG = 18.0
_MIN_SAMPLE_SATURATION = 0.25
_MIN_OBJECT_SATURATION = 0.45
_SKIN_HUES_DEG, _MAX_SKIN_SATURATION = (5, 50), 0.8


class HsvRange(ConfigModel):
    """The hues within `reach_deg` of `hue_deg` with at least `saturation`, in a white-balanced image."""

    hue_deg: float = Field(ge=0, le=360)
    reach_deg: float = Field(gt=0, le=90)
    saturation: float = Field(gt=0, lt=1)

    def contains(self, hsv: np.ndarray) -> np.ndarray:
        offset_deg = abs((hsv[..., 0] - self.hue_deg + 180) % 360 - 180)
        return (offset_deg <= self.reach_deg) & (hsv[..., 1] >= self.saturation) & (hsv[..., 2] >= _MIN_VALUE)


class Colours(ConfigModel):
    """A colours file. The default red is narrow and saturated, to keep skin out."""

    format: int = Field(default=1, ge=1, le=1)
    red: HsvRange = HsvRange(hue_deg=2, reach_deg=16, saturation=0.58)
    green: HsvRange = HsvRange(hue_deg=105, reach_deg=45, saturation=0.36)
    blue: HsvRange = HsvRange(hue_deg=230, reach_deg=30, saturation=0.5)

    @property
    def hsv_ranges(self) -> tuple[HsvRange, ...]:
        return self.red, self.green, self.blue

    @classmethod
    def from_frame(cls, image: np.ndarray, centres_px: np.ndarray) -> Colours:
        """Sample the colour ranges from an RGB image at the objects' `centres_px` (3, 2).

        Raises:
            InputError: a centre is outside the image, is grey, or has the hue of another object.
        """
        hsv, half_px = _convert_to_balanced_hsv(image), max(round(_SAMPLE_FRACTION * min(image.shape[:2])), 1)
        hsv_ranges: dict[str, HsvRange] = {}
        for name, (u, v) in zip(PRIMARY_RGB, np.round(centres_px).astype(int).tolist(), strict=True):
            description = f"{name} at ({u}, {v})"
            if not (0 <= u < image.shape[1] and 0 <= v < image.shape[0]):
                raise InputError(f"The image does not reach {description}. Give the pixel of its centre.")
            patch = hsv[max(v - half_px, 0) : v + half_px + 1, max(u - half_px, 0) : u + half_px + 1]
            hue_deg = np.angle((patch[..., 1] * np.exp(1j * np.radians(patch[..., 0]))).sum(), deg=True) % 360
            if (saturation := np.median(patch[..., 1])) < _MIN_SAMPLE_SATURATION:
                raise InputError(f"The image is nearly grey for {description}. Give the pixel of its centre.")
            if matching_names := [
                other
                for other, hsv_range in hsv_ranges.items()
                if hsv_range.contains(np.array([hue_deg, 1, 1]))
            ]:
                raise InputError(
                    f"{matching_names[0]} has the colour of {description}. Give each one's centre pixel."
                )
            hsv_ranges[name] = HsvRange(
                hue_deg=round(hue_deg, 1),
                reach_deg=_SAMPLE_REACH_DEG,
                saturation=round(0.7 * float(saturation), 2),
            )
        return cls.model_validate(hsv_ranges)


DEFAULT_COLOURS = Colours()

type HsvRanges = Sequence[HsvRange | None]


def load_colours(path: Path | None) -> Colours:
    return read_yaml(path, Colours) if path else DEFAULT_COLOURS


@dataclass(frozen=True, eq=False)
class BlobTrack:
    """`positions_m` is (N, K, 3), and NaN where an object is not seen by both cameras."""

    time_s: np.ndarray
    positions_m: np.ndarray


def get_hsv_ranges(objects: ObjectSet, colours: Colours = DEFAULT_COLOURS) -> HsvRanges:
    """Return each object's range, or None where a hue cannot tell it from skin, grey or another object."""
    rgb = objects.display_rgb.astype(np.float32)[None] / 255
    hues_deg, saturations, _ = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)[0].T
    is_coloured = saturations > _MIN_OBJECT_SATURATION
    is_similar = (abs((hues_deg[:, None] - hues_deg + 180) % 360 - 180) < 2 * _SAMPLE_REACH_DEG) & is_coloured
    ranges: list[HsvRange | None] = []
    for entry, hue_deg, saturation, similar_count in zip(
        objects, hues_deg, saturations, is_similar.sum(1), strict=True
    ):
        if saturation <= _MIN_OBJECT_SATURATION or similar_count > 1:
            ranges.append(None)
        elif entry.name in PRIMARY_RGB and (
            entry.colour_rgb is None or entry.name in colours.model_fields_set
        ):
            ranges.append(getattr(colours, entry.name))
        elif _SKIN_HUES_DEG[0] < hue_deg < _SKIN_HUES_DEG[1] and saturation < _MAX_SKIN_SATURATION:
            ranges.append(None)
        else:
            ranges.append(HsvRange(hue_deg=hue_deg, reach_deg=_SAMPLE_REACH_DEG, saturation=0.7 * saturation))
    return ranges


def find_blobs(image: np.ndarray, ranges: HsvRanges = DEFAULT_COLOURS.hsv_ranges) -> np.ndarray:
    """Return (K, 2) the centre, as u and v, of each range's largest blob in an RGB image; NaN for none."""
    hsv, centres_px = _convert_to_balanced_hsv(image), np.full((len(ranges), 2), np.nan)
    for index, hsv_range in enumerate(ranges):
        if hsv_range is None:
            continue
        mask = cv2.morphologyEx(
            hsv_range.contains(hsv).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)
        )
        _, _, statistics, centroids = cv2.connectedComponentsWithStats(mask)
        areas = statistics[1:, cv2.CC_STAT_AREA]
        if areas.max(initial=0) >= _MIN_AREA_FRACTION * mask.size:
            centres_px[index] = centroids[1 + areas.argmax()]
    return centres_px


def locate_blobs(
    images: np.ndarray, cameras: Cameras, ranges: HsvRanges = DEFAULT_COLOURS.hsv_ranges
) -> np.ndarray:
    """Return the centres (K, 3) in `base`; NaN where a view has no blob or the rays do not meet."""
    pixels = np.stack([find_blobs(image, ranges) for image in images], axis=1)
    positions_m, ray_distances_m = triangulate(cameras, np.nan_to_num(pixels))
    positions_m[np.isnan(pixels).any((1, 2)) | (ray_distances_m > _MAX_RAY_GAP_M)] = np.nan
    return positions_m


def track_blobs(
    pairs: Iterable[StereoPair], cameras: Cameras, ranges: HsvRanges = DEFAULT_COLOURS.hsv_ranges
) -> BlobTrack:
    samples = [(pair.time_s, locate_blobs(pair.images, cameras, ranges)) for pair in pairs]
    return BlobTrack(*map(np.array, zip(*samples, strict=True)))


def _convert_to_balanced_hsv(image: np.ndarray) -> np.ndarray:
    """Return HSV with hue in degrees, after scaling the median colour, the basket's, to mid grey."""
    median = np.maximum(np.median(image[::4, ::4].reshape(-1, 3), axis=0), 8)
    return cv2.cvtColor(cv2.transform(image.astype(np.float32), np.diag(0.5 / median)), cv2.COLOR_RGB2HSV)
