"""Maximum a Posteriori Policy Optimisation (Abdolmaleki et al., 2018), for actions from -1 to 1."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional

from mir_perception.learning.layers import build_mlp


@dataclass(frozen=True)
class MpoSettings:
    """Hyperparameters.

    Attributes:
        sample_count: actions drawn for each state in the E-step.
        return_step_count: rewards that are summed before the critic's estimate.
        epsilons: bounds on the KL divergence of the reweighted actions, of the mean and of the deviation.
        decay_step_count: the learning rate is divided by 1 + (stored transitions) / (this count).
        noise_correlation: between consecutive steps. Uncorrelated noise on a velocity explores little.
    """

    width: int = 64
    batch_size: int = 128
    sample_count: int = 12
    discount: float = 0.8
    return_step_count: int = 1
    target_update_rate: float = 0.03
    replay_capacity: int = 300_000
    epsilons: tuple[float, float, float] = (0.1, 0.02, 2e-4)
    learning_rate: float = 3e-3
    decay_step_count: int = 8000
    dual_learning_rate: float = 0.03
    initial_std: float = 0.5
    min_std: float = 0.2
    noise_correlation: float = 0.3


class _Actor(nn.Module):
    def __init__(self, observation_size: int, action_size: int, settings: MpoSettings) -> None:
        super().__init__()
        self.layers = build_mlp(observation_size, settings.width, settings.width, 2 * action_size)
        self.observation_size = observation_size
        self._min_std, self._std_range = settings.min_std, 2 * (settings.initial_std - settings.min_std)
        for weights in self.layers[-1].parameters():
            nn.init.zeros_(weights)

    def forward(self, observations: Tensor) -> Normal:
        """Return the policy. It ignores the privileged inputs, which may follow the observation."""
        means, stds = self.layers(observations[..., : self.observation_size]).chunk(2, dim=-1)
        return Normal(means.tanh(), self._min_std + self._std_range * stds.sigmoid(), validate_args=False)


class _Critic(nn.Module):
    """An action value that is quadratic in each action, so that one pass evaluates all samples."""

    def __init__(self, observation_size: int, action_size: int, width: int) -> None:
        super().__init__()
        self.layers = build_mlp(observation_size, width, width, 1 + 2 * action_size)
        self._sizes = (1, action_size, action_size)

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Return the values (..., B) of `actions` (..., B, A) at `observations` (B, O)."""
        values, slopes, curvatures = self.layers(observations).split(self._sizes, dim=1)
        actions = actions.clamp(-1, 1)
        return values[:, 0] + (actions * (slopes - functional.softplus(curvatures - 1) * actions)).sum(-1)


