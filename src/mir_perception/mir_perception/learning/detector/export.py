"""Exporting a trained detector to ONNX, with its trunk in eight bits."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch.export import Dim
from torch.utils.data import default_collate

from mir_perception.detectors.appearance_detector import FORMAT, ROLE
from mir_perception.learning.detector.augmentation import augment_images
from mir_perception.learning.detector.labels import compute_labels, sample_queries
from mir_perception.learning.detector.materials import make_textures
from mir_perception.learning.detector.network import MAX_CANDIDATES, CandidateTensors
from mir_perception.learning.detector.raymarch import render_scenes
from mir_perception.learning.detector.scenes import sample_scene
from mir_perception.learning.detector.train import load_detector_checkpoint
from mir_perception.learning.quantization import UNUSED, quantize_arithmetic
from mir_utils.atomic_io import atomic_output, require_new
from mir_utils.errors import JobError

_SCENE_COUNT, _AUGMENTATION_COUNT = 8, 12
_MAX_SHIFT_PX = 0.25


def export_detector(run_directory: Path, output_path: Path) -> float:
    """Write the run's detector, and return the median shift of its centres from torch's, in pixels.

    Raises:
        JobError: that shift is over `_MAX_SHIFT_PX`.
    """
    require_new(output_path)
    network, stages = load_detector_checkpoint(run_directory)
    *calibration, check = _sample_inputs()
    inputs = tuple(map(torch.tensor, check.values()))
    batch, side = Dim("batch"), 16 * Dim("side", min=4, max=64)
    dimensions = (
        {0: batch, 1: side, 2: side},
        {0: batch, 1: Dim("queries")},
        {0: Dim("ranks", max=MAX_CANDIDATES)},
    )
    program = torch.onnx.export(
        network.eval(),
        inputs,
        dynamic_shapes=dimensions,
        output_names=list(CandidateTensors._fields),
        verbose=False,
    )
    assert program is not None
    model = quantize_arithmetic(program.model_proto, iter(calibration))
    for initializer in [item for item in model.graph.initializer if item.name.startswith(UNUSED)]:
        model.graph.initializer.remove(initializer)
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with this machine's paths.
    onnx.helper.set_model_props(
        model, {"format": str(FORMAT), "role": ROLE, "origin": json.dumps({"stages": stages})}
    )

    with torch.no_grad():
        expected = network(*inputs)
    centres_px = onnxruntime.InferenceSession(model.SerializeToString()).run(["centres_px"], check)[0]
    shifts_px = np.linalg.norm(centres_px - expected.centres_px.numpy(), axis=-1)[..., 0]
    is_confident = (expected.logits[..., 0] >= expected.logits[..., 0].median()).numpy()
    if not (shift_px := float(np.median(shifts_px[is_confident]))) <= _MAX_SHIFT_PX:
        raise JobError(
            f"In int8 the centres shift by {shift_px:.2f} px (limit {_MAX_SHIFT_PX}). Train for longer."
        )
    with atomic_output(output_path) as temporary_path:
        onnx.save(model, temporary_path)
    return shift_px


def _sample_inputs() -> list[dict[str, np.ndarray]]:
    """Return batches of the model's inputs, as in training."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    textures = torch.tensor(make_textures(rng))
    scenes = default_collate([sample_scene(rng) for _ in range(_SCENE_COUNT)])
    samples = compute_labels(scenes, render_scenes(scenes, textures), textures)
    return [
        {
            "images": (255 * images).round().byte().permute(0, 2, 3, 1).contiguous().numpy(),
            "queries": sample_queries(samples, images)[0].numpy(),
            "ranks": np.arange(3),
        }
        for images in (augment_images(samples) for _ in range(_AUGMENTATION_COUNT))
    ]
