"""The driver's process on Rethink's SDK, in real time, against the fake Sawyer behind a rosmaster."""

import signal
import time

import pytest
from fake_cell.controller import solve_joints_rad
from fake_cell.moves import move_to, plan_set_points, send_set_points
from fake_cell.ros1_rig import Ros1Rig

from mir_cell.arm import MotionStoppedError
from mir_sawyer.kinematics import compute_pinch_position_m

pytestmark = pytest.mark.sawyer


@pytest.fixture
def rig(tmp_path):
    with Ros1Rig(tmp_path, has_physics=False) as rig:
        yield rig


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    """For faults that can be cleared, since starting the processes takes most of a test's time."""
    with Ros1Rig(tmp_path_factory.mktemp("ros1"), has_physics=False) as rig:
        yield rig


def start_motion(arm):
    arm.start()
    y_m = compute_pinch_position_m(arm.get_state().joints_rad, 0.2)[1]
    set_points = plan_set_points(arm, move_to(0.6, -0.3 if y_m > 0.01 else 0.3, 0.35))
    send_set_points(arm, set_points[:10])
    return set_points[10:]


def assert_stop_is_latched(rig, arm, fault_time_s, record):
    """The time is recorded, and bounded only loosely: driver/ holds it to 0.25 s on a simulated clock."""
    rig.wait(0.5)
    last_motion_s = rig.set_faults()["last_motion_s"]
    record("seconds_to_standstill", last_motion_s - fault_time_s)
    rig.wait(0.3)
    with pytest.raises(MotionStoppedError):
        arm.step(solve_joints_rad(0.6, 0.1, 0.3), 0)
    later = rig.set_faults()
    assert later["last_motion_s"] == last_motion_s < fault_time_s + 0.5 and later["enable_requests"] == 0


def test_joints_are_read_by_name_despite_clock_offset(rig):
    arm = rig.connect_client(execute=False)
    assert abs(arm.get_state().joints_rad - solve_joints_rad(0.6, 0, 0.3)).max() < 0.002
    state = rig.set_faults()
    assert state["command_count"] == state["sweep_count"] == 0


@pytest.mark.parametrize(
    ("fault", "codes"),
    [
        ("estop", "estop"),
        ("collision", "collision"),
        ("cuff", "cuff"),
        ("silent", "stale_joints"),
        ("nan", "nan"),
        ("pushed", "force"),
        ("drift", "tracking"),
        ("ignoring", "tracking no_response"),
        ("frozen", "tracking no_response"),
        ("late", "stale_joints"),
        ("homing", "not_ready"),
        ("error", "robot_error"),
        ("cuff_disconnected", "unconnected"),
    ],
)
def test_robot_fault_stops_motion(request, fault, codes, record_property):
    rig = request.getfixturevalue("rig" if fault == "cuff_disconnected" else "shared_rig")
    rig.set_faults()
    rig.wait(0.6)  # For an earlier case's arm to settle.
    arm = rig.connect_client()
    remaining, fault_time_s = start_motion(arm), time.monotonic()
    rig.set_faults(fault)
    with pytest.raises(MotionStoppedError) as stop:
        send_set_points(arm, remaining)
    assert stop.value.code in codes.split()
    assert_stop_is_latched(rig, arm, fault_time_s, record_property)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_driver_signal_stops_motion(rig, signal_number, record_property):
    arm = rig.connect_client()
    remaining, fault_time_s = start_motion(arm), time.monotonic()
    rig.driver.send_signal(signal_number)
    with pytest.raises(MotionStoppedError, match="driver"):
        send_set_points(arm, remaining)
    rig.wait(0.2)
    rig.driver.send_signal(signal.SIGCONT)
    assert_stop_is_latched(rig, arm, fault_time_s, record_property)


def test_second_driver_replaces_the_first(rig):
    first = rig.driver
    rig.start_driver()
    assert first.wait(10) == 0
