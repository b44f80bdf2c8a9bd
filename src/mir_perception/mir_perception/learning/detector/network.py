"""The detector: a shared U-Net for each view, a heatmap for each query, and a head for each heatmap peak."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mir_perception.detectors import queries as layout
from mir_perception.learning.layers import UNetLayers, build_mlp

CELL_PX = 4
MAX_CANDIDATES = 16
_FEATURE_WIDTH, _PATCH_WIDTH, _HEAT_WIDTH, _QUERY_WIDTH, _HEAD_WIDTH = 48, 24, 32, 128, 256
_PATCH_MARGIN = 6
_DIRECTION_COUNT = len(layout.CONTOUR_DIRECTIONS)


class CandidateTensors(NamedTuple):
    """Raw outputs for B images, Q queries and M peaks. `detectors.detections.Detections` explains them."""

    logits: Tensor
    centres_px: Tensor
    centre_std_px: Tensor
    supports_px: Tensor
    support_std_px: Tensor
    yaw_descriptors: Tensor
    rgb: Tensor
    visible_fractions: Tensor
    held_logits: Tensor
    openings_m: Tensor


class _Trunk(UNetLayers):
    """Maps images whose sides are multiples of 16 to features at a stride of `CELL_PX`.

    Its U-Net has the layers of `MirNetwork`, whose weights can therefore initialize it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.middle_head = nn.Conv2d(64, _FEATURE_WIDTH, 1)
        self.fine_head = nn.Conv2d(32 + 3, _FEATURE_WIDTH, 1)
        self.output = nn.Sequential(nn.BatchNorm2d(_FEATURE_WIDTH), nn.ReLU(inplace=True))

    def forward(self, images: Tensor) -> Tensor:
        exposed = images / (images.mean((1, 2, 3), keepdim=True) + 0.08)
        fine = self.down4(exposed - 0.8)
        middle = self.down8(fine)
        coarse = self.down16(middle)
        coarse = self.bottom(coarse + self.context(coarse.mean((2, 3), keepdim=True)))
        middle = self.up8(middle + functional.interpolate(self.narrow8(coarse), scale_factor=2.0))
        fine = self.up4(fine + functional.pixel_shuffle(self.narrow4(middle), 2))
        # Each cell's own colour bypasses the U-Net, so that matching it to a query is quick to learn.
        colours = 6 * (functional.avg_pool2d(exposed, CELL_PX) + 0.12).log()
        context = functional.interpolate(self.middle_head(middle), scale_factor=2.0)
        return self.output(self.fine_head(torch.cat([fine, colours], 1)) + context)


