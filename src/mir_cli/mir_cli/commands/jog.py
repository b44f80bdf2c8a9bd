"""Test the real arm in free space: after asking, move the gripper 30 mm and back along each axis."""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

from mir_cli.confirmation import ask_confirmation, describe_activation
from mir_utils.errors import JobError

_DRIVER_TIMEOUT_S = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cell", type=Path, metavar="FILE", help="default: the saved cell")


def run(arguments: argparse.Namespace) -> None:
    from mir_cell.cell import load_cell
    from mir_hardware.driver_client import SawyerArm
    from mir_hardware.manual_motion import JOG_DISTANCE_M, MAX_PATH_ERROR_M, execute_jog, plan_jog
    from mir_utils.default_paths import find_saved_cell

    cell = load_cell(arguments.cell or find_saved_cell())
    with closing(SawyerArm(cell, execute=True, timeout_s=_DRIVER_TIMEOUT_S)) as arm:
        trajectory = plan_jog(cell, arm.get_state())
        if not ask_confirmation(
            f"Move the gripper {1000 * JOG_DISTANCE_M:.0f} mm up, forward (+x) and left (+y), each and back, "
            f"in {trajectory.time_s[-1]:.0f} s?{describe_activation(arm)} The cameras are not watching: "
            "stand clear, and hold the e-stop. Ctrl-C stops."
        ):
            raise JobError("Not confirmed. Nothing moved.")
        result = execute_jog(cell, arm, trajectory)
    print(
        f"Largest path error: {1000 * result.max_path_error_m:.1f} mm. "
        f"Final error: {1000 * result.final_error_m:.1f} mm."
    )
    if max(result.max_path_error_m, result.final_error_m) > MAX_PATH_ERROR_M:
        raise JobError(
            f"The error exceeds {1000 * MAX_PATH_ERROR_M:.0f} mm. Set the gripper's mass on the robot, "
            "and check that no cable pulls on the arm."
        )
