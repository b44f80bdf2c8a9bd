"""Open or close the real gripper, after asking. The arm does not move, and may be disabled."""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

from mir_cli.confirmation import confirm_finger_motion
from mir_utils.errors import JobError

_DRIVER_TIMEOUT_S = 1.0
_OPENING_TOLERANCE_M = 0.003


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("open", "close"))
    parser.add_argument("--cell", type=Path, metavar="FILE", help="default: the saved cell")


def run(arguments: argparse.Namespace) -> None:
    from mir_cell.cell import load_cell
    from mir_cell.robots.sawyer import STROKE_M
    from mir_hardware.driver_client import SawyerArm
    from mir_hardware.manual_motion import move_fingers
    from mir_utils.default_paths import find_saved_cell

    opening_m = STROKE_M if arguments.action == "open" else 0.0
    cell = load_cell(arguments.cell or find_saved_cell())
    with closing(SawyerArm(cell, execute=True, timeout_s=_DRIVER_TIMEOUT_S)) as arm:
        if not confirm_finger_motion(arm, opening_m):
            raise JobError("Not confirmed. Nothing moved.")
        state = move_fingers(arm, opening_m)
    summary = f"The opening is {1000 * state.opening_m:.0f} mm"
    if state.holding and not opening_m:
        print(f"{summary}, and the gripper holds an object.")
    elif abs(state.opening_m - opening_m) <= _OPENING_TOLERANCE_M:
        print(f"{summary}.")
    else:
        raise JobError(f"{summary}, not {1000 * opening_m:.0f} mm. Check whether the fingers are obstructed.")
