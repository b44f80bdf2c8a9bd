"""Train an encoder on the data of `mir generate`. Run it again to resume."""

from __future__ import annotations

import argparse
from pathlib import Path

from mir_cli import options
from mir_utils.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, default=Path("data"), metavar="DIR", help="default: data")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for checkpoints and loss curves"
    )
    parser.add_argument(
        "--method",
        default="mir",
        help="mir (default), mir-paper, tscn, cd-gcp, cd-gcp-tcn, tcn, cmc, tdc, gcp, "
        "mir-no-position, mir-no-tscn or mir-no-cd-gcp",
    )
    parser.add_argument(
        "--steps", type=options.make_minimum_parser(int, 1), default=5000, help="default: 5000"
    )
    parser.add_argument("--init", metavar="NAME|FILE.onnx", help="an encoder to adapt, such as mir")
    parser.add_argument(
        "--learning-rate",
        type=options.make_minimum_parser(float, 0),
        default=0.0,
        help="at its peak (default: 0.004 for mir, 0.001 for the paper's; a quarter of that with --init)",
    )
    parser.add_argument(
        "--batch",
        type=options.make_minimum_parser(int, 1),
        default=0,
        metavar="EPISODES",
        help="in each process's batch (default: the method's; 2 for the paper's)",
    )
    parser.add_argument(
        "--augment",
        action="store_true",
        help="vary exposure, colour, blur and noise, for the paper's methods",
    )
    parser.add_argument(
        "--preload",
        action="store_true",
        help="decode all frames once and keep them on the device, for the paper's methods",
    )
    options.add_seed(parser)


def run(arguments: argparse.Namespace) -> None:
    with require_extra("train"):
        from mir_perception.learning.train import TrainingConfig, train

    settings = TrainingConfig(
        arguments.steps,
        arguments.seed,
        arguments.method,
        arguments.init,
        arguments.learning_rate,
        episodes=arguments.batch,
        augment=arguments.augment,
    )
    train(arguments.data, arguments.out, settings, arguments.preload)
    print(arguments.out)
