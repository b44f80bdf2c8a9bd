"""Train the object detector on procedural images, and export it. A GPU makes this practical."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from mir_cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a checkpoint there is trained further"
    )
    parser.add_argument(
        "--seconds",
        type=options.make_minimum_parser(float, 0.001),
        default=480,
        help="of training (default: 480)",
    )
    parser.add_argument(
        "--batch", type=options.make_minimum_parser(int, 2), default=512, help="images a step (default: 512)"
    )
    parser.add_argument(
        "--learning-rate", type=options.make_minimum_parser(float, 0), default=0.004, help="default: 0.004"
    )
    parser.add_argument(
        "--export", type=Path, metavar="FILE.onnx", help="then write the model, for --encoder"
    )
    options.add_seed(parser)


def run(arguments: argparse.Namespace) -> None:
    from mir_utils.atomic_io import require_new
    from mir_utils.errors import require_extra

    if arguments.export:
        require_new(arguments.export)
    with require_extra("train"):
        from mir_perception.learning.detector.export import export_detector
        from mir_perception.learning.detector.train import DetectorTrainingConfig, train_detector

    def print_metrics(metrics: dict[str, float]) -> None:
        print(", ".join(f"{name} {value:.4g}" for name, value in metrics.items()), file=sys.stderr)

    config = DetectorTrainingConfig(
        arguments.seconds, arguments.seed, arguments.learning_rate, arguments.batch, arguments.batch // 2
    )
    train_detector(arguments.out, config, print_metrics)
    if arguments.export:
        shift_px = export_detector(arguments.out, arguments.export)
        print(f"{arguments.export}: in int8 the centres shift by {shift_px:.2f} px")
    else:
        print(arguments.out)
