"""`mir demos list`, `trim`, `repair` and `import`. What they write is read back by `rosbags` too."""

import json
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
from lab_bags import (
    START_NS,
    Record,
    make_camera_records,
    make_message,
    make_stereo_records,
    read_all_files,
    render_markers,
    with_intrinsics,
    write_humble_bag,
    write_mcap,
)
from rosbags.highlevel import AnyReader

from mir_cell.cell import CANONICAL_CAMERAS, Cell, save_cell
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.recording_store import discard_recording, find_newest_recording
from mir_demo_capture.rosbag.reader import Bag
from mir_demo_capture.rosbag.storage import Topic
from mir_demo_capture.rosbag.writer import BagWriter, write_demonstration

CAMERAS = tuple(with_intrinsics(camera, 320, 240, (-0.3, 0.1, 0, 0, 0)) for camera in CANONICAL_CAMERAS)


def count_messages_with_rosbags(path):
    with AnyReader([path]) as reader:
        topics = [
            connection.topic
            for connection, _, data in reader.messages()
            if reader.deserialize(data, connection.msgtype)
        ]
        assert len(topics) == reader.message_count
    return Counter(topics)


def test_written_demonstration_reads_back_exactly(tmp_path, bag):
    source = open_demonstration(bag(make_stereo_records(3)), Cell())
    write_demonstration(tmp_path / "copy", source.pairs(), source.cameras, "stick", simulated=True)
    copy = open_demonstration(tmp_path / "copy", Cell())
    assert (copy.manipulator, copy.simulated) == ("stick", True)
    for before, after in zip(source.pairs(), copy.pairs(), strict=True):
        assert before.time_s == after.time_s
        assert (before.images == after.images).all()
    assert count_messages_with_rosbags(tmp_path / "copy").total() == 9


def test_unclosed_writer_loses_nothing(tmp_path, assert_marker_positions):
    with BagWriter(tmp_path / "recording", "hand", simulated=False) as writer:
        for record in make_stereo_records():
            writer.write(Topic(record.topic, record.type), record.arrival_ns, record.data)
        shutil.copytree(tmp_path / "recording", tmp_path / "killed")
    assert assert_marker_positions(tmp_path / "killed").manipulator == "hand"


def test_list_reports_counts_errors_and_escapes_names(tmp_path, bag, mir):
    bag(make_stereo_records(), "good")
    bag(make_camera_records(0, [0, 0.1]), "one").rename(tmp_path / "one\x1b[2J\ncamera")
    (tmp_path / "junk").mkdir()
    (tmp_path / "junk" / "junk.mcap").write_text("junk")
    valid, junk, single_camera = json.loads(mir("demos", "list", tmp_path, "--json"))["recordings"]
    assert (valid["pairs"], valid["messages"], valid["rate_hz"], valid["refusal"]) == (12, 28, 10, None)
    assert "not an MCAP" in junk["refusal"]
    assert single_camera["topics"]["/camera/front_left/image_raw"] == {
        "type": "sensor_msgs/msg/Image",
        "messages": 2,
    }
    text = mir("demos", "list", tmp_path)
    assert "\x1b" not in text
    assert r"one\x1b[2J\ncamera has only one camera" in text


def test_trim_keeps_the_calibration_and_the_messages_in_the_interval(tmp_path, mir, assert_marker_positions):
    records = make_stereo_records(20)
    records[0].arrival_ns += 9 * 10**9
    records += [
        Record("/notes", START_NS + n * 10**8 + 5 * 10**7, make_message("std_msgs/String", ""))
        for n in range(20)
    ]
    path = write_humble_bag(tmp_path / "in" / "bag", records, parts=3)
    before = read_all_files(path)
    assert "6 pairs" in mir("demos", "trim", path, "--start", 0.5, "--end", 1, "--out", tmp_path / "part")
    assert_marker_positions(tmp_path / "part", 6, start_s=0.5)
    assert count_messages_with_rosbags(tmp_path / "part")["/notes"] == 5
    assert read_all_files(path) == before


