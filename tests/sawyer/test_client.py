"""`SawyerArm` with the real socket and driver, on the MuJoCo controller's simulated clock."""

import numpy as np
import pytest
from fake_cell.moves import move_to, pick_up_red, plan_set_points, send_set_points
from fake_cell.rig import Rig

from mir_cell.arm import MotionStoppedError
from mir_cell.robots.sawyer import STROKE_M


@pytest.fixture
def rig():
    with Rig() as rig:
        yield rig


@pytest.fixture
def arm(rig):
    client = rig.connect_client()
    client.start()
    return client


def start_motion(rig, arm):
    """Accelerate to full speed, and return the remaining set-points."""
    set_points = plan_set_points(arm, move_to(0.6, 0.3, 0.35))
    send_set_points(arm, set_points[:10])
    assert rig.controller.last_motion_s == rig.get_time_s()
    return set_points[10:]


def get_stop_code(action, *arguments):
    with pytest.raises(MotionStoppedError) as stop:
        action(*arguments)
    return stop.value.code


def assert_stop_is_latched(rig, arm):
    fault_time_s = rig.get_time_s()
    rig.wait(0.5)
    assert rig.controller.last_motion_s - fault_time_s <= 0.25
    rig.faults.clear()
    rig.is_driver_running, stopped_rad = True, rig.controller.sim.joints_rad
    rig.wait(0.3)
    get_stop_code(arm.step, stopped_rad + 0.005, STROKE_M)
    rig.wait(0.3)
    assert abs(rig.controller.sim.joints_rad - stopped_rad).max() < 0.003


def test_robot_fault_reaches_the_client(rig, arm):
    start_motion(rig, arm)
    rig.faults.add("collision")
    assert_stop_is_latched(rig, arm)
    assert arm.stop_reason.code == "collision"


def test_interrupted_set_point_stream_stops_the_arm(rig, arm):
    start_motion(rig, arm)
    assert_stop_is_latched(rig, arm)
    assert arm.stop_reason.code == "commands_lost"


def test_hung_driver_does_not_resume(rig, arm):
    start_motion(rig, arm)
    rig.is_driver_running = False
    assert_stop_is_latched(rig, arm)
    assert arm.stop_reason.code == "driver_stalled"


def test_link_lost_at_rest_latches_in_the_client():
    with Rig() as rig:
        arm = rig.connect_client(timeout_s=1.0)
        arm.start()
        rig.close_server()
        assert get_stop_code(arm.get_state) == arm.stop_reason.code == "link_lost"


def test_second_client_can_stop_but_not_take_over(rig, arm):
    remaining = start_motion(rig, arm)
    assert (
        get_stop_code(rig.connect_client().start) == get_stop_code(rig.connect_client().start, True) == "busy"
    )
    arm.step(*remaining[0])
    rig.connect_client(execute=False).stop("intrusion", "A hand.")
    assert_stop_is_latched(rig, arm)
    assert arm.stop_reason.code == "intrusion"


def test_restarted_driver_refuses_earlier_client(rig, arm):
    remaining = start_motion(rig, arm)
    rig.restart_driver()
    assert get_stop_code(send_set_points, arm, remaining) == "taken_over"


def test_client_without_execute_sends_nothing(rig):
    arm = rig.connect_client(execute=False)
    assert get_stop_code(arm.start) == "not_executing"
    get_stop_code(arm.step, arm.get_state().joints_rad + 0.005, 0)
    rig.wait(0.5)
    assert (rig.controller.command_count, rig.fingers.writes) == (0, [])


def test_grasp_survives_estop_and_driver_restart(rig, arm):
    send_set_points(arm, plan_set_points(arm, pick_up_red))
    rig.faults.add("estop")
    rig.wait(1)
    rig.faults.clear()
    rig.restart_driver()
    new_arm = rig.connect_client()
    new_arm.start()
    state = new_arm.get_state()
    send_set_points(new_arm, [(state.joints_rad, state.opening_m)] * 20)
    assert state.holding and rig.controller.sim.poses[0, 2] > 0.18 and rig.fingers.sweep_count == 1


def test_slow_release_never_closes_the_fingers(rig, arm):
    send_set_points(arm, plan_set_points(arm, pick_up_red))
    joints_rad, first_index = arm.get_state().joints_rad, len(rig.fingers.writes)
    send_set_points(arm, [(joints_rad, opening_m) for opening_m in np.linspace(0.03, STROKE_M, 60)])
    requests = [registers[1] for registers in rig.fingers.writes[first_index:]]
    assert requests == sorted(requests, reverse=True) and requests[-1] == 3


def test_stop_during_activation_is_latched(rig):
    arm = rig.connect_client()
    arm.request_start()
    rig.wait(0.1)
    arm.stop("requested", "Stop.")
    rig.wait(2)
    assert not arm.get_report()["gripper_active"] and arm.stop_reason.code == "requested"
