"""Mapping stereo pairs to vectors with an ONNX model: an export of `mir export`, or any image model."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
import onnxruntime

from mir_cell.camera import IMAGE_SIZE_PX, Cameras, stack_projections
from mir_perception.imaging.rectification import resize_camera
from mir_utils.errors import InputError
from mir_utils.parallel import get_core_count

FORMAT = 1
_SHIPPED_DIRECTORY = Path(__file__).parent / "encoders"
_INPUT_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_CHUNK_PAIR_COUNT = 8  # Bounds the activations' memory, and keeps them in the CPU's cache.
_IMAGE_MODEL_CONTRACT = "An encoder maps float RGB images (N, 3, H, W), from 0 to 1, to vectors (N, D)."


class FrameEmbedder(Protocol):
    """Maps each stereo pair to one vector, independently of the other pairs."""

    @property
    def name(self) -> str:
        """The name or path by which it was loaded."""

    @property
    def sha256(self) -> str:
        """The hash of its model file."""

    @property
    def has_positions(self) -> bool:
        """Whether an embedding begins with the objects' centres."""

    def embed(self, images: np.ndarray, cameras: Cameras) -> np.ndarray:
        """Return float32 embeddings (N, D) of uint8 RGB `images` (N, 2, H, W, 3) from `cameras`."""


class StereoEmbedder:
    """A model from `mir export`, which takes both views at 128×128.

    Attributes:
        origin: the data, options and seed that trained it.
    """

    def __init__(self, name: str, sha256: str, session: onnxruntime.InferenceSession) -> None:
        metadata = session.get_modelmeta().custom_metadata_map
        if metadata["format"] != str(FORMAT):
            raise InputError(f"{name} has encoder format {metadata['format']}, not {FORMAT}. Upgrade MIR.")
        self.name, self.sha256, self._session = name, sha256, session
        self.has_positions = len(session.get_outputs()) > 1
        self.origin: dict[str, Any] = json.loads(metadata["origin"])

    def embed(self, images: np.ndarray, cameras: Cameras) -> np.ndarray:
        """See `FrameEmbedder`."""
        size_px = (IMAGE_SIZE_PX, IMAGE_SIZE_PX)
        left, right = (resize_camera(camera, size_px) for camera in cameras)
        matrices = stack_projections((left, right)).astype(np.float32)
        embeddings = []
        for chunk in _split_pairs(images):
            inputs = {
                "images": _resize_views(chunk, size_px),
                "projections": np.tile(matrices, (len(chunk), 1, 1, 1)),
            }
            embeddings.append(self._session.run(["embedding"], inputs)[0])
        return np.concatenate(embeddings)


class ImageEmbedder:
    """Any image model. It is applied to each view, and the two vectors are concatenated."""

    has_positions = False

    def __init__(self, name: str, sha256: str, session: onnxruntime.InferenceSession) -> None:
        self.name, self.sha256, self._session = name, sha256, session
        inputs = session.get_inputs()
        shape = [size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape]
        if len(inputs) != 1 or inputs[0].type not in _INPUT_DTYPES or shape[1:-2] not in ([3], [None]):
            signature = ", ".join(f"{entry.type} {entry.shape}" for entry in inputs)
            raise InputError(f"{name} takes {signature}. {_IMAGE_MODEL_CONTRACT}")
        self._input_name, self._dtype = inputs[0].name, _INPUT_DTYPES[inputs[0].type]
        self._batch_size, _, self._height_px, self._width_px = shape
        outputs = session.get_outputs()
        vector_outputs = [entry for entry in outputs if all(size == 1 for size in entry.shape[2:])]
        if not vector_outputs:
            signature = ", ".join(str(entry.shape) for entry in outputs)
            raise InputError(f"{name} returns {signature}. {_IMAGE_MODEL_CONTRACT}")
        self._output_name = vector_outputs[0].name

    def embed(self, images: np.ndarray, cameras: Cameras) -> np.ndarray:
        """See `FrameEmbedder`. Views are resized if the model has a fixed input size."""
        size_px = (self._width_px or images.shape[3], self._height_px or images.shape[2])
        vectors = []
        for chunk in _split_pairs(images):
            views = np.concatenate(_resize_views(chunk, size_px)).transpose(0, 3, 1, 2)
            batch_size = self._batch_size or len(views)
            for start in range(0, len(views), batch_size):
                batch = views[start : start + batch_size]
                padded = np.resize(batch, (batch_size, *batch.shape[1:]))
                vectors.append(self._run_model(padded.astype(self._dtype) / 255)[: len(batch)])
        return np.concatenate(vectors).reshape(len(images), -1).astype(np.float32)

    def _run_model(self, batch: np.ndarray) -> np.ndarray:
        try:
            (vectors,) = self._session.run([self._output_name], {self._input_name: batch})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise InputError(f"{self.name} failed on images of shape {batch.shape}: {error}") from error
        if vectors.shape[:1] != batch.shape[:1] or not np.isfinite(vectors).all():
            raise InputError(
                f"{self.name} returned shape {vectors.shape} for {len(batch)} images, or non-finite values. "
                f"{_IMAGE_MODEL_CONTRACT}"
            )
        return vectors


def get_encoder_path(name: str) -> Path:
    """Return the file of a shipped encoder's name, or of a path."""
    shipped_paths = {path.stem: path for path in _SHIPPED_DIRECTORY.glob("*.onnx")}
    path = shipped_paths.get(name, Path(name).expanduser())
    if not path.is_file():
        raise InputError(
            f"There is no encoder {name!r}. Name one of {sorted(shipped_paths)}, or an ONNX file."
        )
    return path


def create_session(name: str, thread_count: int | None = None) -> onnxruntime.InferenceSession:
    """Load the encoder `name` on the CPU, by path, so that weights in an external data file are found."""
    path = get_encoder_path(name)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count or min(get_core_count(), 4)
    options.log_severity_level = 4
    # Spinning threads would take the cores from the planner and the other nodes.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise InputError(f"{name} is not an ONNX model that ONNX Runtime can load: {error}") from error


def load_onnx_embedder(name: str, thread_count: int | None = None) -> StereoEmbedder | ImageEmbedder:
    """Load a shipped encoder by name, or an ONNX file by path.

    Raises:
        InputError: the file is missing, is not an ONNX model, or has another signature.
    """
    session = create_session(name, thread_count)
    with get_encoder_path(name).open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    is_export = {"format", "origin"} <= session.get_modelmeta().custom_metadata_map.keys()
    return (StereoEmbedder if is_export else ImageEmbedder)(name, sha256, session)


def _split_pairs(images: np.ndarray) -> list[np.ndarray]:
    return [images[start : start + _CHUNK_PAIR_COUNT] for start in range(0, len(images), _CHUNK_PAIR_COUNT)]


def _resize_views(images: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """Resize `images` (N, 2, H, W, 3) to `size_px`, a width and a height."""
    if images.shape[2:4] == size_px[::-1]:
        return images
    interpolation = cv2.INTER_AREA if size_px[0] < images.shape[3] else cv2.INTER_LINEAR
    return np.array(
        [[cv2.resize(view, size_px, interpolation=interpolation) for view in pair] for pair in images]
    )