def test_trim_accepts_a_recording_over_the_duration_limit(tmp_path, bag, mir, assert_marker_positions):
    path = bag([r for side in (0, 1) for r in make_camera_records(side, [0, 0.1, 0.2, 1300])])
    mir("demos", "trim", path, "--end", 250, "--out", tmp_path / "part")
    assert_marker_positions(tmp_path / "part", 3)


def test_trim_refusals_write_nothing(tmp_path, bag, mir):
    path = bag(make_stereo_records())
    before = read_all_files(tmp_path)
    assert "within its 1.10 s" in mir(
        "demos", "trim", path, "--start", 5, "--out", tmp_path / "new", status=2
    )
    assert "never overwritten" in mir("demos", "trim", path, "--out", path, status=2)
    assert "inside the recording" in mir("demos", "trim", path, "--out", path / "new", status=2)
    assert read_all_files(tmp_path) == before


def test_repair_copies_the_intact_messages_of_a_truncated_bag(tmp_path, mir, assert_marker_positions):
    path = write_mcap(tmp_path / "crashed.mcap", make_stereo_records())
    path.write_bytes(data := path.read_bytes()[:-200_000])
    assert "cut short" in mir("demos", "repair", path, "--out", tmp_path / "intact")
    assert not assert_marker_positions(tmp_path / "intact", range(9, 11)).bag_index.list_data_losses()
    assert count_messages_with_rosbags(tmp_path / "intact").total() == len(list(Bag(path).read_messages()))
    assert path.read_bytes() == data


@pytest.fixture
def import_videos(tmp_path, mir):
    """Return a function that writes two ranges of frames as 20 Hz videos, and imports them."""

    def run_import(spans, *arguments, cell=None, status=0):
        save_cell(cell or Cell().with_cameras(CAMERAS), tmp_path / "cell.yaml")
        paths = [tmp_path / "left 100%d.mp4", tmp_path / "right.mp4"]
        for path, camera, span in zip(paths, CAMERAS, spans, strict=True):
            video = cv2.VideoWriter(
                str(tmp_path / "new.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 20, (320, 240)
            )
            for index in span:
                video.write(np.ascontiguousarray(render_markers(camera, index / 20)[..., ::-1]))
            video.release()
            (tmp_path / "new.mp4").rename(path)
        options = ["--cell", tmp_path / "cell.yaml", "--out", tmp_path / "bag", *arguments]
        return mir("demos", "import", *paths, *options, status=status)

    return run_import


def test_import_stores_frames_calibration_and_manipulator(tmp_path, import_videos, assert_marker_positions):
    import_videos([range(15), range(15)], "--manipulator", "hand")
    assert assert_marker_positions(tmp_path / "bag", 15).manipulator == "hand"
    assert count_messages_with_rosbags(tmp_path / "bag").total() == 33


@pytest.mark.parametrize("sign", [1, -1])
def test_import_of_videos_that_start_apart(sign, tmp_path, import_videos, assert_marker_positions):
    spans = [range(20), range(8, 20)][::sign]
    assert "Give --offset" in import_videos(spans, status=2)
    import_videos(spans, "--offset", 0.4 * sign)
    assert_marker_positions(tmp_path / "bag", 12, start_s=0.4)


def test_import_refusals_write_nothing(tmp_path, import_videos, mir):
    assert "mir calibrate" in import_videos([range(3), range(3)], cell=Cell(), status=2)
    assert "do not overlap" in import_videos([range(3), range(3)], "--offset", 9, status=2)
    cell, video = tmp_path / "cell.yaml", tmp_path / "right.mp4"
    for other, cause in [
        (cell, "not a video"),
        (video, "given twice"),
        (tmp_path / "no.mp4", "does not exist"),
    ]:
        assert cause in mir(
            "demos", "import", other, video, "--cell", cell, "--out", tmp_path / "bag", status=2
        )
    assert not (tmp_path / "bag").exists()


def test_directory_of_discarded_recordings_has_no_newest(stack_bag, tmp_path):
    recording = shutil.copytree(stack_bag, tmp_path / "demos" / "2027-01-01_10-00-00_hand")
    assert find_newest_recording(recording.parent) == recording
    discard_recording(recording)
    assert (
        find_newest_recording(recording.parent) is None
        and find_newest_recording(tmp_path / "nowhere") is None
    )