class MpoAgent:
    """The networks, their optimiser and the replay buffer. `step_count` counts the stored transitions.

    A stored observation ends with `privileged_size` further inputs, which only the critic reads.
    """

    def __init__(
        self,
        observation_size: int,
        action_size: int,
        seed: int,
        settings: MpoSettings = MpoSettings(),
        privileged_size: int = 0,
    ) -> None:
        torch.set_num_threads(1)  # For networks this small, more threads only wait for each other.
        torch.manual_seed(seed)
        self._settings = settings
        self.actor = _Actor(observation_size, action_size, settings)
        observation_size += privileged_size
        self._critic = _Critic(observation_size, action_size, settings.width)
        self._online = nn.ModuleList([self.actor, self._critic])
        self._target = copy.deepcopy(self._online).requires_grad_(False)
        self._parameter_lists = list(self._target.parameters()), list(self._online.parameters())
        self._log_duals = torch.zeros(len(settings.epsilons), requires_grad=True)
        self._optimiser = torch.optim.Adam(self._online.parameters(), settings.learning_rate, fused=True)
        self._optimiser.add_param_group({"params": [self._log_duals], "lr": settings.dual_learning_rate})
        self._sizes = (observation_size, action_size, 1, 1, observation_size)
        self._replay, self.step_count = torch.empty(settings.replay_capacity, sum(self._sizes)), 0
        self._noise = torch.zeros(action_size)

    @torch.no_grad()
    def get_action(self, observations: np.ndarray, explore: bool = False) -> np.ndarray:
        """Return the policy's mean, or with `explore` a sample whose noise continues the previous call's."""
        policy = self.actor(torch.tensor(observations, dtype=torch.float32))
        if not explore:
            return policy.mean.numpy()
        correlation = self._settings.noise_correlation
        self._noise = correlation * self._noise + (1 - correlation**2) ** 0.5 * torch.randn_like(policy.mean)
        return (policy.mean + self._noise * policy.stddev).clamp(-1, 1).numpy()

    def add_episode(
        self, observations: Sequence[np.ndarray], actions: Sequence[np.ndarray], rewards: Sequence[float]
    ) -> None:
        """Store a truncated episode: T + 1 observations, T actions and T rewards."""
        discount, horizon = self._settings.discount, self._settings.return_step_count
        starts, states = np.arange(len(actions)), np.array(observations)
        stops = np.minimum(starts + horizon, len(actions))
        returns = np.correlate(np.pad(rewards, (0, horizon - 1)), discount ** np.arange(horizon))
        rows = np.column_stack([states[:-1], actions, returns, discount ** (stops - starts), states[stops]])
        self._replay[(self.step_count + starts) % len(self._replay)] = torch.from_numpy(rows).float()
        self.step_count += len(actions)

    def update(self) -> None:
        """Make one gradient step on a batch from the replay buffer."""
        settings = self._settings
        batch = self._replay[torch.randint(min(self.step_count, len(self._replay)), (settings.batch_size,))]
        observations, actions, partial_returns, discounts, next_observations = batch.split(self._sizes, dim=1)
        with torch.no_grad():
            target_actor, target_critic = self._target
            old = target_actor(next_observations)
            samples = old.sample((settings.sample_count,))
            values = target_critic(next_observations, samples)
        returns = partial_returns[:, 0] + discounts[:, 0] * values.mean(0)
        loss = functional.huber_loss(self._critic(observations, actions), returns)
        loss += compute_policy_loss(
            self.actor(next_observations), old, samples, values, self._log_duals.exp(), settings.epsilons
        )
        decay = 1 + self.step_count / settings.decay_step_count
        self._optimiser.param_groups[0]["lr"] = settings.learning_rate / decay
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        with torch.no_grad():
            self._log_duals.clamp_(-12, 8)
            for target, online in zip(*self._parameter_lists, strict=True):
                target.lerp_(online, settings.target_update_rate)

    def state_dict(self) -> dict[str, Any]:
        return {
            "online": self._online.state_dict(),
            "target": self._target.state_dict(),
            "log_duals": self._log_duals.detach(),
            "optimiser": self._optimiser.state_dict(),
            "replay": self._replay[: self.step_count].clone(),
            "step_count": self.step_count,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._online.load_state_dict(state["online"])
        self._target.load_state_dict(state["target"])
        self._log_duals.data.copy_(state["log_duals"])
        self._optimiser.load_state_dict(state["optimiser"])
        self._replay[: len(state["replay"])], self.step_count = state["replay"], state["step_count"]


def compute_policy_loss(
    new: Normal,
    old: Normal,
    samples: Tensor,
    values: Tensor,
    duals: Tensor,
    epsilons: tuple[float, float, float],
) -> Tensor:
    """The E-step and the M-step, as one loss on the policy and on the three dual variables.

    Args:
        samples, values: (S, B, A) actions drawn from `old`, and (S, B) their action values.
        duals: the temperature, and the multipliers of the bounds on the mean and on the standard deviation.
    """
    temperature, multipliers = duals[0], duals[1:]
    scores = values / temperature
    loss = temperature * (epsilons[0] - np.log(len(samples)) + scores.logsumexp(0).mean())
    # A Gaussian's weighted likelihood depends on the samples only through their two weighted moments.
    weights, deviations = scores.detach().softmax(0)[..., None], (samples - old.loc) / old.scale
    first_moments, second_moments = (weights * deviations).sum(0), (weights * deviations.square()).sum(0)
    # Fitting the mean and the standard deviation separately keeps the latter from collapsing.
    shifts, log_ratios = (new.loc - old.loc) / old.scale, (new.scale / old.scale).log()
    half_squares, half_precisions = shifts.square() / 2, (-2 * log_ratios).exp() / 2
    negative_likelihoods = (
        half_squares - shifts * first_moments + log_ratios + second_moments * half_precisions
    )
    divergences = torch.stack([half_squares, log_ratios + half_precisions - 0.5]).sum(2).mean(1)
    penalties = multipliers.detach() * divergences + multipliers * (
        torch.tensor(epsilons[1:]) - divergences.detach()
    )
    return loss + negative_likelihoods.sum(1).mean() + penalties.sum()
