"""Finding the two cameras and their poses among whatever else was recorded."""

from dataclasses import replace

import numpy as np
import pytest
from lab_bags import (
    START_NS,
    Record,
    make_camera_records,
    make_message,
    make_stereo_records,
    make_tf_message,
    render_markers,
    with_intrinsics,
    write_mcap,
)
from scipy.spatial.transform import Rotation

from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_demo_capture.demonstration import open_demonstration
from mir_demo_capture.rosbag.storage import Topic
from mir_demo_capture.rosbag.writer import BagWriter
from mir_utils.errors import InputError

TIMES_S = [0.0, 0.1]
LEFT, RIGHT = (camera.base_from_optical for camera in CANONICAL_CAMERAS)


def drop_topics(records, suffix):
    return [record for record in records if not record.topic.endswith(suffix)]


@pytest.mark.parametrize(
    "namespaces",
    [
        ("/left", "/right"),
        ("/stereo/left/color", "/stereo/right/color"),
        ("/camLeft", "/camRight"),
        ("/cam_l", "/cam_r"),
        ("/cell2/camera/front_left", "/cell2/camera/front_right"),
        ("/cam1", "/cam0"),  # Ordered by position.
    ],
)
def test_cameras_are_selected_under_other_topic_names(namespaces, bag, assert_marker_positions):
    left, _ = assert_marker_positions(bag(make_stereo_records(2, namespaces=namespaces)), 2).timeline.streams
    assert left.topic.name == f"{namespaces[0]}/image_raw"


def test_extra_topics_and_cameras_are_ignored(bag, assert_marker_positions):
    def render_black(*_):
        return np.zeros((128, 128, 3), np.uint8)

    records = make_stereo_records(2, namespaces=("/left/color", "/right/color"))
    records += make_stereo_records(2, namespaces=("/left/color", "/right/color"), encoding="jpeg")
    for namespace, encoding in [("/left/depth", "mono16"), ("/right_hand_camera", "rgb8"), ("/top", "rgb8")]:
        records += make_camera_records(0, TIMES_S, None, encoding, 0, namespace, namespace[1:], render_black)
    assert_marker_positions(
        bag([*records, Record("/notes", START_NS, make_message("std_msgs/String", "recording 3"))]), 2
    )


def test_three_ambiguous_cameras_need_a_cell_file(bag, assert_marker_positions):
    path = bag([r for n in range(3) for r in make_camera_records(n % 2, TIMES_S, namespace=f"/cam{n}")])
    with pytest.raises(InputError, match=r"Cannot tell the left and right.*--cell"):
        open_demonstration(path, Cell())
    cameras = {"front_left": {"topic": "/cam2/image_raw"}, "front_right": {"topic": "/cam1/image_raw"}}
    assert_marker_positions(path, 2, Cell(cameras=cameras))


def test_one_camera_on_two_topics_is_refused(bag):
    path = bag(make_camera_records(0, TIMES_S) + make_camera_records(0, TIMES_S, encoding="jpeg"))
    with pytest.raises(InputError, match="only one camera"):
        open_demonstration(path, Cell())


def test_late_transform_chain_gives_the_camera_poses(bag, assert_marker_positions):
    base, rig = np.tile(np.eye(4), (2, 1, 1))
    base[:3], rig[:3] = (
        np.c_[rotation.as_matrix(), [0.3, -1, 2]] for rotation in Rotation.random(2, random_state=0)
    )
    links = [("/world", "base", base), ("world", "/rig", rig)]
    links += [
        ("rig", f"optical_{n}", np.linalg.inv(rig) @ base @ pose) for n, pose in enumerate((LEFT, RIGHT))
    ]
    late = [Record("/tf_static", START_NS + 5 * 10**9, make_tf_message(link)) for link in links]
    assert_marker_positions(bag(drop_topics(make_stereo_records(2), "tf_static") + late), 2)


@pytest.mark.parametrize("missing", ["tf_static", "camera_info"])
def test_uncalibrated_bag_needs_a_cell_file(missing, bag, assert_marker_positions):
    path = bag(drop_topics(make_stereo_records(2), missing))
    with pytest.raises(InputError, match=rf"no calibration.*--cell.*{missing}"):
        open_demonstration(path, Cell())
    assert_marker_positions(path, 2, Cell().with_cameras(CANONICAL_CAMERAS))


def test_cell_file_overrides_the_bag(bag, assert_marker_positions):
    records = make_stereo_records(2)
    records[0] = replace(records[0], message=make_tf_message(("base", "optical_0", RIGHT)))
    assert_marker_positions(bag(records), 2, Cell().with_cameras(CANONICAL_CAMERAS))


