"""Decoding of an Image or a CompressedImage, live or from a bag, to RGB pixels."""

from __future__ import annotations

import io
import re
import warnings
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from PIL import Image
from rosbags.image import ImageError, message_to_cvimage
from rosbags.image.image import Format, convert_color, to_cvtype

from mir_utils.errors import InputError

MAX_SIDE_PX = 4096
VIDEO_REMEDY = (
    "Record the raw or the compressed image transport, or save the stream as a video file "
    "and use `mir demos import`"
)
_GREY_ERROR = (
    "its images are grey, and the objects are told apart by colour. Set its driver to a colour encoding"
)
_BLANK_ERROR = "its images are blank. Uncover the lens, and check the exposure and the lights"
_MIN_CONTRAST = 10  # Levels between the darkest and the brightest patch of an image.
_MIN_CHROMA = 4  # Levels between the channels of its most saturated patch.
_GREY_ENCODING = re.compile(r"mono|gr[ae]y|y(8|16)$|(8|16|32|64)[usf](c1)?$")
_VIDEO_FORMAT = re.compile(r"h\.?26[45]|hevc|avc|av1|vp[89]|mpeg|theora", re.IGNORECASE)
_FILE_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM")
_JPEG_SIGNATURE = re.compile(rb"\xff\xd8\xff[\xc0\xc4\xdb\xe0-\xef\xfe]\x00")
_PLANAR_CONVERSIONS = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yv12": cv2.COLOR_YUV2RGB_YV12,
}


class DamagedImageError(InputError):
    """One frame cannot be decoded. The next one may be intact."""


def decode_image(message: Any) -> np.ndarray:
    """Return the (height, width, 3) uint8 RGB pixels of an Image or a CompressedImage.

    Raises:
        DamagedImageError: the data does not match its header.
        InputError: the image is grey or too large, or its encoding is unsupported or ambiguous.
    """
    pixels, encoding = _decompress(message) if hasattr(message, "format") else _unpack_raw(message)
    if pixels.dtype == np.uint16:
        # Industrial cameras put 10-bit and 12-bit data in the low bits of 16-bit encodings.
        bit_depth = next(depth for depth in (10, 12, 16) if pixels.max() < 2**depth)
        pixels = (pixels >> (bit_depth - 8)).astype(np.uint8)
    try:
        return convert_color(pixels, encoding.replace("16", "8"), "rgb8")
    except cv2.error as error:
        raise DamagedImageError(f"its {encoding} data does not fit its size. Check its driver") from error


def get_image_size(image: np.ndarray) -> tuple[int, int]:
    """Return the width and the height."""
    return image.shape[1], image.shape[0]


def is_colour_encoding(encoding: str) -> bool:
    """Whether an Image's encoding, or a CompressedImage's format, can hold a colour image."""
    return not _GREY_ENCODING.match(encoding.split(";")[0].strip().lower())


def is_grey(image: np.ndarray) -> bool:
    """Whether an RGB image has no colour beyond noise."""
    return bool(np.ptp(_average_patches(image), axis=1).max() < _MIN_CHROMA)


def get_image_error(image: np.ndarray) -> str | None:
    """Return the error message for a blank or grey RGB image, or None for a usable one."""
    if np.ptp(_average_patches(image), axis=0).max() < _MIN_CONTRAST:
        return _BLANK_ERROR
    return _GREY_ERROR if is_grey(image) else None


def check_image_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PX:
        raise InputError(
            f"its images are {width}×{height}, and the limit is {MAX_SIDE_PX} pixels a side. "
            "Lower its resolution"
        )


def _average_patches(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA).reshape(-1, 3)


