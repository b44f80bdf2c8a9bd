"""Each kind of file that release 0.1.0 wrote still opens."""

import gzip
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import yaml

from mir_cell.camera import stack_projections
from mir_cell.cell import Cell, load_cell
from mir_demo_capture.demonstration import open_demonstration
from mir_perception.detectors.blobs import load_colours
from mir_perception.encoder import Encoder
from mir_perception.training_data import PairedEpisode

pytestmark = pytest.mark.usefixtures("v1_directory")
BAG = Path("recordings/stack")


def assert_contains(actual, expected):
    """Assert that `actual` has every key and value of `expected`, at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def build_encoder_file(name):
    """Fill the stored graph's large weights with seeded values, and return the path and the weights."""
    model = onnx.load_from_string(gzip.decompress(Path(f"{name}.skeleton.onnx.gz").read_bytes()))
    rng = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if np.prod(tensor.dims) > 1024:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            values = rng.normal(0, 0.03 if dtype.kind == "f" else 20, tuple(tensor.dims))
            tensor.raw_data = values.astype(dtype).tobytes()
    onnx.save(model, path := f"old-{name}.onnx")
    return path, {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def test_recording_has_the_same_listing_and_layout(mir):
    assert_contains(
        json.loads(mir("demos", "list", "recordings", "--json")), json.loads(Path("list.json").read_text())
    )
    demonstration = open_demonstration(BAG, Cell())
    assert len(list(demonstration.pairs())) == 27
    assert demonstration.cell.serialize_layout() == load_cell(Path("cell.yaml")).serialize_layout()


def test_cell_file_keeps_every_value():
    stored = yaml.safe_load(Path("cell.yaml").read_text())
    cell = load_cell(Path("cell.yaml"))
    assert cell.objects.samefile(stored.pop("objects"))
    assert_contains(cell.model_dump(mode="json"), stored)


def test_objects_file_keeps_names_sizes_and_masses():
    objects = load_cell(None, Path("objects.yaml")).load_objects()
    assert objects.names == ("red", "green", "blue")
    assert [shape.mass_kg for shape in objects.shapes] == [0.2, 0.15, 0.2]
    np.testing.assert_allclose(
        [np.ptp(shape.vertices_m, axis=0) for shape in objects.shapes], 0.05, atol=1e-6
    )


def test_colours_file_keeps_every_value_and_scores_the_recording(mir):
    stored = yaml.safe_load(Path("colours.yaml").read_text())
    assert_contains(load_colours(Path("colours.yaml")).model_dump(mode="json"), stored)
    score = json.loads(mir("score", BAG, "--cell", "cell.yaml", "--colours", "colours.yaml", "--json"))
    assert_contains(score, json.loads(Path("score.json").read_text()))


@pytest.mark.parametrize("name", ["mir", "mir-paper"])
def test_encoder_file_embeds_as_onnx_runtime_does(name):
    path, _ = build_encoder_file(name)
    demonstration = open_demonstration(BAG, Cell())
    images = next(demonstration.pairs()).images[None]
    session = onnxruntime.InferenceSession(path)
    inputs = {
        "images": images,
        "projections": stack_projections(demonstration.cameras)[None].astype(np.float32),
    }
    (expected,) = session.run(
        ["embedding"], {entry.name: inputs[entry.name] for entry in session.get_inputs()}
    )

    encoder = Encoder(path)
    embedding = encoder.get_embedder(demonstration.objects).embed(images, demonstration.cameras)
    assert expected.shape == (1, 128) and expected.std() > 0
    np.testing.assert_allclose(embedding, expected, rtol=1e-3, atol=1e-3, equal_nan=False)
    assert encoder.origin["settings"]["steps"] > 0


def test_encoder_weight_names_initialize_training():
    from mir_perception.learning.export import import_weights
    from mir_perception.learning.methods import make_objective

    path, weights = build_encoder_file("mir")
    objective = make_objective("mir")
    import_weights(path, objective)
    for name, parameter in objective.network.named_parameters():
        stored = [value for key, value in weights.items() if key.endswith(f"network.{name}")]
        assert any(np.array_equal(parameter.detach().numpy(), value) for value in stored), name


def test_paper_encoder_weight_names_are_those_of_its_network():
    from mir_perception.learning.methods import make_objective

    _, weights = build_encoder_file("mir-paper")
    for name, _ in make_objective("mir-paper").network.named_parameters():
        assert any(f"network.{name}" in key for key in weights), name


def test_training_data_opens_and_can_be_extended(mir):
    episode = PairedEpisode.load(Path("data/episode_000000.npz"))
    assert episode.centres_m.shape == (2, 3, 3)
    original = Path("data/episode_000001.npz").read_bytes()
    mir("generate", "--out", "data", "--episodes", 3, "--frames", 2, "--workers", 1)
    assert len(list(Path("data").glob("episode_*.npz"))) == 3
    assert Path("data/episode_000001.npz").read_bytes() == original


def test_checkpoint_resumes(mir):
    from mir_perception.learning.checkpoint import load_checkpoint

    history = load_checkpoint(Path("run"))["history"]
    mir("train", "--data", "data", "--out", "run", "--steps", 1)
    assert load_checkpoint(Path("run"))["history"] == history and history[-1]["step"] == 1


def test_earlier_result_is_not_overwritten(mir):
    directory = Path("evaluation/recordings/stack")
    original = (directory / "result.json").read_bytes()
    assert "earlier result" in mir("imitate", BAG, "--out", directory, status=2)
    assert (directory / "result.json").read_bytes() == original
