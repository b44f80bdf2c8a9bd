"""The detector's training losses."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from mir_perception.learning.detector.augmentation import augment_images
from mir_perception.learning.detector.labels import Samples, sample_queries
from mir_perception.learning.detector.network import CELL_PX, DetectorNetwork, find_peaks
from mir_perception.learning.detector.scenes import MANIPULATOR_LABEL
from mir_perception.learning.layers import enable_mixed_precision

_PEAK_COUNT = 3


def compute_losses(network: DetectorNetwork, samples: Samples) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the weighted loss terms, and metrics, for a batch under fresh augmentation and queries."""
    with torch.no_grad():
        images = augment_images(samples)
        queries, answers = sample_queries(samples, images)
    device = images.device
    with enable_mixed_precision(device):
        heatmaps, mask_logits, features, codes = network.compute_heatmaps(
            images.to(memory_format=torch.channels_last), queries
        )
    side = heatmaps.shape[-1]
    centres_px, batch = samples["centres_px"], torch.arange(len(images), device=device)[:, None, None]
    centre_cells = ((centres_px - (CELL_PX - 1) / 2) / CELL_PX).clamp(0, side - 1)
    radii_px = (samples["supports_px"] - centres_px @ network.directions.T).mean(-1)
    radii_px[:, MANIPULATOR_LABEL] = 20

    # One more cell, beside a true centre, trains the geometry of what the heatmap still misses.
    chosen = (answers * torch.rand_like(answers, dtype=torch.float)).argmax(-1, keepdim=True)
    jittered = centre_cells[batch, chosen] + 0.35 * torch.randn(*chosen.shape, 2, device=device)
    column, row = jittered.round().clamp(0, side - 1).long().unbind(-1)
    cells = torch.cat([find_peaks(heatmaps.detach())[..., :_PEAK_COUNT], row * side + column], -1)
    with enable_mixed_precision(device):
        candidates = network.describe_cells(heatmaps, features, codes, cells)
    positions = torch.stack([cells % side, cells // side], -1)
    distances_px = CELL_PX * (positions[..., None, :] - centre_cells[:, None, None]).norm(dim=-1)
    ratios = distances_px / (0.45 * radii_px).clamp(min=5.5)[:, None, None]
    ratios, instances = torch.where(answers[:, :, None], ratios, 9).min(-1)
    is_match = ratios < 1
    is_object = is_match & (instances != MANIPULATOR_LABEL)

    def get_label(name: str) -> Tensor:
        return samples[name][batch, instances]

    def average(values: Tensor, mask: Tensor) -> Tensor:
        return (values * mask).sum() / mask.sum().clamp(min=1)

    centre_errors_px = (candidates.centres_px - get_label("centres_px") + 1e-6).norm(dim=-1)
    support_errors_px = (candidates.supports_px - get_label("supports_px")).abs()
    std_losses = [
        (errors_px.detach() / std_px + std_px.log()).clamp(max=20)
        for errors_px, std_px in (
            (centre_errors_px, candidates.centre_std_px),
            (support_errors_px, candidates.support_std_px),
        )
    ]
    yaw_errors = (candidates.yaw_descriptors - get_label("yaw_descriptors")).square().sum(-1)
    mean_rgb = functional.pad(samples["palettes"].mean(2), (0, 0, 0, 1))[batch, instances]
    held_losses = functional.binary_cross_entropy_with_logits(
        candidates.held_logits, get_label("held"), reduction="none"
    )
    opening_errors_m = (candidates.openings_m - samples["opening_m"][:, None, None]).abs()
    match_losses = functional.binary_cross_entropy_with_logits(
        candidates.logits, is_match.float(), reduction="none"
    )
    losses = {
        "heatmap": _compute_focal_loss(heatmaps, centre_cells, radii_px, answers),
        "mask": _compute_mask_loss(mask_logits, samples["pixel_labels"], answers),
        "match": 4 * match_losses[..., :_PEAK_COUNT].mean(),
        "centre": average((0.5 + centre_errors_px).log(), is_match),
        "support": 1.5 * average((0.5 + support_errors_px).log().mean(-1), is_object),
        "std": 0.2 * (average(std_losses[0], is_match) + average(std_losses[1].mean(-1), is_object)),
        "yaw": 1.5 * average((yaw_errors + 0.01).sqrt(), is_object),
        "rgb": average((candidates.rgb - mean_rgb).abs().sum(-1), is_object),
        "visible": average((candidates.visible_fractions - get_label("visible_fractions")).abs(), is_object),
        "held": average(held_losses, is_match),
        "opening": 10 * average(opening_errors_m, is_match & ~is_object),
    }
    best = candidates.logits[..., :_PEAK_COUNT].argmax(-1, keepdim=True)
    metrics = {
        "recall": average(is_match.gather(2, best)[..., 0], answers.any(-1)),
        "median_centre_error_px": torch.where(is_object, centre_errors_px.detach(), torch.nan).nanmedian(),
    }
    return losses, metrics


def _compute_mask_loss(mask_logits: Tensor, pixel_labels: Tensor, answers: Tensor) -> Tensor:
    """Return the cross-entropy against the share of each cell that shows an answering instance."""
    instances = torch.arange(answers.shape[-1], device=answers.device)[:, None, None]
    coverage = functional.avg_pool2d((pixel_labels[:, None] == instances).float(), CELL_PX).flatten(2)
    targets = (answers.float() @ coverage).view_as(mask_logits)
    entropies = functional.binary_cross_entropy_with_logits(mask_logits, targets, reduction="none")
    return 0.1 * entropies[:, :-1].sum((2, 3)).mean() + 0.005 * entropies[:, -1].sum((1, 2)).mean()


def _compute_focal_loss(heatmaps: Tensor, centre_cells: Tensor, radii_px: Tensor, answers: Tensor) -> Tensor:
    """Return the quality focal loss against a Gaussian at each answering instance, per instance."""
    ticks = torch.arange(heatmaps.shape[-1], device=heatmaps.device)
    sigmas = (0.06 * radii_px).clamp(0.7, 1.5)[..., None, None]
    horizontal, vertical = (-0.5 * ((ticks - centre_cells[..., None]) / sigmas) ** 2).exp().unbind(2)
    bumps = (vertical[..., :, None] * horizontal[..., None, :]).flatten(2)
    targets = (answers.float() @ bumps).clamp(max=1).view_as(heatmaps)
    entropies = functional.binary_cross_entropy_with_logits(heatmaps, targets, reduction="none")
    return 2 * (entropies * (heatmaps.sigmoid() - targets).square()).sum() / answers.sum().clamp(min=1)
