"""Render-and-compare on MuJoCo's renderings, from starts that are wrong as a detector's can be."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mir_cell.camera import IMAGE_SIZE_PX
from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.object_set import ObjectSet
from mir_cell.robots.sawyer import NEUTRAL_RAD, STROKE_M
from mir_cell.scene import Scene, get_orientation, make_poses
from mir_perception.detectors.queries import CONTOUR_DIRECTIONS
from mir_perception.photometric.evidence import SceneEvidence
from mir_perception.photometric.surface_model import build_surface_model
from mir_perception.tracking.pose_fit import PoseFitter
from mir_perception.tracking.pose_refinement import refine_intervals
from mir_perception.tracking.silhouette import Silhouette
from mir_perception.tracking.stationary_poses import StationaryInterval
from mir_perception.tracking.unlisted_objects import find_unlisted_objects
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.rendering.scene_renderer import Appearance, SceneRenderer
from mir_sim_bridge.synthetic import domains
from mir_sim_bridge.synthetic import everyday_objects as catalogue

CELL = Cell()
FLOOR_M = CELL.basket.position_m[2]
UPRIGHT = Rotation.identity()


def make_pose(x_m, y_m, height_m, rotation=UPRIGHT):
    return make_poses(np.array([x_m, y_m, FLOOR_M + height_m]), rotation)


def render_pairs(objects, poses):
    renderer, images = SceneRenderer(CELL, objects, domains.sample_textures(np.random.default_rng(0))), {}
    renderer.set_appearance(Appearance(robot_visible=False))
    for frame, frame_poses in enumerate(poses):
        renderer.set_state(make_qpos(NEUTRAL_RAD, STROKE_M, frame_poses))
        images[frame] = np.stack([renderer.render_rgb(camera) for camera in CANONICAL_CAMERAS])
    renderer.close()
    return images


def refine_first_object(objects, images, estimates, basket=CELL.basket):
    """Return its interval in each frame. The detector's silhouettes carry no information."""
    shape = (len(estimates), 2, len(objects))
    visibility = np.full(shape, 0.5)
    visibility[0] = 1
    evidence = SceneEvidence(images, CANONICAL_CAMERAS, objects, estimates, np.full(shape, 4.0), visibility)
    zeros_px = np.zeros((2, len(CONTOUR_DIRECTIONS)))
    silhouette = Silhouette(CANONICAL_CAMERAS, zeros_px, zeros_px + 1e4, np.zeros(3, complex), 10.0)
    intervals = [
        StationaryInterval(slice(frame, frame + 1), silhouette, pose[:3].copy(), pose.copy(), zeros_px, False)
        for frame, pose in enumerate(estimates[:, 0])
    ]
    refine_intervals(evidence, 0, PoseFitter(objects[0]), intervals, basket)
    return intervals


@pytest.mark.parametrize("seed", range(3))
def test_a_lying_bottle_is_recovered_from_a_reversed_and_shifted_estimate(seed):
    rng = np.random.default_rng(seed)
    bottle = catalogue.create_bottle(rng)
    lying = Rotation.from_euler("xz", (np.pi / 2, rng.uniform(-np.pi, np.pi)))
    poses = np.array([[make_pose(0.55, -0.05, 0.04)], [make_pose(0.63, 0.04, 0.02, lying)]])
    estimates = poses.copy()
    estimates[1, 0] = make_pose(0.637, 0.034, 0.024, Rotation.from_euler("z", np.pi) * lying)
    objects = ObjectSet([bottle])
    pose = refine_first_object(objects, render_pairs(objects, poses), estimates)[1].pose
    assert np.linalg.norm(pose[:3] - poses[1, 0, :3]) < 0.004
    assert np.degrees(bottle.symmetry.compute_error_rad(get_orientation(pose), lying)) < 8


@pytest.mark.parametrize("is_present", [True, False])
def test_a_block_lost_above_a_bowl_is_confirmed_in_it_only_if_it_is_there(is_present):
    objects = ObjectSet([catalogue.create_block("teal", (0.04,) * 3), catalogue.create_bowl()])
    bowl_pose = make_pose(0.62, 0.05, 0.015)
    end_pose = make_pose(0.62, 0.05, 0.025) if is_present else make_pose(3, 3, 0.02)
    poses = np.array([[make_pose(0.55, -0.06, 0.02), bowl_pose], [end_pose, bowl_pose]])
    estimates = poses.copy()
    estimates[1, 0] = make_pose(0.624, 0.047, 0.07)
    interval = refine_first_object(objects, render_pairs(objects, poses), estimates)[1]
    assert interval.is_confirmed == is_present
    assert not is_present or np.linalg.norm(interval.pose[:3] - end_pose[:3]) < 0.005


@pytest.mark.parametrize("seed", range(3))
def test_visible_sample_areas_add_up_to_the_silhouette_of_a_concave_object(seed):
    model, camera = build_surface_model(catalogue.create_bowl()), CANONICAL_CAMERAS[0]
    rotation = Rotation.random(rng=np.random.default_rng(seed))
    pose = make_pose(0.6, 0, 0.05, rotation)
    depth_m = model.render_depth_m(pose, camera)
    areas_px = model.compute_areas_px(pose[None, :3], rotation.as_matrix()[None], camera, 500)
    assert depth_m.shape == (IMAGE_SIZE_PX,) * 2
    assert areas_px.sum() == pytest.approx(np.isfinite(depth_m).sum(), rel=0.25)


@pytest.mark.parametrize("offset_m", [-0.03, -0.01, 0.01])
def test_refinement_keeps_the_evidence_of_a_wrong_floor_height(offset_m):
    objects = ObjectSet([catalogue.create_block("orange", (0.04,) * 3)])
    poses = np.array([[make_pose(0.6, 0.02, 0.02)]])
    basket = CELL.basket.model_copy(update={"position_m": (0.6, 0.0, FLOOR_M - offset_m)})
    (interval,) = refine_first_object(objects, render_pairs(objects, poses), poses.copy(), basket)
    assert interval.pose[2] == pytest.approx(poses[0, 0, 2], abs=0.003)


def test_an_unlisted_block_that_one_camera_cannot_see_is_found(encoder):
    listed, unlisted = (
        catalogue.create_block("purple", (0.06,) * 3),
        catalogue.create_block("lime", (0.04,) * 3),
    )
    away = np.array([0.6, 0]) - CANONICAL_CAMERAS[0].position_m[:2]
    hidden_m = np.array([0.6, 0]) + 0.075 * away / np.linalg.norm(away)
    poses = np.array([[make_pose(0.6, 0, 0.03), make_pose(*hidden_m, 0.02)]])
    images = render_pairs(ObjectSet([listed, unlisted]), poses)[0]
    frames = [(images, Scene(ObjectSet([listed]), poses[0, :1]))]
    scene = find_unlisted_objects(frames, CANONICAL_CAMERAS, CELL.basket, encoder.appearance_detector)[0]
    assert scene.positions_m == pytest.approx(poses[0, 1:, :3], abs=0.012)
