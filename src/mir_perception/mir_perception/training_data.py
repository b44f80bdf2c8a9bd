"""The training-data format: a directory with `recipe.json` and one `.npz` file for each episode."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mir_utils.atomic_io import prepare_output_directory
from mir_utils.errors import InputError

FORMAT = 1
_RECIPE = "recipe.json"
_HELD_OUT_STRIDE = 50
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


@dataclass(frozen=True, eq=False)
class PairedEpisode:
    """T frames of one episode, rendered in D domains.

    Attributes:
        domains: (D,) their names.
        steps: (T,) each frame's control step, at 20 Hz.
        actions: (T, 5) commanded speeds of x, y, z, yaw and the opening.
        centres_m: (T, 3, 3) of the objects.
        corners_m: (T, 3, V, 3) their vertices, repeated to equal counts.
        projections: (D, T, 2, 3, 4) of the cameras.
        present: (D, T, 3) whether each object was drawn.
        blob: the compressed images, concatenated.
        spans: (D, T, 2, 2, 2) start and end in `blob` of each view's JPEG image and PNG labels.
    """

    domains: np.ndarray
    steps: np.ndarray
    actions: np.ndarray
    centres_m: np.ndarray
    corners_m: np.ndarray
    projections: np.ndarray
    present: np.ndarray
    blob: np.ndarray
    spans: np.ndarray

    @classmethod
    def from_images(cls, images: np.ndarray, labels: np.ndarray, **arrays: np.ndarray) -> PairedEpisode:
        """Compress RGB `images` (D, T, 2, H, W, 3) and `labels` (D, T, 2, H, W)."""
        files = []
        for view in np.ndindex(labels.shape[:3]):
            files.append(cv2.imencode(".jpg", cv2.cvtColor(images[view], cv2.COLOR_RGB2BGR), _JPEG)[1])
            files.append(cv2.imencode(".png", labels[view])[1])
        sizes = np.reshape([len(file) for file in files], (*labels.shape[:3], 2))
        ends = np.cumsum(sizes).reshape(sizes.shape)
        return cls(**arrays, blob=np.concatenate(files), spans=np.stack([ends - sizes, ends], axis=-1))

    @classmethod
    def load(cls, path: Path) -> PairedEpisode:
        with np.load(path) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        """Write the episode atomically, so that an interrupted run can resume."""
        temporary_path = path.with_suffix(".partial")
        with temporary_path.open("wb") as file:
            np.savez(file, **vars(self))
        temporary_path.replace(path)

    def decode_image(self, domain: int, frame: int, view: int) -> np.ndarray:
        return cv2.imdecode(self.blob[slice(*self.spans[domain, frame, view, 0])], cv2.IMREAD_COLOR_RGB)

    def decode_labels(self, domain: int, frame: int, view: int) -> np.ndarray:
        """Return the segmentation labels; a single zero pixel if the data set has no masks."""
        return cv2.imdecode(self.blob[slice(*self.spans[domain, frame, view, 1])], cv2.IMREAD_UNCHANGED)


def get_episode_path(directory: Path, index: int) -> Path:
    return directory / f"episode_{index:06d}.npz"


def read_recipe(directory: Path) -> dict[str, Any]:
    if not (directory / _RECIPE).is_file():
        raise InputError(
            f"{directory} holds no training data. Make some with `mir generate --out {directory}`."
        )
    recipe = json.loads((directory / _RECIPE).read_bytes())
    if recipe["format"] > FORMAT:
        raise InputError(f"{directory} was made by a newer release. Upgrade MIR.")
    return recipe


def prepare_dataset(directory: Path, recipe: dict[str, Any]) -> None:
    """Create a data set in `directory`, or check that the existing one has the same `recipe`."""
    prepare_output_directory(directory, _RECIPE, {"format": FORMAT} | recipe)


def list_episode_paths(directory: Path) -> list[Path]:
    read_recipe(directory)
    return sorted(directory.glob("episode_*.npz"))


def split_paths(directory: Path) -> tuple[list[Path], list[Path]]:
    """Return the paths of the training episodes, and of the held-out ones."""
    paths = list_episode_paths(directory)
    return [path for n, path in enumerate(paths) if n % _HELD_OUT_STRIDE], paths[::_HELD_OUT_STRIDE]
