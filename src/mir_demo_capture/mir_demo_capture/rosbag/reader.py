"""Reading a rosbag2 in either storage format, also if it is split, compressed or truncated.

The storage files define the contents. metadata.yaml is missing after a crash and wrong after some repairs,
so it is used only to detect lost messages.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import IO

import yaml
import zstandard

from mir_demo_capture.rosbag import mcap_file, sqlite_file
from mir_demo_capture.rosbag.storage import (
    READ_ALL,
    ZSTD_MAGIC,
    DamagedFileError,
    Message,
    ReadLimitFn,
    Topic,
)
from mir_utils.errors import InputError

METADATA_NAME = "metadata.yaml"
_STORAGE_NAME = re.compile(r"(?P<stem>[^.].*?)(?:_(?P<part>\d+))?\.(?:mcap|db3)(?:\.zstd?)?", re.IGNORECASE)
_MAX_PART_GAP_NS = 10**9
_MIN_FREE_BYTES = 2**28
_MAX_METADATA_BYTES = 2**19


class Bag:
    """A bag's directory, its metadata.yaml, or one storage file.

    These attributes are complete after one pass of `read_messages`.

    Attributes:
        topics: by name.
        metadata: the metadata that `BagWriter` stored.
        objects_data: the serialized objects that `BagWriter` stored, if any.
        damaged_files: the storage files that are truncated or corrupt.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == METADATA_NAME else path
        self.files = _list_storage_files(self.path)
        self.topics: dict[str, Topic] = {}
        self.metadata: dict[str, str] = {}
        self.objects_data: bytes | None = None
        self.damaged_files: set[Path] = set()

    def read_messages(self, read_limit: ReadLimitFn = lambda _: READ_ALL) -> Iterator[Message]:
        """Yield every intact message in storage order, with up to `read_limit(topic)` bytes of its data."""
        for path in self.files:
            with ExitStack() as stack:
                storage = self._open_storage(path, stack)
                if storage is None:
                    self.damaged_files.add(path)
                    continue
                try:
                    yield from storage.read_messages(read_limit)
                except DamagedFileError:
                    self.damaged_files.add(path)
                self.topics |= {topic.name: topic for topic in storage.topics.values()}
                self.metadata |= storage.metadata
                self.objects_data = storage.objects_data or self.objects_data

    def read_declared_count(self) -> int:
        """Return the message count in metadata.yaml, or 0 if that file is missing or unreadable."""
        with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
            if (path := self.path / METADATA_NAME).stat().st_size <= _MAX_METADATA_BYTES:
                contents = yaml.load(path.read_bytes(), yaml.BaseLoader)
                return int(contents["rosbag2_bagfile_information"]["message_count"])
        return 0

    def _open_storage(
        self, path: Path, stack: ExitStack
    ) -> mcap_file.McapFile | sqlite_file.SqliteFile | None:
        try:
            magic = stack.enter_context(_open_decompressed(path)).read(len(sqlite_file.MAGIC))
        except zstandard.ZstdError:
            return None
        if magic.startswith(mcap_file.MAGIC):
            return mcap_file.McapFile(stack.enter_context(_open_decompressed(path)))
        if magic != sqlite_file.MAGIC:
            return None
        journals = [p for end in ("-wal", "-journal") if (p := path.with_name(path.name + end)).is_file()]
        if not journals and not _is_compressed(path):
            return sqlite_file.SqliteFile(path, is_copy=False)
        copy = Path(self._temporary_directory.name, path.name)
        if not copy.exists():
            for source in (path, *journals):
                _decompress_file(source, copy.with_name(source.name))
        return sqlite_file.SqliteFile(copy, is_copy=True)

    @cached_property
    def _temporary_directory(self) -> tempfile.TemporaryDirectory[str]:
        """Holds decompressed databases, and is removed with this object."""
        return tempfile.TemporaryDirectory(prefix="mir-bag-")


def find_bags(directory: Path) -> list[Path]:
    """Return the bags at or under `directory`. Unrelated storage files that share a directory are a bag each.

    Raises:
        InputError: there are none.
    """
    if not directory.exists():
        raise InputError(f"{directory} does not exist. Give a directory of recordings.")
    if not (bags := list(_walk_bags(directory, set())) if directory.is_dir() else [directory]):
        raise InputError(
            f"{directory} holds no .mcap or .db3 file, at any depth. Give a directory of recordings."
        )
    return bags


