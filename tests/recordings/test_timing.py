"""Rates, lost frames and clocks."""

import numpy as np
import pytest
from lab_bags import START_NS, make_camera_records, make_header, make_stereo_records, select_frames

from mir_cell.cell import Cell
from mir_demo_capture import demonstration
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.rosbag.storage import Topic
from mir_demo_capture.rosbag.writer import BagWriter
from mir_perception.imaging.stereo_synchronizer import (
    StereoSynchronizer,
    estimate_capture_times,
    match_frame_indices,
)
from mir_utils.errors import InputError

SECOND_NS = 10**9


def restamp_frames(change, sides):
    records = make_stereo_records()
    for side in sides:
        for index, record in enumerate(select_frames(records, side)):
            stamp_ns = change(index, START_NS + index * SECOND_NS // 10)
            record.message.header = make_header(record.message.header.frame_id, stamp_ns)
    return records


@pytest.mark.parametrize("rate_hz", [5, 60])
def test_timeline_measures_the_frame_rate(rate_hz, bag, assert_marker_positions):
    assert assert_marker_positions(bag(make_stereo_records(12, rate_hz))).timeline.rate_hz == pytest.approx(
        rate_hz
    )


def test_cameras_at_different_rates_are_paired(bag, assert_marker_positions):
    assert_marker_positions(
        bag(make_camera_records(0, np.arange(36) / 30) + make_camera_records(1, np.arange(12) / 10))
    )


def test_dropped_frames_are_found_and_shift_nothing(bag, assert_marker_positions):
    times_s = np.arange(16) / 10
    records = make_camera_records(0, np.delete(times_s, [1, 7, 8])) + make_camera_records(
        1, np.delete(times_s, [0, 8])
    )
    timeline = assert_marker_positions(bag(records), 12, start_s=0.2).timeline
    np.testing.assert_allclose(timeline.find_dropped_frames(0), [(-0.2, 0.0, 1), (0.4, 0.7, 2)])
    np.testing.assert_allclose(timeline.find_dropped_frames(1), [(0.5, 0.7, 1)])


def test_free_running_cameras_are_paired(bag, assert_marker_positions):
    records = make_camera_records(0, np.arange(30) / 30) + make_camera_records(1, 0.01 + np.arange(30) / 29)
    assert_marker_positions(bag(records), range(28, 31), tolerance_m=0.0015)


STAMPS = {
    "zero": lambda index, stamp: 0,
    "some zero": lambda index, stamp: stamp if index % 4 else 0,
    "frozen": lambda index, stamp: START_NS,
    "since boot": lambda index, stamp: stamp - START_NS + 77 * SECOND_NS,
    "from zero": lambda index, stamp: stamp - START_NS,
    "an hour ahead": lambda index, stamp: stamp + 3600 * SECOND_NS,
    "a little ahead": lambda index, stamp: stamp + SECOND_NS * 6 // 100,
    "three frames behind": lambda index, stamp: stamp - SECOND_NS * 3 // 10,
    "stepped back": lambda index, stamp: stamp - (index > 6) * SECOND_NS // 2,
    "stepped on": lambda index, stamp: stamp + (index > 6) * 86400 * SECOND_NS,
    "one wild": lambda index, stamp: 12345 if index == 5 else stamp,
}


@pytest.mark.parametrize("sides", [[0], [1], [0, 1]], ids=["left", "right", "both"])
@pytest.mark.parametrize("stamps", STAMPS)
def test_invalid_stamps_keep_positions(stamps, sides, bag, assert_marker_positions):
    assert_marker_positions(bag(restamp_frames(STAMPS[stamps], sides)))


def test_camera_with_high_latency_is_paired_by_stamp(bag, assert_marker_positions):
    records = make_stereo_records()
    for record in select_frames(records, 1):
        record.arrival_ns += SECOND_NS // 4
    assert_marker_positions(bag(records))


@pytest.mark.parametrize(
    ("frame_indices", "outage"),
    [(range(10), "1.8 s to 4.8 s"), ([*range(5), *range(20, 25)], "0.8 s to 3.8 s")],
)
def test_outage_of_one_camera_is_refused(frame_indices, outage, bag):
    path = bag(
        make_camera_records(0, np.arange(25) / 5) + make_camera_records(1, np.array(frame_indices) / 5)
    )
    with pytest.raises(InputError, match=f"front_right.* is silent from {outage}"):
        open_demonstration(path, Cell())


@pytest.mark.parametrize("pause_end_s", [None, 1.0, 3.0])
def test_gap_in_both_cameras_is_refused_unless_marked_as_a_pause(
    pause_end_s, tmp_path, assert_marker_positions
):
    with BagWriter(tmp_path / "bag") as writer:
        for side in (0, 1):
            for record in make_camera_records(side, [0, 0.1, 0.2, 3.1, 3.2]):
                writer.write(Topic(record.topic, record.type), record.arrival_ns, record.data)
        if pause_end_s:
            writer.add_pause(START_NS + SECOND_NS // 4, START_NS + round(pause_end_s * SECOND_NS))
    if pause_end_s == 3.0:
        assert_marker_positions(tmp_path / "bag", 5)
    else:
        with pytest.raises(InputError, match=r"Both cameras .* from 0\.2 s to 3\.1 s"):
            open_demonstration(tmp_path / "bag", Cell())


def test_demonstration_starts_when_the_later_camera_does(bag, assert_marker_positions):
    records = make_camera_records(0, np.arange(25) / 5) + make_camera_records(1, np.arange(15, 25) / 5)
    assert_marker_positions(bag(records), 10, start_s=3)


def test_duration_and_frame_count_limits_are_enforced(bag, monkeypatch):
    with pytest.raises(InputError, match=r"lasts 1300 s, and the limit is 1200 s.*trim"):
        open_demonstration(bag(make_stereo_records(14, 0.01), "long"), Cell())
    monkeypatch.setattr(demonstration, "MAX_FRAMES", 10)
    with pytest.raises(InputError, match="over 10 frames"):
        open_demonstration(bag(make_stereo_records(11), "many"), Cell())


@pytest.mark.parametrize("seed", range(20))
def test_live_and_offline_pairing_match_simultaneous_frames(seed):
    rng = np.random.default_rng(seed)
    period_ns = SECOND_NS / rng.uniform(5, 60)
    phases = (0, rng.choice([0, rng.uniform(-0.38, 0.38)]))
    ticks = [np.flatnonzero(rng.random(200) > 0.15) for _ in phases]
    stamps_ns = [
        START_NS + ((tick + phase + rng.uniform(-0.005, 0.005, len(tick))) * period_ns).astype(int)
        for tick, phase in zip(ticks, phases, strict=True)
    ]
    arrivals_ns = [stamps + rng.integers(2 * 10**6, 14 * 10**6, len(stamps)) for stamps in stamps_ns]
    expected = np.column_stack(np.intersect1d(*ticks, return_indices=True)[1:]).tolist()

    assert match_frame_indices(estimate_capture_times(stamps_ns, arrivals_ns)).tolist() == expected
    synchronizer = StereoSynchronizer()
    arrivals = sorted((arrival, side, n) for side in (0, 1) for n, arrival in enumerate(arrivals_ns[side]))
    live = [
        pair
        for arrival_ns, side, n in arrivals
        for pair in synchronizer.add(side, stamps_ns[side][n], arrival_ns, n)
    ]
    assert [[left, right] for _, left, right in live] == expected


@pytest.mark.parametrize("late_side", [0, 1])
def test_synchronizer_never_pairs_frames_across_a_loop_restart(late_side):
    frames = [(side, loop, n) for loop in range(2) for n in range(12) for side in (1 - late_side, late_side)]
    frames[23], frames[24] = frames[24], frames[23]
    synchronizer, pairs = StereoSynchronizer(), []
    for side, loop, n in frames:
        pairs += synchronizer.add(side, 10**9 + n * 10**8, 10**10 + (11 * loop + n) * 10**8, (loop, n))
    assert all(left == right for _, left, right in pairs) and len(pairs) == 23
