"""The image monitor, on rendered demonstrations with injected camera faults."""

from dataclasses import replace

import numpy as np
import pytest

from mir_cell.camera import CAMERA_NAMES
from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_demo_capture.recording_validation import validate_recording
from mir_demo_capture.rosbag.writer import write_demonstration
from mir_perception.imaging.stereo import StereoPair
from mir_perception.scene_check.image_monitor import ImageMonitor
from mir_sim_bridge.synthetic.demonstration_renderer import CameraBump, Conditions, render_task


def find_faults(pairs):
    monitor = ImageMonitor()
    for pair in pairs:
        monitor.update(pair)
    return monitor.finish()


def scale_images(pairs, start_s, end_s, gains):
    gains = np.reshape(gains, (2, 1, 1, 1))
    return [
        replace(pair, images=(pair.images * gains).clip(0, 255).astype(np.uint8))
        if start_s <= pair.time_s < end_s
        else pair
        for pair in pairs
    ]


@pytest.mark.parametrize(
    ("camera_index", "rotation_deg"),
    [(0, (0, 3, 0)), (1, (0.8, 0, 0)), (1, (0, 0, 3))],
    ids=["pan", "tilt", "roll"],
)
def test_monitor_names_the_rotated_camera_and_the_time(camera_index, rotation_deg):
    bump = CameraBump(2.0, camera_index, tuple(np.radians(rotation_deg)))
    demonstration = render_task("colours", "hand", 2, Cell(), Conditions(stride=6, camera_bump=bump))
    (fault,) = find_faults(demonstration.pairs)
    assert (fault.code, fault.camera_name) == ("camera_moved", CAMERA_NAMES[camera_index])
    assert 2.0 <= fault.start_s <= 2.5


def test_monitor_reports_a_shift_in_the_last_frame(stack_demonstration):
    last = stack_demonstration.pairs[-1]
    shifted = replace(last, images=np.stack([last.images[0], np.roll(last.images[1], 4, axis=1)]))
    (fault,) = find_faults([*stack_demonstration.pairs[:-1], shifted])
    assert (fault.code, fault.camera_name) == ("camera_moved", "front_right")


@pytest.mark.parametrize("first_index", [0, 15])
def test_monitor_names_the_frozen_camera(stack_demonstration, first_index):
    pairs = stack_demonstration.pairs
    frozen = [
        replace(pair, images=np.stack([pair.images[0], pairs[first_index].images[1]]))
        for pair in pairs[first_index:]
    ]
    (fault,) = find_faults(pairs[:first_index] + frozen)
    assert (fault.code, fault.camera_name, fault.end_s) == ("camera_frozen", "front_right", None)
    assert fault.start_s == pytest.approx(pairs[first_index].time_s)


def test_monitor_reports_a_freeze_of_both_cameras(stack_demonstration):
    pairs = stack_demonstration.pairs
    (fault,) = find_faults(pairs[:20] + [replace(pair, images=pairs[20].images) for pair in pairs[20:]])
    assert (fault.code, fault.camera_name, fault.start_s) == ("camera_frozen", None, pairs[20].time_s)


def test_monitor_gives_the_interval_of_a_dark_camera(stack_demonstration):
    (fault,) = find_faults(scale_images(stack_demonstration.pairs, 0.95, 1.95, (0.04, 1)))
    assert (fault.code, fault.camera_name) == ("camera_dark", "front_left")
    assert (fault.start_s, fault.end_s) == pytest.approx((1, 2))


@pytest.mark.parametrize("gains", [(1, 1), (0.4, 1), (1.8, 0.6)])
def test_monitor_accepts_exposure_changes(stack_demonstration, gains):
    assert find_faults(scale_images(stack_demonstration.pairs, 1, 3, gains)) == []


def test_monitor_accepts_noise_free_frames_that_repeat(stack_demonstration):
    assert (
        find_faults([StereoPair(index / 10, stack_demonstration.pairs[0].images) for index in range(30)])
        == []
    )
    assert find_faults(render_task("stand", "invisible", 0, Cell(), Conditions(stride=4)).pairs) == []


def test_recorder_and_imitate_give_the_same_refusal_of_a_dark_ending(
    stack_demonstration, encoder, mir, tmp_path
):
    pairs = scale_images(stack_demonstration.pairs, stack_demonstration.pairs[-1].time_s - 1, np.inf, (0, 0))
    write_demonstration(tmp_path / "bag", pairs, stack_demonstration.cameras, objects=DEFAULT_OBJECTS)
    is_usable, reason = validate_recording(tmp_path / "bag", Cell(), encoder)
    assert not is_usable and "dark" in reason
    assert reason in mir("imitate", tmp_path / "bag", "--out", tmp_path / "out", status=1)
