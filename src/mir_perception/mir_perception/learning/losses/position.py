"""Supervised losses of the per-view head: centres, their errors, presence, yaw descriptors and masks."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional

from mir_cell.camera import IMAGE_SIZE_PX
from mir_perception.learning.batches import Batch
from mir_perception.learning.mir_network import CELL_PX, Outputs, get_cell_centres_px
from mir_perception.segmentation_labels import AMODAL_MASKS, VISIBLE_MASKS

_MIN_VISIBLE_MASK_PX = 3
_HIDDEN_WEIGHT = 0.15


def compute_position_losses(outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
    """Return each weighted loss term by name."""
    centres_px, present, masks = batch.centres_px, batch.present, batch.masks
    is_visible = masks[:, :, VISIBLE_MASKS].sum((-1, -2)) >= _MIN_VISIBLE_MASK_PX
    is_in_image = ((centres_px > -CELL_PX) & (centres_px < IMAGE_SIZE_PX + CELL_PX)).all(-1)
    weight = present * (is_visible + _HIDDEN_WEIGHT * (~is_visible & is_in_image))

    offsets_in_cells = (get_cell_centres_px().to(centres_px.device) - centres_px[..., None, :]) / CELL_PX
    soft_targets = (-2 * offsets_in_cells.square().sum(-1)).softmax(-1)
    cell = -(soft_targets * outputs.cell_logits.log_softmax(-1)).sum(-1)
    votes = (soft_targets * (outputs.votes_px - centres_px[..., None, :]).abs().sum(-1)).sum(-1)
    error_px = (outputs.centres_px - centres_px).norm(dim=-1).clamp(max=50)
    uncertainty_loss = error_px.detach() / outputs.spread_px + outputs.spread_px.log()

    mask = functional.binary_cross_entropy_with_logits(outputs.mask_logits.float(), masks, reduction="none")
    mask = mask.mean((0, 1, 3, 4))
    return {
        "centre": (weight * (0.5 * cell + 0.15 * votes + (0.5 + error_px).log())).mean(),
        "spread": 0.2 * (present * uncertainty_loss.clamp(max=20)).mean(),
        "presence": 1.5
        * functional.binary_cross_entropy_with_logits(outputs.presence_logits, is_visible.float()),
        "footprint": 1.5
        * (present * is_visible * (outputs.footprints - batch.footprints).square().sum(-1)).mean(),
        "masks": 50 * mask[AMODAL_MASKS].sum() + 10 * mask[VISIBLE_MASKS.start :].sum(),
    }
