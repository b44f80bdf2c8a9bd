"""Write a trained encoder as ONNX, checked against torch."""

from __future__ import annotations

import argparse
from pathlib import Path

from mir_utils.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="RUN", help="the directory that `mir train` wrote")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("data"),
        metavar="DIR",
        help="for --int8, and for the probe of an encoder with no position labels (default: data)",
    )
    parser.add_argument(
        "--int8",
        action="store_true",
        help="eight bits: mir runs faster, and the paper's encoders are smaller",
    )


def run(arguments: argparse.Namespace) -> None:
    with require_extra("train"):
        from mir_perception.learning.export import export

    checks = export(arguments.directory, arguments.out, arguments.data, arguments.int8)
    print(f"{arguments.out}: embeddings within {checks.difference:.1e} of torch's")
    if checks.int8_shift_px is not None:
        print(f"In int8, centres shift by a median of {checks.int8_shift_px:.2f} px")
    for precision, error_m in (("float32", checks.probe_error_m), ("int8", checks.int8_error_m)):
        if error_m is not None:
            print(f"The probe's median error in {precision}: {1000 * error_m:.1f} mm")
