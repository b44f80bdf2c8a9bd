"""Say what the success detectors see at the end of a recording."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from mir_cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG")
    options.add_cell(parser)
    options.add_encoder(parser)
    options.add_colours(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from mir_demo_capture.demonstration import open_demonstration
    from mir_perception.detectors.blobs import load_colours
    from mir_perception.detectors.success import score_pairs
    from mir_perception.encoder import Encoder

    cell, colours = options.load_cell_option(arguments), load_colours(arguments.colours)
    encoder = Encoder(arguments.encoder)
    recording = open_demonstration(arguments.bag, cell)
    score = score_pairs(
        recording.pairs(), recording.cameras, recording.objects, recording.cell.basket, encoder, colours
    )
    print(json.dumps(score.to_named_dict()) if arguments.json else score.describe())
