"""Temporal distance classification: classify the temporal distance of two frames of one domain."""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor

from mir_perception.learning.losses import cmc

CLASS_STARTS = cmc.CLASS_STARTS[1:]


def tdc_loss(classifier: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
    """As `cmc_loss`, for embeddings `frames` (E, T, C) of one domain, and so with no class for zero."""
    return cmc.cmc_loss(classifier, frames, frames, CLASS_STARTS)
