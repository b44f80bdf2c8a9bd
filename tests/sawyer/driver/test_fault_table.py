"""Every failure mode of every channel, in every phase and at two speeds, on a simulated clock.

The cases are generated from `mir_sawyer.channels.CHANNELS`. Each must end in a stop with a reason within
`MAX_STOP_TIME_S`, with the pinch point never more than `MAX_DEVIATION_M` from the requested path.

Some failures produce no evidence while the arm or the fingers stand still: a frozen joint angle is then a
correct one. Such a case must move nothing, and is timed from the next motion.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Callable

import numpy as np
import pytest
from fake_sawyer.simulation import START_RAD, DriverSimulation, compute_deviation_m, locate_pinch, plan_line

from mir_sawyer import channels
from mir_sawyer.reference import PERIOD_S
from mir_sawyer.robotiq import STROKE_M

MAX_STOP_TIME_S, MAX_DEVIATION_M = 0.25, 0.005
DELAY_S = 0.3
FAILURE_MODES = ("silent", "frozen", "late", "repeated", "nonsensical")
SPEEDS_M_S = {"slow": 0.005, "full": 0.245}
PHASES = ("activation", "approach", "carry", "release", "waiting")
LEAD_IN_PERIODS = 8
OBJECT_WIDTH_M = 0.05


@dataclass(frozen=True)
class Failure:
    """How to inject one failure mode, and what must follow.

    Attributes:
        inject: modifies a `DriverSimulation`, given the channel.
        codes: the acceptable stop codes, separated by spaces.
        evident_in: the part, "arm" or "fingers", that must be moving for the failure to show.
        hazard: a controller fault that the channel would report, and that another check must catch.
    """

    inject: Callable
    codes: str
    evident_in: str = ""
    hazard: str = ""


def drop_messages(simulation, channel):
    simulation.injectors[channel] = lambda history: []


def freeze_value(simulation, channel):
    """Stamps keep advancing."""
    frozen = {}
    simulation.injectors[channel] = lambda history: [(history[-1][0], frozen.setdefault(0, history[-2][1]))]


def repeat_message(simulation, channel):
    """The stamp is repeated too."""
    frozen = {}
    simulation.injectors[channel] = lambda history: [frozen.setdefault(0, history[-2])]


def delay_messages(simulation, channel):
    def deliver(history):
        due_s = history[-1][0] - DELAY_S + 1e-4
        return [next((message for message in reversed(history) if message[0] <= due_s), history[0])]

    simulation.injectors[channel] = deliver


def stall_connection(simulation, channel):
    """From the next motion command, TCP delivers nothing for `DELAY_S`. The robot keeps only the newest."""
    stall = {}

    def deliver(history):
        stamp_s, velocities_rad_s = history[-1]
        if abs(velocities_rad_s).max() > 0.002:
            stall.setdefault("end_s", stamp_s + DELAY_S)
        return [history[-1]] * (stamp_s > stall.get("end_s", 0))

    simulation.injectors[channel] = deliver


def duplicate_messages(simulation, channel):
    simulation.injectors[channel] = lambda history: [history[-1]] * 2


def corrupt_value(corrupt):
    def inject(simulation, channel):
        simulation.injectors[channel] = lambda history: [(history[-1][0], corrupt(history[-1][1]))]

    return inject


def corrupt_stamp(simulation, channel):
    simulation.injectors[channel] = lambda history: [(1.0, history[-1][1])]


def disconnect_topic(simulation, channel):
    drop_messages(simulation, channel)
    simulation.robot.disconnected_topics = (channel.name,)


def freeze_one_joint(simulation, channel):
    angle_rad = simulation.controller.measure_joints_rad()[0]
    corrupt_value(lambda joints_rad: np.r_[angle_rad, joints_rad[1:]])(simulation, channel)


def ignore_commands(simulation, _channel):
    simulation.controller.faults.add("ignoring")


def hang_firmware(simulation, channel):
    freeze_value(simulation, channel)
    simulation.fingers.advance = lambda duration_s: None


def request_absurd_opening(request):
    return {**request, "action": "set_point", "joints_rad": START_RAD.tolist(), "opening_m": 40.0}


NO_RESPONSE = "no_response tracking"
FAILURES = {
    channels.JOINT_STATES: {
        "silent": Failure(drop_messages, "stale_joints"),
        "frozen": Failure(freeze_value, NO_RESPONSE, "arm"),
        "late": Failure(delay_messages, "stale_joints"),
        "repeated": Failure(repeat_message, "stale_joints"),
        "nonsensical": Failure(corrupt_value(lambda joints_rad: joints_rad + 0.03), "tracking"),
    },
    channels.ENDPOINT_STATE: {
        "silent": Failure(drop_messages, "stale_force"),
        "frozen": Failure(freeze_value, "stale_force", "arm"),
        "late": Failure(delay_messages, "stale_force"),
        "repeated": Failure(repeat_message, "stale_force"),
        "nonsensical": Failure(corrupt_value(lambda _: math.nan), "nan"),
    },
    channels.ROBOT_STATE: {  # It has no stamp, so an old message looks like a new one.
        "silent": Failure(drop_messages, "stale_state"),
        "frozen": Failure(freeze_value, NO_RESPONSE, "arm", "estop"),
        "late": Failure(delay_messages, f"{NO_RESPONSE} estop", "arm", "estop"),
        "repeated": Failure(repeat_message, NO_RESPONSE, "arm", "estop"),
        "nonsensical": Failure(corrupt_value(lambda flags: {**flags, "enabled": False}), "disabled"),
    },
    channels.COLLISION_STATE: {
        "silent": Failure(drop_messages, "stale_state"),
        "frozen": Failure(freeze_value, "force", hazard="collision pushed"),
        "late": Failure(delay_messages, "stale_state"),
        "repeated": Failure(repeat_message, "stale_state"),
        "nonsensical": Failure(corrupt_stamp, "stale_state"),
    },
    channels.CUFF_STATE: {  # The fake robot, while hand-guided, ignores commands.
        "silent": Failure(disconnect_topic, "unconnected"),
        "frozen": Failure(freeze_value, NO_RESPONSE, "arm", "cuff"),
        "late": Failure(delay_messages, f"{NO_RESPONSE} cuff", "arm", "cuff"),
        "repeated": Failure(repeat_message, NO_RESPONSE, "arm", "cuff"),
        "nonsensical": Failure(corrupt_value(lambda _: None), "no_cuff"),
    },
    channels.GRIPPER: {
        "silent": Failure(drop_messages, "gripper_silent"),
        "frozen": Failure(hang_firmware, "gripper_fault", "fingers"),
        "late": Failure(delay_messages, "gripper_fault", "fingers"),
        "repeated": Failure(repeat_message, "gripper_fault", "fingers"),
        "nonsensical": Failure(corrupt_value(lambda _: [0xAAAA] * 3), "gripper_fault"),
    },
    channels.CLIENT: {
        "silent": Failure(drop_messages, "commands_lost"),
        "frozen": Failure(repeat_message, "bad_command"),
        "late": Failure(delay_messages, "expired bad_command"),
        "repeated": Failure(duplicate_messages, "bad_command"),
        "nonsensical": Failure(corrupt_value(request_absurd_opening), "bad_command"),
    },
    channels.JOINT_COMMAND: {
        "silent": Failure(drop_messages, NO_RESPONSE, "arm"),
        "frozen": Failure(ignore_commands, NO_RESPONSE, "arm"),
        "late": Failure(stall_connection, NO_RESPONSE, "arm"),
        "repeated": "TCP delivers each message once.",
        "nonsensical": "Only a second program could send it, and the driver cannot override one.",
    },
}


def list_cases():
    for channel in channels.CHANNELS:
        for mode in FAILURE_MODES:
            failure = FAILURES[channel][mode]
            for phase in PHASES if isinstance(failure, Failure) else ():
                # A client that is silent at rest commands nothing. It reports the lost link itself.
                if (channel, mode, phase) != (channels.CLIENT, "silent", "waiting"):
                    for speed in SPEEDS_M_S:
                        case_id = "-".join([channel.name.replace(" ", "_"), mode, phase, speed])
                        yield pytest.param(channel, failure, phase, SPEEDS_M_S[speed], id=case_id)


def plan_phase(phase, speed_m_s):
    """Return the phase's set-points, with None for an idle period. Arm and fingers both move at its end."""
    opening_step_m = min(STROKE_M, 4 * speed_m_s) * PERIOD_S
    line_rad = plan_line(START_RAD, np.array([0.0, 0.8, 0.6]) * speed_m_s, 24)
    idle_periods = {"activation": 24, "waiting": 16}.get(phase, 0)
    arm_start, fingers_start = {"approach": (0, 14), "carry": (0, 14), "release": (14, 4)}.get(phase, (0, 0))
    set_points = [None] * idle_periods
    for index in range(24):
        travel_m = opening_step_m * max(index + 1 - fingers_start, 0)
        is_loaded = phase in ("carry", "release")
        opening_m = OBJECT_WIDTH_M + 0.0015 + travel_m if is_loaded else STROKE_M - travel_m
        joints_rad = line_rad[index - arm_start] if index >= arm_start else START_RAD
        set_points.append((joints_rad, min(max(opening_m, 0.0), STROKE_M)))
    return set_points


