"""The training loop. A run is a directory with `checkpoint.pt`, `losses.csv` and `losses.png`."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from mir_perception.learning.checkpoint import CHECKPOINT, load_checkpoint, save_checkpoint
from mir_perception.learning.device_data import augment_images, decode_episodes
from mir_perception.learning.export import import_weights
from mir_perception.learning.loss_plots import write_curves
from mir_perception.learning.methods import make_objective
from mir_perception.learning.objective import Objective, Sampler
from mir_perception.learning.paper_objective import PaperObjective
from mir_perception.training_data import read_recipe, split_paths
from mir_utils.errors import InputError, JobError
from mir_utils.parallel import get_core_count

_CHECKPOINT_STEPS = 500
_HELD_OUT_BATCHES = 12
_FINE_TUNING_FRACTION = 0.25  # Of the learning rate, to limit forgetting.


@dataclass(frozen=True)
class TrainingConfig:
    """The training hyperparameters. A zero selects the method's default.

    Attributes:
        method: a name from `METHODS`.
        init: an encoder to start from.
        episodes, frames: each process's batch is `episodes` × 2 domains × `frames` pairs.
        augment: whether one of the paper's methods sees augmented images. The others always do.
    """

    steps: int
    seed: int = 0
    method: str = "mir"
    init: str | None = None
    learning_rate: float = 0.0
    episodes: int = 0
    frames: int = 0
    augment: bool = False

    def fill_defaults(self, objective: Objective, frames_stored: int) -> TrainingConfig:
        return replace(
            self,
            learning_rate=self.learning_rate
            or objective.learning_rate * (_FINE_TUNING_FRACTION if self.init else 1),
            episodes=self.episodes or objective.episodes,
            frames=self.frames or min(objective.frames, frames_stored),
        )


def train(data: Path, run: Path, settings: TrainingConfig, preload: bool = False) -> None:
    """Train, or resume the run in `run`. Step n's batch depends on the seed, n and the process's rank.

    Args:
        preload: decode every frame once and keep it on the device. The batches are the same either way.
    """
    torch.manual_seed(settings.seed)
    objective = make_objective(settings.method)
    if (preload or settings.augment) and not isinstance(objective, PaperObjective):
        raise InputError(f"--augment and --preload apply to the paper's methods, not to {settings.method}.")
    recipe = read_recipe(data)
    settings = settings.fill_defaults(objective, recipe["frames"])
    training, held_out = split_paths(data)
    objective.check(recipe)
    if not training or recipe["frames"] < settings.frames:
        raise InputError(f"Training needs two episodes of {settings.frames} frames. Generate more in {data}.")
    origin: dict[str, Any] = {
        "settings": asdict(settings),
        "recipe": recipe,
        "episodes": len(training) + len(held_out),
    }
    if settings.init:
        origin["before"] = import_weights(settings.init, objective)
        origin["settings"]["init"] = Path(settings.init).name  # A path would be specific to this machine.

    with _join_process_group() as (rank, device):
        objective.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = torch.optim.AdamW(
            objective.parameters(), betas=(0.9, 0.98), weight_decay=0.03, fused=True
        )
        history = _resume(run, origin, objective, optimiser)
        model = objective if not distributed.is_initialized() else _wrap_data_parallel(objective)
        completed_steps, recent_losses = int(history[-1]["step"]) if history else 0, []
        steps = range(completed_steps + 1, settings.steps + 1)
        sources = decode_episodes(training, device) if preload and steps else training
        sample_batch = partial(_sample_batch, objective.sample, sources, settings, rank)
        batches = (
            (_move_to_device(device, sample_batch(step)) for step in steps)
            if preload
            else _prefetch_batches(sample_batch, steps, device)
        )
        for step, batch in tqdm(
            zip(steps, batches, strict=True),
            "steps",
            settings.steps,
            initial=completed_steps,
            disable=rank > 0,
        ):
            optimiser.param_groups[0]["lr"] = settings.learning_rate * _get_learning_rate_scale(
                step / (settings.steps + 1)
            )
            if settings.augment:
                seed = int(np.random.SeedSequence([settings.seed, step, rank]).generate_state(1)[0])
                batch = batch._replace(images=augment_images(batch.images, seed))
            losses = model(batch)
            terms = torch.stack(list(losses.values()))
            optimiser.zero_grad()
            terms.sum().backward()
            nn.utils.clip_grad_norm_(objective.parameters(), 5.0, foreach=True)
            optimiser.step()
            recent_losses.append(terms.detach())
            if step % _CHECKPOINT_STEPS and step < settings.steps:
                continue
            means, recent_losses = torch.stack(recent_losses).mean(0), []
            if not means.isfinite().all():
                raise JobError(
                    f"Training diverged before step {step}. Start anew with a lower --learning-rate."
                )
            if rank == 0:
                held_out_metrics = _evaluate_held_out(objective, held_out, settings, device)
                history.append(
                    {"step": step, **dict(zip(losses, means.tolist(), strict=True)), **held_out_metrics}
                )
                state = {"objective": objective.state_dict(), "optimiser": optimiser.state_dict()}
                save_checkpoint(run, state | {"origin": origin, "history": history})
                write_curves(run, history)


@contextmanager
def _join_process_group() -> Iterator[tuple[int, torch.device]]:
    """Yield this process's rank and device. Under torchrun, join the process group first."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))))
    if not distributed.is_torchelastic_launched():
        yield 0, device
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank(), device
    finally:
        distributed.destroy_process_group()


