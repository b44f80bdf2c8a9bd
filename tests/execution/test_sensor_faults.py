"""Every sensor, fault, phase and speed, on a simulated clock. Trial and LivePerception are the real ones."""

import heapq
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from fake_sawyer.controller import STEP_S
from fake_sawyer.simulation import START_RAD, DriverSimulation, compute_deviation_m, locate_pinch, plan_line

from mir_cell.arm import ArmState, MotionStoppedError
from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet
from mir_cell.scene import Goals, Move, Scene
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_sim_bridge.plan import Plan
from mir_tracking_agent.execution import trial as trial_module
from mir_tracking_agent.execution.live_perception import LivePerception
from mir_tracking_agent.execution.scene_monitor import SceneMonitor
from mir_tracking_agent.execution.sensor_monitor import ENCODER, LEFT_CAMERA, RIGHT_CAMERA, SENSORS
from mir_tracking_agent.execution.trial import Trial
from mir_utils.errors import InputError

STOP_DEADLINE_S, MAX_DEVIATION_M = 0.25, 0.005
PHASES = ("waiting", "activation", "approach", "carry", "release")
EXPECTED_MESSAGES = {
    "silent": "is silent",
    "frozen": "is frozen",
    "black": "is black|invalid positions",
    "late": "is silent|late",
    "drifting": "late|is silent",
    "repeated": "repeats old stamps",
    "looping": "is frozen",
    "noise": "noise|invalid positions",
    "undecodable": "unusable frames|instead of",
}
DRIVER_TABLE_FAULTS = ("frozen", "silent", "late", "repeated", "noise")
POSES = np.array([[0.6, y_m, 0.0733, 1, 0, 0, 0] for y_m in (-0.08, 0, 0.08)])
GRADIENT = np.add.outer(np.arange(48), np.arange(48))[..., None].repeat(3, 2).astype(np.uint8) + 60
NOISE = np.random.default_rng(0).integers(0, 256, (4096, 48, 3), np.uint8)
GRASP_INDEX, RELEASE_INDEX, END_INDEX, APPROACH_LENGTH = 4, 14, 26, 10
RAMP_LENGTH = 3  # Waypoints into a phase, by which the arm has reached its speed.
OPENINGS_M = np.interp(
    range(END_INDEX + 1), [0, GRASP_INDEX, RELEASE_INDEX, END_INDEX], [0.085, 0.06, 0.06, 0.085]
)
APPROACH = Trajectory(
    np.vstack([START_RAD, plan_line(START_RAD, (0, 0.1, 0), APPROACH_LENGTH)]),
    np.full(APPROACH_LENGTH + 1, 0.085),
)
PATH_RAD = np.vstack([APPROACH.joints_rad[-1], plan_line(APPROACH.joints_rad[-1], (0, 0.2, 0.13), END_INDEX)])
PLAN = Plan(
    Trajectory(PATH_RAD, OPENINGS_M),
    np.tile(POSES, (END_INDEX + 1, 1, 1)),
    (END_INDEX,),
    (GRASP_INDEX,),
    1.0,
    1,
)
GOALS = Goals(
    Scene(DEFAULT_OBJECTS, POSES),
    (Move(0, np.arange(2.0), POSES[[0, 0]], True, None),),
    np.zeros(0),
    np.zeros(0),
)


class SensorsOnlyMonitor(SceneMonitor):
    """Takes views as the real one does, without the checks on their content."""

    def __init__(self, source):
        self.source, self.objects = source, DEFAULT_OBJECTS

    def poll_displacement(self, joints_rad, expected):
        self.source.poll_view()

    def wait_for_displacement_check(self, joints_rad, expected):
        for _ in range(4):
            self._wait_for_view()

    def observe_scene(self, joints_rad):
        self._wait_for_view()
        unlisted = Scene(ObjectSet(), np.empty((0, 7)))
        return SimpleNamespace(observation=SimpleNamespace(unlisted=unlisted), scene=GOALS.start)