class DetectorNetwork(nn.Module):
    patch_offsets: Tensor
    directions: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.trunk = _Trunk()
        self.heat_head, self.patch_head = (
            nn.Conv2d(_FEATURE_WIDTH, width, 1) for width in (_HEAT_WIDTH, _PATCH_WIDTH)
        )
        self.palette_encoder = build_mlp(3, 64, 48)
        self.query_encoder = build_mlp(48 + layout.QUERY_SIZE - layout.PALETTE.stop, 192, 192, _QUERY_WIDTH)
        self.heat_modulation = nn.Linear(_QUERY_WIDTH, 4 * _HEAT_WIDTH)
        # A dense 5×5 patch gives precision, and a sparse one reaches a large object's edges.
        dense = torch.cartesian_prod(*[torch.arange(-2, 3)] * 2)
        self.register_buffer("patch_offsets", torch.cat([dense, 3 * dense[dense.any(1)]]), persistent=False)
        self.register_buffer("directions", torch.tensor(layout.CONTOUR_DIRECTIONS), persistent=False)
        self.patch_encoder = nn.Linear(len(self.patch_offsets) * _PATCH_WIDTH, _HEAD_WIDTH)
        self.head_modulation = nn.Linear(_QUERY_WIDTH, 2 * _HEAD_WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(_HEAD_WIDTH), build_mlp(_HEAD_WIDTH, _HEAD_WIDTH, _HEAD_WIDTH))
            for _ in range(2)
        )
        self.output_sizes = [1, 2, 1, _DIRECTION_COUNT, _DIRECTION_COUNT, 6, 3, 1, 1, 1]
        self.output = nn.Linear(_HEAD_WIDTH, sum(self.output_sizes))
        nn.init.normal_(self.output.weight, std=1e-3)

    def forward(self, images: Tensor, queries: Tensor, ranks: Tensor) -> CandidateTensors:
        """Detect `queries` (B, Q, QUERY_SIZE) in uint8 `images` (B, H, W, 3), at the peaks of `ranks`."""
        heatmaps, _, features, codes = self.compute_heatmaps(
            images.permute(0, 3, 1, 2).float() / 255, queries
        )
        return self.describe_cells(heatmaps, features, codes, find_peaks(heatmaps)[..., ranks])

    def compute_heatmaps(self, images: Tensor, queries: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return logits (B, Q, H/4, W/4) of a matching centre and mask, patch features, and query codes.

        The masks only serve training, to which they give a dense signal.
        """
        features = self.trunk(images)
        palettes = (queries[..., layout.PALETTE].unflatten(-1, (layout.PALETTE_SIZE, 3)) + 0.06).log() + 0.9
        properties = queries[..., layout.PALETTE.stop :]
        codes = self.query_encoder(torch.cat([self.palette_encoder(palettes).mean(-2), properties], -1))
        modulation = self.heat_modulation(codes).unflatten(-1, (4, _HEAT_WIDTH))
        gains, biases = 1 + modulation[:, :, 0, :, None], modulation[:, :, 1, :, None]
        hidden = torch.addcmul(biases, self.heat_head(features).flatten(2)[:, None], gains).relu()
        maps = ((modulation[:, :, 2:] @ hidden).float() - 4).unflatten(-1, features.shape[2:])
        return maps[:, :, 0], maps[:, :, 1], self.patch_head(features), codes

    def describe_cells(
        self, heatmaps: Tensor, features: Tensor, codes: Tensor, cells: Tensor
    ) -> CandidateTensors:
        """Describe the object around each of `cells` (B, Q, M), which index the flattened heatmaps."""
        padded = functional.pad(features.permute(0, 2, 3, 1), (0, 0, *[_PATCH_MARGIN] * 4))
        batch_size, padded_height, padded_width, _ = padded.shape
        rows = cells // heatmaps.shape[3]
        columns = cells - rows * heatmaps.shape[3]
        first_rows = torch.arange(batch_size, device=cells.device)[:, None, None] * padded_height
        centre_indices = (first_rows + rows + _PATCH_MARGIN) * padded_width + columns + _PATCH_MARGIN
        indices = (
            centre_indices[..., None] + self.patch_offsets[:, 0] * padded_width + self.patch_offsets[:, 1]
        )
        patches = functional.embedding(indices, padded.flatten(0, 2)).flatten(3)
        gains, biases = self.head_modulation(codes)[:, :, None].chunk(2, -1)
        hidden = self.patch_encoder(patches) * (1 + gains) + biases
        for block in self.blocks:
            hidden = hidden + block(hidden)
        with torch.autocast(cells.device.type, enabled=False):
            logit, offset, log_std, reach, log_reach_std, yaw, rgb, visible, held, opening = self.output(
                0.25 * hidden.float()
            ).split(self.output_sizes, -1)
            centres_px = CELL_PX * (torch.stack([columns, rows], -1) + offset) + (CELL_PX - 1) / 2
            return CandidateTensors(
                logit[..., 0] + 0.5 * heatmaps.detach().flatten(2).gather(2, cells),
                centres_px,
                log_std[..., 0].clamp(-3, 4).exp(),
                centres_px @ self.directions.T + 11 + 6 * reach,
                log_reach_std.clamp(-3, 4).exp(),
                yaw,
                0.5 + 0.3 * rgb,
                0.7 + 0.3 * visible[..., 0],
                held[..., 0],
                0.05 + 0.03 * opening[..., 0],
            )


def find_peaks(heatmaps: Tensor) -> Tensor:
    """Return (B, Q, MAX_CANDIDATES) the cells of the highest local maxima, best first."""
    is_lower = heatmaps < functional.max_pool2d(heatmaps, 3, 1, 1)
    return (heatmaps - 100 * is_lower.float()).flatten(2).topk(MAX_CANDIDATES).indices
