"""Write a recording's embeddings and object tracks to a NumPy file."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from mir_cli import options
from mir_utils.text import escape_control_characters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.npz")
    options.add_cell(parser)
    options.add_encoder(parser)


def run(arguments: argparse.Namespace) -> None:
    from mir_demo_capture.demonstration import open_demonstration
    from mir_perception.encoder import Encoder
    from mir_perception.tracking.tracks import observe_objects
    from mir_utils.atomic_io import require_new

    require_new(arguments.out)
    encoder = Encoder(arguments.encoder)
    recording = open_demonstration(arguments.bag, options.load_cell_option(arguments))
    cell = recording.cell
    observation = observe_objects(
        recording.pairs(), recording.cameras, recording.objects, cell.basket, encoder, every_pair=True
    )
    observation.require_trusted()
    observation.save(arguments.out)
    for warning in observation.warnings:
        print(f"mir: {escape_control_characters(warning.message)}", file=sys.stderr)
    print(arguments.out)
