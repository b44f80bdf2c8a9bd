"""Export of a trained network to ONNX, and import of its weights for further training."""

from __future__ import annotations

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from mir_cell.camera import IMAGE_SIZE_PX, stack_projections
from mir_cell.cell import CANONICAL_CAMERAS
from mir_perception.detectors.fixed_colour_detector import FixedColourDetector
from mir_perception.embedders import (
    FORMAT,
    FrameEmbedder,
    StereoEmbedder,
    create_session,
    get_encoder_path,
    load_onnx_embedder,
)
from mir_perception.learning.batches import sample_batch
from mir_perception.learning.checkpoint import load_checkpoint
from mir_perception.learning.methods import make_objective
from mir_perception.learning.objective import Objective
from mir_perception.learning.quantization import UNUSED, quantize_arithmetic, quantize_weights
from mir_perception.linear_probe import Probe
from mir_perception.training_data import PairedEpisode, list_episode_paths, split_paths
from mir_utils.atomic_io import atomic_output, require_new
from mir_utils.errors import InputError, JobError

_TOLERANCE = 2e-3
_MAX_INT8_ERROR_INCREASE, _MAX_SHIFT_PX = 0.05, 0.25
_SAMPLE_BATCHES = 16
_PROBE_EPISODES, _PROBE_PAIRS = 600, 10


@dataclass(frozen=True)
class ExportChecks:
    """The errors that `export` measured.

    Attributes:
        difference: the maximum between torch's and ONNX Runtime's embeddings, before quantization.
        probe_error_m, int8_error_m: the probe's median held-out error, before and after quantization.
        int8_shift_px: the median shift of the centres by quantization, for an encoder that detects them.
    """

    difference: float
    probe_error_m: float | None = None
    int8_error_m: float | None = None
    int8_shift_px: float | None = None


class _DeployedNetwork(nn.Module):
    """The network alone, without the heads of its losses."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.network, self.outputs = objective.network, objective.compute_deployed_outputs

    def forward(self, images: Tensor, projections: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.outputs(images, projections).values())


def export(run: Path, target: Path, data: Path, int8: bool = False) -> ExportChecks:
    """Write the encoder of the training run `run` to `target`, if ONNX Runtime agrees with torch.

    The data set `data` calibrates `int8`, and fits the probe of an encoder without position outputs.
    """
    require_new(target)
    state = load_checkpoint(run)
    objective = make_objective(state["origin"]["settings"]["method"])
    objective.load_state_dict(state["objective"])
    deployed = _DeployedNetwork(objective).eval()
    model = _trace_to_onnx(deployed)
    origin = state["origin"] | {"steps_done": state["history"][-1]["step"]}

    with atomic_output(target) as temporary_path:

        def save_and_load(model: onnx.ModelProto, **metadata: str) -> FrameEmbedder:
            onnx.helper.set_model_props(
                model, {"format": str(FORMAT), "origin": json.dumps(origin), **metadata}
            )
            onnx.save(model, temporary_path)
            return load_onnx_embedder(str(temporary_path))

        encoder = save_and_load(model)
        difference = max(_measure_difference(deployed, encoder, count) for count in (1, 5))
        if not difference <= _TOLERANCE:
            raise JobError(f"The embeddings differ from torch's by {difference:.1e}; nothing was written.")
        if len(model.graph.output) > 1:
            if not int8:
                return ExportChecks(difference)
            float_centres_px = _detect_centres_px(temporary_path, data)
            save_and_load(quantize_arithmetic(model, _sample_inputs(data, 0)))
            shift_px = float(
                np.median(
                    np.linalg.norm(_detect_centres_px(temporary_path, data) - float_centres_px, axis=-1)
                )
            )
            if not shift_px <= _MAX_SHIFT_PX:
                raise JobError(f"In int8 the centres shift by {shift_px:.2f} px. Leave --int8 out.")
            return ExportChecks(difference, int8_shift_px=shift_px)
        float_probe = probe = _fit_probe(encoder, data)
        if int8:
            probe = _fit_probe(save_and_load(model := quantize_weights(model)), data)
            if (increase := probe.error_m / float_probe.error_m - 1) > _MAX_INT8_ERROR_INCREASE:
                raise JobError(f"In int8 the probe's error grows by {increase:.0%}. Leave --int8 out.")
        save_and_load(model, probe=probe.to_json())
    return ExportChecks(difference, float_probe.error_m, probe.error_m if int8 else None)


def import_weights(name: str, objective: Objective) -> dict[str, Any]:
    """Load the weights of the exported encoder `name` into `objective`. Return its training metadata."""
    if not isinstance(embedder := load_onnx_embedder(name), StereoEmbedder):
        raise InputError(f"{name} is not from `mir export`, so --init cannot start from it.")
    origin, deployed = embedder.origin, _DeployedNetwork(objective)
    stored = {
        item.name.removeprefix(UNUSED): onnx.numpy_helper.to_array(item)
        for item in onnx.load(get_encoder_path(name)).graph.initializer
    }
    state = deployed.state_dict()
    weights = [key for key, value in state.items() if value.is_floating_point()]
    if any(key not in stored or stored[key].shape != state[key].shape for key in weights):
        raise InputError(f"{name} does not hold this method's weights in full. Start from `--init mir`.")
    deployed.load_state_dict(state | {key: torch.tensor(stored[key]) for key in weights})
    return origin


def _sample_inputs(data: Path, seed: int) -> Iterator[dict[str, np.ndarray]]:
    """Yield augmented network inputs, as in training."""
    rng, paths = np.random.default_rng(seed), list_episode_paths(data)
    for _ in range(_SAMPLE_BATCHES):
        batch = sample_batch(rng, paths, episode_count=4, frame_count=1)
        yield {"images": batch.images.numpy(), "projections": batch.projections.numpy()}


def _detect_centres_px(path: Path, data: Path) -> np.ndarray:
    images = np.concatenate([sample["images"] for sample in _sample_inputs(data, 1)])
    detector = FixedColourDetector(str(path), create_session(str(path)))
    return detector.encode_pairs(images, CANONICAL_CAMERAS).centres_px


def _fit_probe(encoder: FrameEmbedder, data: Path) -> Probe:
    training, held_out = split_paths(data)
    if not training:
        raise InputError(f"The probe needs two episodes. Generate more in {data}.")
    return Probe.fit(_embed_episodes(encoder, training[:_PROBE_EPISODES]), _embed_episodes(encoder, held_out))


def _embed_episodes(encoder: FrameEmbedder, paths: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Return the embeddings of a few pairs of each episode, and the objects' true centres in them."""
    rng, embeddings, centres_m = np.random.default_rng(0), [], []
    for episode in map(PairedEpisode.load, paths):
        domains, frames = rng.integers(episode.present.shape[:2], size=(_PROBE_PAIRS, 2)).T
        images = np.array(
            [
                [episode.decode_image(*indices, view) for view in range(2)]
                for indices in zip(domains, frames, strict=True)
            ]
        )
        has_all_objects = episode.present[domains, frames].all(1)
        embeddings.append(encoder.embed(images, CANONICAL_CAMERAS)[has_all_objects])
        centres_m.append(episode.centres_m[frames][has_all_objects])
    return np.concatenate(embeddings), np.concatenate(centres_m)


