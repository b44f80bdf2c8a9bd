"""`mir gripper` and `mir jog`, through the real client and driver, on a simulated clock."""

import io
import sys

import numpy as np
import pytest
from fake_cell.moves import move_to, pick_up_red, plan_set_points, send_set_points
from fake_cell.rig import Rig

from mir_cell.cell import Cell, save_cell
from mir_hardware import driver_client
from mir_utils.default_paths import get_saved_cell_path


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def rig(monkeypatch):
    with Rig(Cell(robot={"calibrated": True})) as rig:
        save_cell(rig.cell, get_saved_cell_path())
        monkeypatch.setattr(
            driver_client, "SawyerArm", lambda cell, execute, timeout_s: rig.connect_client(execute, cell)
        )
        monkeypatch.setattr(sys, "stdin", Terminal("y\n" * 3))
        yield rig


def move_arm(rig, script):
    arm = rig.connect_client()
    arm.start()
    send_set_points(arm, plan_set_points(arm, script))
    arm.stop("finished", "Done.")


def test_gripper_command_closes_and_opens_on_disabled_robot(rig, mir):
    rig.faults.add("disabled")
    mir("gripper", "close")
    assert rig.fingers.opening_m < 0.003
    mir("gripper", "open")
    assert rig.fingers.opening_m > 0.082 and (rig.controller.command_count, rig.fingers.sweep_count) == (0, 1)


def test_gripper_command_keeps_and_releases_held_object(rig, mir):
    move_arm(rig, pick_up_red)
    assert "holds an object" in mir("gripper", "close")
    assert "mir gripper open" in mir("jog", status=2)
    assert rig.controller.sim.poses[0, 2] > 0.18
    mir("gripper", "open")
    assert rig.controller.sim.poses[0, 2] < 0.1


@pytest.mark.parametrize("command", [("gripper", "close"), ("jog",)])
@pytest.mark.parametrize(
    ("stdin_type", "text", "status"),
    [(Terminal, "\n", 1), (Terminal, "no\n", 1), (Terminal, "", 130), (io.StringIO, "y\n", 2)],
)
def test_nothing_moves_without_typed_confirmation(rig, mir, monkeypatch, command, stdin_type, text, status):
    monkeypatch.setattr(sys, "stdin", stdin_type(text))
    mir(*command, status=status)
    rig.wait(0.2)
    assert (rig.controller.command_count, rig.fingers.writes) == (0, [])


def test_jog_moves_30_mm_along_each_axis_and_returns(rig, mir, monkeypatch):
    path_m, wait = [], rig.wait
    monkeypatch.setattr(
        rig, "wait", lambda duration_s: (wait(duration_s), path_m.append(rig.controller.sim.pinch_m))
    )
    assert "Largest path error" in mir("jog")
    assert np.ptp(path_m, axis=0) == pytest.approx([0.03] * 3, abs=0.002)
    assert path_m[-1] == pytest.approx(path_m[0], abs=0.001)


def test_jog_is_refused_near_the_floor_an_obstacle_or_without_calibration(rig, mir):
    obstacle = {"position_m": (0.6, 0.09, 0.35), "size_m": (0.05, 0.05, 0.05)}
    save_cell(Cell(robot=rig.cell.robot, obstacles=[obstacle]), get_saved_cell_path())
    assert "obstacle 1" in mir("jog", status=1)
    save_cell(Cell(robot={"address": rig.cell.robot.address}), get_saved_cell_path())
    assert "mir calibrate" in mir("jog", status=2)
    assert rig.controller.command_count == 0
    save_cell(rig.cell, get_saved_cell_path())
    move_arm(rig, move_to(0.6, 0, 0.18))
    assert "0.13 m above" in mir("jog", status=2)
