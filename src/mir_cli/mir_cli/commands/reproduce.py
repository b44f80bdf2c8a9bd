"""Run the papers' experiments, and put their figures beside ours. Run it again to resume."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from mir_cli import options
from mir_cli.tables import format_table
from mir_utils.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help="of tables embeddings cases trackers control ablation (default: all)",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("runs/papers"), metavar="DIR", help="default: runs/papers"
    )
    parser.add_argument(
        "--full",
        action="store_true",
        help="the paper's protocol: train its eight encoders, and MPO with each",
    )
    count = options.make_minimum_parser(int, 1)
    parser.add_argument("--demos", type=count, metavar="N", help="for each manipulator")
    parser.add_argument("--attempts", type=count, metavar="N", help="at each demonstration")
    parser.add_argument(
        "--budget",
        type=options.make_minimum_parser(float, 0.001),
        dest="budget_s",
        metavar="SECONDS",
        help="of each tracker that learns",
    )
    parser.add_argument("--steps", type=count, metavar="N", help="of training, for each encoder")
    parser.add_argument(
        "--episodes",
        type=options.make_minimum_parser(int, 2),
        dest="paper_episodes",
        metavar="N",
        help="of training data for the paper's encoders, with --full (default: 4445)",
    )
    parser.add_argument(
        "--encoder",
        action="append",
        default=[],
        metavar="FILE.onnx",
        help="add your own encoder to the tables; may be repeated",
    )
    options.add_seed(parser)
    options.add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    with require_extra("train"):
        from mir_experiments.reproduction.config import FULL, QUICK, ExperimentContext
        from mir_experiments.reproduction.runner import PAGE, PARTS, reproduce

    overrides = {
        name: value
        for name in ("demos", "attempts", "budget_s", "steps", "seed", "paper_episodes")
        if (value := getattr(arguments, name))
    }
    if arguments.steps:
        overrides["paper_steps"] = arguments.steps
    experiment_config = replace(
        FULL if arguments.full else QUICK, encoders=tuple(arguments.encoder), **overrides
    )
    for section in reproduce(
        ExperimentContext(arguments.out, experiment_config, options.get_workers_option(arguments)),
        arguments.parts or list(PARTS),
    ):
        if section.rows:
            print(section.title, format_table(section.header, section.rows), "", sep="\n")
    print(f"Page: {arguments.out / PAGE}")
