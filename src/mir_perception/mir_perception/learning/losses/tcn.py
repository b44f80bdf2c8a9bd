"""Time-contrastive networks, n-pairs form: match each frame to the simultaneous one of another domain."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional


def tcn_loss(first: Tensor, second: Tensor) -> Tensor:
    """Return the mean loss of the same episodes (E, T, C) in two domains. Negatives are per episode."""
    episode_count, frame_count, _ = first.shape
    targets = torch.arange(frame_count, device=first.device).repeat(episode_count)
    return functional.cross_entropy((first @ second.mT).flatten(0, 1), targets)
