"""Checkpoints of a training run."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from mir_utils.errors import InputError

CHECKPOINT = "checkpoint.pt"
FORMAT = 1


def save_checkpoint(run_directory: Path, state: dict[str, Any]) -> None:
    """Replace the checkpoint atomically, so that an interruption leaves the previous one."""
    run_directory.mkdir(parents=True, exist_ok=True)
    temporary_path = run_directory / f"{CHECKPOINT}.partial"
    torch.save({"format": FORMAT} | state, temporary_path)
    temporary_path.replace(run_directory / CHECKPOINT)


def load_checkpoint(run_directory: Path) -> dict[str, Any]:
    if not (run_directory / CHECKPOINT).is_file():
        raise InputError(
            f"{run_directory} has no {CHECKPOINT}. Name the directory that `mir train --out` wrote."
        )
    state = torch.load(run_directory / CHECKPOINT, map_location="cpu", weights_only=True)
    if state["format"] > FORMAT:
        raise InputError(f"{run_directory} was trained by a newer release. Upgrade MIR.")
    return state