@lru_cache(maxsize=None)
def prepare_phase(phase, speed_m_s):
    """Return a simulation `LEAD_IN_PERIODS` into the phase, and the phase's set-points."""
    simulation = DriverSimulation()
    if phase == "activation":
        simulation.request_start()
    else:
        simulation.start()
    if phase in ("carry", "release"):
        simulation.fingers.object_width_m = OBJECT_WIDTH_M
        for opening_m in np.linspace(STROKE_M, 0.03, 14).tolist():
            simulation.run_period((START_RAD, opening_m))
        assert simulation.gripper.is_holding
    set_points = plan_phase(phase, speed_m_s)
    for set_point in set_points[:LEAD_IN_PERIODS]:
        simulation.run_period(set_point)
    assert not simulation.stop_reason
    simulation.pinch_path_m.clear()
    return simulation, set_points


@lru_cache(maxsize=None)
def find_motion_onsets_s(phase, speed_m_s):
    """Return when the arm and the fingers next move in the phase if nothing fails."""
    prepared, set_points = prepare_phase(phase, speed_m_s)
    simulation = prepared.fork()
    start_s, onsets_s = simulation.get_time_s(), {}
    for set_point in set_points[LEAD_IN_PERIODS:]:
        period_start_s = simulation.get_time_s()
        simulation.run_period(set_point)
        for part, last_motion_s in (
            ("arm", simulation.controller.last_motion_s),
            ("fingers", simulation.last_finger_motion_s),
        ):
            if set_point and last_motion_s > period_start_s:
                onsets_s.setdefault(part, start_s if period_start_s == start_s else last_motion_s)
    assert not simulation.stop_reason
    return {"": start_s, **onsets_s}


