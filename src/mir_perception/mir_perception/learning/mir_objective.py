"""The `mir` encoder's objective: position labels, and the paper's losses through a projection head."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mir_perception.embedding import EMBEDDING_SIZE, LEARNED_LENGTH, POSITION_SIZE
from mir_perception.learning.batches import Batch, sample_batch
from mir_perception.learning.layers import build_mlp, enable_mixed_precision
from mir_perception.learning.losses.cd_gcp import cd_gcp_loss
from mir_perception.learning.losses.position import compute_position_losses
from mir_perception.learning.losses.tscn import tscn_loss
from mir_perception.learning.mir_network import MirNetwork, Outputs
from mir_perception.learning.objective import ACTION_UNITS, Objective
from mir_utils.errors import InputError


class MirObjective(Objective):
    """`losses` are some of position, tscn and cd_gcp."""

    episodes, frames, learning_rate = 3, 3, 4e-3

    def __init__(self, losses: Collection[str]) -> None:
        super().__init__(losses)
        self.network, self.sample = MirNetwork(), sample_batch
        self.projection, self.policy = (
            build_mlp(EMBEDDING_SIZE, 128, 64),
            build_mlp(128, 256, 256, len(ACTION_UNITS)),
        )

    def check(self, recipe: dict[str, Any]) -> None:
        if not recipe["masks"]:
            raise InputError("This encoder needs masks. Generate its data without `--recipe paper`.")

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        with enable_mixed_precision(batch.images.device):
            outputs = self.network(batch.images, batch.projections)
        positions, learned = self._get_embedding(outputs).tensor_split([POSITION_SIZE], dim=1)
        projected = self.projection(torch.cat([positions.clamp(-3, 3), 3 * learned / LEARNED_LENGTH], dim=1))
        first, second = projected.unflatten(0, (len(batch.steps), 2, -1)).unbind(1)
        terms = {
            "tscn": 0.1 * tscn_loss(first, second),
            "cd_gcp": 0.05 * cd_gcp_loss(self.policy, first, second, batch.actions, batch.steps),
        }
        position_losses = compute_position_losses(outputs, batch) if "position" in self.losses else {}
        return position_losses | {name: term for name, term in terms.items() if name in self.losses}

    def evaluate_held_out(self, batch: Batch) -> dict[str, float]:
        """Return the median error of the centres, including occluded ones."""
        if "position" not in self.losses:
            return super().evaluate_held_out(batch)
        residuals_px = self.network(batch.images, batch.projections).centres_px - batch.centres_px
        return {"held_out_px": residuals_px.norm(dim=-1)[batch.present].median().item()}

    def compute_deployed_outputs(self, images: Tensor, projections: Tensor) -> dict[str, Tensor]:
        outputs = self.network(images, projections)
        if "position" not in self.losses:
            return {"embedding": self._get_embedding(outputs)}
        return {
            "embedding": outputs.embedding,
            "centres_px": outputs.centres_px,
            "spread_px": outputs.spread_px,
            "presence": outputs.presence_logits.sigmoid(),
            "footprints": outputs.footprints,
            "masks": outputs.mask_logits.sigmoid(),
        }

    def _get_embedding(self, outputs: Outputs) -> Tensor:
        """Return the embedding. Its position entries are zeroed if no loss trains them."""
        if "position" in self.losses:
            return outputs.embedding
        return functional.pad(outputs.embedding[:, POSITION_SIZE:], (POSITION_SIZE, 0))
