"""Planning from goal embeddings alone, and the goal reward."""

from contextlib import closing
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
from onnx_models import write_constant_model

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.scene import Goals, Scene
from mir_cell.trajectory import Trajectory
from mir_experiments.benchmark.ground_truth import evaluate_trajectory
from mir_sim_bridge.plan import PlanningError, PlanningOptions
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_sim_bridge.synthetic.demonstration_renderer import render_demonstration
from mir_sim_bridge.tracker_plugins import load_tracker
from mir_tracking_agent.goal_reward import GoalReward, GoalSequence
from mir_tracking_agent.reporting.goal_metrics import match_goals, render_trajectory
from mir_tracking_agent.scene_embedder import SceneEmbedder
from mir_tracking_agent.trackers.embedding import goals as embedding_goals
from mir_tracking_agent.trackers.embedding import tracker
from mir_tracking_agent.trackers.embedding.goals import EmbeddingGoals, infer_task
from mir_tracking_agent.trackers.mpo.shaping import create_curriculum
from mir_tracking_agent.trackers.rl.distillation import DistillationSettings, distil_encoder
from mir_tracking_agent.trackers.rl.goal_tracking_env import GoalTrackingEnv
from mir_utils.errors import JobError


def embed_goals(demonstration, encoder):
    pairs = demonstration.pairs[::5]
    goals = EmbeddingGoals(
        Scene(DEFAULT_OBJECTS, demonstration.poses[0]),
        np.array([pair.time_s for pair in pairs]),
        None,
        encoder,
    )
    images = np.stack([pair.images for pair in pairs])
    return replace(goals, embeddings=goals.load_embedder().embed(images, demonstration.cameras))


def get_moved_index(demonstration):
    return np.linalg.norm(demonstration.poses[-1, :, :3] - demonstration.poses[0, :, :3], axis=1).argmax()


@pytest.fixture(scope="module")
def task(stack_demonstration):
    return infer_task(embed_goals(stack_demonstration, "mir-paper"), Cell())


@pytest.fixture(scope="module")
def plan(task):
    return load_tracker("embedding").plan_task(task, Cell(), PlanningOptions(attempts=1))


def test_tracker_stacks_from_label_free_embeddings_of_a_hand(plan, stack_demonstration):
    result = evaluate_trajectory(
        plan.trajectory, stack_demonstration.poses, DEFAULT_OBJECTS, Cell(), friction=1.0
    )
    assert result.lifted and result.stacked


def test_distilled_features_match_renderings_along_a_plan(task, plan):
    env = GoalTrackingEnv(task, Cell(), distil_encoder(task, Cell(), DistillationSettings(sample_count=120)))
    errors = []
    with closing(GoalTrackingEnv(task, Cell())) as rendered_env:
        for _, state in create_curriculum(env, plan).reset_states[::10]:
            distilled, rendered = (entry.reset(options={"state": state})[0] for entry in (env, rendered_env))
            errors.append(np.linalg.norm(distilled - rendered))
    assert 0 < np.median(errors) < 1.4


def test_detector_moves_reject_the_plan_but_do_not_change_it(task, plan, monkeypatch):
    monkeypatch.setattr(tracker, "infer_remaining_task", lambda *_: task)
    (move,) = task.goals.moves
    other_goals = replace(task.goals, moves=(replace(move, support=None),))
    with pytest.raises(PlanningError, match=r"but the detector saw .* the work surface") as failure:
        load_tracker("embedding").plan(other_goals, Cell(), PlanningOptions(attempts=1))
    assert failure.value.trajectory.joints_rad == pytest.approx(plan.trajectory.joints_rad)