def _trace_to_onnx(deployed: _DeployedNetwork) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    pairs = torch.export.Dim("pairs")
    with warnings.catch_warnings(action="ignore"):
        # Unoptimised, the file keeps each weight under its name, so `--init` needs no second copy.
        program = torch.onnx.export(
            deployed,
            _make_inputs(3),
            output_names=list(deployed.outputs(*_make_inputs(1))),
            dynamic_shapes=({0: pairs}, {0: pairs}),
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for item in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]  # Stack traces, with this machine's paths.
    stored = {item.name for item in graph.initializer}
    for node in graph.node:
        # For no bias, torch builds zeros at run time, and ONNX Runtime then cannot fold the batch norm in.
        if node.op_type == "Conv" and node.input[-1] not in stored:
            del node.input[-1]
    return model


def _make_inputs(count: int) -> tuple[Tensor, Tensor]:
    """Return `count` grey pairs with a red, a green and a blue square, and their projections."""
    rng = np.random.default_rng(count)
    images = rng.integers(100, 130, (count, 2, IMAGE_SIZE_PX, IMAGE_SIZE_PX, 3), np.uint8)
    for pair, view, colour in np.ndindex(count, 2, 3):
        top, left = rng.integers(20, 80), 15 + 35 * colour
        images[pair, view, top : top + 20, left : left + 20] = 200 * np.eye(3)[colour]
    return torch.from_numpy(images), torch.tensor(stack_projections(CANONICAL_CAMERAS)).float().repeat(
        count, 1, 1, 1
    )


@torch.no_grad()
def _measure_difference(deployed: _DeployedNetwork, encoder: FrameEmbedder, count: int) -> float:
    images, matrices = _make_inputs(count)
    expected = deployed(images, matrices)[0].numpy()
    return float(abs(encoder.embed(images.numpy(), CANONICAL_CAMERAS) - expected).max())
