"""Training an MPO policy in `GoalTrackingEnv`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from mir_cell.robots.sawyer import STROKE_M
from mir_sim_bridge.plan import Progress, ignore_progress
from mir_tracking_agent.trackers.embedding.goals import InferredTask
from mir_tracking_agent.trackers.mpo.agent import MpoAgent
from mir_tracking_agent.trackers.mpo.shaping import PRIVILEGED_SIZE, Curriculum, ShapedReward
from mir_tracking_agent.trackers.rl import goal_tracking_env
from mir_tracking_agent.trackers.rl.goal_tracking_env import GoalTrackingEnv
from mir_tracking_agent.trackers.rl.training_monitor import TrainingMonitor
from mir_utils.parallel import get_core_count


@dataclass(frozen=True)
class PolicySettings:
    """How an observation is reduced to the policy's inputs.

    Attributes:
        component_count: principal axes of the goals, onto which the embedding is projected.
        feature_scale: in `EmbeddingMetric` units, at which those projections saturate.
        coarse_scale_m, fine_scale_m: the gripper's offsets are given linearly, and saturating.
        velocity_scales: of x, y and z in m/s, and of the yaw in rad/s. The arm lags its set-point by 0.1 s,
            so a policy that does not see its velocity oscillates.
    """

    component_count: int = 3
    feature_scale: float = 6.0
    coarse_scale_m: float = 0.08
    fine_scale_m: float = 0.02
    velocity_scales: tuple[float, ...] = (0.12, 0.12, 0.12, 1.0)


@dataclass(frozen=True)
class TrainingSettings:
    """How experience is collected.

    Attributes:
        episode_step_count: a training episode is truncated after this many steps.
        start_probability: of a reset to the start; the others are to states along the task.
        update_ratio: gradient steps for each environment step.
        feature_noise: added to the policy's features, since real renderings differ from the distilled ones.
        test_interval: rounds of one episode in each environment, between points of the learning curve.
    """

    environment_count: int = 8
    episode_step_count: int = 20
    start_probability: float = 0.3
    update_ratio: float = 0.375
    feature_noise: float = 0.4
    test_interval: int = 15


class MpoPolicy:
    """Reduces an observation to a few dozen inputs, and applies the agent's actor.

    The inputs are the gripper's state, its offsets from both ends of each move, and the embedding along the
    goals' principal axes. None comes from the simulated objects, except through the embedding.
    """

    def __init__(self, task: InferredTask, seed: int, settings: PolicySettings = PolicySettings()) -> None:
        self._settings = settings
        start_features = task.sequence.metric.transform(task.goals.embeddings[0])
        axes = np.linalg.svd(task.sequence.features - start_features, full_matrices=False).Vh
        self._axes = axes[: settings.component_count]
        self._anchors_m = np.vstack([move.poses[[0, -1], :3] for move in task.goals.moves])
        observation = np.zeros((1, goal_tracking_env.FEATURES_START + 2 * len(start_features)))
        self.agent = MpoAgent(self.compute_inputs(observation).size, 5, seed, privileged_size=PRIVILEGED_SIZE)

    def compute_inputs(self, observations: np.ndarray, feature_noise: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the inputs for `observations` (N, O), with `feature_noise` (N, D) added to the embedding."""
        settings = self._settings
        offsets_m = observations[:, None, goal_tracking_env.PINCH] - self._anchors_m
        offsets_m = offsets_m.reshape(len(observations), -1)
        cosines, sines = observations[:, goal_tracking_env.YAW].T
        openings = observations[:, goal_tracking_env.OPENINGS] / STROKE_M
        features = observations[:, goal_tracking_env.FEATURES_START :][:, : self._axes.shape[1]]
        return np.column_stack(
            [
                offsets_m / settings.coarse_scale_m,
                np.tanh(offsets_m / settings.fine_scale_m),
                cosines**2 - sines**2,  # Twice the yaw, since the gripper is symmetric under a half turn.
                2 * cosines * sines,
                observations[:, goal_tracking_env.VELOCITY] / settings.velocity_scales,
                3 * (openings - 0.6),
                np.tanh(8 * (openings[:, 0] - openings[:, 1])),  # Positive while the fingers squeeze.
                np.tanh((features + feature_noise) @ self._axes.T / settings.feature_scale),
            ]
        )

    def start_episode(self) -> Callable[[np.ndarray], np.ndarray]:
        """See `Policy`."""
        return lambda observation: self.agent.get_action(self.compute_inputs(observation[None]))[0]


