"""The objectives of the paper's encoder and its baselines: paired sequences, labelled only by actions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mir_perception.embedding import EMBEDDING_SIZE
from mir_perception.learning.device_data import DecodedEpisode
from mir_perception.learning.layers import build_mlp, enable_mixed_precision
from mir_perception.learning.losses import cmc, tdc
from mir_perception.learning.losses.cd_gcp import cd_gcp_loss
from mir_perception.learning.losses.gcp import gcp_loss
from mir_perception.learning.losses.tcn import tcn_loss
from mir_perception.learning.losses.tscn import tscn_loss
from mir_perception.learning.objective import ACTION_UNITS, Objective
from mir_perception.learning.paper_network import PaperNetwork
from mir_perception.training_data import PairedEpisode
from mir_utils.errors import InputError

# A policy acts in the first of a pair, which must show the arm.
_WITH_ARM = (("random", "arm"), ("arm", "random"))
_PAIRINGS = _WITH_ARM + (("random", "invisible"),) * 2
_HEADS = {
    "cd_gcp": (256, 256, len(ACTION_UNITS)),
    "gcp": (256, 256, len(ACTION_UNITS)),
    "cmc": (256, len(cmc.CLASS_STARTS)),
    "tdc": (256, len(tdc.CLASS_STARTS)),
}


class Sequences(NamedTuple):
    """`images` (E, 2 domains, T, 2 views, 128, 128, 3), `actions` (E, T, 5) and `steps` (E, T)."""

    images: Tensor
    actions: Tensor
    steps: Tensor


class PaperObjective(Objective):
    """`losses` is a subset of tscn, tcn, cd_gcp, gcp, cmc and tdc. They have equal weights."""

    episodes, frames, learning_rate = 2, 50, 1e-3

    def __init__(self, losses: Collection[str]) -> None:
        super().__init__(losses)
        self.network = PaperNetwork()
        self.heads = torch.nn.ModuleDict(
            {
                name: build_mlp(2 * EMBEDDING_SIZE, *widths)
                for name, widths in _HEADS.items()
                if name in losses
            }
        )
        self.sample = partial(_sample_sequences, _WITH_ARM if "gcp" in losses else _PAIRINGS)

    def check(self, recipe: dict[str, Any]) -> None:
        if set(recipe["domains"]) != set(np.ravel(_PAIRINGS)) or recipe["renderings"] != 3:
            raise InputError("This encoder needs the paper's domains. Run `mir generate --recipe paper`.")

    def forward(self, batch: Sequences) -> dict[str, Tensor]:
        with enable_mixed_precision(batch.images.device):
            embeddings = self.network(batch.images.flatten(0, 2)).unflatten(0, batch.images.shape[:3])
        (first, second), sequences = embeddings.unbind(1), embeddings.flatten(0, 1)
        actions, steps = (values.repeat_interleave(2, dim=0) for values in (batch.actions, batch.steps))
        terms: dict[str, Callable[[], Tensor]] = {
            "tscn": lambda: tscn_loss(first, second),
            "tcn": lambda: tcn_loss(first, second),
            "cd_gcp": lambda: cd_gcp_loss(self.heads["cd_gcp"], first, second, batch.actions, batch.steps),
            "gcp": lambda: gcp_loss(self.heads["gcp"], sequences, actions, steps),
            "cmc": lambda: cmc.cmc_loss(self.heads["cmc"], first, second),
            "tdc": lambda: tdc.tdc_loss(self.heads["tdc"], sequences),
        }
        return {name: terms[name]() for name in self.losses}

    def compute_deployed_outputs(self, images: Tensor, projections: Tensor) -> dict[str, Tensor]:
        return {"embedding": self.network(images)}


def _sample_sequences(
    pairings: Sequence[tuple[str, str]],
    rng: np.random.Generator,
    sources: Sequence[Path | DecodedEpisode],
    episode_count: int,
    frame_count: int,
) -> Sequences:
    """Draw the same batch from episodes' files as from their decoded frames."""
    images, actions, steps = [], [], []
    for index in rng.choice(len(sources), episode_count, replace=len(sources) < episode_count):
        source = sources[index]
        episode = PairedEpisode.load(source) if isinstance(source, Path) else source
        start = int(rng.integers(len(episode.steps) - frame_count + 1))
        window = slice(start, start + frame_count)
        images += [
            _get_images(episode, episode.domains.tolist().index(name), window)
            for name in rng.choice(pairings)
        ]
        actions.append(episode.actions[window] / ACTION_UNITS)
        steps.append(episode.steps[window])
    return Sequences(
        torch.stack(images).unflatten(0, (episode_count, 2)),
        torch.tensor(np.array(actions, np.float32)),
        torch.tensor(np.array(steps)),
    )


def _get_images(episode: PairedEpisode | DecodedEpisode, domain_index: int, window: slice) -> Tensor:
    if isinstance(episode, DecodedEpisode):
        return episode.images[domain_index, window]
    frames = range(window.start, window.stop)
    return torch.from_numpy(
        np.array([[episode.decode_image(domain_index, frame, view) for view in range(2)] for frame in frames])
    )
