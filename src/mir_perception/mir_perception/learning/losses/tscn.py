"""Temporally smooth contrastive networks: equation 1 of the MIR paper."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional


def tscn_loss(first: Tensor, second: Tensor) -> Tensor:
    """Return the mean loss of the same episodes (E, T, C) in two domains. Other episodes are negatives."""
    episode_count, frame_count, _ = first.shape
    frame_indices = torch.arange(frame_count, device=first.device, dtype=first.dtype)
    soft_targets = (-(frame_indices[:, None] - frame_indices).abs()).softmax(1)
    logits = first.flatten(0, 1) @ second.flatten(0, 1).T
    return functional.cross_entropy(logits, torch.block_diag(*[soft_targets] * episode_count))
