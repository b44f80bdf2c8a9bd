"""What lens, sensor and codec do to a batch of images, on the training device."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from mir_perception.detectors.queries import CONTOUR_DIRECTIONS
from mir_perception.learning.detector.labels import MIN_VISIBLE_PX, Samples
from mir_perception.learning.detector.scenes import BACKGROUND_LABEL

_YUV_FROM_RGB = ((0.299, 0.587, 0.114), (-0.169, -0.331, 0.5), (0.5, -0.419, -0.081))
_RGB_FROM_YUV = ((1, 0, 1.402), (1, -0.344, -0.714), (1, 1.772, 0))
_BLOCK_PX = 8


def augment_images(samples: Samples) -> Tensor:
    """Return (B, 3, H, W) RGB from 0 to 1."""
    images = samples["images"].float() / 255
    batch_size, _, height, width = images.shape
    device = images.device

    def sample_uniform(low: float = 0, high: float = 1) -> Tensor:
        return low + (high - low) * torch.rand(batch_size, 1, 1, 1, device=device)

    def sample_normal(*shape: int) -> Tensor:
        return torch.randn(batch_size, *shape or (1, 1, 1), device=device)

    is_moving = functional.pad(samples["held"] > 0, (0, 1))
    is_moving[:, BACKGROUND_LABEL - 1] = True
    moving = is_moving.gather(1, samples["pixel_labels"].flatten(1).long()).view(-1, 1, height, width).float()
    smear_px = sample_uniform(-4, 2).clamp(min=0)
    smeared = _blur(torch.cat([images, moving], 1), smear_px * sample_uniform(), smear_px * sample_uniform())
    images = torch.lerp(images, smeared[:, :3], (2 * smeared[:, 3:]).clamp(max=1))

    severity = sample_uniform(0.15, 1.25)
    warmth = 0.11 * sample_normal() * torch.tensor([1.0, 0, -1], device=device)[:, None, None]
    lighting = functional.interpolate(
        sample_normal(1, 3, 3), (height, width), mode="bicubic", align_corners=True
    )
    log_gains = warmth + 0.05 * sample_normal(3, 1, 1) + 0.33 * sample_normal() - 0.15 + 0.13 * lighting
    log_gains = severity * log_gains - 1.5 * (sample_uniform() < 0.04) * sample_uniform()
    saturation = 1 + severity[..., 0] * 0.17 * sample_normal(1, 1)
    mixing = saturation * torch.eye(3, device=device) + (1 - saturation) / 3
    crosstalk = 0.035 * severity[..., 0] * sample_normal(3, 3)
    images = _mix_channels(mixing + crosstalk - crosstalk.mean(-1, keepdim=True), images)
    images = images.clamp(min=1e-4) ** (0.2 * severity * sample_normal() + 0.03).exp() * log_gains.exp()
    images = (
        images.clamp(max=1)
        + sample_uniform(-0.12, 0.08).clamp(min=0) * images.mean((1, 2, 3), keepdim=True) * 2
    )

    yuv = _mix_channels(torch.tensor(_YUV_FROM_RGB, device=device), images)
    blur_px = sample_uniform(-0.3, 1.1).clamp(min=0)
    chroma_blur_px = sample_uniform(-0.5, 1.5).clamp(min=0).hypot(blur_px)
    sigmas_px = torch.cat([blur_px, chroma_blur_px, chroma_blur_px], 1)
    yuv = _blur(yuv, sigmas_px, sigmas_px)
    luma, sharpening_px = yuv[:, :1], sample_uniform(0.7, 1.5)
    yuv[:, :1] += sample_uniform(-1.5, 0.9).clamp(min=0) * (luma - _blur(luma, sharpening_px, sharpening_px))
    yuv += 0.02 * severity * sample_uniform() ** 2 * torch.randn_like(yuv)
    yuv = _quantize_blocks(yuv, 1e-4 + 0.035 * sample_uniform(-0.4, 1).clamp(min=0) ** 2)
    return _mix_channels(torch.tensor(_RGB_FROM_YUV, device=device), yuv).clamp(0, 1)


def _mix_channels(matrices: Tensor, images: Tensor) -> Tensor:
    return (matrices @ images.flatten(2)).view_as(images)


def _blur(images: Tensor, horizontal_px: Tensor, vertical_px: Tensor) -> Tensor:
    """Apply a Gaussian blur whose standard deviations, (B, 1 or C, 1, 1), differ between images."""

    def make_matrices(sigmas_px: Tensor, size_px: int) -> Tensor:
        ticks = torch.arange(size_px, device=images.device)
        return (-0.5 * ((ticks[:, None] - ticks) / (sigmas_px + 0.05)) ** 2).softmax(-1)

    return (
        make_matrices(vertical_px, images.shape[2])
        @ images
        @ make_matrices(horizontal_px, images.shape[3]).mT
    )


def _quantize_blocks(yuv: Tensor, steps: Tensor) -> Tensor:
    """Round 8×8 cosine coefficients, as JPEG and video codecs do."""
    ticks = torch.arange(yuv.shape[-1], device=yuv.device)
    frequencies, in_block = ticks % _BLOCK_PX, ticks[:, None] // _BLOCK_PX == ticks // _BLOCK_PX
    basis = torch.cos(math.pi * frequencies[:, None] * (frequencies + 0.5) / _BLOCK_PX) * in_block
    basis = functional.normalize(basis, dim=1)
    steps = steps * (1 + 0.7 * (frequencies[:, None] + frequencies))
    return basis.T @ ((basis @ yuv @ basis.T / steps).round() * steps) @ basis


def crop_samples(samples: Samples, size_px: int) -> Samples:
    """Return random square crops, half of them mirrored, with labels to match."""
    images, centres_px, supports_px = samples["images"], samples["centres_px"], samples["supports_px"]
    batch_size, full_px, device = len(images), images.shape[-1], images.device
    corners_px = torch.randint(full_px - size_px + 1, (batch_size, 1, 2), device=device)
    is_mirrored = torch.rand(batch_size, 1, 1, device=device) < 0.5
    ticks = torch.arange(size_px, device=device)
    columns = corners_px[..., :1] + torch.where(is_mirrored, size_px - 1 - ticks, ticks)
    rows, batch = (corners_px[..., 1:] + ticks).mT, torch.arange(batch_size, device=device)[:, None, None]

    directions = torch.as_tensor(CONTOUR_DIRECTIONS, device=device)
    reach_px = supports_px - centres_px @ directions.T
    centres_px = centres_px - corners_px
    centres_px[..., :1] = torch.where(is_mirrored, size_px - 1 - centres_px[..., :1], centres_px[..., :1])
    mirrored_directions = (len(directions) // 2 - torch.arange(len(directions), device=device)) % len(
        directions
    )
    reach_px = torch.where(is_mirrored, reach_px[..., mirrored_directions], reach_px)
    # Mirroring conjugates each harmonic, and negates the odd one.
    signs = torch.where(is_mirrored, torch.tensor([1.0, -1, -1, 1, 1, -1], device=device), 1)
    pixel_labels = samples["pixel_labels"][batch, rows, columns]
    instances = torch.arange(centres_px.shape[1], device=device)[:, None]
    is_shown = (pixel_labels.flatten(1)[:, None] == instances).sum(-1) >= MIN_VISIBLE_PX
    return samples | {
        "images": images.permute(0, 2, 3, 1)[batch, rows, columns].permute(0, 3, 1, 2).contiguous(),
        "pixel_labels": pixel_labels,
        "centres_px": centres_px,
        "supports_px": reach_px + centres_px @ directions.T,
        "yaw_descriptors": signs * samples["yaw_descriptors"],
        "is_visible": is_shown
        & samples["is_visible"]
        & ((centres_px - size_px / 2).abs() < size_px / 2 + 6).all(-1),
    }
