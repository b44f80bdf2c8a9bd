"""Write an objects file for what lies on the work surface at the start of a recording."""

from __future__ import annotations

import argparse
from pathlib import Path

from mir_cli import options

_FRAME_COUNT, _FRAME_PERIOD_S = 4, 0.12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", type=Path, metavar="BAG")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE.yaml", help="FILE.png shows what was found"
    )
    parser.add_argument("--cell", type=Path, metavar="FILE", help="cell file; overrides a bag's calibration")
    options.add_encoder(parser)


def run(arguments: argparse.Namespace) -> None:
    from itertools import groupby, islice

    import numpy as np
    from PIL import Image

    from mir_cell.cell import load_cell
    from mir_demo_capture.demonstration import open_demonstration
    from mir_perception.encoder import Encoder
    from mir_perception.enrollment import draw_enrollment, enroll_objects, format_objects_file
    from mir_utils.atomic_io import atomic_output, require_new, write_text_atomic
    from mir_utils.errors import InputError

    output_path, preview_path = arguments.out, arguments.out.with_suffix(".png")
    if output_path == preview_path:
        raise InputError(f"--out {output_path} names an image. Give the objects file, such as objects.yaml.")
    require_new(output_path)
    require_new(preview_path)
    recording = open_demonstration(arguments.bag, load_cell(arguments.cell))
    periods = groupby(recording.pairs(), lambda pair: pair.time_s // _FRAME_PERIOD_S)
    images = np.stack([next(pairs).images for _, pairs in islice(periods, _FRAME_COUNT)])
    detector = Encoder(arguments.encoder).appearance_detector
    scene = enroll_objects(images, recording.cameras, recording.cell.basket, detector)
    with atomic_output(preview_path) as temporary_path:
        Image.fromarray(draw_enrollment(scene, images[0], recording.cameras)).save(temporary_path)
    write_text_atomic(output_path, format_objects_file(scene.objects))
    print(
        f"Found {', '.join(scene.objects.names)}.\nObjects: {output_path}\nCheck them against: {preview_path}"
    )
