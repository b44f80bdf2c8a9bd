"""Building blocks that several networks share."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn


def build_mlp(*widths: int) -> nn.Sequential:
    """Return linear layers of the given `widths`, with a ReLU between consecutive ones."""
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    """Autocast to bfloat16 if the hardware supports it. Emulation is much slower than float32."""
    native = (
        torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def build_convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    """Return a convolution with batch normalization and a ReLU."""
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = build_convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class UNetLayers(nn.Module):
    """The layers that the encoder and the detector share, so that one's weights can initialize the other."""

    def __init__(self) -> None:
        super().__init__()
        self.down4 = nn.Sequential(
            build_convolution(3, 16, 4, 2), build_convolution(16, 32, 3, 2), Residual(32)
        )
        self.down8 = nn.Sequential(build_convolution(32, 64, 3, 2), Residual(64))
        self.down16 = nn.Sequential(build_convolution(64, 96, 3, 2), Residual(96))
        self.context = nn.Sequential(nn.Conv2d(96, 96, 1), nn.ReLU(), nn.Conv2d(96, 96, 1))
        self.bottom = nn.Sequential(Residual(96), Residual(96))
        self.narrow8, self.up8 = nn.Conv2d(96, 64, 1), nn.Sequential(Residual(64), Residual(64))
        self.narrow4, self.up4 = nn.Conv2d(64, 32 * 4, 1), Residual(32)
