"""Training frames that stay on the device, and their augmentation there."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from mir_perception.training_data import PairedEpisode
from mir_utils.errors import InputError
from mir_utils.parallel import get_core_count

_MAX_MEMORY_FRACTION = 0.85


@dataclass(frozen=True, eq=False)
class DecodedEpisode:
    """A `PairedEpisode`'s `domains`, `steps` and `actions`, with uint8 `images` (D, T, 2, H, W, 3)."""

    domains: np.ndarray
    steps: np.ndarray
    actions: np.ndarray
    images: Tensor


def decode_episodes(paths: Sequence[Path], device: torch.device) -> list[DecodedEpisode]:
    """Decode every frame once, onto `device`.

    Raises:
        InputError: the frames would not fit in the device's memory.
    """

    def decode_episode(path: Path) -> DecodedEpisode:
        episode = PairedEpisode.load(path)
        shape = episode.spans.shape[:3]
        images = torch.from_numpy(np.stack([episode.decode_image(*index) for index in np.ndindex(shape)]))
        return DecodedEpisode(
            episode.domains, episode.steps, episode.actions, images.unflatten(0, shape).to(device)
        )

    required_bytes, available_bytes = (
        len(paths) * decode_episode(paths[0]).images.nbytes,
        _get_memory_bytes(device),
    )
    if required_bytes > _MAX_MEMORY_FRACTION * available_bytes:
        raise InputError(
            f"--preload needs {required_bytes / 1e9:.1f} GB for {len(paths)} episodes, and the {device.type} "
            f"device has {available_bytes / 1e9:.1f} GB. Omit it, or train on fewer episodes."
        )
    with ThreadPoolExecutor(get_core_count()) as pool:  # OpenCV decodes without Python's lock.
        return list(tqdm(pool.map(decode_episode, paths), "decoding", len(paths)))


def augment_images(images: Tensor, seed: int) -> Tensor:
    """Give each uint8 image (..., H, W, 3) a random gain, colour cast, gamma, 3-tap blur and noise."""
    pixels = images.flatten(0, -4).permute(0, 3, 1, 2) / 255
    generator = torch.Generator(images.device).manual_seed(seed)

    def sample_uniform(low: float, high: float, channel_count: int = 1) -> Tensor:
        shape = (len(pixels), channel_count, 1, 1)
        return low + (high - low) * torch.rand(shape, generator=generator, device=images.device)

    pixels = (pixels * sample_uniform(0.7, 1.2) * sample_uniform(0.9, 1.1, 3)).clamp_(0, 1)
    pixels.pow_(sample_uniform(0.75, 1.2))
    blurred = functional.avg_pool2d(pixels, 3, stride=1, padding=1, count_include_pad=False)
    pixels.lerp_(blurred, sample_uniform(0, 0.75))
    noise = torch.randn(pixels.shape, generator=generator, device=images.device)
    pixels = (255 * pixels + sample_uniform(0, 6) * noise).round_().clamp_(0, 255)
    return pixels.to(torch.uint8).permute(0, 2, 3, 1).reshape(images.shape)


def _get_memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    total_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return total_bytes // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
