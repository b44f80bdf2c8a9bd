import signal
import time

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from ros_graph import Cameras, wait_until
from sensor_msgs.msg import Image
from std_msgs.msg import String

from mir_cell.cell import Cell
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.rosbag.reader import find_bags
from mir_ros.node import LATCHED


@pytest.fixture
def record(graph, tmp_path, cell_file, stack_demonstration):
    """Return a function that starts cameras and a recorder, and returns both once it is recording."""

    def start(reliable=True, **options):
        cameras = Cameras(graph, lambda: stack_demonstration.pairs[0].images, reliable)
        recorder = graph.start(
            "recorder", cell=cell_file, out=tmp_path / "recordings", countdown=0.0, **options
        )
        wait_until(lambda: graph.call("/recorder/start").success)
        recorder.wait_for_output("Recording")
        return cameras, recorder

    return start


def open_only_recording(tmp_path):
    (path,) = find_bags(tmp_path / "recordings")
    return open_demonstration(path, Cell())


@pytest.mark.slow
def test_simulated_recording_is_labelled_complete_and_validated(graph, tmp_path):
    graph.start("sim_demonstrator", "/sim", manipulator="robot", duration=5.0)
    recorder = graph.start(
        "recorder",
        "/sim",
        manipulator="robot",
        out=tmp_path / "recordings",
        duration=5.0,
        countdown=0.2,
        wait=80.0,
    )
    assert "can be imitated" in recorder.wait_for_exit(0)
    recording = open_only_recording(tmp_path)
    assert (recording.manipulator, recording.simulated) == ("robot", True)
    assert len(recording) >= 90 and recording.bag_index.counts["/joint_states"] >= 90


@pytest.mark.parametrize("reliable", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_ctrl_c_keeps_every_frame_of_the_recording(record, tmp_path, stack_demonstration, reliable):
    cameras, recorder = record(reliable)
    time.sleep(1.5)
    recorder.interrupt()
    recording = open_only_recording(tmp_path)
    stamps_ns = recording.timeline.streams[0].stamps_ns
    first = cameras.stamps_ns.index(stamps_ns[0])
    assert len(stamps_ns) > 20 and stamps_ns == cameras.stamps_ns[first : first + len(stamps_ns)]
    assert recording.cell.tool.pinch_offset_m == 0.21
    assert recording.simulated is False and not recording.bag_index.list_data_losses()
    assert np.array_equal(next(recording.pairs()).images, stack_demonstration.pairs[0].images)


def test_all_but_the_last_half_second_survives_kill_9(record, tmp_path):
    _, recorder = record()
    time.sleep(1.5)
    killed_ns = time.time_ns()
    recorder.send_signal(signal.SIGKILL)
    recorder.wait()
    assert killed_ns - open_only_recording(tmp_path).timeline.streams[1].stamps_ns[-1] < 0.5e9


@pytest.mark.slow
def test_full_disk_ends_the_recording_and_keeps_it(record, tmp_path):
    _, recorder = record(launcher=["prlimit", "--fsize=3000000"])
    recorder.wait_for_output("Free some space")
    recorder.interrupt()
    assert len(list(open_only_recording(tmp_path).pairs())) >= 28


@pytest.mark.smoke
def test_recordings_by_service_are_validated_and_never_overwritten(record, graph, tmp_path):
    verdicts, previews = (
        graph.listen(String, "/recorder/verdict", LATCHED),
        graph.listen(Image, "/recorder/preview"),
    )
    diagnostics = graph.listen(DiagnosticArray, "/diagnostics")
    _, recorder = record()
    assert not graph.call("/recorder/start").success
    time.sleep(1)
    recording_path = graph.call("/recorder/stop").message
    assert "cannot be imitated. Nothing moves" in wait_until(lambda: verdicts)[0].data
    assert graph.call("/recorder/start").success
    wait_until(lambda: recorder.output.count("Recording") == 2)
    assert graph.call("/recorder/discard").success
    assert str(open_only_recording(tmp_path).path) == recording_path
    assert wait_until(lambda: previews)[0].width == 256
    assert "left_hz" in {value.key for value in diagnostics[-1].status[0].values}


@pytest.mark.slow
def test_camera_timeout_is_reported_and_no_bag_is_written(graph, tmp_path, cell_file, stack_demonstration):
    Cameras(graph, lambda: stack_demonstration.pairs[0].images).silent.add(1)
    recorder = graph.start("recorder", cell=cell_file, out=tmp_path / "recordings", duration=1.0, wait=3.0)
    assert "/camera/front_right/image_raw is silent" in recorder.wait_for_exit(2)
    assert not list((tmp_path / "recordings").iterdir())
