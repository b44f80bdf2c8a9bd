"""The directory in which the recorder stores its bags."""

from __future__ import annotations

from pathlib import Path

from mir_demo_capture.rosbag.reader import find_bags
from mir_utils.default_paths import make_dated_path
from mir_utils.errors import InputError

RECORDINGS_DIRECTORY = Path("demos")
_DISCARDED_DIRECTORY = ".discarded"


def find_newest_recording(directory: Path = RECORDINGS_DIRECTORY) -> Path | None:
    """Return the newest bag by the date in its name, which copying preserves. Undated bags count as older."""
    try:
        bags = find_bags(directory)
    except InputError:  # The recorder leaves an empty directory if every recording was discarded.
        return None
    return max(
        bags,
        key=lambda bag: (bag.name[:19] if bag.name[:4].isdigit() else "", bag.stat().st_mtime),
    )


def discard_recording(path: Path) -> Path:
    """Move a bag into a hidden directory. It is not deleted, since a pedal is easily pressed by mistake."""
    (directory := path.parent / _DISCARDED_DIRECTORY).mkdir(exist_ok=True)
    return path.rename(
        make_dated_path(directory, path.name) if (directory / path.name).exists() else directory / path.name
    )
