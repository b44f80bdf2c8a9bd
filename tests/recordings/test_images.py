"""Encodings, sizes and lenses all give the same positions; unusable images are refused."""

import random
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import pytest
from lab_bags import (
    PLANAR_ENCODINGS,
    make_camera_info,
    make_image_message,
    make_stereo_records,
    render_markers,
    select_frames,
    with_intrinsics,
)

from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_demo_capture.demonstration import open_demonstration
from mir_perception.imaging.image_decoding import decode_image
from mir_utils.errors import InputError

ENCODINGS = [
    *PLANAR_ENCODINGS,
    *["rgb8", "bgr8", "rgba8", "bgra8", "rgb16", "bgr16", "yuv422", "uyvy", "yuv422_yuy2", "yuyv"],
    *["bayer_rggb8", "bayer_bggr8", "bayer_gbrg8", "bayer_grbg8", "bayer_rggb16", "jpeg", "png"],
]
BARREL = (-0.35, 0.15, 0.003, -0.002, -0.03)


def make_cameras(*arguments):
    return [with_intrinsics(camera, *arguments) for camera in CANONICAL_CAMERAS]


def select_camera_infos(records):
    return [record.message for record in records if record.topic.endswith("camera_info")]


def get_error_message(path):
    with pytest.raises(InputError) as caught:
        list(open_demonstration(path, Cell()).pairs())
    return str(caught.value)


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_decode_image_keeps_colours(encoding, padding):
    colours = np.array([[[204, 51, 38], [115, 168, 51]], [[26, 28, 133], [128, 128, 128]]], np.uint8)
    image = colours.repeat(16, 0).repeat(32, 1)
    decoded = decode_image(make_image_message(image, encoding, padding=padding))
    assert decoded.shape == image.shape
    np.testing.assert_allclose(decoded[8::16, 16::32].astype(int), colours, atol=3)


def test_decode_image_scales_big_endian_twelve_bit_data():
    image = np.full((4, 4, 3), (200, 100, 50), np.uint8)
    message = make_image_message(image, "rgb16")
    message.data, message.is_bigendian = (image.astype(int) << 4).astype(">u2").view(np.uint8).ravel(), 1
    assert (decode_image(message) == image).all()


@pytest.mark.parametrize("encoding", ["bgra8", "yuv422", "yuv422_yuy2", "bayer_grbg8", "jpeg", "png"])
def test_encoding_keeps_positions(encoding, bag, assert_marker_positions):
    assert_marker_positions(bag(make_stereo_records(3, encoding=encoding, padding=4)), 3, tolerance_m=0.0015)


@pytest.mark.parametrize("size", [(160, 120), (321, 243), (480, 640), (1920, 1200)])
@pytest.mark.parametrize("distortion", [(), BARREL, (*BARREL, 0.4, 0.1, 0.0)], ids=["ideal", "5", "8"])
def test_size_and_lens_keep_positions(size, distortion, bag, assert_marker_positions):
    assert_marker_positions(
        bag(make_stereo_records(2, cameras=make_cameras(*size, distortion), encoding="jpeg")), 2
    )


@pytest.mark.parametrize(
    ("model", "term_count"), [("equidistant", 4), ("equidistant", 5), ("fisheye", 8), ("Kannala-Brandt4", 4)]
)
def test_fisheye_model_keeps_positions(model, term_count, bag, assert_marker_positions):
    cameras = make_cameras(640, 480, (-0.3, 0.05, 0.0, 0.0))
    records = make_stereo_records(
        2, cameras=cameras, draw_image=lambda *view: render_markers(*view, fisheye=True)
    )
    for info in select_camera_infos(records):
        info.distortion_model, info.d = model, np.pad(info.d, (0, term_count - 4))
    assert_marker_positions(bag(records), 2, tolerance_m=0.0004)


