"""Cross-modal distance classification: classify the temporal distance of frames from two domains."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

CLASS_STARTS = (0, 1, 2, 3, 5, 21)
"""The minimum distance of each class, in frames."""


def cmc_loss(
    classifier: Callable[[Tensor], Tensor],
    first: Tensor,
    second: Tensor,
    class_starts: tuple[int, ...] = CLASS_STARTS,
) -> Tensor:
    """Return the class-balanced cross-entropy over all frame pairs of the same episodes (E, T, C)."""
    episode_count, frame_count, _ = first.shape
    earlier, later = torch.triu_indices(frame_count, frame_count, class_starts[0], device=first.device)
    classes = torch.bucketize(later - earlier, later.new_tensor(class_starts), right=True) - 1
    weights = 1 / classes.bincount(minlength=len(class_starts)).clamp(min=1)
    logits = classifier(torch.cat([first[:, earlier], second[:, later]], dim=2))
    return functional.cross_entropy(logits.flatten(0, 1), classes.repeat(episode_count), weights)