def _unpack_raw(message: Any) -> tuple[np.ndarray, str]:
    """Return an Image's pixels without row padding, and their encoding."""
    check_image_size(message.width, message.height)
    encoding, data = message.encoding.lower(), np.frombuffer(message.data, np.uint8)
    signature = data[:8].tobytes()
    if _JPEG_SIGNATURE.match(signature) or signature == b"\x89PNG\r\n\x1a\n":
        raise InputError(
            f"its Image messages have the encoding {message.encoding!r}, but hold JPEG or PNG files. "
            "Set its driver to decode them (mjpeg2rgb in usb_cam), or to publish CompressedImage"
        )
    if not is_colour_encoding(encoding):
        raise InputError(_GREY_ERROR)
    if encoding in _PLANAR_CONVERSIONS or encoding == "nv24":
        return _convert_planar_yuv(message, encoding, data), "rgb8"
    try:
        bits, layout, _, channel_count = to_cvtype(encoding.upper() if encoding[:1].isdigit() else encoding)
    except ImageError as error:
        raise InputError(
            f"its encoding {message.encoding!r} is not an RGB, BGR, YUV or Bayer one that MIR reads. "
            "Set its driver to rgb8"
        ) from error
    if layout == Format.GENERIC:
        raise InputError(
            f"its encoding {message.encoding!r} does not give the order of the colour channels. "
            "Publish it as rgb8 or bgr8"
        )
    unpadded: Any = SimpleNamespace(
        width=message.width,
        height=message.height,
        encoding=encoding,
        is_bigendian=bool(message.is_bigendian),
        data=_strip_padding(message, data, message.width * channel_count * bits // 8, message.height),
    )
    return message_to_cvimage(unpadded), encoding


def _strip_padding(message: Any, data: np.ndarray, row_bytes: int, row_count: int) -> np.ndarray:
    """Return `data` as (row_count, row_bytes)."""
    # Some publishers leave `step` at zero or give it in pixels. Data of the exact size has no padding.
    step = row_bytes if data.size == row_bytes * row_count else message.step or row_bytes
    description = f"a {message.width}×{message.height} image in the encoding {message.encoding!r}"
    if not 0 < row_bytes <= step or not 0 < step * row_count <= data.size:
        raise DamagedImageError(
            f"{data.size} bytes do not make {description} with a step of {step}. Check its driver"
        )
    rows = data[: step * row_count].reshape(row_count, step)
    if step > row_bytes and step % message.width == 0 and np.ptp(rows[:, row_bytes:]) > 0:
        raise InputError(
            f"its rows have {step // message.width} bytes a pixel, which is too many for {description}. "
            "Correct the encoding in its driver"
        )
    return np.ascontiguousarray(rows[:, :row_bytes])


def _convert_planar_yuv(message: Any, encoding: str, data: np.ndarray) -> np.ndarray:
    width, height = message.width, message.height
    if encoding == "nv24":
        luma, chroma = np.split(_strip_padding(message, data, width, 3 * height), [height])
        yuv = np.dstack([luma, chroma.reshape(height, width, 2)]) - np.float32([16, 128, 128])
        bt601 = np.float32([[1.164, 0, 1.596], [1.164, -0.392, -0.813], [1.164, 2.017, 0]])
        return cv2.transform(yuv, bt601).clip(0, 255).round().astype(np.uint8)
    if width % 2 or height % 2:
        raise DamagedImageError(f"its size {width}×{height} is odd, which {encoding} does not allow")
    return cv2.cvtColor(_strip_padding(message, data, width, height * 3 // 2), _PLANAR_CONVERSIONS[encoding])


def _decompress(message: Any) -> tuple[np.ndarray, str]:
    """Return a CompressedImage's pixels and their encoding."""
    if _VIDEO_FORMAT.search(message.format):
        raise InputError(f"its format {message.format!r:.60} is a video stream. {VIDEO_REMEDY}")
    try:
        # A small file can hold a huge image, so its header is read first.
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            check_image_size(*Image.open(io.BytesIO(message.data), formats=_FILE_FORMATS).size)
        # The calibration describes the sensor's pixels, whatever an EXIF tag says.
        flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        pixels = cv2.imdecode(np.frombuffer(message.data, np.uint8), flags)
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise InputError(f"its images exceed {MAX_SIDE_PX} pixels a side. Lower its resolution") from error
    except (OSError, ValueError, cv2.error):
        pixels = None
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise DamagedImageError(
            f"its data, in the format {message.format!r:.60}, is not a complete JPEG or PNG image. "
            "Check its driver"
        )
    if pixels.ndim == 3:
        # compressed_image_transport names the channel order that it passed to OpenCV's encoder.
        return pixels, "rgb8" if "compressed rgb" in message.format else "bgr8"
    for mosaic in ("bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg"):
        if message.format.startswith(mosaic):
            return pixels, f"{mosaic}8"
    raise InputError(_GREY_ERROR)
