"""The image for aiming a camera: its full frame with the crop's outline, beside the crop itself."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.camera import CAMERA_NAMES, Camera, make_pose_matrix
from mir_cell.cell import CANONICAL_CAMERAS, Basket, Cell
from mir_hardware.calibration.board import OUTER_CORNERS_M, detect_board
from mir_perception.imaging.image_decoding import get_image_size
from mir_perception.imaging.rectification import Rectifier
from mir_utils.errors import InputError

_FRAME_SIZE_PX, _CAPTION_HEIGHT_PX = (512, 384), 28
_GRID_SIZE = 17
_MIN_COVERAGE = 0.9
_FOCAL_LENGTH_ONLY = (
    cv2.CALIB_USE_INTRINSIC_GUESS
    | cv2.CALIB_FIX_ASPECT_RATIO
    | cv2.CALIB_FIX_PRINCIPAL_POINT
    | cv2.CALIB_ZERO_TANGENT_DIST
    | cv2.CALIB_FIX_K1
    | cv2.CALIB_FIX_K2
    | cv2.CALIB_FIX_K3
)
_GOOD_RGB, _BAD_RGB = (0, 200, 0), (255, 60, 60)


@dataclass(frozen=True, eq=False)
class CropEstimate:
    """The region of a frame that the encoder receives.

    Attributes:
        source: "board" or "cell file": what located the basket.
        contour_px: (N, 2) the crop's boundary in the frame.
        coverage: the fraction of the crop that lies inside the frame.
        distance_m: from the camera to the centre of the basket's floor.
    """

    source: str
    image: np.ndarray
    contour_px: np.ndarray
    coverage: float
    distance_m: float


def estimate_crop(image: np.ndarray, cell: Cell, side: int) -> CropEstimate | None:
    """Return the crop of an RGB frame of camera `side` (0 is left), or None if the basket is not located.

    A board at the centre of the floor takes precedence over the calibration, which aiming invalidates.
    """
    size_px, calibrated = get_image_size(image), cell.get_calibrated_cameras()
    from_board = _estimate_camera_from_board(image, cell.basket, side)
    if not (camera := from_board or (calibrated and calibrated[side])):
        return None
    try:
        rectifier = Rectifier(camera, size_px, cell.basket)
    except InputError:  # The floor's centre is outside the frame.
        return None
    camera, view = rectifier.camera, rectifier.view
    steps_px = np.linspace(0, view.width - 1, _GRID_SIZE)
    grid_px = np.dstack([*np.meshgrid(steps_px, steps_px), np.ones((_GRID_SIZE,) * 2)])
    camera_from_view = camera.base_from_optical[:3, :3].T @ view.base_from_optical[:3, :3]
    rays = grid_px.reshape(-1, 3) @ (camera_from_view @ np.linalg.inv(view.intrinsics)).T
    pixels, _ = cv2.projectPoints(
        rays, np.zeros(3), np.zeros(3), camera.intrinsics, np.array(camera.distortion)
    )
    pixels = pixels.reshape(_GRID_SIZE, _GRID_SIZE, 2)
    return CropEstimate(
        source="board" if from_board else "cell file",
        image=rectifier(image),
        contour_px=np.vstack([pixels[0], pixels[:, -1], pixels[-1, ::-1], pixels[::-1, 0]]),
        coverage=float(((pixels >= -0.5) & (pixels <= np.subtract(size_px, 0.5))).all(2).mean()),
        distance_m=float(np.linalg.norm(camera.position_m - cell.basket.position_m)),
    )


def render_aiming_panel(image: np.ndarray, cell: Cell, side: int) -> np.ndarray:
    """Return an RGB image of fixed size: the frame with the crop's outline, the crop, and a caption."""
    if not (crop := estimate_crop(image, cell, side)):
        panel = render_message_panel(side, "lay the board at the centre of the floor, in full view")
    else:
        rgb = _GOOD_RGB if crop.coverage >= _MIN_COVERAGE else _BAD_RGB
        caption = (
            f"{crop.coverage:.0%} of the crop in view, {crop.distance_m:.2f} m away (by the {crop.source})"
        )
        panel = render_message_panel(side, caption, rgb)
        crop_size_px = (_FRAME_SIZE_PX[1],) * 2
        panel[_CAPTION_HEIGHT_PX:, _FRAME_SIZE_PX[0] :] = cv2.resize(
            crop.image, crop_size_px, interpolation=cv2.INTER_NEAREST
        )
    scale = np.divide(_FRAME_SIZE_PX, get_image_size(image)).min()
    frame = cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA)
    if crop:
        cv2.polylines(frame, [(scale * crop.contour_px).clip(-1e4, 1e4).astype(np.int32)], True, rgb, 2)
    panel[_CAPTION_HEIGHT_PX : _CAPTION_HEIGHT_PX + len(frame), : frame.shape[1]] = frame
    return panel


def render_message_panel(side: int, message: str, rgb: tuple[int, int, int] = _BAD_RGB) -> np.ndarray:
    """Return a black panel with the camera's name and `message` as its caption."""
    width, height = _FRAME_SIZE_PX
    panel = np.zeros((_CAPTION_HEIGHT_PX + height, width + height, 3), np.uint8)
    caption = f"{CAMERA_NAMES[side]}: {message}"
    cv2.putText(panel, caption, (6, 19), cv2.FONT_HERSHEY_SIMPLEX, 0.55, rgb, 1, cv2.LINE_AA)
    return panel


def _estimate_camera_from_board(image: np.ndarray, basket: Basket, side: int) -> Camera | None:
    """Return an approximate camera from one view of a board that lies at the centre of the floor."""
    if not (view := detect_board(image)):
        return None
    points_m = ((view.points_m - OUTER_CORNERS_M.mean(0)) * (1, -1, 0)).astype(np.float32)  # z is now up.
    pixels = view.pixels.astype(np.float32)
    width, height = get_image_size(image)
    initial = np.array([[width, 0, (width - 1) / 2], [0, width, (height - 1) / 2], [0, 0, 1]])
    _, intrinsics, _, (rotation_vector,), (translation_m,) = cv2.calibrateCamera(
        [points_m], [pixels], (width, height), initial, None, flags=_FOCAL_LENGTH_ONLY
    )
    pose = np.linalg.inv(
        make_pose_matrix(Rotation.from_rotvec(rotation_vector.ravel()).as_matrix(), translation_m)
    )
    # The board's yaw in `base` is unknown, so the camera is assumed to stand at the canonical azimuth.
    canonical_m = CANONICAL_CAMERAS[side].position_m - Basket().position_m
    yaw_rad = np.arctan2(canonical_m[1], canonical_m[0]) - np.arctan2(pose[1, 3], pose[0, 3])
    base_from_board = make_pose_matrix(Rotation.from_euler("z", yaw_rad).as_matrix(), basket.position_m)
    return Camera(width, height, intrinsics, base_from_board @ pose)
