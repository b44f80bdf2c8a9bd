"""Measure a real cell with a printed board and the hand-guided gripper, and write its cell file."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from mir_cli import options
from mir_cli.confirmation import confirm_finger_motion, prompt_operator
from mir_utils.errors import InputError

if TYPE_CHECKING:
    from mir_cell.cell import Cell
    from mir_hardware.calibration.intrinsics import IntrinsicCalibration
    from mir_hardware.calibration.touch_probe import ProbePoints

_USAGE = (
    "Give --board FILE.pdf to get the board. Then record it, moving in view of both cameras and then "
    "lying in the basket, and run: mir calibrate BAG --width MM. See docs/bring-up.md."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, nargs="?", metavar="BAG", help="the board, moving and then at rest")
    parser.add_argument("--board", type=Path, metavar="FILE.pdf", help="write the board to print, and exit")
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="render the guide's images, and exit")
    parser.add_argument(
        "--width",
        type=options.make_minimum_parser(float, 50),
        metavar="MM",
        help="as measured from corner 1 to corner 2",
    )
    parser.add_argument("--touches", type=Path, metavar="FILE", help="those of an earlier run with this BAG")
    parser.add_argument("--cell", type=Path, metavar="FILE", help="to start from (default: the saved cell)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: where the launch files look")


def run(arguments: argparse.Namespace) -> None:
    from mir_cell.cell import load_cell, save_cell
    from mir_hardware.calibration import board
    from mir_hardware.calibration.calibrate import calibrate_cameras, calibrate_cell
    from mir_hardware.calibration.illustrations import write_illustrations
    from mir_hardware.calibration.touch_probe import ProbePoints
    from mir_utils.default_paths import find_saved_cell, get_saved_cell_path
    from mir_utils.yaml_file import read_yaml

    if arguments.board:
        board.write_board(arguments.board)
        print(arguments.board)
        return
    output_path, cell = arguments.out or get_saved_cell_path(), load_cell(arguments.cell or find_saved_cell())
    if arguments.pictures:
        print(*write_illustrations(cell, arguments.pictures), sep="\n")
        return
    if not arguments.bag or not arguments.width:
        raise InputError(_USAGE)
    scale = arguments.width / 1000 / board.WIDTH_M
    intrinsics = calibrate_cameras(arguments.bag, cell, scale)
    if arguments.touches:
        probe_points = read_yaml(arguments.touches, ProbePoints)
    else:
        probe_points = _collect_probe_points(cell, scale, intrinsics)
        print(f"Touches file: {_save_probe_points(probe_points, output_path.parent)}", file=sys.stderr)
    calibration = calibrate_cell(cell, intrinsics, probe_points, scale)
    backup_path = save_cell(calibration.cell, output_path)
    print(calibration.format_summary())
    print(f"Cell file: {output_path}" + (f"; the previous one is now {backup_path}" if backup_path else ""))


def _collect_probe_points(
    cell: Cell, scale: float, intrinsics: Sequence[IntrinsicCalibration]
) -> ProbePoints:
    import numpy as np

    from mir_hardware.calibration.touch_dialog import collect_probe_points
    from mir_hardware.driver_client import SawyerArm
    from mir_hardware.manual_motion import move_fingers

    def offer_finger_motion(opening_m: float) -> None:
        if confirm_finger_motion(arm, opening_m):
            move_fingers(arm, opening_m)

    camera_positions_m = np.array([calibration.camera.position_m for calibration in intrinsics])
    with closing(SawyerArm(cell, execute=True, timeout_s=2.0)) as arm:
        arm.get_state()
        print("Leave the board where it is. Squeeze the cuff to guide the arm.", file=sys.stderr)
        return collect_probe_points(
            cell, scale, camera_positions_m, arm.get_state, prompt_operator, offer_finger_motion
        )


def _save_probe_points(probe_points: ProbePoints, directory: Path) -> Path:
    import yaml

    from mir_utils.atomic_io import write_text_atomic
    from mir_utils.default_paths import make_dated_path

    directory.mkdir(parents=True, exist_ok=True)
    path = make_dated_path(directory, "touches.yaml")
    write_text_atomic(path, yaml.safe_dump(probe_points.model_dump(mode="json"), default_flow_style=None))
    return path
