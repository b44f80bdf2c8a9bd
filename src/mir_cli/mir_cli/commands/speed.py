"""Time each feature beside an alternative, and print the ratios."""

from __future__ import annotations

import argparse
from pathlib import Path

from mir_cli import options
from mir_cli.tables import format_table
from mir_utils.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, nargs="?", metavar="BAG", help="a stack (default: a rendered one)")
    parser.add_argument("--judge", metavar="COMMAND", help="timed beside imitate; it is given the trajectory")
    parser.add_argument("--mjcf", type=Path, metavar="FILE", help="a model to render beside data generation")
    parser.add_argument("--rounds", type=options.make_minimum_parser(int, 1), default=5, help="default: 5")


def run(arguments: argparse.Namespace) -> None:
    with require_extra("train"):
        from mir_experiments.benchmark.speed import HEADER, measure_timings

    timings = measure_timings(arguments.bag, arguments.judge, arguments.mjcf, arguments.rounds)
    print(format_table(HEADER, [timing.list_cells() for timing in timings]))
