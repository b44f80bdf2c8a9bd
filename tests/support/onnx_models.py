"""Small ONNX image models whose outputs can be computed by hand."""

import onnx


def write_image_model(path, signature="float[N,3,H,W]", body="vectors = Flatten(means)", output="float[N,3]"):
    """By default the model returns the mean of each colour channel."""
    header = '<ir_version: 10, opset_import: ["" : 20]>'
    graph = f"model ({signature} images) => ({output} vectors) {{ means = GlobalAveragePool(images) {body} }}"
    onnx.save(onnx.parser.parse_model(header + graph), path)
    return str(path)


def write_constant_model(path):
    return write_image_model(path, body="zeros = Sub(means, means) vectors = Flatten(zeros)")
