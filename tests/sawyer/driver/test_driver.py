"""The driver's state machine and controller, on a simulated clock."""

import math

import numpy as np
import pytest
from fake_sawyer.controller import STEP_S
from fake_sawyer.simulation import LIMITS, START_RAD, DriverSimulation, locate_pinch, plan_line

from mir_sawyer import channels
from mir_sawyer.channels import SampleTimer
from mir_sawyer.robotiq import STROKE_M

ROBOT_FAULT_CODES = {
    "estop": "estop",
    "disabled": "disabled",
    "homing": "not_ready",
    "error": "robot_error",
    "collision": "collision",
    "cuff": "cuff",
    "silent": "stale_joints stale_force stale_state",
    "nan": "nan",
    "pushed": "force",
    "unconnected": "unconnected",
}


@pytest.fixture
def simulation():
    simulation = DriverSimulation()
    simulation.start()
    return simulation


def send_set_points(simulation, set_points_rad, opening_m=STROKE_M):
    for joints_rad in set_points_rad:
        simulation.run_period((joints_rad, opening_m))


def start_motion(simulation):
    """Accelerate to full speed, and return the remaining set-points."""
    set_points_rad = plan_line(START_RAD, (0, 0.245, 0), 20)
    send_set_points(simulation, set_points_rad[:10])
    assert simulation.controller.last_motion_s == simulation.get_time_s()
    return set_points_rad[10:]


@pytest.mark.parametrize(("fault", "codes"), [*ROBOT_FAULT_CODES.items(), ("drift", "tracking")])
def test_robot_fault_stops_motion(simulation, fault, codes):
    remaining_rad, fault_time_s = start_motion(simulation), simulation.get_time_s()
    simulation.controller.faults.add(fault)
    send_set_points(simulation, remaining_rad)
    assert simulation.stop_reason[0] in codes.split()
    assert simulation.controller.last_motion_s - fault_time_s <= 0.25 + 1e-6


@pytest.mark.parametrize(("fault", "codes"), ROBOT_FAULT_CODES.items())
def test_start_is_refused_during_robot_fault(fault, codes):
    simulation = DriverSimulation()
    simulation.controller.faults.add(fault)
    simulation.wait(0.2)
    refusal_code, message = simulation.request_start()["halt"]
    assert refusal_code in codes.split()
    assert ("enable_robot.py -e" in message) == (fault in ("estop", "disabled"))
    simulation.controller.faults.clear()
    simulation.wait(0.5)
    assert (simulation.controller.command_count, simulation.fingers.writes) == (0, [])


@pytest.mark.parametrize("opening_m", [40.0, 0.09, -0.01, math.nan, math.inf])
def test_opening_outside_stroke_is_refused(simulation, opening_m):
    write_count = len(simulation.fingers.writes)
    simulation.run_period((START_RAD, opening_m))
    assert simulation.stop_reason[0] == "bad_command" and f"{opening_m:g}" in simulation.stop_reason[1]
    assert len(simulation.fingers.writes) == write_count


@pytest.mark.parametrize(("velocity_m_s", "code"), [((0, 0.3, 0), "speed"), ((0, 0, -0.2), "workspace")])
def test_set_point_beyond_cell_limits_is_refused(simulation, velocity_m_s, code):
    send_set_points(simulation, plan_line(START_RAD, velocity_m_s, 25))
    assert simulation.stop_reason[0] == code
    assert min(z for _, _, z in simulation.pinch_path_m) >= LIMITS["workspace_m"][0][2]


def test_start_is_refused_with_excessive_force_limit():
    reply = DriverSimulation().send_request(
        "start", limits={**LIMITS, "contact_force_n": 400}, gripper_only=False
    )
    assert reply["halt"][0] == "bad_limits"


@pytest.mark.parametrize("seed", range(6))
def test_random_motions_are_tracked_without_false_stop(seed):
    simulation, rng, joints_rad = DriverSimulation(seed), np.random.default_rng(seed), START_RAD
    simulation.start()
    for speed_m_s in rng.permutation([0.0005, 0.002, 0.01, 0.06, 0.24]):
        direction = rng.normal(size=3)
        outward_rad = plan_line(joints_rad, speed_m_s * direction / np.linalg.norm(direction), 10)
        send_set_points(simulation, [*outward_rad, outward_rad[-1], *outward_rad[::-1], *[joints_rad] * 12])
        assert simulation.stop_reason is None
        assert math.dist(simulation.pinch_path_m[-1], locate_pinch(joints_rad)) < 0.0015