class FakeCell:
    """Sensors, an ideal arm and an operator. `fault` begins in `sensor` once the trial reaches `phase`."""

    def __init__(
        self, speed=1.0, rate_hz=20, sensor=None, fault=None, phase=None, is_dropped=lambda _: False
    ):
        self.speed, self.now_s, self.fault_s, self.stop_s = speed, 0.0, None, None
        self.stop_reason = MotionStoppedError("not_started", "Not started.")
        self._period_s, self._frame_index, self._is_dropped = 1 / rate_hz, 0, is_dropped
        self._sensor, self._fault, self._phase = sensor, fault, phase
        self._in_flight, self._history, self._order = [], {name: [] for name in SENSORS}, itertools.count()
        self._activation_end_s = np.inf
        self.perception = LivePerception(
            DEFAULT_OBJECTS.names,
            self._decode,
            self.raise_if_stop_requested,
            clock=lambda: self.now_s,
            sleep=self.sleep,
        )

    def run(self):
        Trial(Cell(), self, SensorsOnlyMonitor(self.perception), self).run(GOALS, lambda *_: PLAN)

    def sleep(self, duration_s):
        end_s = self.now_s + duration_s
        while (capture_s := self._frame_index * self._period_s) <= end_s:
            self._frame_index += 1
            for sensor in SENSORS:
                self._send_message(sensor, capture_s)
        while self._in_flight and self._in_flight[0][0] <= end_s:
            self.now_s, _, sensor, stamp_ns, data = heapq.heappop(self._in_flight)
            if sensor == ENCODER:
                self.perception.add_estimate(stamp_ns, *data)
            else:
                side = (LEFT_CAMERA, RIGHT_CAMERA).index(sensor)
                self.perception.add_frame(side, stamp_ns, 10**18 + round(self.now_s * 1e9), data)
        self.now_s = end_s
        if end_s >= self._activation_end_s:
            self.stop_reason, self._activation_end_s = None, np.inf

    def _send_message(self, sensor, capture_s):
        index, history = self._frame_index, self._history[sensor]
        stamp_ns, latency_s = 10**18 + round(capture_s * 1e9), 0.02 if sensor == ENCODER else 0.01
        noise = NOISE[index : index + 48]
        names, positions_m, std_px = DEFAULT_OBJECTS.names, POSES[:, :3] + 1e-6 * index, np.ones(3)
        data = (names, positions_m, std_px) if sensor == ENCODER else GRADIENT + noise // 64
        is_faulty = sensor == self._sensor and self.fault_s is not None and capture_s >= self.fault_s
        match self._fault if is_faulty else None, sensor == ENCODER:
            case None, _:
                history.append((stamp_ns, data))
            case "silent", _:
                return
            case "frozen", _:
                data = history[-1][1]
            case "looping", _:
                data = history[-1 - index % 2][1]
            case "repeated", _:
                stamp_ns, data = history[-1]
            case "late", _:
                latency_s += 0.4
            case "drifting", _:
                latency_s += 9 * (capture_s - self.fault_s + self._period_s)
            case "black", is_encoder:
                data = (names, positions_m * np.nan, std_px) if is_encoder else noise // 64
            case "noise", is_encoder:
                data = (names, 1e9 * positions_m, std_px) if is_encoder else noise
            case "undecodable", is_encoder:
                data = (names[:1], positions_m[:1], std_px[:1]) if is_encoder else None
        if not self._is_dropped(index):
            heapq.heappush(
                self._in_flight, (capture_s + latency_s, next(self._order), sensor, stamp_ns, data)
            )

    def _decode(self, side, image):
        if image is None:
            raise InputError("The JPEG is truncated.")
        return image, CANONICAL_CAMERAS[side]

    def _enter_phase(self, phase):
        if phase == self._phase and self.fault_s is None:
            self.fault_s = self.now_s

    def get_state(self):
        return ArmState(np.zeros(7), 0.04, True)

    def request_start(self):
        self._enter_phase("activation")
        self._activation_end_s = self.now_s + 1

    def step(self, joints_rad, opening_m):
        assert self.stop_reason is None
        index = abs(PATH_RAD - joints_rad).max(1).argmin()
        if index > RELEASE_INDEX + RAMP_LENGTH:
            self._enter_phase("release")
        elif index > GRASP_INDEX + RAMP_LENGTH:
            self._enter_phase("carry")
        elif joints_rad[0] > APPROACH.joints_rad[RAMP_LENGTH, 0]:
            self._enter_phase("approach")
        self.sleep(PERIOD_S)

    def stop(self, code, message):
        self.stop_reason, self.stop_s = MotionStoppedError(code, message), self.now_s

    def confirm(self, question, poll=None):
        self.sleep(0.3)
        self._enter_phase("waiting")
        for _ in range(20):
            poll()
            self.sleep(0.025)
        return True

    def raise_if_stop_requested(self):
        if self._fault == "stop key" and self.fault_s is not None:
            raise MotionStoppedError("operator", "The operator stopped the run.")

    def report_progress(self, phase, fraction=0.0):
        pass