@pytest.mark.parametrize(
    ("links", "cause"),
    [
        ([("base", "optical_0", LEFT * [1, 1, 1, 1000])], "in metres"),
        ([("base", "optical_0", LEFT[:, [2, 0, 1, 3]] * [1, -1, -1, 1])], "optical frame"),
        ([("mount", "optical_0", LEFT), ("optical_0", "mount", LEFT)], "loop"),
        ([("table", "optical_0", LEFT)], "no static transforms lead from 'base'"),
    ],
)
def test_invalid_camera_pose_is_refused(links, cause, bag):
    records = make_stereo_records(2)
    records[0] = replace(records[0], message=make_tf_message(*links))
    with pytest.raises(InputError, match=cause):
        open_demonstration(bag(records), Cell())


def publish_on_tf(get_pose):
    """Return stereo records whose camera poses are on /tf at 100 Hz, beside a moving joint."""
    records = drop_topics(make_stereo_records(2), "tf_static")
    for index in range(300):
        links = [("base", "optical_0", get_pose(index)), ("base", "optical_1", RIGHT)]
        links.append(("base", "right_l0", LEFT * [1, 1, 1, 1 + index]))
        links.append(("world", "base", RIGHT * [1, 1, 1, 1 + index]))
        records += [Record("/tf", START_NS + index * 10**7, make_tf_message(link)) for link in links]
    return records


def translate(pose, offset_m):
    moved = pose.copy()
    moved[:3, 3] += offset_m
    return moved


def test_constant_poses_on_tf_are_used_despite_jitter(bag, assert_marker_positions):
    rng = np.random.default_rng(0)
    assert_marker_positions(bag(publish_on_tf(lambda _: translate(LEFT, rng.normal(0, 0.0007, 3)))), 2)


def test_moving_camera_on_tf_is_refused(bag):
    path = bag(publish_on_tf(lambda index: translate(LEFT, 0.02 * (index > 200))))
    with pytest.raises(InputError, match=r"to 'optical_0' on /tf moves by 35 mm"):
        open_demonstration(path, Cell())


def test_cameras_that_share_a_frame_are_refused(bag):
    with pytest.raises(InputError, match="both have the frame_id 'camera'"):
        open_demonstration(bag(make_stereo_records(2, frame="camera")), Cell())


def test_rectified_pair_takes_its_baseline_from_the_projection_matrix(bag, assert_marker_positions):
    left = with_intrinsics(CANONICAL_CAMERAS[0], 320, 240)
    right = replace(left, base_from_optical=translate(LEFT, 0.12 * LEFT[:3, 0]))
    records = make_camera_records(0, TIMES_S, left, frame="stereo")
    records += drop_topics(make_camera_records(1, TIMES_S, right, frame="stereo"), "tf_static")
    next(r for r in records if r.topic == "/camera/front_right/camera_info").message.p[3] = (
        -0.12 * left.intrinsics[0, 0]
    )
    for record in records:
        record.topic = record.topic.replace("image_raw", "image_rect")
    assert_marker_positions(bag(records), 2, tolerance_m=0.004)


def render_grey(*view):
    return render_markers(*view)[..., [1, 1, 1]]


@pytest.mark.parametrize("encoding", ["mono8", "jpeg"])
def test_grey_stereo_pair_is_not_preferred_to_colour_cameras(encoding, bag, assert_marker_positions):
    records = make_stereo_records(2, namespaces=("/oak/rgb", "/usb_cam"))
    records += make_stereo_records(
        2, namespaces=("/oak/left", "/oak/right"), encoding=encoding, draw_image=render_grey
    )
    assert_marker_positions(bag(records), 2)


def test_grey_compressed_topic_is_not_preferred_to_a_sparser_colour_one(bag, assert_marker_positions):
    records = make_stereo_records(4, 5) + make_stereo_records(8, encoding="jpeg", draw_image=render_grey)
    assert_marker_positions(bag(records), 4)


def test_camera_without_a_fixed_pose_is_not_a_candidate(bag, assert_marker_positions):
    records = make_stereo_records(2, namespaces=("/cam1", "/cam0"))
    records += drop_topics(make_camera_records(0, TIMES_S, namespace="/cam2", frame="moving"), "tf_static")
    assert_marker_positions(bag(records), 2)


@pytest.mark.parametrize(("encoding", "cause"), [("ros1", "ROS 1"), ("protobuf", "encoding .* is protobuf")])
def test_mcap_of_other_middleware_is_refused(encoding, cause, tmp_path):
    path = write_mcap(tmp_path / "bag.mcap", make_stereo_records(2), message_encoding=encoding)
    with pytest.raises(InputError, match=cause):
        open_demonstration(path, Cell())


def test_video_transport_is_named(tmp_path):
    with BagWriter(tmp_path / "bag") as writer:
        writer.write(Topic("/left/image_raw/ffmpeg", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"), 1, b"0")
    with pytest.raises(InputError, match=r"video stream of type .*FFMPEGPacket"):
        open_demonstration(tmp_path / "bag", Cell())
