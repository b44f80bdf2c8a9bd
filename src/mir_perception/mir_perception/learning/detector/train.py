"""The detector's training loop. Scenes are sampled in workers and rendered on the training device."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from mir_perception.learning.detector.augmentation import crop_samples
from mir_perception.learning.detector.labels import Samples, compute_labels
from mir_perception.learning.detector.losses import compute_losses
from mir_perception.learning.detector.materials import make_textures
from mir_perception.learning.detector.network import DetectorNetwork
from mir_perception.learning.detector.raymarch import render_scenes
from mir_perception.learning.detector.scenes import sample_scene
from mir_perception.learning.export import import_weights
from mir_perception.learning.methods import make_objective
from mir_utils.atomic_io import atomic_output
from mir_utils.parallel import get_core_count

CHECKPOINT_NAME = "detector.pt"
_CHECKPOINT_PERIOD_S = 20.0
_WARMUP_STEPS = 100
_BUFFERED_RENDER_COUNT = 48


@dataclass(frozen=True)
class DetectorTrainingConfig:
    """One stage of training.

    Attributes:
        duration_s: the learning rate decays to zero over this time.
        render_count: scenes that are rendered together, once in every `steps_per_render` steps.
    """

    duration_s: float
    seed: int = 0
    learning_rate: float = 4e-3
    batch_size: int = 512
    render_count: int = 256
    steps_per_render: int = 3
    crop_px: int = 112


class _SceneDataset(IterableDataset):
    def __init__(self, seeds: list[int]) -> None:
        self._seeds = seeds

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        worker = get_worker_info()
        rng = np.random.default_rng([*self._seeds, worker.id if worker else 0])
        while True:
            yield sample_scene(rng)


class _ReplayBuffer:
    """The newest samples, on their device."""

    def __init__(self, first: Samples, capacity: int) -> None:
        self._tensors = {
            name: values.new_empty(capacity, *values.shape[1:]) for name, values in first.items()
        }
        self._capacity, self._added_count = capacity, 0
        self.add_samples(first)

    def add_samples(self, samples: Samples) -> None:
        start = self._added_count % self._capacity
        for name, values in samples.items():
            self._tensors[name][start : start + len(values)] = values
        self._added_count += len(samples["images"])

    def sample_batch(self, batch_size: int) -> Samples:
        stored_count, device = min(self._added_count, self._capacity), self._tensors["images"].device
        indices = torch.randint(stored_count, (batch_size,), device=device)
        return {name: values[indices] for name, values in self._tensors.items()}


class _Optimizer:
    """Muon for the hidden weight matrices, convolutions flattened, and AdamW for the rest."""

    def __init__(self, network: nn.Module) -> None:
        parameters = dict(network.named_parameters())
        hidden = {name for name, value in parameters.items() if value.ndim > 1 and min(value.shape[:2]) > 8}
        hidden.remove("output.weight")
        self._matrices = [
            (parameters[name], self._flatten(parameters[name].detach())) for name in sorted(hidden)
        ]
        self._optimizers = [
            torch.optim.Muon(
                [matrix for _, matrix in self._matrices], weight_decay=0.05, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(
                [parameters[name] for name in sorted(parameters.keys() - hidden)], weight_decay=0, fused=True
            ),
        ]

    @staticmethod
    def _flatten(weight: Tensor) -> Tensor:
        """A view, for channels-last weights."""
        return weight.movedim(1, -1).flatten(1)

    def step(self, learning_rate: float) -> None:
        for parameter, matrix in self._matrices:
            assert parameter.grad is not None
            matrix.grad = self._flatten(parameter.grad)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()


def load_detector_checkpoint(run_directory: Path) -> tuple[DetectorNetwork, list[dict[str, Any]]]:
    """Return the run's network, and the settings and step count of each stage that trained it."""
    state = torch.load(run_directory / CHECKPOINT_NAME, map_location="cpu", weights_only=True)
    network = DetectorNetwork()
    network.load_state_dict(state["network"])
    return network, state["stages"]


def _create_network() -> DetectorNetwork:
    """Return a network whose U-Net starts from the fixed-colour network's, which already finds outlines."""
    network, objective = DetectorNetwork(), make_objective("mir")
    import_weights("mir", objective)
    network.trunk.load_state_dict(objective.network.state_dict(), strict=False)
    return network


def train_detector(
    run_directory: Path, config: DetectorTrainingConfig, report_metrics: Callable[[dict[str, float]], None]
) -> None:
    """Add a stage of training to the checkpoint in `run_directory`, or start one."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(config.seed)
    torch.backends.cudnn.benchmark = True
    is_resumed = (run_directory / CHECKPOINT_NAME).exists()
    network, stages = load_detector_checkpoint(run_directory) if is_resumed else (_create_network(), [])
    seeds = [config.seed, len(stages)]
    loader = DataLoader(
        _SceneDataset(seeds),
        config.render_count,
        num_workers=max(get_core_count() - 2, 0),
        pin_memory=device.type == "cuda",
    )
    batches = iter(loader)
    textures = torch.tensor(make_textures(np.random.default_rng(seeds)), device=device)
    optimizer = _Optimizer(network.to(device, memory_format=torch.channels_last))  # type: ignore[call-overload]

    def render_samples() -> Samples:
        scenes = {name: values.to(device, non_blocking=True) for name, values in next(batches).items()}
        return compute_labels(scenes, render_scenes(scenes, textures), textures)

    buffer = _ReplayBuffer(render_samples(), _BUFFERED_RENDER_COUNT * config.render_count)
    start_s = saved_s = time.monotonic()
    history: dict[str, list[Tensor]] = defaultdict(list)
    step, progress = 0, 0.0
    while progress < 1:
        step += 1
        if step % config.steps_per_render == 0:
            buffer.add_samples(render_samples())
        losses, metrics = compute_losses(
            network, crop_samples(buffer.sample_batch(config.batch_size), config.crop_px)
        )
        network.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimizer.step(config.learning_rate * min(step / _WARMUP_STEPS, 1, (1 - progress) / 0.7))
        for name, value in (losses | metrics).items():
            history[name].append(value.detach())
        progress = (time.monotonic() - start_s) / config.duration_s
        if progress >= 1 or time.monotonic() - saved_s > _CHECKPOINT_PERIOD_S:
            saved_s = time.monotonic()
            with atomic_output(run_directory / CHECKPOINT_NAME) as temporary_path:
                stage = asdict(config) | {"step_count": step}
                torch.save({"network": network.state_dict(), "stages": [*stages, stage]}, temporary_path)
            report_metrics(
                {"step": step}
                | {name: torch.stack(values).nanmean().item() for name, values in history.items()}
            )
            history.clear()
