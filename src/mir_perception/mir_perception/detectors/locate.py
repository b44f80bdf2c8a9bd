"""Finding the objects in a single photograph of any size."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from mir_cell.camera import IMAGE_SIZE_PX
from mir_cell.object_set import PRIMARY_RGB, ObjectSet
from mir_perception.detectors.detections import ObjectDetector, compute_radii_px
from mir_utils.errors import InputError

MAX_PIXELS = 80_000_000
_WORKING_PX = 1024
_MAX_ZOOM = 4
_DARK_SHADES_RGB = {"red": (115, 30, 25), "green": (30, 65, 40), "blue": (30, 40, 90)}
_MIN_LOGIT, _UNMATCHED_LOGIT, _CUT_COST = -0.5, -3.0, 2.0


class _Window(NamedTuple):
    """A square of the photograph, which may reach beyond it."""

    middle_px: np.ndarray
    side_px: float


def read_photograph(path: Path, max_side_px: int | None = None) -> np.ndarray:
    """Return the image (H, W, 3) as uint8 RGB, rotated by its EXIF tag and scaled to fit `max_side_px`."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"{path} has over {MAX_PIXELS // 10**6} megapixels. Scale it down.")
            if Image.getmodebase(image.mode) == "L":
                raise InputError(
                    f"{path} is grey, and the objects are told apart by colour. Use a colour image."
                )
            image.thumbnail((max_side_px, max_side_px) if max_side_px else image.size)
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path} as an image ({error}). Give a JPEG or PNG file.") from error


def locate_objects(
    image: np.ndarray, objects: ObjectSet, detector: ObjectDetector
) -> dict[str, list[float] | None]:
    """Return each object's centre as u, v in this image's pixels, or None if it is not seen."""
    shrink = max(max(image.shape[:2]) / _WORKING_PX, 1)
    size_px = np.ceil(np.divide(image.shape[1::-1], shrink)).astype(int)
    small = cv2.resize(image, size_px, interpolation=cv2.INTER_AREA)
    # In a photograph, a colour name covers shades that are darker than any one description does.
    shades = [
        replace(entry, colour_rgb=_DARK_SHADES_RGB[entry.name])
        for entry in objects
        if entry.display_rgb == PRIMARY_RGB.get(entry.name)
    ]
    objects = ObjectSet([*objects, *shades])
    logits, centres_px, radii_px = (
        np.concatenate(parts, axis=1)
        for parts in zip(
            *(_detect_in_window(small, window, objects, detector) for window in _make_windows(small)),
            strict=True,
        )
    )
    located: dict[str, list[float] | None] = dict.fromkeys(objects.names)
    while logits.max() > _MIN_LOGIT:
        index, candidate = np.unravel_index(logits.argmax(), logits.shape)
        centre_px, radius_px = centres_px[index, candidate], radii_px[index, candidate]
        located[objects.names[index]] = (
            ((centre_px + 0.5) * image.shape[1::-1] / size_px - 0.5).round(1).tolist()
        )
        # One detection answers for one object.
        logits[
            np.linalg.norm(centres_px - centre_px, axis=-1) + abs(radii_px - radius_px) < radius_px / 2
        ] = -np.inf
        logits[np.array(objects.names) == objects.names[index]] = -np.inf
    return located


def _make_windows(image: np.ndarray) -> list[_Window]:
    """Return the whole image, then half-overlapping windows that halve in size down to full resolution."""
    size_px = np.array(image.shape[1::-1])
    windows, side_px = [_Window((size_px - 1) / 2, size_px.max())], size_px.max() / 2
    while side_px >= max(IMAGE_SIZE_PX, size_px.max() / _MAX_ZOOM):
        slack_px = np.maximum(size_px - side_px, 0)
        u, v = (
            np.linspace(-slack / 2, slack / 2, int(np.ceil(2 * slack / side_px)) + 1) for slack in slack_px
        )
        windows += [_Window((size_px - 1) / 2 + (du, dv), side_px) for du in u for dv in v]
        side_px /= 2
    return windows


def _detect_in_window(
    image: np.ndarray, window: _Window, objects: ObjectSet, detector: ObjectDetector
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return logits (K, 2M), centres (K, 2M, 2) and radii (K, 2M) in the image's pixels.

    The window and its mirror image stand in for the two views. Candidates that both find are averaged.
    """
    crop = _crop_window(image, window)
    detections = detector.detect_objects(np.stack([crop, crop[:, ::-1]])[None], None, objects)[0, :, :-1]
    offsets_px = (detections.centres_px - (IMAGE_SIZE_PX - 1) / 2) * np.array([[1, 1], [-1, 1]])[
        :, None, None
    ]
    radii_px = compute_radii_px(detections.supports_px)
    distances_px = np.linalg.norm(offsets_px[:, :, :, None] - offsets_px[::-1, :, None], axis=-1)
    mirror_logits = np.where(
        distances_px < radii_px[..., None] / 2, detections.logits[::-1, :, None], _UNMATCHED_LOGIT
    )
    logits = (detections.logits + mirror_logits.max(-1)) / 2
    # A window that cuts an object misplaces its centre, and a neighbouring window shows it whole.
    if window.side_px < max(image.shape[:2]):
        logits -= _CUT_COST * (abs(offsets_px).max(-1) + radii_px > IMAGE_SIZE_PX / 2)
    scale = window.side_px / IMAGE_SIZE_PX
    return np.hstack(logits), window.middle_px + scale * np.hstack(offsets_px), scale * np.hstack(radii_px)


def _crop_window(image: np.ndarray, window: _Window) -> np.ndarray:
    scale = window.side_px / IMAGE_SIZE_PX
    if scale > 1:
        image = cv2.GaussianBlur(image, (0, 0), 0.35 * scale)
    warp = np.column_stack([scale * np.eye(2), window.middle_px - scale * (IMAGE_SIZE_PX - 1) / 2])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, warp, (IMAGE_SIZE_PX,) * 2, flags=flags, borderValue=cv2.mean(image))
