import json

import numpy as np
import pytest
from PIL import Image

from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.robots.sawyer import NEUTRAL_RAD
from mir_cell.scene import get_stack_names
from mir_demo_capture.rosbag.writer import write_demonstration
from mir_experiments.benchmark.ground_truth import compute_true_stacks
from mir_perception.detectors.blobs import find_blobs, load_colours
from mir_perception.detectors.success import score_pairs
from mir_perception.imaging.stereo import StereoPair
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.rendering.scene_renderer import Appearance, SceneRenderer
from mir_sim_bridge.synthetic import manipulator_geometry


def render_pair(positions_m, appearance=None, held=False):
    poses = np.hstack([positions_m, np.tile((1, 0, 0, 0), (3, 1))])
    hand = manipulator_geometry.build_hand(np.random.default_rng(1), poses[0, :3], 0, 0.05) if held else []
    with SceneRenderer(Cell(), DEFAULT_OBJECTS) as renderer:
        renderer.set_appearance(appearance or Appearance(robot_visible=False))
        renderer.set_state(make_qpos(NEUTRAL_RAD, 0, poses), hand)
        return np.stack([renderer.render_rgb(camera) for camera in CANONICAL_CAMERAS])


def test_score_detects_the_lift_and_the_stack(stack_bag, stack_demonstration, mir):
    ((top, bottom),) = get_stack_names(
        compute_true_stacks(stack_demonstration.poses, DEFAULT_OBJECTS, Cell()), DEFAULT_OBJECTS.names
    )
    result = json.loads(mir("score", stack_bag, "--json"))
    assert (result["lifted"], result["stacks"]) == ([top], [[top, bottom]])


@pytest.mark.parametrize(
    ("red_m", "held", "stacks"),
    [
        ((0.6, 0.03, 0.1233), False, [["red", "blue"]]),
        ((0.6, 0.03, 0.1233), True, []),
        ((0.6, 0.03, 0.14), True, []),
        ((0.55, 0.08, 0.0733), False, []),
    ],
    ids=["released", "still held", "held above", "hidden behind"],
)
def test_score_counts_only_released_objects_as_stacked(encoder, red_m, held, stacks):
    images = render_pair([red_m, (0.62, -0.07, 0.0733), (0.6, 0.03, 0.0733)], held=held)
    pairs = [StereoPair(frame / 10, images) for frame in range(6)]
    assert (
        score_pairs(pairs, CANONICAL_CAMERAS, DEFAULT_OBJECTS, Cell().basket, encoder).to_named_dict()[
            "stacks"
        ]
        == stacks
    )


@pytest.mark.parametrize("size_px", [(96, 96), (128, 128), (1600, 1200)])
def test_locate_returns_image_pixels_and_null_for_an_absent_object(tmp_path, mir, size_px):
    positions_m = np.array([(0.56, -0.05, 0.0733), (0.6, 0, 0.0733), (0.66, 0.05, 0.0733)])
    appearance = Appearance(
        np.array([[0.8, 0.2, 0.15, 1], [0, 1, 0, 0], [0.1, 0.11, 0.52, 1]]), robot_visible=False
    )
    image = Image.new("RGB", size_px, (120, 120, 120))
    image.paste(Image.fromarray(render_pair(positions_m, appearance)[0]).resize((size_px[1],) * 2))
    image.save(tmp_path / "photo.jpg")
    result, scale = json.loads(mir("locate", tmp_path / "photo.jpg")), size_px[1] / 128
    assert result["green"] is None
    for index in (0, 2):
        assert result[DEFAULT_OBJECTS.names[index]] == pytest.approx(
            scale * CANONICAL_CAMERAS[0].project(positions_m[index]), abs=2.5 * scale
        )


def test_colours_sampled_from_a_frame_find_objects_that_the_defaults_miss(tmp_path, mir):
    positions_m = np.array([(0.56, -0.07, 0.0733), (0.6, 0, 0.0733), (0.66, 0.07, 0.0733)])
    appearance = Appearance(
        np.array([[0.9, 0.1, 0.7, 1], [0.9, 0.75, 0.1, 1], [0.1, 0.8, 0.8, 1]]), robot_visible=False
    )
    images, centres_px = render_pair(positions_m, appearance), CANONICAL_CAMERAS[0].project(positions_m)
    write_demonstration(tmp_path / "bag", [StereoPair(0, images)], CANONICAL_CAMERAS)
    centre_options = [
        word
        for name, centre in zip(DEFAULT_OBJECTS.names, centres_px, strict=True)
        for word in (f"--{name}", *centre)
    ]
    mir("colours", tmp_path / "bag", "--out", tmp_path / "colours.yaml", *centre_options)
    assert np.isnan(find_blobs(images[0])).all()
    assert find_blobs(images[0], load_colours(tmp_path / "colours.yaml").hsv_ranges) == pytest.approx(
        centres_px, abs=3
    )
