import numpy as np
import pytest
from onnx_models import write_image_model

from mir_cell.cell import CANONICAL_CAMERAS
from mir_perception.embedders import load_onnx_embedder
from mir_perception.imaging.rectification import resize_camera
from mir_utils.errors import InputError

IMAGES = np.random.default_rng(0).integers(0, 256, (11, 2, 128, 128, 3), np.uint8) // np.uint8([1, 2, 4])


@pytest.mark.parametrize("shape", ["N,3,H,W", "1,3,224,224", "5,3,32,64"])
def test_image_embedder_concatenates_rgb_vectors_of_both_views(shape, tmp_path):
    embedder = load_onnx_embedder(write_image_model(tmp_path / "means.onnx", f"float[{shape}]"))
    expected = IMAGES.mean((2, 3)).reshape(-1, 6) / 255
    assert embedder.embed(IMAGES, CANONICAL_CAMERAS) == pytest.approx(expected, abs=2e-3)
    assert not embedder.has_positions


def test_stereo_embedder_resizes_larger_views():
    embedder = load_onnx_embedder("mir-paper")
    cameras = tuple(resize_camera(camera, (256, 256)) for camera in CANONICAL_CAMERAS)
    embeddings = embedder.embed(IMAGES.repeat(2, axis=2).repeat(2, axis=3), cameras)
    assert embeddings.shape == (11, 128) and not embedder.has_positions
    assert embeddings == pytest.approx(embedder.embed(IMAGES, CANONICAL_CAMERAS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signature": "float[N,128,128,3]", "output": "float[N,128]"}, "takes tensor"),
        ({"body": "vectors = Identity(images)", "output": "float[N,3,H,W]"}, "returns"),
        ({"body": "zeros = Sub(means, means) logs = Log(zeros) vectors = Flatten(logs)"}, "non-finite"),
    ],
)
def test_image_embedder_rejects_other_signatures(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_onnx_embedder(write_image_model(tmp_path / "a.onnx", **options)).embed(IMAGES, CANONICAL_CAMERAS)


def test_loader_rejects_missing_and_corrupt_files(tmp_path):
    with pytest.raises(InputError, match="mir-paper"):
        load_onnx_embedder("missing")
    (tmp_path / "text.onnx").write_text("text")
    with pytest.raises(InputError, match="not an ONNX model"):
        load_onnx_embedder(str(tmp_path / "text.onnx"))