def _walk_bags(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """Follow symbolic links, since data sets often consist of them, but visit each directory once."""
    visited.add(directory.resolve())
    if not os.access(directory, os.R_OK | os.X_OK):
        return
    recordings = _group_storage_files(directory)
    if len(recordings) == 1 or (not recordings and (directory / METADATA_NAME).is_file()):
        yield directory
    else:
        yield from (path for files in recordings.values() for path in files)
    for child in sorted(directory.iterdir()):
        if child.is_dir() and not child.name.startswith(".") and child.resolve() not in visited:
            yield from _walk_bags(child, visited)


def _group_storage_files(directory: Path) -> dict[str, list[Path]]:
    """Return each recording's storage files in order, by the stem that the parts of a split bag share."""
    parts: dict[str, dict[int, Path]] = {}
    # A crash during compression leaves both forms of a part. The uncompressed one is complete, and wins.
    for path in sorted(directory.iterdir(), reverse=True):
        if (match := _STORAGE_NAME.fullmatch(path.name)) and path.is_file():
            parts.setdefault(match["stem"], {})[int(match["part"] or -1)] = path
    recordings: dict[str, list[Path]] = {}
    for stem, paths_by_number in sorted(parts.items()):
        files = [paths_by_number[n] for n in sorted(paths_by_number)]
        is_split_bag = len(files) == 1 or (directory / METADATA_NAME).is_file() or _are_consecutive(files)
        recordings |= {stem: files} if is_split_bag else {path.name: [path] for path in files}
    return recordings


def _are_consecutive(files: list[Path]) -> bool:
    """Whether each file starts when the previous one ends, which tells parts from numbered recordings."""
    times_ns = ([message.time_ns for message in Bag(path).read_messages(lambda _: 0)] for path in files)
    spans_ns = [(min(times), max(times)) for times in times_ns if times]
    return all(abs(start - end) < _MAX_PART_GAP_NS for (_, end), (start, _) in pairwise(spans_ns))


def _list_storage_files(path: Path) -> list[Path]:
    if path.is_file():
        _reject_ros1_bag(path)
        return [path]
    if not path.is_dir():
        raise InputError(f"{path} does not exist. Give a bag's directory, or an .mcap or .db3 file.")
    recordings = _group_storage_files(path)
    if len(recordings) == 1:
        return recordings.popitem()[1]
    if recordings:
        raise InputError(
            f"{path} holds several recordings ({', '.join(recordings)}). Give one of their files."
        )
    for child in path.glob("*.bag"):
        _reject_ros1_bag(child)
    nested_bags = [
        bag for child in sorted(path.iterdir())[:100] if child.is_dir() and _group_storage_files(bag := child)
    ]
    remedy = (
        f"Did you mean {nested_bags[0]}?"
        if nested_bags
        else "Give the directory that `ros2 bag record` wrote."
    )
    raise InputError(f"{path} holds no .mcap or .db3 file. {remedy}")


def _reject_ros1_bag(path: Path) -> None:
    if ".bag" in path.suffixes and path.is_file() and not _STORAGE_NAME.fullmatch(path.name):
        raise InputError(f"{path} is a ROS 1 bag. Convert it with `rosbags-convert --src {path} --dst NEW`.")


def _is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(ZSTD_MAGIC)) == ZSTD_MAGIC


def _open_decompressed(path: Path) -> IO[bytes]:
    if _is_compressed(path):
        return zstandard.ZstdDecompressor().stream_reader(path.open("rb"), read_across_frames=True)
    return path.open("rb")


def _decompress_file(source: Path, target: Path) -> None:
    with _open_decompressed(source) as reader, target.open("wb") as writer, suppress(zstandard.ZstdError):
        while block := reader.read(2**17):
            if shutil.disk_usage(target.parent).free < _MIN_FREE_BYTES:
                raise InputError(
                    f"There is not enough disk space to decompress {source}. Set TMPDIR to a larger disk."
                )
            writer.write(block)
