"""MuJoCo's stock renderer, as the baseline of the rendering benchmark."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import mujoco
import numpy as np

from mir_cell.camera import IMAGE_SIZE_PX
from mir_utils.errors import InputError


@contextmanager
def create_baseline_renderer(mjcf: Path) -> Iterator[Callable[[], np.ndarray]]:
    """Yield a warmed-up function that renders the model in `mjcf` at the encoder's image size."""
    try:
        model = mujoco.MjModel.from_xml_path(str(mjcf))
    except ValueError as error:
        raise InputError(f"MuJoCo cannot read {mjcf}: {error} Name an MJCF file.") from error
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    with mujoco.Renderer(model, IMAGE_SIZE_PX, IMAGE_SIZE_PX) as renderer:
        renderer.update_scene(data)
        renderer.render()
        yield renderer.render
