"""The appearance detector on MuJoCo's renderings. It was trained on another renderer's."""

import json

import numpy as np
import pytest
from PIL import Image

from mir_cell.cell import Cell
from mir_cell.objects_file import load_objects
from mir_demo_capture.rosbag.writer import write_demonstration
from mir_perception.enrollment import format_objects_file
from mir_perception.imaging.stereo import StereoPair
from mir_perception.tracking.tracks import observe_objects
from mir_sim_bridge.synthetic.demonstration_renderer import render_task


@pytest.fixture(scope="module")
def blocks():
    return render_task("colours", "hand", 2, Cell())


def test_tracks_of_coloured_blocks_follow_the_truth(blocks, encoder):
    observation = observe_objects(blocks.pairs, blocks.cameras, blocks.objects, blocks.cell.basket, encoder)
    errors_m = np.linalg.norm(observation.positions_m - blocks.poses[..., :3], axis=2)
    assert not observation.list_quality_errors()
    assert np.median(errors_m) < 0.004 and errors_m[[0, -1]].max() < 0.008


def test_enroll_measures_each_block_and_overwrites_nothing(blocks, mir, tmp_path):
    write_demonstration(tmp_path / "bag", blocks.pairs[:6], blocks.cameras)
    mir("enroll", tmp_path / "bag", "--out", tmp_path / "objects.yaml")
    enrolled = load_objects(tmp_path / "objects.yaml")
    expected_m = [blocks.objects[index].shape.box_m for index in blocks.poses[0, :, 1].argsort()]
    assert np.array([shape.box_m for shape in enrolled.shapes]) == pytest.approx(
        np.array(expected_m), abs=0.007
    )
    assert Image.open(tmp_path / "objects.png").size == (1280, 640)
    assert "exists" in mir("enroll", tmp_path / "bag", "--out", tmp_path / "objects.yaml", status=2)


def test_enroll_fails_on_an_empty_surface(blocks, mir, tmp_path):
    images = (
        np.random.default_rng(0)
        .normal(np.outer(np.linspace(80, 160, 128), (1, 0.85, 0.6)), 4, (3, 2, 128, 128, 3))
        .astype(np.uint8)
    )
    write_demonstration(
        tmp_path / "bag", [StereoPair(0.1 * i, pair) for i, pair in enumerate(images)], blocks.cameras
    )
    assert "No object is seen" in mir(
        "enroll", tmp_path / "bag", "--out", tmp_path / "objects.yaml", status=1
    )


def test_locate_finds_the_objects_of_a_file(blocks, mir, tmp_path):
    Image.fromarray(blocks.pairs[0].images[0]).save(tmp_path / "view.png")
    (tmp_path / "objects.yaml").write_text(format_objects_file(blocks.objects))
    located = json.loads(mir("locate", tmp_path / "view.png", "--objects", tmp_path / "objects.yaml"))
    expected_px = blocks.cameras[0].project(blocks.poses[0, :, :3])
    assert np.array([located[name] for name in blocks.objects.names]) == pytest.approx(expected_px, abs=5)
