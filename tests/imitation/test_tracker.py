"""Goals and the sampling tracker, on true poses, so that a failure here is not perception's."""

from dataclasses import replace

import numpy as np
import pytest

from mir_cell.cell import Cell, Obstacle
from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet
from mir_cell.scene import Scene
from mir_cell.shape import Shape
from mir_experiments.benchmark.ground_truth import evaluate_trajectory
from mir_perception.tracking.move_segmentation import extract_goals
from mir_perception.tracking.quality_checks import TrackChecks
from mir_perception.tracking.tracks import TrackedSequence
from mir_sim_bridge.plan import PlanningOptions
from mir_sim_bridge.synthetic.demonstration_renderer import create_motion_rng, sample_successful_episode
from mir_sim_bridge.tracker_plugins import load_tracker
from mir_tracking_agent.execution.playback import Playback
from mir_tracking_agent.retarget import move_goals
from mir_utils.errors import JobError

PASSED_CHECKS = TrackChecks()


def extract_true_goals(poses, objects=DEFAULT_OBJECTS):
    count = len(poses)
    observation = TrackedSequence(
        np.arange(count) / 10,
        np.zeros((count, 128)),
        poses,
        np.ones((count, 3), bool),
        objects,
        PASSED_CHECKS,
    )
    return extract_goals(observation, Cell().basket)


def plan_goals(goals, cell=None):
    return load_tracker("sampling").plan(goals, cell or Cell(), PlanningOptions())


def make_carry_poses(*waypoints_m, static_positions_m=((0.68, 0.09, 0.0733), (0.52, 0.09, 0.0733))):
    """Return true poses in which red passes through `waypoints_m`, and the other objects are static."""
    knots = np.array([waypoints_m[0], *waypoints_m, waypoints_m[-1]])
    path_m = np.column_stack(
        [np.interp(np.arange(0, len(knots) - 0.99, 0.1), range(len(knots)), c) for c in knots.T]
    )
    poses = np.tile(np.eye(7)[3], (len(path_m), 3, 1))
    poses[:, 0, :3], poses[:, 1:, :3] = path_m, static_positions_m
    return poses


@pytest.mark.parametrize(
    ("behaviour", "lifts"),
    [
        ("unstack", [True]),
        ("putback", [True]),
        ("roundtrip", [True, True]),
        ("tower", [True, True]),
        ("push", [False]),
        ("beside", [True]),
        ("detour", [True]),
    ],
)
def test_sampling_tracker_reproduces_every_behaviour(behaviour, lifts):
    poses = sample_successful_episode(behaviour, Cell(), DEFAULT_OBJECTS, create_motion_rng(0)).poses[::2]
    goals = extract_true_goals(poses)
    assert [move.lifted for move in goals.moves] == lifts
    evaluation = evaluate_trajectory(
        plan_goals(goals).trajectory, poses, DEFAULT_OBJECTS, Cell(), friction=0.9
    )
    assert evaluation.success and evaluation.path_error_m < 0.008


def test_sampling_tracker_avoids_an_obstacle_absent_from_the_demonstration():
    poses = make_carry_poses((0.6, -0.09, 0.0733), (0.6, -0.09, 0.11), (0.6, 0.09, 0.11), (0.6, 0.09, 0.0733))
    cell = Cell(obstacles=[Obstacle(position_m=(0.6, 0, 0.09), size_m=(0.04, 0.015, 0.085))])
    assert not evaluate_trajectory(
        plan_goals(extract_true_goals(poses)).trajectory, poses, DEFAULT_OBJECTS, cell, 1
    ).success
    assert evaluate_trajectory(
        plan_goals(extract_true_goals(poses), cell).trajectory, poses, DEFAULT_OBJECTS, cell, 1
    ).success


def test_sampling_tracker_reports_the_time_and_reason_for_a_too_wide_object():
    poses = make_carry_poses((0.6, -0.06, 0.0733), (0.6, -0.06, 0.13), (0.6, -0.06, 0.0733))
    with pytest.raises(JobError, match=r"at 1\.\d s: red is lifted, but is too wide"):
        plan_goals(
            extract_true_goals(
                poses, ObjectSet.from_shapes([Shape.box((0.1, 0.1, 0.05)), *DEFAULT_OBJECTS.shapes[1:]])
            )
        )


def test_extract_goals_rejects_a_small_shift_and_an_unreleased_object():
    with pytest.raises(JobError, match="Nothing moves"):
        extract_true_goals(make_carry_poses((0.6, 0, 0.0733), (0.61, 0, 0.0733)))
    with pytest.raises(JobError, match=r"held \d+ mm up"):
        extract_true_goals(make_carry_poses((0.6, 0, 0.0733), (0.6, 0, 0.15)))


@pytest.mark.parametrize("seed", range(10))
def test_move_goals_keeps_the_destination_relative_to_its_support(seed, stack_demonstration):
    goals, rng = extract_true_goals(stack_demonstration.poses), np.random.default_rng(seed)
    poses = goals.start.poses.copy()
    poses[:, :2] += rng.uniform(-0.01, 0.01, (3, 2)) + rng.uniform(-0.02, 0.02, 2)
    (demonstrated_move,), (move,) = (
        goals.moves,
        move_goals(goals, Scene(DEFAULT_OBJECTS, poses), Cell().basket).moves,
    )
    assert move.poses[0] == pytest.approx(poses[move.index], abs=1e-6)
    offset_m = demonstrated_move.poses[-1, :3] - goals.start.poses[demonstrated_move.support, :3]
    assert move.poses[-1, :3] - poses[move.support, :3] == pytest.approx(offset_m)


@pytest.mark.parametrize("seed", range(10))
def test_playback_starts_and_ends_at_rest_and_never_exceeds_its_speed(seed, stack_demonstration):
    rng, count = np.random.default_rng(seed), len(stack_demonstration.trajectory)
    playback = Playback(replace(stack_demonstration.trajectory, opening_m=np.arange(count, dtype=float)))
    for goal in rng.integers(count, size=3):
        playback.speed = rng.uniform(0.05, 1)
        rows = [row for _, row in playback.generate_set_points(goal)]
        assert rows[-2:] == pytest.approx([goal] * 2)
        assert (
            abs(np.diff(rows)).max() <= playback.speed + 1e-9
            and abs(np.diff([rows[0], *rows], 2)).max() < 0.51
        )