@pytest.mark.parametrize("size", [(320, 240), (1280, 960)])
def test_camera_info_for_another_resolution_is_rescaled(size, bag, assert_marker_positions):
    def draw_image(*view):
        return cv2.resize(render_markers(*view), size, interpolation=cv2.INTER_LINEAR)

    assert_marker_positions(
        bag(make_stereo_records(2, cameras=make_cameras(640, 480, BARREL), draw_image=draw_image)),
        2,
        tolerance_m=0.0004,
    )


def test_region_of_interest_and_binning_keep_positions(bag, assert_marker_positions):
    def draw_image(*view):
        return cv2.resize(render_markers(*view)[20:420, 100:600], (250, 200), interpolation=cv2.INTER_AREA)

    records = make_stereo_records(2, cameras=make_cameras(640, 480), draw_image=draw_image)
    for info in select_camera_infos(records):
        info.binning_x = info.binning_y = 2
        info.roi = replace(info.roi, x_offset=100, y_offset=20, width=500, height=400)
    assert_marker_positions(bag(records), 2, tolerance_m=0.0004)


@pytest.mark.parametrize("name", ["image_rect_color", "image_rectified", "rect/image", "image_undistorted"])
def test_rectified_topics_use_the_projection_matrix(name, bag, assert_marker_positions):
    records = make_stereo_records(2, cameras=make_cameras(640, 480))
    for record in records:
        record.topic = record.topic.replace("image_raw", name)
    for info in select_camera_infos(records):
        info.d, info.k = np.array(BARREL), info.k * 1.2
    path = bag(records)
    assert_marker_positions(path, 2)
    with pytest.raises(InputError, match="already undistorted"):
        open_demonstration(path, Cell().with_cameras(make_cameras(640, 480, BARREL)))


def test_upside_down_camera_gives_an_upright_view(bag, assert_marker_positions):
    left, right = CANONICAL_CAMERAS
    rotated = replace(left, base_from_optical=left.base_from_optical @ np.diag([-1, -1, 1, 1]))
    view = assert_marker_positions(bag(make_stereo_records(2, cameras=(rotated, right))), 2).cameras[0]
    assert view.base_from_optical[2, 1] < 0


def test_isolated_corrupt_frames_are_skipped(bag, assert_marker_positions):
    records = make_stereo_records()
    select_frames(records, 0)[0].message.data[:] = 0
    select_frames(records, 1)[5].message.data = np.zeros(10, np.uint8)
    assert_marker_positions(bag(records), 10, start_s=0.1)


def render_grey(*view):
    return render_markers(*view)[..., [1, 1, 1]]


def render_noise(*_):
    return np.random.default_rng(0).normal(12, 4, (128, 128, 3)).clip(0).astype(np.uint8)


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        ({"encoding": "mono8"}, "grey"),
        ({"draw_image": render_grey}, "grey"),
        ({"draw_image": render_grey, "encoding": "jpeg"}, "grey"),
        ({"draw_image": render_noise}, "Uncover the lens"),
        ({"draw_image": lambda *_: np.zeros((2, 5000, 3), np.uint8), "encoding": "png"}, "4096"),
        ({"draw_image": lambda *view: cv2.resize(render_markers(*view), (160, 90))}, "calibrated at 128×128"),
    ],
)
def test_unusable_images_are_refused_with_their_cause(variant, cause, bag):
    message = get_error_message(bag(make_stereo_records(4, **variant)))
    assert cause in message
    assert "/camera/front_left/image_raw" in message


def test_blank_frames_for_over_two_seconds_are_refused(bag):
    records = make_stereo_records(
        40,
        5,
        draw_image=lambda camera, time_s: render_noise() if time_s > 5 else render_markers(camera, time_s),
    )
    assert "Uncover the lens" in get_error_message(bag(records))


@pytest.mark.parametrize("focal_px", [0, 1, np.nan])
def test_uncalibrated_camera_info_is_refused(focal_px, bag):
    records = make_stereo_records(2)
    select_camera_infos(records)[1].k[[0, 4]] = focal_px
    assert "front_right/image_raw" in (message := get_error_message(bag(records)))
    assert "no calibration" in message


