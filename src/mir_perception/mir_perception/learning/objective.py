"""The interface between the training loop and a method."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

ACTION_UNITS = np.array([0.15, 0.15, 0.15, 1.0, 0.06])
"""Typical speeds of x, y, z, yaw and the opening."""

type Sampler = Callable[[np.random.Generator, Sequence[Any], int, int], Any]
"""Samples a batch, a named tuple of tensors, given episode paths, an episode count and a frame count."""


class Objective(nn.Module):
    """A network, with the heads that only its losses use. `forward` gives each loss of a batch, weighted.

    Attributes:
        episodes, frames, learning_rate: the defaults.
    """

    episodes: ClassVar[int]
    frames: ClassVar[int]
    learning_rate: ClassVar[float]
    network: nn.Module
    sample: Sampler

    def __init__(self, losses: Collection[str]) -> None:
        super().__init__()
        self.losses = losses

    def check(self, recipe: dict[str, Any]) -> None:
        """Raise InputError if a data set with this `recipe` lacks what the losses need."""
        raise NotImplementedError

    def evaluate_held_out(self, batch: Any) -> dict[str, float]:
        """Return the metrics of a held-out `batch`."""
        return {"held_out": sum(loss.item() for loss in self(batch).values())}

    def compute_deployed_outputs(self, images: Tensor, projections: Tensor) -> dict[str, Tensor]:
        """Return the exported model's outputs: all fields of `Encoding`, or only the embedding."""
        raise NotImplementedError
