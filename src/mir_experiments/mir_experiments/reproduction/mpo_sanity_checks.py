"""MPO on a standard control task, to tell a fault of the agent from a budget that is too small."""

from __future__ import annotations

import gymnasium
import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d

from mir_experiments.reproduction.config import ExperimentContext, ReportSection, encode_figure_uri
from mir_tracking_agent.trackers.mpo.agent import MpoAgent, MpoSettings

_MAX_TORQUE, _OBSERVATION_SCALES, _REWARD_SCALE = 2.0, np.array([1, 1, 4]), 10
_EPISODE_COUNT, _WINDOW = 50, 10
_SETTINGS = MpoSettings(discount=0.97, return_step_count=3)


def train_on_pendulum(seed: int, episode_count: int = _EPISODE_COUNT) -> list[float]:
    """Return each episode's return on Gymnasium's Pendulum-v1, exploration included."""
    env, agent, returns = gymnasium.make("Pendulum-v1"), MpoAgent(3, 1, seed, _SETTINGS), []
    for episode_index in range(episode_count):
        observations = [env.reset(seed=episode_count * seed + episode_index)[0] / _OBSERVATION_SCALES]
        actions, rewards, is_truncated = [], [], False
        while not is_truncated:
            actions.append(agent.get_action(observations[-1], explore=True))
            observation, reward, _, is_truncated, _ = env.step(_MAX_TORQUE * actions[-1])
            observations.append(observation / _OBSERVATION_SCALES)
            rewards.append(float(reward) / _REWARD_SCALE)
        agent.add_episode(observations, actions, rewards)
        for _ in actions:
            agent.update()
        returns.append(_REWARD_SCALE * sum(rewards))
    return returns


def run_control(context: ExperimentContext) -> list[ReportSection]:
    seeds = context.seeds[:4]
    curves = list(context.workers.map(train_on_pendulum, seeds, "agents"))
    figure = Figure((6, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.plot(uniform_filter1d(np.transpose(curves), _WINDOW // 2, axis=0), alpha=0.7)
    axes.set(xlabel="episodes", ylabel=f"mean return of {_WINDOW // 2}")
    rows = [
        [str(seed), *(f"{np.mean(returns):.0f}" for returns in (curve[:_WINDOW], curve[-_WINDOW:]))]
        for seed, curve in zip(seeds, curves, strict=True)
    ]
    note = "Returns. Random torques score about -1200, and a pendulum that is swung up and held above -300."
    header = ["seed", f"first {_WINDOW} episodes", f"last {_WINDOW} episodes"]
    return [
        ReportSection("MPO on Pendulum-v1", note, header, rows, encode_figure_uri(figure), records=curves)
    ]