def test_idle_arm_receives_no_commands_and_resumes(simulation):
    set_points_rad = plan_line(START_RAD, (0, 0.1, 0), 10)
    send_set_points(simulation, [*set_points_rad, set_points_rad[-1]])
    simulation.wait(1)
    command_count = simulation.controller.command_count
    simulation.wait(2)
    assert simulation.controller.command_count == command_count
    send_set_points(simulation, [*set_points_rad[::-1], *[START_RAD] * 10])
    assert math.dist(simulation.pinch_path_m[-1], locate_pinch(START_RAD)) < 0.001


def test_set_points_in_bursts_keep_speed_limit(simulation):
    for first_rad, second_rad in plan_line(START_RAD, (0, 0.245, 0), 20).reshape(-1, 2, 7):
        simulation.send_request("set_point", joints_rad=first_rad.tolist(), opening_m=STROKE_M)
        simulation.run_period((second_rad, STROKE_M))
        simulation.run_period()
    assert 0.24 < np.linalg.norm(np.diff(simulation.pinch_path_m, axis=0), axis=1).max() / STEP_S < 0.28


def test_stalled_driver_is_covered_by_robot_timeout_and_does_not_resume(simulation):
    remaining_rad, stall_time_s = start_motion(simulation), simulation.get_time_s()
    for _ in range(30):
        simulation.controller.advance()
    last_requested_m = locate_pinch(plan_line(START_RAD, (0, 0.245, 0), 10)[-1])
    assert locate_pinch(simulation.controller.position_rad)[1] - last_requested_m[1] < 0.015
    send_set_points(simulation, remaining_rad)
    assert simulation.stop_reason[0] == "driver_stalled"
    assert simulation.controller.last_motion_s - stall_time_s < 0.15


@pytest.mark.parametrize("gripper_only", [False, True])
def test_stop_during_activation_halts_the_fingers(gripper_only):
    simulation = DriverSimulation()
    simulation.request_start(gripper_only)
    simulation.wait(0.3)
    stop_time_s = simulation.get_time_s()
    simulation.send_request("stop", code="requested", message="Stop.")
    simulation.wait(2)
    assert not simulation.gripper.is_active and simulation.stop_reason[0] == "requested"
    assert 0 < simulation.last_finger_motion_s <= stop_time_s + STEP_S


def test_jammed_activation_times_out():
    simulation = DriverSimulation()
    simulation.fingers.is_jammed = True
    simulation.start()
    assert simulation.stop_reason[0] == "gripper_fault"


def test_gripper_power_loss_stops_motion_without_new_sweep(simulation):
    remaining_rad = start_motion(simulation)
    simulation.fingers.cycle_power()
    send_set_points(simulation, remaining_rad)
    assert simulation.stop_reason[0] == "gripper_fault" and simulation.fingers.sweep_count == 1


def test_unsent_gripper_command_is_dropped_on_stop(simulation):
    simulation.fingers.is_silent = True
    send_set_points(simulation, [START_RAD] * 5, opening_m=0.0)
    simulation.fingers.is_silent = False
    simulation.wait(0.5)
    assert simulation.stop_reason[0] == "gripper_silent" and simulation.fingers.opening_m > 0.084


def test_gripper_position_jump_stops_the_run(simulation):
    simulation.injectors[channels.GRIPPER] = lambda history: [(0, [*history[-1][1][:2], 128 << 8])]
    simulation.run_period()
    assert "jump from 0.085 to 0.038 m" in simulation.stop_reason[1]


def test_gripper_only_run_works_on_disabled_robot_but_not_during_estop():
    simulation = DriverSimulation()
    simulation.controller.faults.add("disabled")
    simulation.start(gripper_only=True)
    send_set_points(simulation, [START_RAD + 1] * 20, opening_m=0.0)
    assert simulation.fingers.opening_m < 0.001 and simulation.controller.command_count == 0
    simulation.controller.faults.add("estop")
    send_set_points(simulation, [START_RAD] * 5)
    assert simulation.stop_reason[0] == "estop"


def test_unparsable_request_stops_the_run(simulation):
    simulation.driver.handle_request(None)
    assert simulation.stop_reason[0] == "bad_command"


def test_sample_timer_recovers_from_backward_clock_step():
    timer, ages_s = SampleTimer(), []
    for index in range(700):
        timer.record_arrival(index * 0.01, 1e9 + index * 0.01 - 3600 * (index >= 100))
        ages_s.append(index * 0.01 - timer.sample_time_s)
    assert max(ages_s[:100]) < 1e-5 and min(ages_s[100:590]) > 3599 and ages_s[-1] < 1e-5
