"""Render a demonstration, imitate it, and say where the report is. Needs no hardware."""

from __future__ import annotations

import argparse
from pathlib import Path

from mir_cli import options
from mir_cli.result_printing import print_outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new, dated directory in runs/")
    content = parser.add_mutually_exclusive_group()
    content.add_argument(
        "--task",
        help="with everyday objects: colours, lookalikes, onto, plate, sequence, drag, into, stand, lay, "
        "turn or bridge",
    )
    content.add_argument(
        "--behaviour",
        default="stack",
        help="with three cubes: stack (default), unstack, putback, roundtrip, tower, push, beside or detour",
    )
    parser.add_argument(
        "--manipulator",
        default="hand",
        help="hand (default), stick, robot, arm, invisible, canonical, jaco or five-fingers",
    )
    options.add_imitation(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from mir_cell.cell import Cell
    from mir_tracking_agent.example_demonstration import write_example
    from mir_tracking_agent.pipeline import imitate
    from mir_tracking_agent.reporting.result_files import check_output_directory
    from mir_utils.default_paths import make_dated_path
    from mir_utils.progress import show_progress

    output_directory = arguments.out or make_dated_path(Path("runs"), "demo")
    check_output_directory(output_directory, overwrite=False, remedy="Choose another directory.")
    bag = output_directory / "bag"
    with show_progress() as set_status:
        set_status(
            f"Rendering a demonstration: {arguments.task or arguments.behaviour}, by {arguments.manipulator}"
        )
        write_example(bag, Cell(), arguments.behaviour, arguments.manipulator, arguments.seed, arguments.task)
        result = imitate(bag, output_directory, Cell(), options.get_imitation_options(arguments), set_status)
    return print_outcome(result, output_directory, arguments.json)
