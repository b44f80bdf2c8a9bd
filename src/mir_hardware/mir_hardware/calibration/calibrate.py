"""Calibration of a cell from a recording of the board and the probe points."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mir_cell.cell import Cell, Tool
from mir_demo_capture.camera_topics import select_camera_streams
from mir_demo_capture.rosbag.index import ImageStream, scan_bag
from mir_demo_capture.rosbag.reader import Bag
from mir_demo_capture.rosbag.serialization import deserialize_message
from mir_demo_capture.rosbag.storage import READ_ALL
from mir_hardware.calibration.board import BoardView, detect_board
from mir_hardware.calibration.intrinsics import IntrinsicCalibration, calibrate_intrinsics
from mir_hardware.calibration.touch_probe import ProbePoints, fit_basket, fit_board, fit_tool_yaw_rad
from mir_perception.imaging.image_decoding import decode_image, get_image_size
from mir_perception.imaging.rectification import get_cell_views
from mir_utils.errors import InputError

_MOVING_FRAME_COUNT = 80
_FINAL_FRAME_COUNT, _FINAL_WINDOW_NS = 10, 10**9
_PINCH_OFFSET_RANGE_M = (0.15, 0.35)


@dataclass(frozen=True, eq=False)
class CellCalibration:
    """The calibrated cell, and the quality of the fit.

    Attributes:
        max_residual_m: the largest distance from a touch to its corner of the board.
        camera_error_bound_m: the `CONFIDENCE` quantile of the cameras' position error, from the touches.
        has_tool_yaw: whether `tool.yaw_rad` was measured.
    """

    cell: Cell
    intrinsics: tuple[IntrinsicCalibration, ...]
    max_residual_m: float
    camera_error_bound_m: float
    has_tool_yaw: bool

    def format_summary(self) -> str:
        cell = self.cell
        lines = [
            f"{side}: {calibration.view_count} views, error {calibration.error_px:.2f} px, "
            f"at {_format_metres(camera.position_m)}"
            for side, calibration, camera in zip(
                ("left", "right"), self.intrinsics, cell.get_calibrated_cameras() or (), strict=True
            )
        ]
        lines += [
            f"touches: largest residual {1000 * self.max_residual_m:.1f} mm, "
            f"cameras' positions known to {1000 * self.camera_error_bound_m:.1f} mm",
            f"basket: at {_format_metres(cell.basket.position_m)}, "
            f"floor {_format_metres(cell.basket.floor_m)}",
            f"tool: pinch point {cell.tool.pinch_offset_m:.4f} m beyond the flange, "
            f"yaw {cell.tool.yaw_rad:.4f} rad" + ("" if self.has_tool_yaw else " (not measured)"),
        ]
        return "\n".join(lines)


def calibrate_cameras(bag_path: Path, cell: Cell, scale: float) -> tuple[IntrinsicCalibration, ...]:
    """Calibrate both cameras from a bag in which the board moves, and then lies still in the basket.

    Args:
        scale: the printed board's size over its nominal size.
    """
    bag_index, calibrations = scan_bag(Bag(bag_path)), []
    for stream in select_camera_streams(bag_index, cell):
        try:
            calibrations.append(calibrate_intrinsics(*_detect_board_views(bag_index.bag, stream), scale))
        except InputError as error:
            raise InputError(f"Camera {stream.topic.name}: {str(error).rstrip('.')}.") from error
    return tuple(calibrations)


def calibrate_cell(
    cell: Cell, intrinsics: tuple[IntrinsicCalibration, ...], probe_points: ProbePoints, scale: float
) -> CellCalibration:
    """Return `cell` with measured cameras, basket and tool. Raise `InputError` for implausible touches."""
    board = fit_board(probe_points.board, cell, scale)
    pinch_offset_m, (low_m, high_m) = board.get_pinch_offset_m(cell), _PINCH_OFFSET_RANGE_M
    if not low_m <= pinch_offset_m <= high_m:
        raise InputError(
            f"The touches give a tool.pinch_offset_m of {pinch_offset_m:.3f}, outside {low_m} to {high_m} m. "
            "Repeat them."
        )
    yaw_rad = fit_tool_yaw_rad(probe_points.edges, cell, board) if probe_points.edges else cell.tool.yaw_rad
    measured = {
        "basket": fit_basket(probe_points.floor, cell, board),
        "tool": Tool(pinch_offset_m=round(pinch_offset_m, 4), yaw_rad=round(yaw_rad, 4)),
        "robot": cell.robot.model_copy(update={"calibrated": True}),
    }
    cameras_in_board = [calibration.camera for calibration in intrinsics]
    left, right = (
        replace(camera, base_from_optical=board.base_from_board @ camera.base_from_optical)
        for camera in cameras_in_board
    )
    cell = cell.with_cameras((left, right)).model_copy(update=measured)
    try:
        get_cell_views(cell)
    except InputError as error:
        raise InputError(
            "A camera does not see the basket that was touched. Aim both at it, and start again."
        ) from error
    error_bound_m = board.estimate_error_bound_m(np.array([camera.position_m for camera in cameras_in_board]))
    return CellCalibration(cell, intrinsics, board.max_residual_m, error_bound_m, bool(probe_points.edges))


def _detect_board_views(
    bag: Bag, stream: ImageStream
) -> tuple[list[BoardView], list[BoardView], tuple[int, int]]:
    """Return the board in frames sampled from the whole stream, in its final frames, and the image size."""
    final_window = np.flatnonzero(np.array(stream.arrivals_ns) > max(stream.arrivals_ns) - _FINAL_WINDOW_NS)
    final_indices = set(
        np.linspace(final_window[0], final_window[-1], _FINAL_FRAME_COUNT, dtype=int).tolist()
    )
    sampled_indices = final_indices | set(
        np.linspace(0, final_window[0], _MOVING_FRAME_COUNT, dtype=int).tolist()
    )
    messages = bag.read_messages(lambda topic: READ_ALL if topic == stream.topic else 0)
    moving_views: list[BoardView] = []
    final_views: list[BoardView] = []
    size_px = (0, 0)
    for index, message in enumerate(message for message in messages if message.topic == stream.topic):
        if index in sampled_indices and (fields := deserialize_message(message)):
            image = decode_image(fields)
            size_px = get_image_size(image)
            if view := detect_board(image):
                (final_views if index in final_indices else moving_views).append(view)
    return moving_views, final_views, size_px


def _format_metres(values_m: np.ndarray | tuple[float, ...]) -> str:
    return f"({', '.join(f'{value_m:.4f}' for value_m in values_m)}) m"
