"""Goal-conditioned policies: the action follows from a frame and a goal in the same domain."""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor

from mir_perception.learning.losses.cd_gcp import cd_gcp_loss


def gcp_loss(policy: Callable[[Tensor], Tensor], frames: Tensor, actions: Tensor, steps: Tensor) -> Tensor:
    """As `cd_gcp_loss`, for embeddings `frames` (E, T, C) of one domain."""
    return cd_gcp_loss(policy, frames, frames, actions, steps)
