from dataclasses import replace

import numpy as np
import pytest

from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet
from mir_cell.shape import Shape
from mir_demo_capture.rosbag.writer import write_demonstration
from mir_perception.tracking.smoothing import smooth_path
from mir_perception.tracking.tracks import observe_objects
from mir_sim_bridge.synthetic.demonstration_renderer import Conditions, render_demonstration


def test_encode_matches_the_ground_truth_and_embeds_pairs_independently(
    stack_bag, stack_demonstration, mir, tmp_path, encoder
):
    mir("encode", stack_bag, "--out", tmp_path / "out.npz")
    arrays = np.load(tmp_path / "out.npz")
    errors_m = np.linalg.norm(arrays["positions"] - stack_demonstration.poses[..., :3], axis=2)
    assert np.median(errors_m) < 0.003 and np.quantile(errors_m, 0.95) < 0.008
    assert arrays["time"] == pytest.approx([pair.time_s for pair in stack_demonstration.pairs])
    single_pair = encoder.fixed_colour_detector.encode_pairs(
        stack_demonstration.pairs[9].images[None], stack_demonstration.cameras
    ).embedding
    assert arrays["embedding"][9] == pytest.approx(single_pair[0], abs=1e-4)
    assert "exists" in mir("encode", stack_bag, "--out", tmp_path / "out.npz", status=2)


@pytest.mark.parametrize("seed", range(5))
def test_smoothing_bridges_outliers_and_frames_in_which_an_object_is_hidden(seed):
    rng, time_s = np.random.default_rng(seed), np.arange(60) / 10
    path_m = rng.uniform((0.5, -0.1, 0.07), (0.6, 0, 0.08)) + np.outer(
        np.clip(time_s - 2, 0, 2), (0.03, 0.04, 0.02)
    )
    pixels = np.stack([camera.project(path_m) for camera in CANONICAL_CAMERAS], axis=1) + rng.normal(
        0, 0.5, (60, 2, 2)
    )
    error_px = np.full((60, 2), 0.7)
    pixels[[8, 30], 0] += 40
    pixels[50:55], error_px[50:55] = rng.uniform(0, 128, (5, 2, 2)), 100
    assert (
        np.linalg.norm(smooth_path(time_s, pixels, error_px, CANONICAL_CAMERAS) - path_m, axis=1).max()
        < 0.008
    )


def test_swapped_cameras_are_refused(stack_demonstration, mir, tmp_path):
    swapped = [replace(pair, images=pair.images[::-1]) for pair in stack_demonstration.pairs]
    write_demonstration(tmp_path / "bag", swapped, stack_demonstration.cameras)
    assert "swapped" in mir("encode", tmp_path / "bag", "--out", tmp_path / "out.npz", status=2)


@pytest.mark.parametrize("edges_m", [(0.035,) * 3, (0.07,) * 3, (0.035, 0.035, 0.12)])
def test_quality_check_names_an_object_that_does_not_fit_its_shape(stack_demonstration, encoder, edges_m):
    def list_errors(objects):
        return observe_objects(
            stack_demonstration.pairs, stack_demonstration.cameras, objects, Cell().basket, encoder
        ).list_quality_errors()

    assert not list_errors(DEFAULT_OBJECTS)
    (message,) = list_errors(
        ObjectSet.from_shapes([DEFAULT_OBJECTS[0].shape, Shape.box(edges_m), DEFAULT_OBJECTS[2].shape])
    )
    assert "green" in message and "--objects" in message


def test_quality_check_names_a_wrong_basket_height(stack_demonstration, encoder):
    basket = Cell(basket={"position_m": (0.6, 0, 0.02)}).basket
    (message,) = observe_objects(
        stack_demonstration.pairs, stack_demonstration.cameras, DEFAULT_OBJECTS, basket, encoder
    ).list_quality_errors()
    assert "above the basket's floor" in message


def test_quality_check_fails_for_underexposed_images(encoder):
    dark = render_demonstration(
        "stack", "hand", 1, Cell(), DEFAULT_OBJECTS, Conditions(exposure=0.01, stride=8)
    )
    assert observe_objects(
        dark.pairs, dark.cameras, DEFAULT_OBJECTS, Cell().basket, encoder
    ).list_quality_errors()
