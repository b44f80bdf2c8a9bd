"""Cross-domain goal-conditioned policies: the action follows from a frame and a goal in another domain."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

HORIZON_STEPS = 20


def cd_gcp_loss(
    policy: Callable[[Tensor], Tensor], first: Tensor, second: Tensor, actions: Tensor, steps: Tensor
) -> Tensor:
    """Return the mean squared action error over all goals up to `HORIZON_STEPS` ahead.

    Args:
        first, second: (E, T, C) embeddings of the same episodes in two domains.
        actions: (E, T, A) taken at each frame.
        steps: (E, T) each frame's control step.
    """
    step_offsets = steps[:, None, :] - steps[:, :, None]
    episode, frame, goal = torch.nonzero((step_offsets >= 1) & (step_offsets <= HORIZON_STEPS), as_tuple=True)
    predicted = policy(torch.cat([first[episode, frame], second[episode, goal]], dim=1))
    return (predicted - actions[episode, frame]).square().sum() / max(len(episode), 1)
