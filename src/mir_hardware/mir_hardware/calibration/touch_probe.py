"""Fits to points that the hand-guided gripper has touched: the board's pose, the tool and the basket."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from mir_cell.camera import make_pose_matrix
from mir_cell.cell import Basket, Cell, Tool
from mir_hardware.calibration.board import OUTER_CORNERS_M, WIDTH_M
from mir_sim_bridge.physics.gripper import compute_reach_m
from mir_sim_bridge.planning.cartesian_trajectory import get_gripper_orientation
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_utils.errors import InputError
from mir_utils.yaml_file import ConfigModel, require_range

type Tilt = Literal["down", "left", "right"]

_TILTS: tuple[Tilt, ...] = ("down", "left", "right")
BOARD_TOUCHES: tuple[tuple[int, Tilt], ...] = (
    *((corner, "down") for corner in (1, 2, 3, 4)),
    *((corner, tilt) for corner in (1, 2, 3, 4) for tilt in _TILTS[1:]),
    *((corner, tilt) for _ in range(7) for tilt in _TILTS for corner in (1, 2, 3, 4)),
)
"""The corner and the gripper's tilt of each touch. Tilting separates the tool's length from the board's
height. Touches files store no corner numbers, so this order must not change."""
MIN_BOARD_TOUCHES = 6
EDGE_TOUCHES = ((1, 2), (2, 3))
"""The board's edges, by their corners, on which both open fingertips are placed to measure the yaw."""

CONFIDENCE = 0.999
WORK_VOLUME_M = OUTER_CORNERS_M.mean(0) + list(product((-0.12, 0.12), (-0.12, 0.12), (-0.15, 0)))
"""The corners of the space in which objects are moved, in the board's frame."""

_MAX_RESIDUAL_M = 0.004
_MAX_SCALE_ERROR = 0.015
_MIN_TILT_RAD = np.radians(25)
_MAX_FLOOR_RESIDUAL_M, _MIN_FLOOR_SIDE_M = 0.008, 0.08
_MAX_YAW_DISAGREEMENT_RAD = np.radians(5)
_REMEDY = "Touch them again, with the closed fingertips centred on each point."

Angle = Annotated[float, require_range(-4.8, 4.8, "radians")]
Joints = Annotated[tuple[Angle, ...], Field(min_length=7, max_length=7)]


class TouchResidualError(InputError):
    """A board touch is too far from its corner. `index` is that of the worst one."""

    def __init__(self, index: int, residual_m: float) -> None:
        super().__init__(
            f"Board touch {index + 1} misses its corner by {1000 * residual_m:.1f} mm "
            f"(limit {1000 * _MAX_RESIDUAL_M:.0f} mm). Repeat it, with the closed fingertips centred."
        )
        self.index = index


class ProbePoints(ConfigModel):
    """A touches file: the joint angles at each touch.

    Attributes:
        board: at the first `MIN_BOARD_TOUCHES` or more of `BOARD_TOUCHES`.
        floor: at the four corners of the basket's floor.
        edges: at `EDGE_TOUCHES`. Without them, the cell's `tool.yaw_rad` is kept.
    """

    format: int = Field(default=1, ge=1, le=1)
    board: tuple[Joints, ...] = Field(min_length=MIN_BOARD_TOUCHES, max_length=len(BOARD_TOUCHES))
    floor: tuple[Joints, ...] = Field(min_length=4, max_length=4)
    edges: tuple[Joints, Joints] | None = None


