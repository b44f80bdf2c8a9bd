"""File and directory output that an interruption or a concurrent run cannot leave incomplete."""

from __future__ import annotations

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from mir_utils.errors import InputError

_TEMPORARY_PREFIX = ".mir-"


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX, dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        yield temporary_path
        _sync_to_disk(temporary_path)
        temporary_path.replace(path)


@contextmanager
def replace_files(directory: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a temporary directory whose files replace those in `directory` together, if the block succeeds.

    After any exception, `directory` has its previous files.

    Args:
        names: every file that a result can consist of. One that the block does not write is removed from
            `directory`. The last is removed first and added last, so its presence marks a complete result.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX, dir=directory) as root:
        new, previous = Path(root, "new"), Path(root, "previous")
        new.mkdir()
        previous.mkdir()
        yield new
        written = [name for name in names if (new / name).exists()]
        for name in written:
            _sync_to_disk(new / name)
        existing = [name for name in reversed(names) if os.path.lexists(directory / name)]
        renames = [(directory / name, previous / name) for name in existing]
        renames += [(new / name, directory / name) for name in written]
        with ExitStack() as rollback:
            for source, target in renames:
                rollback.callback(_undo_rename, source, target)
                source.rename(target)
            rollback.pop_all()


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold an exclusive lock on it. The kernel releases it if the process dies.

    The lock leaves no file, and is not reentrant. Directories that were created and stayed empty are removed.

    Raises:
        InputError: `directory` is a file, or is locked by another run.
    """
    if directory.exists() and not directory.is_dir():
        raise InputError(f"Output directory {directory} is a file. Choose another path.")
    created = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    with _open_descriptor(directory) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(
                f"Output directory {directory} is in use by another run. Wait for it, or choose another."
            ) from error
        try:
            yield
        finally:
            with suppress(OSError):
                for path in created:
                    path.rmdir()


def write_text_atomic(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with atomic_output(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="replace")


def require_new(path: Path) -> None:
    """Raise InputError if `path` exists."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and is never overwritten. Choose a new name, or remove it.")


def prepare_output_directory(directory: Path, name: str, settings: dict[str, Any]) -> None:
    """Store `settings` in the file `name` of an empty output directory, or check that they match that file.

    Raises:
        InputError: the directory holds other files, or a job with other settings.
    """
    text = json.dumps(settings, indent=2)
    directory.mkdir(parents=True, exist_ok=True)
    if all(path.name.startswith(_TEMPORARY_PREFIX) for path in directory.iterdir()):
        write_text_atomic(directory / name, text)
    elif not (directory / name).is_file() or not _are_compatible(
        json.loads((directory / name).read_bytes()), json.loads(text)
    ):
        raise InputError(
            f"{directory} holds other files, or work done with other options. Choose another directory."
        )


def _are_compatible(stored: Any, requested: Any) -> bool:
    """Compare JSON values. A key that an earlier release did not store matches a zero or empty value."""
    if not (isinstance(stored, dict) and isinstance(requested, dict)):
        return stored == requested
    return stored.keys() <= requested.keys() and all(
        _are_compatible(stored[key], value) if key in stored else not value
        for key, value in requested.items()
    )


def _undo_rename(source: Path, target: Path) -> None:
    if not os.path.lexists(source):
        target.rename(source)


def _sync_to_disk(path: Path) -> None:
    """Flush `path`, so that a delayed write error is raised before the previous file is replaced."""
    with _open_descriptor(path) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _open_descriptor(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
