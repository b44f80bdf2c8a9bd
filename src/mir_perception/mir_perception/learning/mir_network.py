"""The `mir` encoder: a small U-Net for each view, triangulation, and a head for the learned dimensions."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mir_cell.camera import IMAGE_SIZE_PX
from mir_perception.embedding import EMBEDDING_SIZE, LEARNED_LENGTH, ORIGIN_M, POSITION_SIZE, UNIT_M
from mir_perception.learning.layers import UNetLayers
from mir_perception.segmentation_labels import MASK_COUNT

CELL_PX = 8
_GRID_SIZE = IMAGE_SIZE_PX // CELL_PX
_CHANNELS_PER_OBJECT = (
    10  # Channels per object: a score, an offset (2), a standard deviation and a yaw descriptor (6).
)


class Outputs(NamedTuple):
    """For B pairs, 2 views and 3 objects.

    Attributes:
        embedding: (B, 128).
        centres_px: (B, 2, 3, 2), also of hidden objects.
        spread_px: (B, 2, 3) the expected error of each centre.
        presence_logits: (B, 2, 3) of the object being at least partly visible.
        footprints: (B, 2, 3, 6) yaw descriptors relative to the line of sight, as real and imaginary parts.
        mask_logits: (B, 2, 8, 64, 64), in the order of `labels`.
        cell_logits: (B, 2, 3, 256) of each 8×8 cell holding the centre.
        votes_px: (B, 2, 3, 256, 2) each cell's estimate of the centre.
    """

    embedding: Tensor
    centres_px: Tensor
    spread_px: Tensor
    presence_logits: Tensor
    footprints: Tensor
    mask_logits: Tensor
    cell_logits: Tensor
    votes_px: Tensor


def get_cell_centres_px() -> Tensor:
    """Return the centres (256, 2) of the grid cells, as u, v."""
    ticks = torch.arange(_GRID_SIZE) * CELL_PX + (CELL_PX - 1) / 2
    return torch.cartesian_prod(ticks, ticks).flip(1)


class MirNetwork(UNetLayers):
    cells_px: Tensor
    origin_m: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.centre_head = nn.Conv2d(64, 3 * _CHANNELS_PER_OBJECT, 1)
        self.mask_head = nn.Conv2d(32, MASK_COUNT * 4, 1)
        self.summary = nn.Conv2d(96, 4, 1)
        self.learned = nn.Sequential(
            nn.Linear(2 * 4 * 8 * 8, 192), nn.ReLU(), nn.Linear(192, EMBEDDING_SIZE - POSITION_SIZE)
        )
        self.register_buffer("cells_px", get_cell_centres_px(), persistent=False)
        self.register_buffer("origin_m", torch.tensor([*ORIGIN_M, 1.0]), persistent=False)
        for head, bias in ((self.mask_head, -4.0), (self.centre_head, 0.0)):
            assert head.bias is not None
            nn.init.normal_(head.weight, std=0.01)
            nn.init.constant_(head.bias, bias)

    def forward(self, images: Tensor, projections: Tensor) -> Outputs:
        """Encode uint8 RGB `images` (B, 2, 128, 128, 3) with their camera `projections` (B, 2, 3, 4)."""
        pixels = images.flatten(0, 1).permute(0, 3, 1, 2).float()
        normalized = pixels / (pixels.mean((1, 2, 3), keepdim=True) + 20) - 0.8
        fine = self.down4(normalized)
        middle = self.down8(fine)
        coarse = self.down16(middle)
        coarse = self.bottom(coarse + self.context(coarse.mean((2, 3), keepdim=True)))
        middle = self.up8(middle + functional.interpolate(self.narrow8(coarse), scale_factor=2.0))
        fine = self.up4(fine + functional.pixel_shuffle(self.narrow4(middle), 2))
        masks = functional.pixel_shuffle(self.mask_head(fine), 2).unflatten(0, (-1, 2))
        maps = self.centre_head(middle).float().reshape(-1, 2, 3, _CHANNELS_PER_OBJECT, _GRID_SIZE**2)
        learned = self.learned(self.summary(coarse).reshape(-1, 2 * 4 * 8 * 8)).float()

        with torch.autocast(images.device.type, enabled=False):
            logits, votes_px = maps[..., 0, :], self.cells_px + CELL_PX * maps[..., 1:3, :].transpose(-1, -2)
            # Only cells beside the best one vote, so that a sleeve of the same colour cannot pull the centre.
            distances_px = (self.cells_px - self.cells_px[logits.argmax(-1, keepdim=True)]).abs().amax(-1)
            weights = (logits - 30 * (distances_px > CELL_PX)).softmax(-1)
            centres_px = (weights[..., None] * votes_px).sum(-2)
            attributes = (weights.detach()[..., None, :] * maps[..., 3:, :]).sum(-1)
            spread_px = attributes[..., 0].clamp(-3, 4).exp()
            offsets_m = self._triangulate(centres_px.detach(), spread_px.detach(), projections)
            parts = [offsets_m.flatten(1) / UNIT_M, LEARNED_LENGTH * functional.normalize(learned)]
        return Outputs(
            torch.cat(parts, 1),
            centres_px,
            spread_px,
            logits.logsumexp(-1),
            attributes[..., 1:],
            masks,
            logits,
            votes_px,
        )

    def _triangulate(self, centres_px: Tensor, spread_px: Tensor, projections: Tensor) -> Tensor:
        """Return offsets (B, 3, 3) from the origin, by weighted least squares with ridge regularization."""
        rows = centres_px[..., None] * projections[:, :, None, 2:] - projections[:, :, None, :2]
        rows = (rows / (spread_px[..., None, None] + 0.3)).transpose(1, 2).flatten(2, 3)
        slopes, residuals = rows[..., :3], (rows * self.origin_m).sum(-1, keepdim=True)
        normal = slopes.transpose(-1, -2) @ slopes + 5 * torch.eye(3, device=rows.device)
        # ONNX has no matrix inverse.
        adjugate = torch.linalg.cross(normal[..., [1, 2, 0], :], normal[..., [2, 0, 1], :])
        determinant = (adjugate[..., 0, :] * normal[..., 0, :]).sum(-1, keepdim=True)
        return -(adjugate @ slopes.transpose(-1, -2) @ residuals)[..., 0] / determinant
