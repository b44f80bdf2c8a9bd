"""Loading a mesh file through the disk cache, which saves importing trimesh and parsing."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mir_cell.array_cache import get_cache_path, read_cached_arrays, write_cached_arrays
from mir_cell.visual_mesh import VisualMesh
from mir_utils.errors import InputError

MAX_MESH_BYTES = 32 * 2**20
_SUFFIXES = (".stl", ".obj", ".ply", ".glb")
_CACHE_VERSION = 1  # Increment when `parse_mesh` gives other results.


@dataclass(frozen=True, eq=False)
class MeshAsset:
    """A mesh in metres, z up, about the centre of its bounding box.

    Attributes:
        corners_m: (V, 3) of its simplified convex hull.
        referenced_names: the material and texture files that it refers to, relative to its directory.
    """

    visual: VisualMesh
    corners_m: np.ndarray
    is_concave: bool
    referenced_names: tuple[str, ...]


def load_mesh(path: Path, unit: str | None, size_range_m: tuple[float, float]) -> MeshAsset:
    """See `mir_cell.mesh_file.parse_mesh`."""
    if not path.is_file():
        raise InputError(f"The mesh {path} does not exist. Give its path relative to the objects file.")
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"The mesh {path} is of an unknown kind. Export it as {', '.join(_SUFFIXES)}.")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise InputError(f"The mesh {path} is over the limit of {MAX_MESH_BYTES // 2**20} MiB. Decimate it.")
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the mesh {path}: {error.strerror}.") from error
    options = repr((_CACHE_VERSION, str(path.absolute()), unit, size_range_m)).encode()
    cache_path = get_cache_path("meshes", options, data)
    if arrays := read_cached_arrays(cache_path):
        names = tuple(arrays["referenced_names"].tolist())
        if arrays["referenced_digest"] == _hash_files(path.parent, names):
            return MeshAsset(
                VisualMesh.from_arrays(arrays), arrays["corners_m"], bool(arrays["is_concave"]), names
            )

    from mir_cell.mesh_file import parse_mesh

    asset = parse_mesh(path, data, unit, size_range_m)
    metadata = {
        "corners_m": asset.corners_m,
        "is_concave": asset.is_concave,
        "referenced_names": np.array(asset.referenced_names, str),
        "referenced_digest": _hash_files(path.parent, asset.referenced_names),
    }
    write_cached_arrays(cache_path, asset.visual.to_arrays() | metadata)
    return asset


def _hash_files(directory: Path, names: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for name in names:
        try:
            digest.update((directory / name).read_bytes())
        except OSError:
            digest.update(b"missing")
    return digest.hexdigest()
