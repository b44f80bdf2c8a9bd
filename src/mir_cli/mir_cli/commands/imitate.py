"""Turn a recorded demonstration into a Sawyer trajectory, verified in simulation."""

from __future__ import annotations

import argparse
from pathlib import Path

from mir_cli import options
from mir_cli.result_printing import print_outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for the trajectory, result and report"
    )
    parser.add_argument("--scene", type=Path, metavar="BAG", help="start from this recording's first frames")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result in DIR")
    parser.add_argument("--rerun", type=Path, metavar="FILE", help="also write the run for Rerun's viewer")
    options.add_cell(parser)
    options.add_imitation(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from dataclasses import replace

    from mir_tracking_agent.pipeline import imitate_to_directory
    from mir_utils.atomic_io import require_new
    from mir_utils.errors import require_extra
    from mir_utils.progress import show_progress

    imitation_options = replace(
        options.get_imitation_options(arguments), scene=arguments.scene, overwrite=arguments.overwrite
    )
    if arguments.rerun:
        with require_extra("rerun"):
            from mir_tracking_agent.reporting.rerun_export import write_rerun_recording
        if not arguments.overwrite:
            require_new(arguments.rerun)
    with show_progress() as set_status:
        cell = options.load_cell_option(arguments)
        imitation, result = imitate_to_directory(
            arguments.bag, arguments.out, cell, imitation_options, set_status
        )
        if arguments.rerun:
            set_status("Writing the Rerun recording")
            write_rerun_recording(arguments.rerun, imitation)
    return print_outcome(result, arguments.out, arguments.json)
