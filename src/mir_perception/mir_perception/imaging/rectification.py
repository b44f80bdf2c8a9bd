"""Undistortion of a camera's images, and cropping to the work area."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.camera import IMAGE_SIZE_PX, Camera, Cameras
from mir_cell.cell import CANONICAL_CAMERAS, CANONICAL_FOCAL_PX, Basket, Cell
from mir_utils.errors import InputError

_AIM_BELOW_BASKET_M = 0.02
_CANONICAL_DISTANCE_M = 0.577
_DISTANCE_RANGE_M = (0.15, 5.0)
# An image whose framing is within these tolerances of the ideal one is not resampled.
_AIM_TOLERANCE_PX = 14
_ZOOM_TOLERANCE = 1.25
_ROLL_TOLERANCE_RAD = 0.1
_VIEW_PX_PER_FLOOR_M, _SIZE_STEP_PX, _MAX_VIEW_PX = 500, 32, 384
_CARRY_HEIGHT_M = 0.2
_MAX_HALF_TANGENT = 0.9
_UNSEEN_RGB = (110, 110, 110)


class Rectifier:
    """Warps a camera's images into those of `view`, an ideal square camera at the same position.

    Args:
        camera: its calibration, which may have been made at another resolution.
        size_px: the width and height of its images.

    Raises:
        InputError: the calibration is inconsistent with the image size or the basket's position.
    """

    def __init__(self, camera: Camera, size_px: tuple[int, int], basket: Basket) -> None:
        self.camera = resize_camera(camera, size_px)
        aim_m = np.subtract(basket.position_m, (0, 0, _AIM_BELOW_BASKET_M))
        distance_m = _measure_target_distance_m(self.camera, aim_m)
        if (side_px := get_view_size_px(basket)) == IMAGE_SIZE_PX:
            focal_px = CANONICAL_FOCAL_PX * distance_m / _CANONICAL_DISTANCE_M
            ideal = Camera.from_look_at(camera.position_m, aim_m, focal_px)
        else:
            ideal = _frame_work_area(camera.position_m, basket, side_px)
        self._warp = None if _has_similar_framing(self.camera, ideal, aim_m) else _Warp(self.camera, ideal)
        self.view = ideal if self._warp else replace(self.camera, distortion=())

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if image.shape[:2] != (self.camera.height, self.camera.width):
            raise InputError(
                f"its images change from {self.camera.width}×{self.camera.height} to "
                f"{image.shape[1]}×{image.shape[0]}. Keep one resolution"
            )
        return self._warp(image) if self._warp else image


def get_cell_views(cell: Cell) -> Cameras:
    """Return the cameras of the rectified views in `cell`; the canonical ones if it is uncalibrated."""
    left, right = (
        Rectifier(camera, (camera.width, camera.height), cell.basket).view
        for camera in cell.get_calibrated_cameras() or CANONICAL_CAMERAS
    )
    return left, right


def get_view_size_px(basket: Basket) -> int:
    """Return the side of the views. It grows with the floor, so that small objects keep their pixels."""
    side_px = _SIZE_STEP_PX * round(max(basket.floor_m) * _VIEW_PX_PER_FLOOR_M / _SIZE_STEP_PX)
    return int(np.clip(side_px, IMAGE_SIZE_PX, _MAX_VIEW_PX))


def _frame_work_area(position_m: np.ndarray, basket: Basket, side_px: int) -> Camera:
    """Return the camera at `position_m` whose image just holds the floor and the space above its middle."""
    offsets_m = np.array([(x, y, 0) for x in (-0.5, 0.5) for y in (-0.5, 0.5)]) * (*basket.floor_m, 0)
    offsets_m = Rotation.from_euler("z", basket.yaw_rad).apply(offsets_m)
    points_m = np.vstack([offsets_m, offsets_m / 2 + (0, 0, _CARRY_HEIGHT_M)]) + basket.position_m
    unit = Camera.from_look_at(position_m, np.add(basket.position_m, (0, 0, _CARRY_HEIGHT_M / 4)), 1.0)
    half_tangent = min(abs(unit.project(points_m) - unit.intrinsics[:2, 2]).max(), _MAX_HALF_TANGENT)
    focal_px, centre_px = side_px / 2 / half_tangent, (side_px - 1) / 2
    intrinsics = np.array([[focal_px, 0, centre_px], [0, focal_px, centre_px], [0, 0, 1]])
    return Camera(side_px, side_px, intrinsics, unit.base_from_optical)


def resize_camera(camera: Camera, size_px: tuple[int, int]) -> Camera:
    """Return the calibration of the same field of view at the resolution `size_px`."""
    scale = np.divide(size_px, (camera.width, camera.height))
    if (scale == 1).all():
        return camera
    intrinsics = camera.intrinsics.astype(float)
    intrinsics[:2] *= scale[:, None]
    intrinsics[:2, 2] += (scale - 1) / 2
    same_shape = np.isclose(scale[0], scale[1], rtol=0.01)
    if not same_shape and not np.isclose(intrinsics[0, 0], intrinsics[1, 1], rtol=0.01):
        raise InputError(
            f"it was calibrated at {camera.width}×{camera.height}, and its {size_px[0]}×{size_px[1]} "
            "images could be either cropped or stretched from that. Calibrate it at the size it records"
        )
    return replace(camera, width=size_px[0], height=size_px[1], intrinsics=intrinsics)


def _measure_target_distance_m(camera: Camera, aim_m: np.ndarray) -> float:
    offset_m = aim_m - camera.position_m
    distance_m = float(np.linalg.norm(offset_m))
    if not _DISTANCE_RANGE_M[0] <= distance_m <= _DISTANCE_RANGE_M[1]:
        raise InputError(
            f"its calibration puts it {distance_m:.3g} m from the basket. Give its position in metres in "
            "`base`, or run `mir calibrate`"
        )
    in_front = offset_m @ camera.base_from_optical[:3, 2] > 0
    if not in_front or not (abs(camera.project(aim_m) / (camera.width, camera.height) - 0.5) < 0.5).all():
        raise InputError(
            "by its calibration it does not see the basket. Check that the pose is that of its optical frame "
            "(z forward, x right) and that the cell file places the basket, or run `mir calibrate`"
        )
    return distance_m


def _has_similar_framing(camera: Camera, ideal: Camera, aim_m: np.ndarray) -> bool:
    zoom = camera.intrinsics.diagonal()[:2] / ideal.intrinsics[0, 0]
    right, down = ideal.base_from_optical[:3, :2].T @ camera.base_from_optical[:3, 0]
    return bool(
        camera.width == camera.height == ideal.width
        and not any(camera.distortion)
        and np.linalg.norm(camera.project(aim_m) - ideal.project(aim_m)) < _AIM_TOLERANCE_PX
        and abs(np.log(zoom)).max() < np.log(_ZOOM_TOLERANCE)
        and abs(np.arctan2(down, right)) < _ROLL_TOLERANCE_RAD
    )


class _Warp:
    """Bins a large image, resamples it on a grid finer than the view's, and averages that down."""

    def __init__(self, camera: Camera, view: Camera) -> None:
        downscale_factor = camera.intrinsics.diagonal()[:2].max() / view.intrinsics[0, 0]
        self._binning = int(np.clip(downscale_factor / 2, 1, min(camera.width, camera.height)))
        self._size_px = (view.width, view.height)
        fine_px = view.width * int(
            np.clip(np.ceil(downscale_factor / self._binning), 1 if downscale_factor < 1 else 2, 4)
        )
        view_from_camera = view.base_from_optical[:3, :3].T @ camera.base_from_optical[:3, :3]
        pixels, _ = cv2.initUndistortRectifyMap(
            camera.intrinsics,
            np.array(camera.distortion),
            view_from_camera,
            resize_camera(view, (fine_px, fine_px)).intrinsics,
            (fine_px, fine_px),
            cv2.CV_32FC2,
        )
        self._pixels = (pixels + 0.5) / self._binning - 0.5

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if self._binning > 1:
            image = cv2.resize(image, None, None, 1 / self._binning, 1 / self._binning, cv2.INTER_AREA)
        fine = cv2.remap(image, self._pixels, None, cv2.INTER_CUBIC, borderValue=_UNSEEN_RGB)
        return cv2.resize(fine, self._size_px, interpolation=cv2.INTER_AREA)
