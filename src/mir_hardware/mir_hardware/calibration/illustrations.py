"""The images of the bring-up guide: the cell, the board, and each kind of touch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

from mir_cell.camera import CAMERA_NAMES, Camera
from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.robots.sawyer import STROKE_M
from mir_hardware.calibration import board
from mir_hardware.calibration.touch_probe import BOARD_TOUCHES, EDGE_TOUCHES, MIN_BOARD_TOUCHES
from mir_sim_bridge.physics.gripper import compute_reach_m
from mir_sim_bridge.planning.cartesian_trajectory import get_gripper_orientation
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_sim_bridge.rendering.cell_illustrator import CellIllustrator
from mir_utils.atomic_io import atomic_output, require_new

_SIZE_PX, _PANEL_SIZE_PX, _PANELS_PER_ROW = (800, 600), (400, 300), 3
_PLATE_SIZE_M = (board.HEIGHT_M + 0.012, board.WIDTH_M + 0.012, 0.003)
_PX_PER_SQUARE = 48
_TILTS_RAD = {"down": 0.0, "left": -np.radians(30), "right": np.radians(30)}


def write_illustrations(cell: Cell, output_directory: Path) -> list[Path]:
    """Write `cell.webp`, `board.webp` and `touches.webp`, and return their paths. None may exist yet."""
    paths = [output_directory / f"{name}.webp" for name in ("cell", "board", "touches")]
    for path in paths:
        require_new(path)
    cameras = cell.get_calibrated_cameras() or CANONICAL_CAMERAS
    with CellIllustrator(cell, cameras, _SIZE_PX, _PLATE_SIZE_M) as illustrator:
        painter = _Painter(cell, illustrator)
        overview = painter.draw_cell(
            zip(CAMERA_NAMES, (camera.position_m for camera in cameras), strict=True)
        )
        images = [
            overview,
            board.render_page().resize((558, 420)),
            _tile_panels(list(painter.draw_touches())),
        ]
    output_directory.mkdir(parents=True, exist_ok=True)
    for image, path in zip(images, paths, strict=True):
        with atomic_output(path) as temporary_path:
            image.save(temporary_path, "WEBP", quality=70, method=6)
    return paths


class _Painter:
    def __init__(self, cell: Cell, illustrator: CellIllustrator) -> None:
        self._basket, self._illustrator, self._kinematics = cell.basket, illustrator, ArmKinematics(cell)
        # The board reads upright from the cameras' side, where the operator stands.
        offsets_m = (board.OUTER_CORNERS_M - board.OUTER_CORNERS_M.mean(0))[:, [1, 0, 2]]
        self._corners_m = self._transform_to_base(offsets_m + np.array([0, 0, _PLATE_SIZE_M[2]]))

    def draw_cell(self, labels: Iterable[tuple[str, np.ndarray]]) -> Image.Image:
        camera = _create_camera(self._transform_to_base((1.75, -0.5, 1.25)), np.array([0.55, 0, 0.28]), 1050)
        image = self._draw_pose(camera, self._transform_to_base((0, 0, 0.25)), STROKE_M)
        for name, position_m in labels:
            _draw_text(image, camera.project(position_m) - (0, 36), name, 22)
        return image

    def draw_touches(self) -> Iterator[Image.Image]:
        for start, end in EDGE_TOUCHES:
            from_m, to_m = self._corners_m[[start - 1, end - 1]]
            yaw_rad = np.arctan2(*(to_m - from_m)[1::-1])
            yield self._draw_touch(f"Edge {start} to {end}, open", (from_m + to_m) / 2, STROKE_M, yaw_rad)
        for corner, tilt in BOARD_TOUCHES[:MIN_BOARD_TOUCHES]:
            caption = f"Corner {corner}, " + ("pointing down" if tilt == "down" else f"tilted {tilt}")
            yield self._draw_touch(caption, self._corners_m[corner - 1], 0.0, np.pi / 2, _TILTS_RAD[tilt])
        floor_corner_m = self._transform_to_base((*np.divide(self._basket.floor_m, (-2, -2)), 0))
        yield self._draw_touch("A corner of the floor", floor_corner_m, 0.0, np.pi / 2, has_board=False)

    def _draw_touch(
        self,
        caption: str,
        point_m: np.ndarray,
        opening_m: float,
        yaw_rad: float,
        pitch_rad: float = 0.0,
        has_board: bool = True,
    ) -> Image.Image:
        camera = _create_camera(
            self._transform_to_base((0.52, -0.02, 0.4)), self._transform_to_base((0, 0, 0.04)), 1150
        )
        self._illustrator.set_plate_visible(has_board)
        image = self._draw_pose(camera, point_m, opening_m, yaw_rad, pitch_rad)
        centre_m = self._corners_m.mean(0)
        for corner_number, corner_m in enumerate(self._corners_m if has_board else (), 1):
            _draw_text(image, camera.project(centre_m + 1.3 * (corner_m - centre_m)), str(corner_number), 36)
        _draw_text(image, (_SIZE_PX[0] / 2, _SIZE_PX[1] - 26), caption, 36)
        return image.resize(_PANEL_SIZE_PX, Image.Resampling.LANCZOS)

    def _draw_pose(
        self,
        camera: Camera,
        tip_m: np.ndarray,
        opening_m: float,
        yaw_rad: float = 0.0,
        pitch_rad: float = 0.0,
    ) -> Image.Image:
        waypoint = np.r_[tip_m, yaw_rad, pitch_rad, 0, opening_m]
        waypoint[:3] += compute_reach_m(opening_m) * get_gripper_orientation(waypoint).as_matrix()[:, 2]
        joints_rad = self._kinematics.solve(waypoint[None]).joints_rad[0]
        image, is_plate = self._illustrator.render(camera, joints_rad, opening_m)
        homography = cv2.getPerspectiveTransform(
            (board.OUTER_CORNERS_M[:, :2] * _PX_PER_SQUARE / board.SQUARE_M - 0.5).astype(np.float32),
            camera.project(self._corners_m).astype(np.float32),
        )
        pattern = cv2.warpPerspective(
            board.render_pattern(_PX_PER_SQUARE), homography, _SIZE_PX, borderValue=255
        )
        image[is_plate] = image[is_plate] * (0.15 + 0.85 * pattern[is_plate, None] / 255)
        return Image.fromarray(image)

    def _transform_to_base(self, offsets_m: ArrayLike) -> np.ndarray:
        """Return points (..., 3) of the basket's frame in `base`."""
        return self._basket.position_m + Rotation.from_euler("z", self._basket.yaw_rad).apply(offsets_m)


def _create_camera(position_m: np.ndarray, target_m: np.ndarray, focal_px: float) -> Camera:
    width, height = _SIZE_PX
    intrinsics = np.array([[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]])
    camera = Camera.from_look_at(position_m, target_m, focal_px)
    return replace(camera, width=width, height=height, intrinsics=intrinsics)


def _draw_text(image: Image.Image, centre_px: ArrayLike, text: str, size_px: int) -> None:
    x, y = np.asarray(centre_px).tolist()
    font = ImageFont.load_default(size_px)
    ImageDraw.Draw(image).text(
        (x, y), text, "black", font, "mm", stroke_width=size_px // 9, stroke_fill="white"
    )


def _tile_panels(panels: list[Image.Image]) -> Image.Image:
    padded = [np.pad(np.asarray(panel), ((2, 2), (2, 2), (0, 0)), constant_values=255) for panel in panels]
    rows = [
        np.hstack(padded[index : index + _PANELS_PER_ROW]) for index in range(0, len(padded), _PANELS_PER_ROW)
    ]
    return Image.fromarray(np.vstack(rows))