def train_policy(
    policy: MpoPolicy,
    create_env: Callable[[], GoalTrackingEnv],
    curriculum: Curriculum,
    monitor: TrainingMonitor,
    seed: int,
    save_checkpoint: Callable[[], None] | None = None,
    progress: Progress = ignore_progress,
    settings: TrainingSettings = TrainingSettings(),
) -> None:
    """Train until the monitor's budget is spent, or it reports the task solved.

    The environments step in threads while this one updates the networks. The order of all random draws is
    fixed, so the number of cores does not change the result.
    """
    envs, agent = [create_env() for _ in range(settings.environment_count)], policy.agent
    rng = np.random.default_rng([seed, agent.step_count])
    with ThreadPoolExecutor(max(get_core_count() - 1, 1)) as pool:
        while True:
            monitor.record_test(agent.step_count, policy, envs[0])
            if save_checkpoint:
                save_checkpoint()
            if monitor.is_solved or monitor.budget_fraction >= 1:
                return
            for _ in range(settings.test_interval):
                progress(f"Learning: {agent.step_count} steps")
                _train_round(policy, envs, curriculum, pool, rng, settings)
                if monitor.budget_fraction >= 1:
                    break


def _train_round(
    policy: MpoPolicy,
    envs: Sequence[GoalTrackingEnv],
    curriculum: Curriculum,
    pool: ThreadPoolExecutor,
    rng: np.random.Generator,
    settings: TrainingSettings,
) -> None:
    """Collect one episode in each environment, updating from earlier episodes meanwhile."""
    agent, observations, shaped_rewards = policy.agent, [], []
    for env in envs:
        move_index, state = 0, None
        if rng.random() >= settings.start_probability:
            move_index, state = curriculum.reset_states[rng.integers(len(curriculum.reset_states))]
        observations.append(env.reset(seed=int(rng.integers(10**9)), options={"state": state})[0])
        shaped_rewards.append(ShapedReward(env, curriculum.targets, move_index))

    def compute_inputs(observations: Sequence[np.ndarray]) -> np.ndarray:
        noise = rng.normal(0, settings.feature_noise, (len(envs), len(envs[0].start_features)))
        privileged_inputs = [shaped.privileged_inputs for shaped in shaped_rewards]
        return np.hstack([policy.compute_inputs(np.array(observations), noise), privileged_inputs])

    def step_env(env: GoalTrackingEnv, shaped: ShapedReward, action: np.ndarray) -> tuple[np.ndarray, float]:
        observation, goal_reward, *_ = env.step(action)
        return observation, shaped.compute_reward(action, goal_reward)

    inputs, actions, rewards = [compute_inputs(observations)], [], []
    for _ in range(settings.episode_step_count):
        actions.append(agent.get_action(inputs[-1], explore=True))
        results = pool.map(step_env, envs, shaped_rewards, actions[-1])
        for _ in range(round(settings.update_ratio * len(envs)) if agent.step_count else 0):
            agent.update()
        next_observations, step_rewards = zip(*results, strict=True)
        inputs.append(compute_inputs(next_observations))
        rewards.append(step_rewards)
    for episode in zip(*(np.swapaxes(entries, 0, 1) for entries in (inputs, actions, rewards)), strict=True):
        agent.add_episode(*episode)