def _wrap_data_parallel(objective: Objective) -> nn.Module:
    """Wrap `objective` to average gradients over the processes. An ablation leaves some heads unused."""
    return nn.parallel.DistributedDataParallel(
        objective, broadcast_buffers=False, find_unused_parameters=True
    )


def _resume(
    run: Path, origin: dict[str, Any], objective: Objective, optimiser: torch.optim.Optimizer
) -> list[dict[str, float]]:
    """Load the checkpoint in `run` if there is one, and return its loss history."""
    if not (run / CHECKPOINT).exists():
        return []
    saved = load_checkpoint(run)
    saved["origin"]["settings"].setdefault("augment", False)  # Absent from earlier checkpoints.
    if saved["origin"] != origin:
        raise InputError(f"{run} holds a run with other data or options. Repeat those, or change --out.")
    objective.load_state_dict(saved["objective"])
    optimiser.load_state_dict(saved["optimiser"])
    return saved["history"]


def _prefetch_batches(make_batch: Callable[[Any], Any], steps: range, device: torch.device) -> Iterator[Any]:
    """Yield the batches of `steps` from worker processes.

    Sampling takes a third of the time on a CPU, and nearly all of it with a GPU.
    """
    core_count = max(get_core_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
    worker_count = max(core_count // 3 if device.type == "cpu" else core_count, 1)
    torch.set_num_threads(max(core_count - worker_count, 1))
    multiprocessing.set_forkserver_preload([__name__])  # Or each worker takes seconds to import torch.
    loader: DataLoader = DataLoader(steps, None, num_workers=worker_count, collate_fn=make_batch)  # type: ignore[arg-type]
    return (_move_to_device(device, batch) for batch in loader)


def _move_to_device(device: torch.device, batch: Any) -> Any:
    return batch._make(tensor.to(device) for tensor in batch)


def _sample_batch(
    sample: Sampler, paths: Sequence[Any], settings: TrainingConfig, rank: int, step: int
) -> Any:
    return sample(
        np.random.default_rng([settings.seed, step, rank]), paths, settings.episodes, settings.frames
    )


def _get_learning_rate_scale(progress: float) -> float:
    """Return the schedule's factor: a short warm-up, a plateau, then a linear decay to zero."""
    return min(progress / 0.02, 1, (1 - progress) / 0.7)


@torch.no_grad()
def _evaluate_held_out(
    objective: Objective, paths: Sequence[Path], settings: TrainingConfig, device: torch.device
) -> dict[str, float]:
    objective.eval()
    batches = (_sample_batch(objective.sample, paths, settings, 0, step) for step in range(_HELD_OUT_BATCHES))
    metrics = [objective.evaluate_held_out(_move_to_device(device, batch)) for batch in batches]
    objective.train()
    return {name: float(np.mean([row[name] for row in metrics])) for name in metrics[0]}
