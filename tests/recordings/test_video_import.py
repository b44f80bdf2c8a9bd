"""`mir demos import` of the containers that cameras, phones and screen recorders write."""

import av
import numpy as np
import pytest
from lab_bags import render_markers, with_intrinsics

from mir_cell.cell import CANONICAL_CAMERAS, Cell, save_cell

CAMERAS = tuple(with_intrinsics(camera, 320, 240) for camera in CANONICAL_CAMERAS)
RATE_HZ = 25


def write_video(path, camera, frame_indices, first_pts=0, rotation_deg=0, options=None):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", RATE_HZ, options={"crf": "12", "preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = (
            (240, 320) if rotation_deg % 180 else (320, 240)
        )
        if rotation_deg:
            stream.set_display_rotation(rotation_deg)
        for index in frame_indices:
            rgb = np.rot90(render_markers(camera, index / RATE_HZ), -rotation_deg // 90)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            frame.pts = first_pts + index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.fixture
def import_videos(tmp_path, mir):
    def run(paths, *arguments, status=0):
        save_cell(Cell().with_cameras(CAMERAS), tmp_path / "cell.yaml")
        options = ["--cell", tmp_path / "cell.yaml", "--out", tmp_path / "bag", *arguments]
        return mir("demos", "import", *paths, *options, status=status)

    return run


VARIANTS = {
    "no stated duration": ("mkv", {"options": {"live": "1"}}),
    "late first timestamp": ("ts", {"first_pts": 5000}),
    "no timestamps": ("h264", {}),
    "variable rate": ("mp4", {"frame_indices": [0, 1, 2, 3, 7, 8, 12, 13]}),
    "rotation tag": ("mp4", {"rotation_deg": 90}),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_container_variant_keeps_positions(variant, tmp_path, import_videos, assert_marker_positions):
    suffix, options = VARIANTS[variant]
    options = {"frame_indices": range(8)} | options
    import_videos([write_video(tmp_path / f"{side}.{suffix}", CAMERAS[side], **options) for side in (0, 1)])
    assert_marker_positions(tmp_path / "bag", 8)


def test_text_tags_need_not_be_utf8_and_objects_are_stored(tmp_path, import_videos, assert_marker_positions):
    paths = [write_video(tmp_path / f"{side}.mkv", CAMERAS[side], range(3)) for side in (0, 1)]
    paths[0].write_bytes(paths[0].read_bytes().replace(b"Lavf", b"\xc9t\xe9 "))
    (tmp_path / "objects.yaml").write_text("plate: {cylinder: [0.15, 0.01], colour: [240, 240, 240]}")
    import_videos(paths, "--objects", tmp_path / "objects.yaml")
    assert assert_marker_positions(tmp_path / "bag", 3).objects.names == ("plate",)


@pytest.mark.parametrize(("suffix", "options"), [("mp4", {"movflags": "faststart"}), ("mkv", None)])
def test_truncated_video_is_refused(suffix, options, tmp_path, import_videos):
    paths = [
        write_video(tmp_path / f"{side}.{suffix}", CAMERAS[side], range(50), options=options)
        for side in (0, 1)
    ]
    paths[0].write_bytes(paths[0].read_bytes()[: paths[0].stat().st_size // 2])
    assert "damaged" in import_videos(paths, "--offset", 0, status=2)
    assert not (tmp_path / "bag").exists()
