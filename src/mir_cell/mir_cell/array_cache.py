"""A disk cache of named arrays, in `$XDG_CACHE_HOME/mir`. Deleting it loses nothing."""

from __future__ import annotations

import hashlib
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mir_utils.atomic_io import atomic_output
from mir_utils.errors import MirError


def get_cache_path(category: str, *key_parts: bytes) -> Path:
    digest = hashlib.sha256(b"\0".join(key_parts)).hexdigest()
    return (
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mir" / category / f"{digest}.npz"
    )


def read_cached_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """Return the cached arrays, or None if the entry is missing or corrupt."""
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def write_cached_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Cache `arrays` at `path`, unless the cache directory is not writable."""
    with suppress(OSError, MirError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_output(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, **arrays)
