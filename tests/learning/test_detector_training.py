"""The detector's rendered scenes, labels and training loop."""

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from mir_perception.detectors.queries import CONTOUR_DIRECTIONS
from mir_perception.learning.detector import materials
from mir_perception.learning.detector.augmentation import crop_samples
from mir_perception.learning.detector.labels import compute_labels
from mir_perception.learning.detector.raymarch import render_scenes
from mir_perception.learning.detector.scenes import MAX_OBJECTS, sample_scene
from mir_perception.learning.detector.train import load_detector_checkpoint


def test_cropped_labels_match_the_rendered_silhouettes():
    rng = np.random.default_rng(3)
    torch.manual_seed(0)
    textures = torch.zeros(1, materials.TEXTURE_PX, materials.TEXTURE_PX, 3).expand(
        materials.TEXTURE_COUNT, -1, -1, -1
    )
    scenes = default_collate([sample_scene(rng) for _ in range(2)])
    samples = compute_labels(scenes, render_scenes(scenes, textures), textures)
    samples = crop_samples({name: torch.cat([values] * 4) for name, values in samples.items()}, 112)
    errors_px = []
    for image, index in (samples["is_visible"] & (samples["visible_fractions"] > 0.98))[
        :, :MAX_OBJECTS
    ].nonzero():
        pixels = (samples["pixel_labels"][image] == index).nonzero().flip(1).numpy()
        if pixels.min() > 0 and pixels.max() < 111:
            errors_px.append(
                (pixels @ CONTOUR_DIRECTIONS.T).max(0) - samples["supports_px"][image, index].numpy()
            )
    assert len(errors_px) > 3 and np.median(np.abs(errors_px)) < 0.7 and np.max(errors_px) < 1.5


@pytest.mark.slow
def test_train_detector_adds_a_stage_and_exports(mir, tmp_path):
    arguments = ("train-detector", "--out", tmp_path / "run", "--seconds", 1, "--batch", 4)
    mir(*arguments)
    mir(*arguments, "--export", tmp_path / "detector.onnx")
    assert len(load_detector_checkpoint(tmp_path / "run")[1]) == 2
    assert (tmp_path / "detector.onnx").stat().st_size < 8e6