class FakeCellWithDriver(FakeCell):
    """Its arm is the real driver on the fake Sawyer, which is as imprecise as a real one."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.simulation, self.requested_rad = DriverSimulation(), [START_RAD, START_RAD]
        self.start_delay_s = self._step_end_s = 0.0

    def sleep(self, duration_s):
        super().sleep(duration_s)
        self.simulation.send_request("state")  # The arm node polls the driver.
        while self.simulation.get_time_s() < self.now_s - STEP_S / 2:
            self.simulation.run_cycle()

    def request_start(self):
        super().request_start()
        self.simulation.request_start()
        self._activation_end_s += 0.5  # For the fingers' sweep.

    def step(self, joints_rad, opening_m):
        if self.now_s > self._step_end_s:  # A motion begins, at any phase of the cameras' period.
            self.sleep(self.start_delay_s)
        assert not self.simulation.stop_reason
        self.simulation.send_request("set_point", joints_rad=joints_rad.tolist(), opening_m=opening_m)
        self.requested_rad.append(joints_rad)
        super().step(joints_rad, opening_m)
        self._step_end_s = self.now_s

    def stop(self, code, message):
        super().stop(code, message)
        self.simulation.send_request("stop", code=code, message=message)


@pytest.fixture(autouse=True)
def _skip_geometry(monkeypatch):
    monkeypatch.setattr(trial_module, "fit_goals", lambda goals, *_: goals)
    monkeypatch.setattr(trial_module, "plan_approach", lambda *_: APPROACH)


@pytest.mark.parametrize("fault", EXPECTED_MESSAGES)
@pytest.mark.parametrize("sensor", SENSORS, ids=lambda sensor: sensor.name)
def test_sensor_fault_stops_arm_in_every_phase_at_any_speed(sensor, fault):
    for phase, speed in itertools.product(PHASES, (0.25, 1.0)):
        cell = FakeCell(speed, sensor=sensor, fault=fault, phase=phase)
        with pytest.raises(MotionStoppedError, match=f"{sensor.name} .*({EXPECTED_MESSAGES[fault]})"):
            cell.run()
        assert cell.stop_reason.code == sensor.stop_code
        assert 0 <= cell.stop_s - cell.fault_s <= STOP_DEADLINE_S + 1e-6, (phase, speed)


@pytest.mark.parametrize(
    ("sensor", "fault"),
    [
        pytest.param(sensor, fault, marks=[pytest.mark.slow] * (index > 0), id=f"{sensor.name}-{fault}")
        for index, (sensor, fault) in enumerate(itertools.product(SENSORS, DRIVER_TABLE_FAULTS))
    ],
)
def test_sensor_fault_brings_imprecise_arm_to_rest_on_its_path(sensor, fault, record_property):
    results, rng = [], np.random.default_rng([SENSORS.index(sensor), *fault.encode()])
    for phase, speed in itertools.product(PHASES, (0.25, 1.0)):
        cell = FakeCellWithDriver(speed, sensor=sensor, fault=fault, phase=phase)
        cell.start_delay_s = STEP_S * rng.integers(5)
        with pytest.raises(MotionStoppedError, match=sensor.name):
            cell.run()
        simulation = cell.simulation
        simulation.wait(0.2)
        requested_m = np.array([locate_pinch(joints_rad) for joints_rad in cell.requested_rad])
        deviation_m = compute_deviation_m(np.array(simulation.pinch_path_m), requested_m)
        standstill_s = max(simulation.controller.last_motion_s, simulation.last_finger_motion_s)
        first_faulty_capture_s = PERIOD_S * np.ceil(cell.fault_s / PERIOD_S - 1e-6)
        results.append((standstill_s - first_faulty_capture_s, deviation_m))
    stop_time_s, deviation_m = np.max(results, axis=0).round(4).tolist()
    record_property("stop_time_s", stop_time_s)
    record_property("deviation_m", deviation_m)
    assert stop_time_s <= STOP_DEADLINE_S and deviation_m <= MAX_DEVIATION_M


@pytest.mark.parametrize("phase", PHASES[1:])
def test_stop_request_stops_arm_within_one_period(phase):
    cell = FakeCell(fault="stop key", phase=phase)
    with pytest.raises(MotionStoppedError, match="operator"):
        cell.run()
    assert cell.stop_s - cell.fault_s <= PERIOD_S + 1e-6


@pytest.mark.parametrize("rate_hz", [10, 15, 20, 30])
def test_single_dropped_frames_do_not_stop_arm(rate_hz):
    cell = FakeCell(0.25, rate_hz, is_dropped=lambda index: index % 7 == 0)
    cell.run()
    assert cell.stop_reason.code == "finished"


@pytest.mark.parametrize("phase", PHASES)
def test_silent_10_hz_camera_stops_arm_in_time(phase):
    cell = FakeCell(1.0, 10, LEFT_CAMERA, "silent", phase)
    with pytest.raises(MotionStoppedError, match="is silent"):
        cell.run()
    first_missing_frame_s = np.ceil(cell.fault_s * 10) / 10
    assert cell.stop_s - first_missing_frame_s <= STOP_DEADLINE_S
