"""Int8 quantization of ONNX models. It is static: dynamic ranges would tie an embedding to its batch."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization

UNUSED = "unused."


def quantize_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with int8 weights and per-channel scales. ONNX Runtime dequantizes them on loading."""
    quantized = onnx.ModelProto()
    quantized.CopyFrom(model)
    graph = quantized.graph
    for stored in list(graph.initializer):
        weights, name = numpy_helper.to_array(stored), stored.name
        if not name.endswith(".weight") or weights.ndim < 2:
            continue
        scales = abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True).clip(1e-12) / 127
        stored.CopyFrom(numpy_helper.from_array(np.round(weights / scales).astype(np.int8), f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(scales.astype(np.float32), f"{name}.scales"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.levels", f"{name}.scales"], [name]))
        graph.node.insert(
            0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.levels"], to=onnx.TensorProto.FLOAT)
        )
    return quantized


def quantize_arithmetic(model: onnx.ModelProto, samples: Iterator[dict[str, np.ndarray]]) -> onnx.ModelProto:
    """Return a copy with int8 arithmetic, whose activation ranges are calibrated on `samples`.

    The heads stay in floating point. So do the original weights, unused, for `mir train --init`.
    """
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory:
        fused_path, quantized_path = Path(directory, "fused.onnx"), Path(directory, "small.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(fused_path)
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        quantization.quantize_static(
            fused_path,
            quantized_path,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            nodes_to_quantize=_list_trunk_nodes(onnx.load(fused_path).graph),
            per_channel=True,
            reduce_range=True,  # Processors without VNNI would saturate, and give other results.
            activation_type=quantization.QuantType.QUInt8,
        )
        quantized = onnx.load(quantized_path)
    logging.disable(logging.NOTSET)
    retained_names = {stored.name for stored in quantized.graph.initializer}
    for stored in model.graph.initializer:
        if stored.name not in retained_names:
            quantized.graph.initializer.append(stored)
            quantized.graph.initializer[-1].name = UNUSED + stored.name
    return quantized


def _list_trunk_nodes(graph: onnx.GraphProto) -> list[str]:
    """Return the names of the convolutions outside the heads, and of the nodes that connect them."""
    producers = {output: node for node in graph.node for output in node.output}
    trunk_names: set[str] = set()
    for node in graph.node:
        if node.op_type == "Conv":
            is_trunk = not any(head in node.input[1] for head in ("_head", "context", "summary"))
        else:
            has_trunk_input = any(
                name in producers and producers[name].name in trunk_names for name in node.input
            )
            is_trunk = has_trunk_input and node.op_type in ("Relu", "Add", "Resize", "DepthToSpace")
        if is_trunk:
            trunk_names.add(node.name)
    return sorted(trunk_names)
