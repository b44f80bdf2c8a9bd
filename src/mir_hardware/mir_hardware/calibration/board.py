"""The ChArUco board: its printable page, and its detection in images.

Its frame has the origin at corner 1, x towards corner 2, y towards corner 4, and z into the paper.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mir_utils.atomic_io import atomic_output, require_new

SQUARES = (7, 5)
SQUARE_M = 0.032
WIDTH_M, HEIGHT_M = (SQUARE_M * count for count in SQUARES)
OUTER_CORNERS_M = np.array([[0, 0, 0], [WIDTH_M, 0, 0], [WIDTH_M, HEIGHT_M, 0], [0, HEIGHT_M, 0]])

_PAGE_M = (0.279, 0.21)  # Fits both A4 and Letter.
_PX_PER_M = 12_000
_MIN_CORNER_COUNT = 10
_WORKING_WIDTH_PX = 1200  # A board that lies flat is seen at a slant, and its markers need enlarging.


@dataclass(frozen=True, eq=False)
class BoardView:
    """The inner corners detected in one image: their ids (K,) and pixels (K, 2)."""

    ids: np.ndarray
    pixels: np.ndarray

    @property
    def points_m(self) -> np.ndarray:
        """(K, 3) on a board of the nominal size."""
        return _get_board().getChessboardCorners()[self.ids]


def render_pattern(px_per_square: int) -> np.ndarray:
    """Return the board without margin as a grey image, with corner 1 at the top left."""
    return _get_board().generateImage([px_per_square * count for count in SQUARES])


def write_board(path: Path) -> None:
    """Write the page as a PDF. `path` must not exist."""
    require_new(path)
    page = render_page().convert("1", dither=Image.Dither.NONE)
    with atomic_output(path) as temporary_path:
        page.save(temporary_path, "PDF", resolution=0.0254 * _PX_PER_M)


def render_page() -> Image.Image:
    """Return the board with its corner numbers and instructions."""
    page_px = np.round(np.multiply(_PAGE_M, _PX_PER_M)).astype(int)
    page, pattern = Image.new("L", page_px.tolist(), 255), render_pattern(round(SQUARE_M * _PX_PER_M))
    origin_px = (page_px - pattern.shape[::-1]) // 2
    page.paste(Image.fromarray(pattern), origin_px.tolist())
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(48)
    for corner_number, corner_m in enumerate(OUTER_CORNERS_M, 1):
        corner_px = origin_px + _PX_PER_M * corner_m[:2]
        draw.text(
            (corner_px + 70 * np.sign(corner_px - page_px / 2)).tolist(), str(corner_number), 0, font, "mm"
        )
    instructions = f"Glue to a flat plate. Measure from corner 1 to corner 2: about {1000 * WIDTH_M:.0f} mm."
    draw.text((page_px[0] / 2, origin_px[1] + len(pattern) + 150), instructions, 0, font, "mm")
    return page


def detect_board(image: np.ndarray) -> BoardView | None:
    """Return the board's corners in an RGB image, or None if fewer than `_MIN_CORNER_COUNT` are visible."""
    upscale = -(-_WORKING_WIDTH_PX // image.shape[1])
    grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None, None, upscale, upscale, cv2.INTER_CUBIC)
    coarse_px, ids, *_ = cv2.aruco.CharucoDetector(_get_board()).detectBoard(grey)
    if ids is None or len(ids) < _MIN_CORNER_COUNT or _get_board().checkCharucoCornersCollinear(ids):
        return None
    view = BoardView(ids.ravel(), coarse_px.reshape(-1, 2))
    return BoardView(view.ids, (_refine_corners_px(grey, view) + 0.5) / upscale - 0.5)


def _refine_corners_px(grey: np.ndarray, view: BoardView) -> np.ndarray:
    """Refine each corner in a perspective-corrected patch that excludes the markers. Return (K, 2)."""
    from_board, _ = cv2.findHomography(view.points_m[:, :2], view.pixels)
    radius_px, criteria = 16, (cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 30, 0.001)
    step_m, refined_px = 0.2 * SQUARE_M / radius_px, []
    for point_m, coarse_px in zip(view.points_m[:, :2], view.pixels, strict=True):
        steps_px = cv2.perspectiveTransform(
            point_m + step_m * np.array([[[0, 0], [1, 0], [0, 1.0]]]), from_board
        )[0]
        axes_px = (steps_px[1:] - steps_px[0]).T
        warp = np.column_stack([axes_px, coarse_px - radius_px * axes_px.sum(1)])
        patch = cv2.warpAffine(
            grey, warp, (2 * radius_px + 1,) * 2, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        )
        patch = cv2.GaussianBlur(patch.astype(np.float32), (0, 0), 1.5)
        corner = cv2.cornerSubPix(
            patch, np.full((1, 1, 2), radius_px, np.float32), (9, 9), (-1, -1), criteria
        )
        refined_px.append(warp @ [*corner.ravel(), 1])
    return np.array(refined_px)


@cache
def _get_board() -> cv2.aruco.CharucoBoard:
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    return cv2.aruco.CharucoBoard(SQUARES, SQUARE_M, 0.7 * SQUARE_M, markers)