def run_case(channel, failure, phase, speed_m_s):
    """Return the stop code, the time to standstill and the deviation from the requested path."""
    prepared, set_points = prepare_phase(phase, speed_m_s)
    simulation = prepared.fork()
    failure.inject(simulation, channel)
    simulation.controller.faults.update(failure.hazard.split())
    sent_count = LEAD_IN_PERIODS
    while not simulation.stop_reason and sent_count < len(set_points):
        simulation.run_period(set_points[sent_count])
        sent_count += 1
    assert simulation.stop_reason, "The failure was not detected."
    code, message = simulation.stop_reason
    assert message.endswith(".") or "enable_robot" in message
    detection_time_s = simulation.get_time_s()
    simulation.wait(0.15)

    # The stop is latched: with the failure gone, further set-points move nothing.
    simulation.injectors.clear()
    simulation.controller.faults.clear()
    for set_point in set_points[-2:]:
        simulation.run_period(set_point)
    assert simulation.stop_reason == (code, message)

    onset_s = find_motion_onsets_s(phase, speed_m_s)[failure.evident_in]
    standstill_s = simulation.controller.last_motion_s
    if channel != channels.GRIPPER:  # Nothing can stop the fingers over a failed link.
        standstill_s = max(standstill_s, simulation.last_finger_motion_s)
    assert detection_time_s - onset_s <= MAX_STOP_TIME_S + PERIOD_S + 1e-6
    requested_rad = [START_RAD, START_RAD, *(joints for joints, _ in filter(None, set_points[:sent_count]))]
    requested_m = np.array([locate_pinch(joints_rad) for joints_rad in requested_rad])
    deviation_m = compute_deviation_m(np.array(simulation.pinch_path_m), requested_m)
    return code, max(standstill_s - onset_s, 0), deviation_m


@pytest.mark.parametrize(("channel", "failure", "phase", "speed_m_s"), list(list_cases()))
def test_driver_stops_on_channel_failure(channel, failure, phase, speed_m_s, record_property):
    code, stop_time_s, deviation_m = run_case(channel, failure, phase, speed_m_s)
    record_property("stop_time_s", round(float(stop_time_s), 3))
    record_property("deviation_m", round(float(deviation_m), 5))
    assert code in failure.codes.split()
    assert stop_time_s <= MAX_STOP_TIME_S + 1e-6
    assert deviation_m <= MAX_DEVIATION_M


@pytest.mark.parametrize(
    "speed_m_s",
    [*(pytest.param(speed, marks=pytest.mark.slow) for speed in (0.0003, 0.001)), 0.005, 0.05, 0.245],
)
@pytest.mark.parametrize("inject", [freeze_value, freeze_one_joint])
def test_frozen_joint_angles_cause_no_runaway_at_any_speed(inject, speed_m_s):
    simulation = DriverSimulation()
    simulation.start()
    requested_rad = [START_RAD]
    for index, joints_rad in enumerate(plan_line(START_RAD, (0, speed_m_s, 0), int(0.12 / speed_m_s) + 16)):
        if index == LEAD_IN_PERIODS:
            inject(simulation, channels.JOINT_STATES)
        if not simulation.stop_reason:
            simulation.run_period((joints_rad, STROKE_M))
            requested_rad.append(joints_rad)
    simulation.wait(0.3)
    assert simulation.stop_reason[0] in NO_RESPONSE.split()
    requested_m = np.array([locate_pinch(joints_rad) for joints_rad in requested_rad])
    assert compute_deviation_m(np.array(simulation.pinch_path_m), requested_m) <= MAX_DEVIATION_M
