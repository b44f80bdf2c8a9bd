"""One camera's intrinsics, and its pose relative to the board's final position."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.camera import Camera, make_pose_matrix
from mir_hardware.calibration.board import BoardView
from mir_utils.errors import InputError

_MIN_VIEW_COUNT = 12
_MIN_VIEW_SHIFT_RATIO = 0.02  # Of the image's width: how far the board must move to count as another view.
_MIN_TILT_RAD = np.radians(20)
_MAX_ERROR_RATIO = 0.0012  # Of the image's width: 0.8 px at 640.
_MAX_FOCAL_STD_RATIO = 0.005
_MAX_FINAL_MOTION_PX = 1.0
_REMEDY = "Record again, holding the board at many tilts and in every part of both images."


@dataclass(frozen=True, eq=False)
class IntrinsicCalibration:
    """`camera` is in the frame of the board at rest; `error_px` is the root mean square over all views."""

    camera: Camera
    view_count: int
    error_px: float


def calibrate_intrinsics(
    moving_views: Sequence[BoardView],
    final_views: Sequence[BoardView],
    size_px: tuple[int, int],
    scale: float,
) -> IntrinsicCalibration:
    """Calibrate one camera from views of the moving board, and of the board at rest in the final frames.

    Args:
        scale: the printed board's size over its nominal size.

    Raises:
        InputError: if the views do not determine the intrinsics, or the board is not at rest at the end.
    """
    final_view = _average_views(final_views)
    views = _select_distinct_views([final_view, *moving_views], _MIN_VIEW_SHIFT_RATIO * size_px[0])
    if len(views) < _MIN_VIEW_COUNT:
        raise InputError(
            f"it sees the board in {len(views)} distinct poses, and needs {_MIN_VIEW_COUNT}. {_REMEDY}"
        )
    error_px, intrinsics, distortion, rotation_vectors, translations_m, intrinsics_std, *_ = (
        cv2.calibrateCameraExtended(
            [(scale * view.points_m).astype(np.float32) for view in views],
            [view.pixels.astype(np.float32) for view in views],
            size_px,
            None,
            None,
            flags=cv2.CALIB_FIX_K3,
        )
    )
    rotations = Rotation.from_rotvec(np.reshape(rotation_vectors, (-1, 3)))
    normals = rotations[1:].as_matrix()[..., 2]
    is_coplanar = np.arccos(min((normals @ normals.T).min(), 1)) < _MIN_TILT_RAD
    if is_coplanar or not intrinsics_std.flat[0] < _MAX_FOCAL_STD_RATIO * intrinsics[0, 0]:
        raise InputError(f"its views of the board are too similar to determine its focal length. {_REMEDY}")
    if error_px > _MAX_ERROR_RATIO * size_px[0]:
        raise InputError(
            f"no lens model fits its views (reprojection error {error_px:.1f} px). "
            "Keep the board flat, move it slowly, and turn autofocus off."
        )
    pose = make_pose_matrix(rotations[0].as_matrix(), translations_m[0])
    camera = Camera(*size_px, intrinsics, np.linalg.inv(pose), tuple(distortion.ravel().tolist()))
    return IntrinsicCalibration(camera, len(views), error_px)


def _average_views(final_views: Sequence[BoardView]) -> BoardView:
    if not final_views:
        raise InputError("it does not see the board at the end. Leave the board in the basket, in full view.")
    ids, pixels = (
        np.concatenate([view.ids for view in final_views]),
        np.concatenate([view.pixels for view in final_views]),
    )
    unique_ids = np.unique(ids)
    means_px = np.array([pixels[ids == corner_id].mean(0) for corner_id in unique_ids])
    if (
        np.quantile(np.linalg.norm(pixels - means_px[unique_ids.searchsorted(ids)], axis=1), 0.9)
        > _MAX_FINAL_MOTION_PX
    ):
        raise InputError(
            "the board is still moving at the end. Record for two seconds after letting go of it."
        )
    return BoardView(unique_ids, means_px)


def _select_distinct_views(views: Sequence[BoardView], min_shift_px: float) -> list[BoardView]:
    """Drop near-duplicate views, which would understate the intrinsics' uncertainty."""

    def are_similar(first: BoardView, second: BoardView) -> bool:
        _, first_indices, second_indices = np.intersect1d(first.ids, second.ids, return_indices=True)
        return (
            len(first_indices) > 0
            and np.linalg.norm(first.pixels[first_indices] - second.pixels[second_indices], axis=1).max()
            < min_shift_px
        )

    selected: list[BoardView] = []
    for view in views:
        if not any(are_similar(view, earlier) for earlier in selected):
            selected.append(view)
    return selected
