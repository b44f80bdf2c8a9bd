"""The intrusion check on rendered images of a cell at rest, and its benchmark."""

import json
from contextlib import closing, nullcontext
from dataclasses import replace

import cv2
import numpy as np
import pytest

from mir_cell.arm import MotionStoppedError
from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet, SceneObject
from mir_cell.shape import Shape
from mir_experiments.benchmark.intrusion import IntruderResult, IntrusionResult, format_intrusion_rows
from mir_perception.detectors.intruder_segmentation import detect_motionless_intruder, segment_intruders
from mir_perception.detectors.silhouettes import MASK_SIZE_PX
from mir_sim_bridge.fake_hardware import SimulatedCell
from mir_sim_bridge.synthetic.manipulator_geometry import build_hand, build_stick
from mir_tracking_agent.execution.expectation import Expectation
from mir_tracking_agent.execution.live_perception import LiveView
from mir_tracking_agent.execution.scene_monitor import SceneMonitor

SKIN_RGB = (224, 172, 140)
OBJECTS = ObjectSet([SceneObject("block", Shape.box((0.05, 0.05, 0.05)), SKIN_RGB)])
TIP_M = np.array([0.64, 0.06, 0.11])
NOTHING_EXPLAINED = np.zeros((2, MASK_SIZE_PX, MASK_SIZE_PX), bool)


class TrueViews:
    """Views with the object's true position. `edit_images` modifies each pair."""

    def __init__(self, simulated_cell, encoder):
        self.simulated_cell, self.edit_images = simulated_cell, lambda images: images
        self._monitor = SceneMonitor(self, encoder, Cell(), OBJECTS)
        self._expected = Expectation(simulated_cell.arm.sim.poses)

    def poll_view(self):
        cell = self.simulated_cell
        images = self.edit_images(cell.capture_pair()).astype(np.uint8)
        return LiveView(images, cell.cameras, cell.arm.sim.poses[:, :3], np.ones(1))

    def check_pairs(self, pair_count):
        joints_rad = self.simulated_cell.arm.get_state().joints_rad
        return [self._monitor.poll_displacement(joints_rad, self._expected) for _ in range(pair_count)][-1]


@pytest.fixture(scope="module")
def shared_cell():
    with closing(SimulatedCell(Cell(), OBJECTS, seed=0)) as simulated_cell:
        yield simulated_cell


@pytest.fixture
def simulated_cell(shared_cell):
    shared_cell.hand = []
    return shared_cell


@pytest.fixture
def views(simulated_cell, encoder):
    views = TrueViews(simulated_cell, encoder)
    assert views.check_pairs(1) is None
    return views


def build_intruder(build, rgb):
    return [
        replace(part, rgb=np.divide(rgb, 255)) for part in build(np.random.default_rng(0), TIP_M, 0, 0.05)
    ]


@pytest.mark.parametrize(
    ("build", "rgb"),
    [
        *((build_hand, rgb) for rgb in (SKIN_RGB, (255,) * 3, (128,) * 3, (20,) * 3, (60, 90, 220), None)),
        (build_stick, (128,) * 3),
    ],
)
def test_intruder_of_any_colour_stops_arm_in_three_pairs(simulated_cell, views, build, rgb):
    simulated_cell.hand = build_intruder(build, rgb or 255 * simulated_cell.basket_rgb)
    with pytest.raises(MotionStoppedError, match="A hand"):
        views.check_pairs(3)


@pytest.mark.parametrize("rgb", [SKIN_RGB, (128,) * 3])
def test_motionless_hand_is_detected_without_background(simulated_cell, encoder, rgb):
    def detect_intruder():
        cameras = simulated_cell.cameras
        probabilities = segment_intruders(encoder, simulated_cell.capture_pair(), cameras)
        return detect_motionless_intruder(probabilities, NOTHING_EXPLAINED, cameras, Cell().basket)

    assert not detect_intruder()
    simulated_cell.hand = build_intruder(build_hand, rgb)
    assert detect_intruder()


def test_motionless_check_ignores_an_undecided_network(simulated_cell):
    probabilities = np.random.default_rng(0).uniform(0.3, 0.7, NOTHING_EXPLAINED.shape)
    assert not detect_motionless_intruder(
        probabilities, NOTHING_EXPLAINED, simulated_cell.cameras, Cell().basket
    )


def test_exposure_change_is_not_an_intrusion(views):
    views.edit_images = lambda images: 0.75 * images
    assert views.check_pairs(3) is None


@pytest.mark.parametrize(("width_px", "is_cable"), [(2, True), (12, False)])
def test_dark_line_near_the_arm_is_ignored_only_if_thin(views, width_px, is_cable):
    def draw_line(images):
        cv2.line(images[0], (30, 4), (100, 8), (5, 5, 5), width_px)
        return images

    views.edit_images = draw_line
    with nullcontext() if is_cable else pytest.raises(MotionStoppedError):
        assert views.check_pairs(3) is None


def test_displaced_listed_object_of_skin_colour_is_not_an_intrusion(simulated_cell, views):
    simulated_cell.arm.displace_object(0, np.array([0.05, 0.06, 0]))
    assert views.check_pairs(4) == 0


def test_intrusion_rows_count_misses_and_false_stops():
    intruders = [IntruderResult("hand", "sudden", 0.0), IntruderResult("tool", "sudden", None)]
    rows = format_intrusion_rows([IntrusionResult(0, None, 9, intruders), IntrusionResult(1, "intrusion")])
    counts = {name: (rate.count, rate.total) for name, _, rate in rows}
    assert counts == {
        "stopped: hand": (1, 1),
        "stopped: tool": (0, 1),
        "stopped: all": (1, 2),
        "false stops": (1, 2),
    }


@pytest.mark.slow
def test_intrusion_benchmark_stops_for_each_intruder_and_not_otherwise(mir):
    (run,) = json.loads(mir("benchmark", "intrusion", "--count", 1, "--json"))["runs"]
    assert run["stop"] is None and run["view_count"] > 40
    assert [intruder["delay_s"] <= 0.2 for intruder in run["intruders"]] == [True] * 4
