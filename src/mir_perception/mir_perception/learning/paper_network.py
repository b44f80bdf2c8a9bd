"""The encoder of the MIR paper's appendix D."""

from __future__ import annotations

from torch import Tensor, nn

from mir_cell.camera import IMAGE_SIZE_PX
from mir_perception.embedding import EMBEDDING_SIZE
from mir_perception.learning.layers import build_mlp

_WIDTHS = (8, 16, 32, 64)
_VIEW_SIZE = 128


class PaperNetwork(nn.Module):
    """Four steps of a convolution and a strided one that doubles the channels; then an MLP on both views."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, width in zip((3, *_WIDTHS[1:]), _WIDTHS, strict=True):
            layers += [nn.Conv2d(inputs, width, 3, 1, 1), nn.ReLU(inplace=True)]
            layers += [nn.Conv2d(width, 2 * width, 3, 2, 1), nn.ReLU(inplace=True)]
        features = 2 * _WIDTHS[-1] * (IMAGE_SIZE_PX >> len(_WIDTHS)) ** 2
        self.view = nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, _VIEW_SIZE))
        self.both = build_mlp(2 * _VIEW_SIZE, 256, 256, EMBEDDING_SIZE)
        # Without normalization, torch's default initialization would make the activations vanish.
        for convolution in layers[::2]:
            nn.init.kaiming_normal_(convolution.get_parameter("weight"))

    def forward(self, images: Tensor) -> Tensor:
        """Return embeddings (B, 128) of uint8 RGB `images` (B, 2, 128, 128, 3)."""
        pixels = images.flatten(0, 1).permute(0, 3, 1, 2) / 127.5 - 1
        return self.both(self.view(pixels).reshape(-1, 2 * _VIEW_SIZE)).float()