def test_moves_are_inferred_in_the_demonstrated_scene_and_transferred_to_the_live_one(task, monkeypatch):
    start_scenes = []

    def infer_cached_task(goals, *_):
        start_scenes.append(goals.start)
        return task

    monkeypatch.setattr(embedding_goals, "infer_task", infer_cached_task)
    shift = np.array([0.01, -0.02, 0, 0, 0, 0, 0])
    live = Scene(DEFAULT_OBJECTS, task.goals.start.poses + shift)
    goals = replace(task.goals, start=live, moves=(), demonstration_start=task.goals.start)
    (move,) = embedding_goals.infer_remaining_task(goals, Cell()).goals.moves
    assert move.poses[[0, -1], :3] == pytest.approx((task.goals.moves[0].poses + shift)[[0, -1], :3])
    embedding_goals.infer_remaining_task(goals, Cell())
    assert start_scenes == [task.goals.start]


def test_tracker_fails_with_a_constant_encoder_even_if_given_the_moves(task, stack_demonstration, tmp_path):
    constant = embed_goals(stack_demonstration, write_constant_model(tmp_path / "constant.onnx"))
    goals = replace(task.goals, embeddings=constant.embeddings, encoder=constant.encoder)
    with pytest.raises(JobError, match="does not change when an object moves"):
        load_tracker("embedding").plan(goals, Cell(), PlanningOptions())


def test_tracker_fails_if_every_goal_shows_the_start(task):
    goals = Goals(task.goals.start, (), np.arange(4.0), task.goals.embeddings[[0] * 4], encoder="mir-paper")
    with pytest.raises(JobError, match="No motion of any object"):
        load_tracker("embedding").plan(goals, Cell(), PlanningOptions())


@pytest.mark.slow
def test_inference_finds_both_moves_of_a_tower_in_order():
    demonstration = render_demonstration("tower", "hand", 110, Cell(), DEFAULT_OBJECTS)
    bottom, middle, top = demonstration.poses[-1, :, 2].argsort()
    moves = infer_task(embed_goals(demonstration, "mir-paper"), Cell()).goals.moves
    assert [(move.index, move.support) for move in moves] == [(middle, bottom), (top, middle)]


@pytest.mark.parametrize("encoder_name", ["mir", "mir-paper"])
def test_reward_accepts_a_replay_and_rejects_idling_and_the_wrong_object(
    encoder_name, task, stack_demonstration
):
    goals = embed_goals(stack_demonstration, encoder_name)
    sequence = task.sequence if encoder_name == "mir-paper" else infer_task(goals, Cell()).sequence
    poses, moved_index = stack_demonstration.poses, get_moved_index(stack_demonstration)
    idle_poses = np.repeat(poses[:1], len(poses), axis=0)
    idle = Trajectory(stack_demonstration.trajectory.joints_rad[[0] * len(poses)], np.full(len(poses), 0.085))
    wrong_poses = idle_poses.copy()
    wrong_poses[:, moved_index - 1, :3] += poses[:, moved_index, :3] - poses[0, moved_index, :3]
    wrong = ArmKinematics(Cell()).solve(
        np.column_stack([wrong_poses[:, moved_index - 1, :3], np.zeros((len(poses), 3)), idle.opening_m / 2])
    )
    with SceneEmbedder(Cell(), DEFAULT_OBJECTS, goals.load_embedder()) as renderer:
        replay_rate, *other_rates = (
            match_goals(sequence, render_trajectory(renderer, *run)).reached.mean()
            for run in ((stack_demonstration.trajectory, poses), (idle, idle_poses), (wrong, wrong_poses))
        )
    assert len(sequence) >= 4 and replay_rate >= 0.9 and max(other_rates) <= 0.15


@pytest.mark.parametrize("seed", range(20))
def test_reward_sums_to_the_longest_in_order_match(seed):
    rng = np.random.default_rng(seed)
    goals, frames = rng.uniform(0, 6, (4, 1)), rng.uniform(0, 6, (5, 1))
    reward = GoalReward(GoalSequence(np.arange(4.0), goals, np.ones(4), None))
    expected = max(
        (abs(frames[list(indices)] - goals) < 1).sum()
        for indices in combinations_with_replacement(range(5), 4)
    )
    assert sum(map(reward.update, frames)) == expected == len(reward.matches)