def test_valid_camera_info_replaces_an_earlier_empty_one(bag, assert_marker_positions):
    records = make_stereo_records(2)
    empty = replace(CANONICAL_CAMERAS[0], intrinsics=np.zeros((3, 3)))
    assert_marker_positions(bag([replace(records[1], message=make_camera_info(empty)), *records]), 2)


def test_fuzzed_image_is_decoded_or_refused():
    rng, image, decoded = random.Random(0), np.full((6, 8, 3), 99, np.uint8), 0
    for _ in range(2000):
        message = make_image_message(image, rng.choice(ENCODINGS[:-2]))
        message.encoding = rng.choice([*ENCODINGS, "8UC3", "16SC4", "32FC3", "nv21", "RGB8", ""])
        setattr(message, rng.choice(["width", "height", "step"]), rng.choice([0, 1, 2, 3, 7, 48, 2**32 - 1]))
        with suppress(InputError):
            rgb = decode_image(message)
            assert (rgb.shape, rgb.dtype) == ((message.height, message.width, 3), np.uint8)
            decoded += 1
    assert decoded


def rename_topics(records, old, make_message):
    return [replace(record, topic=record.topic.replace(old, make_message)) for record in records]


@pytest.mark.parametrize("with_cell", [False, True])
def test_image_rect_raw_keeps_its_distortion(with_cell, bag, assert_marker_positions):
    cameras = make_cameras(320, 240, BARREL)
    path = bag(rename_topics(make_stereo_records(2, cameras=cameras), "image_raw", "image_rect_raw"))
    assert_marker_positions(path, 2, Cell().with_cameras(cameras) if with_cell else None, tolerance_m=0.0005)


@pytest.mark.parametrize(("model", "term_count"), [("radtan", 4), ("plumb_bob", 2), ("Brown Conrady", 6)])
def test_opencv_model_under_other_names_and_term_counts(model, term_count, bag, assert_marker_positions):
    records = make_stereo_records(2, cameras=make_cameras(320, 240, (-0.35, 0.15, 0, 0, 0)))
    for info in select_camera_infos(records):
        info.distortion_model, info.d = model, np.pad(info.d, (0, 1))[:term_count]
    assert_marker_positions(bag(records), 2, tolerance_m=0.0005)


def test_region_of_interest_beyond_the_calibrated_size_is_refused(bag):
    records = make_stereo_records(2)
    select_camera_infos(records)[0].roi = replace(
        select_camera_infos(records)[0].roi, y_offset=30, width=128, height=128
    )
    assert "region of interest" in get_error_message(bag(records))


def test_transposed_camera_matrix_is_refused(bag):
    records = make_stereo_records(2)
    select_camera_infos(records)[0].k = select_camera_infos(records)[0].k.reshape(3, 3).T.ravel()
    assert "transposed" in get_error_message(bag(records))


def test_mislabelled_data_is_refused_with_its_cause():
    image = render_markers(CANONICAL_CAMERAS[0], 0)
    jpeg, yuv = make_image_message(image, "jpeg"), make_image_message(image, "yuv422")
    for message, cause in [
        (replace(yuv, data=np.resize(jpeg.data, yuv.data.size)), "hold JPEG"),
        (replace(make_image_message(image, "rgba8"), encoding="rgb8"), "4 bytes a pixel"),
        (replace(make_image_message(image, "bgr8"), encoding="8UC3"), "order of the colour channels"),
        (replace(jpeg, format="h264"), "video stream"),
    ]:
        with pytest.raises(InputError, match=cause):
            decode_image(message)


def test_step_given_in_pixels_is_ignored_if_the_data_has_no_padding():
    image = render_markers(CANONICAL_CAMERAS[0], 0)
    assert (decode_image(replace(make_image_message(image, "rgb8"), step=128)) == image).all()


def test_compressed_format_gives_the_channel_order():
    image = render_markers(CANONICAL_CAMERAS[0], 0)
    message = replace(make_image_message(image[..., ::-1], "png"), format="rgb8; png compressed rgb8")
    assert (decode_image(message) == image).all()
