"""Association, pose fitting and enrollment on detections that are computed from known poses."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.object_set import ObjectSet, SceneObject
from mir_cell.scene import get_orientation, make_poses
from mir_cell.shape import Shape
from mir_perception.detectors.detections import Detections
from mir_perception.detectors.queries import CONTOUR_DIRECTIONS
from mir_perception.tracking.detection_stream import DetectionSequence
from mir_perception.tracking.move_segmentation import extract_goals
from mir_perception.tracking.primitive_fit import fit_primitive
from mir_perception.tracking.silhouette import pool_silhouettes
from mir_perception.tracking.tracks import track_sequence
from mir_perception.tracking.yaw_descriptor import (
    compute_view_bearing_rad,
    compute_yaw_descriptor,
    rotate_yaw_descriptors,
)
from mir_utils.errors import JobError

BASKET = Cell().basket
FLOOR_M = BASKET.position_m[2]
CUBE, BAR = Shape.box((0.04, 0.04, 0.04)), Shape.box((0.08, 0.03, 0.03))
TIME_S = np.arange(60) / 10


def simulate_detections(shape, poses, rng):
    """Return (T, 2) detections of one object, with a third of a pixel of noise."""
    offsets_m = shape.vertices_m @ get_orientation(poses).as_matrix().swapaxes(1, 2)
    centres_px, supports_px, descriptors = [], [], []
    for camera in CANONICAL_CAMERAS:
        centres_px.append(camera.project(poses[:, :3]))
        supports_px.append((camera.project(offsets_m + poses[:, None, :3]) @ CONTOUR_DIRECTIONS.T).max(1))
        descriptors.append(
            rotate_yaw_descriptors(
                compute_yaw_descriptor(offsets_m), -compute_view_bearing_rad(camera, centres_px[-1])
            ).view(float)
        )
    centres_px, supports_px, descriptors = (
        np.stack(part, 1) for part in (centres_px, supports_px, descriptors)
    )
    ones = np.ones((len(poses), 2))
    return Detections(
        4 * ones,
        centres_px + rng.normal(0, 0.3, centres_px.shape),
        0.5 * ones,
        supports_px + rng.normal(0, 0.3, supports_px.shape),
        np.full_like(supports_px, 0.5),
        descriptors + rng.normal(0, 0.03, descriptors.shape),
        np.full((len(poses), 2, 3), 0.5),
        ones,
        -4 * ones,
        0 * ones,
    )


def track_look_alikes(shape, poses, seed, hidden=()):
    """Track identical objects at `poses` (T, K, 7). Every query gets all of them, in random order."""
    rng, count = np.random.default_rng(seed), poses.shape[1]
    parts = [simulate_detections(shape, poses[:, index], rng)[None] for index in range(count)]
    instances = Detections.concatenate(parts).map_arrays(lambda array: np.moveaxis(array, 0, 2))
    for index, frames in hidden:
        instances.logits[frames, :, index], instances.centres_px[frames, :, index] = -8, 5
    order = rng.random((len(poses), 2, count, count)).argsort(-1)
    candidates = instances[(*np.indices(order.shape)[:2], order)]
    sequence = DetectionSequence(TIME_S, np.zeros((len(TIME_S), 1)), np.arange(len(TIME_S)), candidates, {})
    objects = ObjectSet(SceneObject(f"block {index}", shape, (200, 200, 0)) for index in range(count))
    return track_sequence(sequence, CANONICAL_CAMERAS, objects, BASKET)


def make_carry(start_xy_m, end_xy_m, start_s, height_m=0.02):
    phase = np.clip((TIME_S - start_s) / 1.5, 0, 1)[:, None]
    xy_m = start_xy_m + phase * np.subtract(end_xy_m, start_xy_m)
    positions_m = np.hstack([xy_m, FLOOR_M + height_m + 0.07 * np.sin(np.pi * phase)])
    return make_poses(positions_m, Rotation.from_euler("z", np.full_like(phase, 0.3)))


@pytest.mark.parametrize("seed", range(4))
def test_tracks_keep_their_identity_when_look_alikes_move_in_turn(seed):
    paths = [
        ((0.55, -0.07), (0.66, 0.07), 0.5),
        ((0.6, 0.0), (0.55, -0.07), 3),
        ((0.54, 0.07), (0.54, 0.07), 9),
    ]
    poses = np.stack([make_carry(*path) for path in paths], 1)
    observation = track_look_alikes(CUBE, poses, seed, hidden=[(0, slice(11, 14))])
    order = np.linalg.norm(observation.positions_m[0] - poses[0, :, None, :3], axis=-1).argmin(1)
    assert (
        np.linalg.norm(observation.positions_m[:, order] - poses[..., :3], axis=-1)[
            observation.is_visible[:, order]
        ].max()
        < 0.006
    )
    assert not observation.list_quality_errors()


def test_rotation_in_place_is_tracked():
    poses = make_carry((0.6, 0), (0.6, 0), 9, 0.015)
    poses = make_poses(poses[:, :3], Rotation.from_euler("z", np.clip(TIME_S - 2, 0, 1.2)[:, None]))
    observation = track_look_alikes(BAR, poses[:, None], 0)
    rotations = (get_orientation(entry[[0, -1]]) for entry in (observation.poses[:, 0], poses))
    assert np.degrees(observation.objects[0].symmetry.compute_error_rad(*rotations)).max() < 3


def test_quality_check_fails_if_an_object_leaves_the_view_in_motion():
    poses = make_carry((0.55, -0.07), (0.66, 0.07), 3)[:, None]
    (quality_error,) = track_look_alikes(CUBE, poses, 0, hidden=[(0, slice(37, None))]).list_quality_errors()
    assert "block 0 is lost at 3.6 s" in quality_error


def test_occluded_path_gives_a_warning():
    poses = make_carry((0.55, -0.07), (0.66, 0.07), 2)[:, None]
    (warning,) = track_look_alikes(CUBE, poses, 0, hidden=[(0, slice(23, 32))]).warnings
    assert warning.code == "path_guessed"


def test_unseen_object_gives_a_warning_and_can_be_dropped():
    poses = np.stack([make_carry((0.55, -0.07), (0.66, 0.07), 2), make_carry((0.6, 0), (0.6, 0), 9)], 1)
    observation = track_look_alikes(CUBE, poses, 0, hidden=[(1, slice(None))])
    assert [warning.code for warning in observation.warnings] == ["object_not_seen"]
    assert not observation.list_quality_errors() and observation.is_visible.any(0).sum() == 1


def test_quality_check_fails_for_an_object_on_an_unlisted_support():
    poses = make_carry((0.55, -0.07), (0.66, 0.07), 1)
    poses[20:, 2] = np.maximum(poses[20:, 2], FLOOR_M + 0.04)
    (quality_error,) = track_look_alikes(CUBE, poses[:, None], 0).list_quality_errors()
    assert "unlisted support" in quality_error


@pytest.mark.parametrize("seed", range(6))
def test_primitive_fit_recovers_the_kind_and_the_size(seed):
    rng = np.random.default_rng(seed)
    shape = (
        Shape.box(tuple(rng.uniform(0.025, 0.07, 3)))
        if seed % 2
        else Shape.cylinder(tuple(rng.uniform((0.03, 0.01), 0.1)))
    )
    extents_m = np.ptp(shape.vertices_m, axis=0)
    position_m = np.array([0.6, 0.02, FLOOR_M + extents_m[2] / 2])
    poses = np.tile(make_poses(position_m, Rotation.from_euler("z", rng.uniform(0, np.pi))), (3, 1))
    silhouette = pool_silhouettes(simulate_detections(shape, poses, rng), CANONICAL_CAMERAS)
    fitted, pose = fit_primitive(silhouette, position_m + 0.003, BASKET)
    assert (fitted.box_m is None) == (shape.box_m is None)
    assert np.sort(np.ptp(fitted.vertices_m, axis=0)) == pytest.approx(np.sort(extents_m), abs=0.005)
    assert pose[:3] == pytest.approx(position_m, abs=0.002)


@pytest.mark.parametrize(("descent_s", "is_fall"), [(0.12, True), (0.8, False)])
def test_a_quick_descent_with_nothing_holding_the_object_is_refused_as_a_fall(descent_s, is_fall):
    poses = make_carry((0.55, -0.07), (0.66, 0.07), 1)
    poses[:, 2] = FLOOR_M + 0.02 + np.interp(TIME_S, (0.5, 1.5, 3, 3 + descent_s), (0, 0.09, 0.09, 0))
    tracks = track_look_alikes(CUBE, poses[:, None], 0)
    tracks = replace(tracks, located=False)
    with pytest.raises(JobError, match="block 0 falls by") if is_fall else nullcontext():
        assert extract_goals(tracks, BASKET).lifted == {0}
