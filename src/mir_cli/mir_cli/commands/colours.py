"""Set the blob detector's colours from the first frame of a recording."""

from __future__ import annotations

import argparse
from pathlib import Path

from mir_cli import options
from mir_utils.errors import InputError

_NAMES = ("red", "green", "blue")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.yaml")
    for name in _NAMES:
        parser.add_argument(
            f"--{name}",
            type=options.make_minimum_parser(float, 0),
            nargs=2,
            metavar=("U", "V"),
            help="its centre in the left camera's 128×128 view (default: where the encoder sees it)",
        )
    options.add_cell(parser)
    options.add_encoder(parser)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np
    import yaml

    from mir_cell.object_set import DEFAULT_OBJECTS
    from mir_demo_capture.demonstration import open_demonstration
    from mir_perception.detectors.blobs import Colours
    from mir_perception.detectors.locate import locate_objects
    from mir_perception.encoder import Encoder
    from mir_utils.atomic_io import require_new, write_text_atomic

    require_new(arguments.out)
    recording = open_demonstration(arguments.bag, options.load_cell_option(arguments))
    images = next(recording.pairs()).images
    located = locate_objects(
        images[0], DEFAULT_OBJECTS, Encoder(arguments.encoder).get_detector(DEFAULT_OBJECTS)
    )
    centres_px = [getattr(arguments, name) or located[name] for name in _NAMES]
    if None in centres_px:
        name = _NAMES[centres_px.index(None)]
        raise InputError(f"The detector does not see {name} in the first left frame. Give --{name} U V.")
    colours = Colours.from_frame(images[0], np.array(centres_px))
    write_text_atomic(
        arguments.out, yaml.safe_dump(colours.model_dump(), sort_keys=False, default_flow_style=None)
    )
    print(f"{arguments.out}: pass it with --colours, or to a launch file with colours:=")
