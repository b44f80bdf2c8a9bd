"""The Gymnasium environment, and the trackers that learn in it."""

import json
from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from torch.distributions import Normal, kl_divergence

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.trajectory import Trajectory
from mir_experiments.reproduction.mpo_sanity_checks import train_on_pendulum
from mir_perception.tracking.move_segmentation import extract_goals
from mir_perception.tracking.tracks import observe_objects
from mir_sim_bridge.adoption import adopt
from mir_sim_bridge.plan import PlanningError, PlanningOptions
from mir_sim_bridge.synthetic.demonstration_renderer import render_demonstration
from mir_sim_bridge.tracker_plugins import load_tracker
from mir_tracking_agent.trackers.gsp.exploration import explore
from mir_tracking_agent.trackers.gsp.networks import SkillNetwork
from mir_tracking_agent.trackers.mpo import run_directory
from mir_tracking_agent.trackers.mpo.agent import MpoAgent, compute_policy_loss
from mir_tracking_agent.trackers.mpo.shaping import ShapedReward, create_curriculum
from mir_tracking_agent.trackers.rl import goal_tracking_env
from mir_tracking_agent.trackers.rl.training_monitor import TrainingMonitor
from mir_utils.errors import InputError

SPEC = gymnasium.envs.registration.EnvSpec("test/GoalTracking-v0", goal_tracking_env.make_environment)


def observe_goals(demonstration, encoder):
    observation = observe_objects(
        demonstration.pairs, demonstration.cameras, DEFAULT_OBJECTS, Cell().basket, encoder
    )
    return extract_goals(observation, Cell().basket)


@pytest.fixture
def env(stack_bag):
    with closing(gymnasium.make(SPEC, demonstration=stack_bag, action_repeat=4).unwrapped) as env:
        yield env


@pytest.fixture
def budget_in_steps(monkeypatch):
    """Count MPO's budget in environment steps, so that a run does not depend on the machine's speed."""
    step_counts, add_episode = [0], MpoAgent.add_episode

    def count_steps(agent, *episode):
        add_episode(agent, *episode)
        step_counts.append(agent.step_count)

    monkeypatch.setattr(MpoAgent, "add_episode", count_steps)
    monkeypatch.setattr(TrainingMonitor, "elapsed_s", property(lambda _: step_counts[-1]))


@pytest.mark.parametrize(("control", "action_size"), [("cartesian", 5), ("joint", 8)])
def test_environment_passes_check_env_and_zero_action_is_still(control, action_size, stack_bag):
    with closing(gymnasium.make(SPEC, demonstration=stack_bag, control=control).unwrapped) as env:
        check_env(env, skip_render_check=True, skip_close_check=True)
        start, info = env.reset(seed=1)
        results = [env.step(np.zeros(action_size)) for _ in range(env.max_step_count)]
        assert [result[3] for result in results].index(True) == 159
        assert results[-1][0][:18] == pytest.approx(start[:18], abs=2e-3)
        assert results[-1][4] == info and info["goals_reached"] == 0 < info["goal_count"]
        assert not np.allclose(env.reset(seed=2)[0], start)


def test_environment_vectorises_and_renders(stack_bag):
    options = {"demonstration": stack_bag, "render_mode": "rgb_array"}
    with closing(gymnasium.make_vec(SPEC, 2, "sync", **options)) as envs:
        envs.reset(seed=0)
        observations, *_, info = envs.step(envs.action_space.sample())
        assert observations.shape == (2, 19 + 2 * 128) and info["goal_count"].shape == (2,)
        assert envs.render()[0].shape == (128, 256, 3)


def test_cartesian_action_moves_the_gripper_as_commanded_within_bounds(env):
    env.reset(seed=0)
    start_m, start_yaw_rad = env.sim.pinch_m, env.controller.yaw_rad
    velocities = np.array([0.5 * 0.125, -0.125, 0.25 * 0.125, 1])
    observations = [env.step(np.array(action))[0] for action in [(0.5, -1, 0.25, 1, -1)] + [(0,) * 5] * 4]
    assert observations[0][goal_tracking_env.VELOCITY] == pytest.approx(velocities, rel=0.35)
    assert env.sim.pinch_m - start_m == pytest.approx(0.2 * velocities[:3], abs=0.002)
    assert np.sin(env.controller.yaw_rad - start_yaw_rad) == pytest.approx(np.sin(0.2), abs=0.02)
    for _ in range(20):
        env.step(np.array([9, -9, 9, 0, 9]))
    assert env.sim.pinch_m == pytest.approx(env.bounds_m[[1, 0, 1], [0, 1, 2]], abs=0.005)
    with pytest.raises(ValueError, match="5 finite numbers"):
        env.step(np.full(5, np.nan))