@dataclass(frozen=True, eq=False)
class BoardFit:
    """The board's pose and the tool's length.

    Attributes:
        base_from_board: (4, 4).
        tip_offset_m: from the cell's present pinch point to the closed fingertips, along the tool.
        max_residual_m: the largest distance from a touch to its corner.
        covariance: (6, 6) of the pose, as a rotation vector and a translation in the board's frame.
    """

    base_from_board: np.ndarray
    tip_offset_m: float
    max_residual_m: float
    covariance: np.ndarray

    def get_pinch_offset_m(self, cell: Cell) -> float:
        return float(cell.tool.pinch_offset_m + self.tip_offset_m - compute_reach_m(0.0))

    def estimate_error_bound_m(self, points_m: np.ndarray) -> float:
        """Return the `CONFIDENCE` quantile of the largest error of points (N, 3) in the board's frame."""
        samples = np.random.default_rng(0).multivariate_normal(np.zeros(6), self.covariance, 10_000)
        errors_m = np.cross(samples[:, None, :3], points_m) + samples[:, None, 3:]
        return float(np.quantile(np.linalg.norm(errors_m, axis=2).max(1), CONFIDENCE))


def fit_board(joints_rad: Sequence[Sequence[float]], cell: Cell, scale: float) -> BoardFit:
    """Fit the board to the joint angles (N, 7) at the first N of `BOARD_TOUCHES`.

    Args:
        scale: the printed board's size over its nominal size. The touches only check it.

    Raises:
        InputError: if the touches do not fit the board, or do not determine the tool's length.
    """
    pinches_m, orientations = _compute_gripper_poses(joints_rad, cell)
    wrist_directions = orientations[..., 2]
    tilt_rad = np.arccos(min((wrist_directions @ wrist_directions.T).min(), 1))
    if tilt_rad < _MIN_TILT_RAD:
        raise InputError(
            f"The gripper's tilt varies by {np.degrees(tilt_rad):.0f}°, and its length needs "
            f"{np.degrees(_MIN_TILT_RAD):.0f}°. {_REMEDY}"
        )
    corners_m = OUTER_CORNERS_M[[corner - 1 for corner, _ in BOARD_TOUCHES[: len(pinches_m)]]]

    def align_board(tip_offset_m: float, board_scale: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the least-squares pose (4, 4) and the residuals (N, 3)."""
        tips_m, model_m = pinches_m - tip_offset_m * wrist_directions, board_scale * corners_m
        rotation, _ = Rotation.align_vectors(tips_m - tips_m.mean(0), model_m - model_m.mean(0))
        pose = make_pose_matrix(rotation.as_matrix(), tips_m.mean(0) - rotation.apply(model_m.mean(0)))
        return pose, rotation.apply(model_m) + pose[:3, 3] - tips_m

    free_fit = least_squares(lambda values: align_board(*values)[1].ravel(), [0, scale])
    distances_m = np.linalg.norm(free_fit.fun.reshape(-1, 3), axis=1)
    if distances_m.max() > _MAX_RESIDUAL_M:
        raise TouchResidualError(int(distances_m.argmax()), distances_m.max())
    if abs(free_fit.x[1] / scale - 1) > _MAX_SCALE_ERROR:
        raise InputError(
            f"By the touches the board is {1000 * free_fit.x[1] * WIDTH_M:.0f} mm wide, not "
            f"{1000 * scale * WIDTH_M:.0f}. Measure it again for --width."
        )
    (tip_offset_m,) = least_squares(lambda values: align_board(values[0], scale)[1].ravel(), free_fit.x[:1]).x
    pose, residuals_m = align_board(tip_offset_m, scale)
    if pose[2, 2] > 0:
        raise InputError(f"The corners were touched in the wrong order: follow their numbers. {_REMEDY}")

    # Of the residuals in the board's frame, by rotation, translation and tip offset.
    jacobian = np.dstack(
        [
            np.cross(scale * corners_m[:, None], np.eye(3)),
            np.broadcast_to(np.eye(3), (len(corners_m), 3, 3)),
            wrist_directions @ pose[:3, :3],
        ]
    ).reshape(-1, 7)
    variance_m2 = (residuals_m**2).sum() / (residuals_m.size - 7)
    covariance = variance_m2 * np.linalg.inv(jacobian.T @ jacobian)[:6, :6]
    return BoardFit(pose, float(tip_offset_m), float(np.linalg.norm(residuals_m, axis=1).max()), covariance)


def fit_tool_yaw_rad(joints_rad: Sequence[Sequence[float]], cell: Cell, board: BoardFit) -> float:
    """Return `tool.yaw_rad`, from -π/2 to π/2, given the joint angles (2, 7) at `EDGE_TOUCHES`.

    Raises:
        InputError: if the two touches disagree.
    """
    _, orientations = _compute_gripper_poses(joints_rad, cell)
    edges_m = np.array([OUTER_CORNERS_M[end - 1] - OUTER_CORNERS_M[start - 1] for start, end in EDGE_TOUCHES])
    in_gripper_m = np.einsum("nij,ni->nj", orientations, edges_m @ board.base_from_board[:3, :3].T)
    # The fingers close along the gripper's x axis, and its z axis opposes the flange's. The gripper is
    # symmetric under a half turn, so the angles are doubled before averaging.
    phasors = np.exp(2j * (cell.tool.yaw_rad - np.arctan2(in_gripper_m[:, 1], in_gripper_m[:, 0])))
    if (disagreement_rad := abs(np.angle(phasors[0] / phasors[1])) / 2) > _MAX_YAW_DISAGREEMENT_RAD:
        raise InputError(
            f"The two edge touches give gripper yaws {np.degrees(disagreement_rad):.0f}° apart (limit "
            f"{np.degrees(_MAX_YAW_DISAGREEMENT_RAD):.0f}°). Centre both open fingertips on each edge."
        )
    return float(np.angle(phasors.sum()) / 2)


def fit_basket(joints_rad: Sequence[Sequence[float]], cell: Cell, board: BoardFit) -> Basket:
    """Return the cell's basket, with its floor fitted to the joint angles (4, 7) at the floor's corners.

    Raises:
        InputError: if the corners are not those of a level rectangle.
    """
    pinches_m, orientations = _compute_gripper_poses(joints_rad, cell)
    corners_m = pinches_m - board.tip_offset_m * orientations[..., 2]
    centre_m = corners_m.mean(0)
    planar_m = (corners_m - centre_m) @ (1, 1j, 0)
    planar_m = planar_m[np.argsort(np.angle(planar_m))]
    sides_m = np.roll(planar_m, -1) - planar_m
    yaw_rad = np.angle((sides_m**4).sum()) / 4
    half_sides_m = abs((planar_m * np.exp(-1j * yaw_rad)).view(float).reshape(4, 2))
    residual_m = max(abs(half_sides_m - half_sides_m.mean(0)).max(), abs(corners_m[:, 2] - centre_m[2]).max())
    if residual_m > _MAX_FLOOR_RESIDUAL_M or 2 * half_sides_m.min() < _MIN_FLOOR_SIDE_M:
        raise InputError(
            f"The floor's corners are {1000 * residual_m:.0f} mm from a level rectangle (limit "
            f"{1000 * _MAX_FLOOR_RESIDUAL_M:.0f} mm), or under {1000 * _MIN_FLOOR_SIDE_M:.0f} mm apart. "
            f"{_REMEDY}"
        )
    measured = {
        "position_m": centre_m.round(4),
        "yaw_rad": round(yaw_rad, 4),
        "floor_m": 2 * half_sides_m.mean(0).round(4),
    }
    return Basket.model_validate(
        cell.basket.model_dump() | {key: value.tolist() for key, value in measured.items()}
    )


@lru_cache(maxsize=1)
def _get_kinematics(tool: Tool) -> ArmKinematics:
    return ArmKinematics(Cell(tool=tool))


def _compute_gripper_poses(
    joints_rad: Sequence[Sequence[float]], cell: Cell
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pinch points (N, 3) and orientations (N, 3, 3) in `base`, for the cell's present tool."""
    kinematics = _get_kinematics(cell.tool)
    poses = np.array([kinematics.forward(np.array(joints)) for joints in joints_rad])
    return poses[:, :3], get_gripper_orientation(poses).as_matrix()
