"""Opening and scoring recordings."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from mir_cell.cell import load_cell
from mir_demo_capture.demonstration import Demonstration, open_demonstration

type StrPath = str | PathLike[str]


def load_demonstration(
    path: StrPath, *, cell: StrPath | None = None, objects: StrPath | None = None
) -> Demonstration:
    """Open a bag. Only its headers and its first stereo pair are read.

    Args:
        path: a rosbag2 directory, or an .mcap or .db3 file.
        cell: a cell file, which overrides the bag's calibration and layout.
        objects: an objects file, which overrides the objects of the cell file and of the bag.

    Raises:
        InputError: a file is missing or invalid, or the bag is not a usable demonstration.
    """
    return open_demonstration(Path(path), load_cell(to_optional_path(cell), to_optional_path(objects)))


def score_recording(recording: Demonstration, *, encoder: StrPath = "mir") -> dict[str, Any]:
    """Return what the success detectors see at the end of a recording, as `mir score --json` prints it."""
    from mir_perception.detectors.success import score_pairs
    from mir_perception.encoder import Encoder

    basket = recording.cell.basket
    return score_pairs(
        recording.pairs(), recording.cameras, recording.objects, basket, Encoder(str(encoder))
    ).to_named_dict()


def to_optional_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)