def test_shaping_potential_rises_along_a_plan(env):
    plan = load_tracker("sampling").plan(env.task.goals, Cell(), PlanningOptions(attempts=1))
    curriculum, potentials_m = create_curriculum(env, plan), []
    grasp_index = plan.grasp_indices[0]
    for index in (0, grasp_index, (grasp_index + len(plan.trajectory)) // 2, -1):
        _, info = env.reset(options={"state": curriculum.reset_states[index][1]})
        potentials_m.append(ShapedReward(env, curriculum.targets).potential_m)
    assert np.diff(potentials_m).min() > 0.03 and info["goals_reached"] >= 0.75 * info["goal_count"]


def test_a_trajectory_is_adopted_only_if_it_makes_every_move(encoder):
    goals = observe_goals(render_demonstration("roundtrip", "robot", 0, Cell(), DEFAULT_OBJECTS), encoder)
    plan = load_tracker("sampling").plan(goals, Cell(), PlanningOptions(attempts=1))
    adopted = adopt(plan.trajectory, goals, Cell(), PlanningOptions(attempts=1))
    assert plan.grasp_indices[0] < adopted.move_end_indices[0] < plan.grasp_indices[1]
    half = Trajectory(
        *(
            rows[: plan.move_end_indices[0]]
            for rows in (plan.trajectory.joints_rad, plan.trajectory.opening_m)
        )
    )
    with pytest.raises(PlanningError, match="not taken to its place"):
        adopt(half, goals, Cell(), PlanningOptions())


def test_policy_loss_has_the_gradient_of_the_weighted_likelihood_and_kl_penalties():
    torch.manual_seed(0)
    old = Normal(torch.randn(4, 3), torch.rand(4, 3) + 0.2)
    means, stds = torch.randn(4, 3).requires_grad_(), (torch.rand(4, 3) + 0.2).requires_grad_()
    samples, values, duals = old.sample((6,)), torch.randn(6, 4), torch.tensor([0.5, 2.0, 3.0])
    weights = (values / duals[0]).softmax(0)
    expected = sum(
        dual * kl_divergence(old, new).sum(1).mean() - (weights * new.log_prob(samples).sum(2)).sum(0).mean()
        for dual, new in zip(duals[1:], (Normal(means, old.stddev), Normal(old.mean, stds)), strict=True)
    )
    actual = compute_policy_loss(Normal(means, stds), old, samples, values, duals, (0.1, 0.01, 0.001))
    torch.testing.assert_close(*(torch.autograd.grad(loss, (means, stds)) for loss in (actual, expected)))


@pytest.mark.slow
def test_mpo_learns_to_swing_up_a_pendulum():
    returns = train_on_pendulum(seed=0, episode_count=24)
    assert np.mean(returns[:3]) < -800 and np.mean(returns[-5:]) > -600


@pytest.mark.slow
@pytest.mark.usefixtures("budget_in_steps")
def test_mpo_learns_to_stack_in_closed_loop(env, tmp_path):
    result = run_directory.learn_policy(env.task, Cell(), PlanningOptions(budget_s=8000), tmp_path, 6)
    assert result["learning_curve"][0]["reached"] == 0
    assert result["lift_rate"] > 0.6 and result["stack_rate"] > 0


@pytest.mark.usefixtures("budget_in_steps")
def test_mpo_run_saves_its_policy_and_resumes(env, tmp_path):
    run_directory.learn_policy(env.task, Cell(), PlanningOptions(budget_s=160), tmp_path, reset_count=1)
    result = run_directory.learn_policy(
        env.task, Cell(), PlanningOptions(budget_s=320), tmp_path, reset_count=1
    )
    assert [point["steps"] for point in result["learning_curve"]] == [0, 160, 160, 320]
    assert json.loads((tmp_path / "evaluation.json").read_text()) == result
    get_action = run_directory.load_policy(tmp_path, env.task).start_episode()
    assert get_action(env.reset(seed=0)[0]).any()
    with pytest.raises(InputError, match="other options"):
        run_directory.learn_policy(env.task, Cell(), PlanningOptions(seed=1), tmp_path)


@pytest.mark.parametrize("name", ["mpo", "gsp", "gsp-inverse"])
def test_tracker_without_time_to_learn_raises_planning_error_with_its_curve(name, env):
    with pytest.raises(PlanningError) as failure:
        load_tracker(name).plan_task(env.task, Cell(), PlanningOptions(budget_s=0.001))
    assert [point.steps for point in failure.value.curve] == [0]


def test_warm_start_begins_with_a_verified_plan(env):
    plan = load_tracker("mpo-warm").plan_task(env.task, Cell(), PlanningOptions(attempts=1, budget_s=0.001))
    assert plan.success_rate == 1 and plan.curve[0].reached >= 0.75 * plan.curve[0].goals


def test_exploration_ignores_the_goals_and_the_recogniser_learns_time_distance(env):
    rng = np.random.default_rng(0)
    episodes = [explore(env, rng) for _ in range(8)]
    env.task = replace(env.task, goals=replace(env.task.goals, moves=(), embeddings=None, stacks=None))
    assert explore(env, np.random.default_rng(0)).actions == pytest.approx(episodes[0].actions)
    torch.manual_seed(0)
    network = SkillNetwork(episodes, is_full=False)
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(120):
        optimiser.zero_grad()
        network.compute_loss(rng).backward()
        optimiser.step()
    states = network.get_states(episodes[0].observations)
    near, far = (network.predict_goal_logits(states[:-gap], states[gap:, 7:]) > 0 for gap in (1, 8))
    assert near.float().mean() > 0.7 > 0.3 > far.float().mean()
