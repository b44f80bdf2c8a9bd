"""Print the objects' centres in one photograph, in its pixels."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from mir_cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path, metavar="IMAGE")
    parser.add_argument(
        "--objects", type=Path, metavar="FILE", help="objects file (default: red, green and blue)"
    )
    options.add_encoder(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from mir_cell.cell import load_cell
    from mir_perception.detectors.locate import locate_objects, read_photograph
    from mir_perception.encoder import Encoder

    objects, image = load_cell(None, arguments.objects).load_objects(), read_photograph(arguments.image)
    print(
        json.dumps(
            locate_objects(image, objects, Encoder(arguments.encoder).get_photograph_detector(objects))
        )
    )
