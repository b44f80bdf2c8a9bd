"""Options that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mir_cell.cell import Cell
    from mir_tracking_agent.pipeline_types import Options
    from mir_utils.parallel import Workers


def make_minimum_parser(number_type: type[int] | type[float], minimum: float) -> Callable[[str], float]:
    """Return an argparse type for finite numbers from `minimum` up."""

    def parse_number(text: str) -> float:
        if not minimum <= (value := number_type(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be at least {minimum}, not {text}")
        return value

    parse_number.__name__ = "number"  # argparse prints it: "invalid number value".
    return parse_number


def add_cell(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cell", type=Path, metavar="FILE", help="cell file; overrides a bag's calibration")
    parser.add_argument(
        "--objects", type=Path, metavar="FILE", help="objects file (default: the bag's, or three 50 mm cubes)"
    )


def load_cell_option(arguments: argparse.Namespace) -> Cell:
    """Load the cell that the options of `add_cell` name."""
    from mir_cell.cell import load_cell

    return load_cell(arguments.cell, arguments.objects)


def add_colours(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--colours", type=Path, metavar="FILE", help="the objects' colours, from `mir colours`"
    )


def add_encoder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoder",
        default="mir",
        metavar="NAME|FILE.onnx",
        help="a shipped encoder or your own (default: mir)",
    )


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed", type=make_minimum_parser(int, 0), default=0, help="the same seed repeats a run"
    )


def add_imitation(parser: argparse.ArgumentParser) -> None:
    add_encoder(parser)
    parser.add_argument(
        "--tracker",
        help="sampling, embedding, mpo, mpo-warm, gsp or gsp-inverse "
        "(default: sampling, or embedding for an encoder without positions)",
    )
    parser.add_argument(
        "--budget",
        type=make_minimum_parser(float, 0.001),
        metavar="SECONDS",
        help="ends the search or the learning (default: 60)",
    )
    parser.add_argument(
        "--attempts", type=make_minimum_parser(int, 1), metavar="N", help="simulated checks of the plan"
    )
    add_seed(parser)


def get_imitation_options(arguments: argparse.Namespace) -> Options:
    """Convert the options of `add_imitation`."""
    from mir_sim_bridge.plan import PlanningOptions
    from mir_tracking_agent.pipeline_types import Options

    search = PlanningOptions(
        arguments.seed,
        arguments.attempts or PlanningOptions.attempts,
        arguments.budget or PlanningOptions.budget_s,
    )
    return Options(arguments.encoder, arguments.tracker, search)


def add_workers(parser: argparse.ArgumentParser) -> None:
    exclusive_group = parser.add_mutually_exclusive_group()
    exclusive_group.add_argument(
        "--workers", type=make_minimum_parser(int, 1), help="processes (default: one per core)"
    )
    exclusive_group.add_argument("--cluster", metavar="ADDRESS", help="run on this Ray cluster instead")


def get_workers_option(arguments: argparse.Namespace) -> Workers:
    from mir_utils.parallel import Workers

    return Workers(arguments.workers, arguments.cluster)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result alone, as JSON")
