"""What the executor may rely on, of the simulated arm and of the real one alike."""

import numpy as np
import pytest
from fake_cell.controller import POSES
from fake_cell.moves import move_to, pick_up_red, plan_set_points, send_set_points
from fake_cell.rig import Rig
from fake_cell.ros1_rig import Ros1Rig

from mir_cell.arm import MotionStoppedError
from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.robots.sawyer import STROKE_M
from mir_sim_bridge.fake_hardware import SimulatedArm


@pytest.fixture(params=["simulated", "driver", pytest.param("sdk", marks=pytest.mark.sawyer)])
def arm(request, tmp_path):
    if request.param == "simulated":
        simulated = SimulatedArm(Cell(), DEFAULT_OBJECTS)
        simulated.reset(POSES)
        yield simulated
    else:
        with Rig() if request.param == "driver" else Ros1Rig(tmp_path) as rig:
            yield rig.connect_client()


def test_arm_is_readable_but_refuses_steps_before_start(arm):
    state = arm.get_state()
    assert state.joints_rad.shape == (7,) and not state.holding
    assert state.opening_m == pytest.approx(STROKE_M, abs=0.002)
    with pytest.raises(MotionStoppedError) as refusal:
        arm.step(state.joints_rad + 0.005, 0)
    assert refusal.value.code == "not_started"


def test_arm_grasps_holds_through_stop_and_releases(arm):
    arm.start()
    set_points = plan_set_points(arm, pick_up_red)
    send_set_points(arm, set_points)
    state = arm.get_state()
    assert abs(state.joints_rad - set_points[-1][0]).max() < 0.005
    assert state.holding and state.opening_m == pytest.approx(0.05, abs=0.005)

    arm.stop("first", "The first reason.")
    arm.stop("second", "The second reason.")
    with pytest.raises(MotionStoppedError, match="The first reason") as stop:
        arm.step(state.joints_rad, STROKE_M)
    assert stop.value.code == "first"

    arm.start()
    send_set_points(arm, set_points[-1:] * 10)
    assert arm.get_state().holding
    send_set_points(arm, [(state.joints_rad, opening_m) for opening_m in np.linspace(0.03, STROKE_M, 30)])
    assert not arm.get_state().holding and arm.get_state().opening_m > 0.075


def test_empty_closed_gripper_is_not_holding(arm):
    arm.start()
    send_set_points(arm, plan_set_points(arm, lambda motion: motion.grip(0).wait(0.3)))
    assert not arm.get_state().holding and arm.get_state().opening_m < 0.003


@pytest.mark.parametrize("change_rad", [np.nan, np.inf, 0.5, 9.0])
def test_invalid_set_point_stops_arm_in_place(arm, change_rad):
    arm.start()
    before_rad = arm.get_state().joints_rad
    for joints_rad in (before_rad + change_rad, before_rad):
        with pytest.raises(MotionStoppedError):
            arm.step(joints_rad, STROKE_M)
    assert abs(arm.get_state().joints_rad - before_rad).max() < 0.002


def test_contact_with_basket_stops_arm(arm):
    arm.start()
    send_set_points(arm, plan_set_points(arm, move_to(0.4, 0, 0.2)))
    with pytest.raises(MotionStoppedError) as stop:
        send_set_points(arm, plan_set_points(arm, move_to(0.4, 0, 0.045, speed_m_s=0.1)))
    assert stop.value.code in ("force", "collision")
