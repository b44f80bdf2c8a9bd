"""The prompts that lead the operator through the touches."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mir_cell.arm import ArmState
from mir_cell.cell import Cell
from mir_cell.robots.sawyer import STROKE_M
from mir_hardware.calibration.touch_probe import (
    BOARD_TOUCHES,
    EDGE_TOUCHES,
    WORK_VOLUME_M,
    BoardFit,
    ProbePoints,
    TouchResidualError,
    fit_board,
)

MAX_CAMERA_ERROR_M = 0.0013
"""The target for the touches' part of each camera's position error. The images add about 0.2 mm."""

_FIRST_ESTIMATE_TOUCHES, _TOUCHES_PER_ROUND = 12, 4
_MAX_REPEATS = 4
_OPENING_TOLERANCE_M = 0.003
_TILT_INSTRUCTIONS = {
    "down": "pointing down",
    "left": "tilted 30° to your left",
    "right": "tilted 30° to your right",
}


def collect_probe_points(
    cell: Cell,
    scale: float,
    camera_positions_m: np.ndarray,
    get_state: Callable[[], ArmState],
    prompt: Callable[[str], str],
    offer_finger_motion: Callable[[float], object],
) -> ProbePoints:
    """Read the arm after each prompt. Board touches continue until their error meets `MAX_CAMERA_ERROR_M`.

    Args:
        scale: the printed board's size over its nominal size.
        camera_positions_m: (2, 3) in the board's frame.
        offer_finger_motion: asks the operator, and then moves the fingers to the given opening.

    Raises:
        InputError: if the touches do not fit the board even after the worst ones are repeated.
    """

    def record_touch(instruction: str, opening_m: float = 0.0) -> list[float]:
        while True:
            if abs(get_state().opening_m - opening_m) > _OPENING_TOLERANCE_M:
                offer_finger_motion(opening_m)
            prompt(f"{instruction}, then press Enter. ")
            if abs((state := get_state()).opening_m - opening_m) <= _OPENING_TOLERANCE_M:
                return state.joints_rad.tolist()

    def record_board_touch(index: int, prefix: str = "") -> list[float]:
        corner, tilt = BOARD_TOUCHES[index]
        return record_touch(
            f"{prefix}Touch corner {corner} with closed fingertips, {_TILT_INSTRUCTIONS[tilt]}"
        )

    def fit_with_repeats(board: list[list[float]]) -> BoardFit:
        for _ in range(_MAX_REPEATS):
            try:
                return fit_board(board, cell, scale)
            except TouchResidualError as error:
                board[error.index] = record_board_touch(error.index, f"{error} ")
        return fit_board(board, cell, scale)

    edges = [
        record_touch(f"Centre both open fingertips on the edge from corner {start} to corner {end}", STROKE_M)
        for start, end in EDGE_TOUCHES
    ]
    board: list[list[float]] = []
    while True:
        board.append(record_board_touch(len(board)))
        if len(board) >= _FIRST_ESTIMATE_TOUCHES and not len(board) % _TOUCHES_PER_ROUND:
            fit = fit_with_repeats(board)
            error_m = fit.estimate_error_bound_m(camera_positions_m)
            if error_m <= MAX_CAMERA_ERROR_M or len(board) == len(BOARD_TOUCHES):
                break
            question = (
                f"The cameras' positions are known to {1000 * error_m:.1f} mm (target "
                f"{1000 * MAX_CAMERA_ERROR_M:.1f} mm), and points in the work area to "
                f"{1000 * fit.estimate_error_bound_m(WORK_VOLUME_M):.1f} mm. "
                "Touch the four corners again? [Y/n] "
            )
            if prompt(question).strip().lower() in ("n", "no"):
                break
    prompt("Take the board out, then press Enter. ")
    floor = [record_touch(f"Going round the basket's floor, touch corner {n} of 4") for n in range(1, 5)]
    return ProbePoints.model_validate({"board": board, "floor": floor, "edges": edges})
