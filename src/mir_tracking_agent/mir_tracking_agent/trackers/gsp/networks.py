"""The goal-conditioned skill policy, its forward model and the goal recogniser, on a frozen encoder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from mir_perception.learning.layers import build_mlp
from mir_tracking_agent.trackers.gsp.exploration import ExplorationEpisode
from mir_tracking_agent.trackers.rl import goal_tracking_env

_ACTION_SIZE = 5
_BODY = slice(goal_tracking_env.PINCH.start, goal_tracking_env.OPENINGS.stop)
_BODY_SIZE = _BODY.stop - _BODY.start


@dataclass(frozen=True)
class GspSettings:
    """Hyperparameters.

    Attributes:
        component_count: principal components of the explored features, which are the networks' input.
        consistency_weight: the paper's λ.
        goal_probability: of a step becoming a goal in hindsight, once the features have changed.
        goal_noise: added to goals' features, since a demonstration's are never quite the cell's.
        near_step_count, far_step_count: the recogniser's positives are at most the first apart in time, and
            its negatives at least the second.
    """

    width: int = 96
    component_count: int = 16
    episode_count: int = 8
    consistency_weight: float = 0.1
    goal_probability: float = 0.3
    goal_noise: float = 0.15
    near_step_count: int = 1
    far_step_count: int = 4


class SkillNetwork(nn.Module):
    """If `is_full`, a recurrent policy under the forward-consistency loss; otherwise an inverse model."""

    def __init__(
        self,
        episodes: Sequence[ExplorationEpisode],
        is_full: bool,
        settings: GspSettings = GspSettings(),
    ) -> None:
        super().__init__()
        self._is_full, self._settings = is_full, settings
        observations = np.concatenate([episode.observations for episode in episodes])
        features = np.split(observations[:, goal_tracking_env.FEATURES_START :], 2, axis=1)[0]
        self._body_mean, self._body_std = observations[:, _BODY].mean(0), observations[:, _BODY].std(0) + 1e-3
        self._feature_mean = features.mean(0)
        _, deviations, axes = np.linalg.svd(features - self._feature_mean, full_matrices=False)
        self._feature_scale = deviations[0] / np.sqrt(len(features)) + 1e-6
        self._axes = axes[: settings.component_count]
        self._episodes = [
            (self.get_states(entry.observations), torch.from_numpy(entry.actions)) for entry in episodes
        ]
        width, size = settings.width, len(self._axes)
        self.input_layers = nn.Sequential(build_mlp(_BODY_SIZE + 2 * size, width, width), nn.ReLU())
        self.recurrence = nn.GRU(width + _ACTION_SIZE, width, batch_first=True)
        self.action_head = build_mlp(width, width, _ACTION_SIZE)
        self.forward_model = build_mlp(_BODY_SIZE + size + _ACTION_SIZE, width, _BODY_SIZE + size)
        self.recogniser = build_mlp(2 * size, 64, 1)

    def project(self, features: np.ndarray) -> Tensor:
        """Reduce `features` (..., D), relative to the start's, to their principal components (..., C)."""
        return torch.tensor(
            (features - self._feature_mean) @ self._axes.T / self._feature_scale, dtype=torch.float32
        )

    def get_states(self, observations: np.ndarray) -> Tensor:
        """Return the gripper's standardised state and the projected features, concatenated."""
        features = observations[..., goal_tracking_env.FEATURES_START :][..., : self._axes.shape[1]]
        body = torch.tensor((observations[..., _BODY] - self._body_mean) / self._body_std)
        return torch.cat([body, self.project(features)], dim=-1)

    def forward(
        self, states: Tensor, goals: Tensor, previous_actions: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the actions (B, T, 5) towards `goals` (B, T, C), and the memory after the last."""
        hidden = self.input_layers(torch.cat([states, goals - states[..., _BODY_SIZE:]], dim=-1))
        if self._is_full:
            recalled, memory = self.recurrence(torch.cat([hidden, previous_actions], dim=-1), memory)
            hidden = hidden + recalled
        return self.action_head(hidden), memory

    def predict_goal_logits(self, states: Tensor, goals: Tensor) -> Tensor:
        features = states[..., _BODY_SIZE:]
        return self.recogniser(torch.cat([features, goals - features], dim=-1))[..., 0]

    def compute_loss(self, rng: np.random.Generator) -> Tensor:
        indices = rng.integers(len(self._episodes), size=self._settings.episode_count)
        samples = [
            self._sample_goals(self._episodes[index][0], self._episodes[index][1], rng) for index in indices
        ]
        states, next_states, actions, goals, others, labels, is_valid = (
            pad_sequence(list(column), batch_first=True) for column in zip(*samples, strict=True)
        )
        predicted = self(states, goals, functional.pad(actions, (0, 0, 1, -1)))[0][is_valid]
        states, next_states, actions = states[is_valid], next_states[is_valid], actions[is_valid]
        loss = _ACTION_SIZE * functional.smooth_l1_loss(predicted, actions, beta=0.2)
        if self._is_full:
            weight = self._settings.consistency_weight
            loss += compute_consistency_loss(
                self._predict_state, states, actions, predicted, next_states, weight
            )
        logits = self.predict_goal_logits(states, others[is_valid])
        return loss + functional.binary_cross_entropy_with_logits(logits, labels[is_valid])

    def _predict_state(self, states: Tensor, actions: Tensor) -> Tensor:
        return states + self.forward_model(torch.cat([states, actions], dim=-1))

    def _sample_goals(self, states: Tensor, actions: Tensor, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """Choose a later goal for each step in hindsight, and another that is labelled by time alone."""
        settings, steps = self._settings, np.arange(len(actions))
        features = states[:, _BODY_SIZE:]
        # As among a demonstration's goals, a frame that looks like the first is none.
        has_changed = (features - features[0]).norm(dim=1).numpy() * self._feature_scale > 1.5
        is_goal = has_changed & (rng.random(len(states)) < settings.goal_probability)
        is_goal[-1] = True
        goal_indices = np.flatnonzero(is_goal)
        goal_indices = goal_indices[np.searchsorted(goal_indices, steps, side="right")]
        is_near = rng.random(len(steps)) < 0.5
        far_offsets = (
            rng.choice((-1, 1), len(steps)) * rng.integers(1, 3, len(steps)) * settings.far_step_count
        )
        offsets = np.where(
            is_near,
            rng.integers(-settings.near_step_count, settings.near_step_count + 1, len(steps)),
            far_offsets,
        )
        other_indices = np.where(
            (steps + offsets >= 0) & (steps + offsets < len(states)), steps + offsets, steps - offsets
        )
        noisy = features + settings.goal_noise / self._feature_scale * torch.randn_like(features)
        others = noisy[other_indices.clip(0, len(actions))]
        labels = torch.from_numpy(is_near).float()
        return (
            states[:-1],
            states[1:],
            actions,
            noisy[goal_indices],
            others,
            labels,
            torch.ones(len(steps), dtype=torch.bool),
        )


def compute_consistency_loss(
    predict: Callable[[Tensor, Tensor], Tensor],
    states: Tensor,
    actions: Tensor,
    predicted_actions: Tensor,
    next_states: Tensor,
    weight: float,
) -> Tensor:
    """The forward model must explain each transition, and the predicted action must have its effect."""
    model_loss, consistency_loss = (
        (next_states - predict(states, entry)).square().sum(-1).mean()
        for entry in (actions, predicted_actions)
    )
    return model_loss + weight * consistency_loss
