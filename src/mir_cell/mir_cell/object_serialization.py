"""An `ObjectSet` as self-contained bytes, meshes and textures included, for bags and messages."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from typing import Any

import numpy as np

from mir_cell.object_set import MAX_OBJECT_COUNT, ObjectSet, SceneObject
from mir_cell.shape import Shape
from mir_cell.visual_mesh import VisualMesh
from mir_utils.errors import InputError

FORMAT = 1
_MAX_UNCOMPRESSED_BYTES = 512 * 2**20


def serialize_objects(objects: ObjectSet) -> bytes:
    """Return a compressed NumPy archive. Equal object sets give equal bytes, and so equal hashes."""
    arrays: dict[str, Any] = {}
    entries = []
    for index, entry in enumerate(objects):
        shape = entry.shape
        entries.append(
            {
                "name": entry.name,
                "mass_kg": shape.mass_kg,
                "box_m": shape.box_m,
                "cylinder_m": shape.cylinder_m,
                "colour_rgb": entry.colour_rgb,
            }
        )
        if not (shape.box_m or shape.cylinder_m):
            arrays[f"{index}.hull_m"] = shape.vertices_m
        if shape.concave_mesh is not None:
            entries[-1]["is_concave"] = True
        if (mesh := entry.visual or shape.concave_mesh) is not None:
            arrays |= mesh.to_arrays(f"{index}.")
    header = json.dumps({"format": FORMAT, "objects": entries}, default=float).encode()
    buffer = io.BytesIO()
    np.savez_compressed(buffer, header=np.frombuffer(header, np.uint8), **arrays)
    return buffer.getvalue()


def deserialize_objects(data: bytes) -> ObjectSet:
    """The inverse of `serialize_objects`.

    Raises:
        InputError: if `data` is corrupt, or was written by a later release.
    """
    try:
        if (
            sum(item.file_size for item in zipfile.ZipFile(io.BytesIO(data)).filelist)
            > _MAX_UNCOMPRESSED_BYTES
        ):
            raise ValueError(f"over {_MAX_UNCOMPRESSED_BYTES // 2**20} MiB")
        with np.load(io.BytesIO(data)) as archive:
            arrays = dict(archive)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != FORMAT:
            raise InputError(f"The stored objects have format {header['format']}, not {FORMAT}. Upgrade MIR.")
        if not 1 <= len(header["objects"]) <= MAX_OBJECT_COUNT:
            raise ValueError(f"{len(header['objects'])} objects")
        return ObjectSet(_build_object(entry, arrays, f"{i}.") for i, entry in enumerate(header["objects"]))
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError, EOFError) as error:
        raise InputError(f"The stored objects are corrupt ({error}). Give them with --objects.") from error


def _build_object(entry: dict[str, Any], arrays: dict[str, np.ndarray], prefix: str) -> SceneObject:
    visual = VisualMesh.from_arrays(arrays, prefix) if f"{prefix}faces" in arrays else None
    if entry["box_m"]:
        shape = Shape.box(tuple(entry["box_m"]), entry["mass_kg"])
    elif entry["cylinder_m"]:
        shape = Shape.cylinder(tuple(entry["cylinder_m"]), entry["mass_kg"])
    else:
        concave_mesh = visual if entry.get("is_concave") else None
        shape = Shape(arrays[f"{prefix}hull_m"], entry["mass_kg"], concave_mesh=concave_mesh)
    return SceneObject(entry["name"], shape, entry["colour_rgb"] and tuple(entry["colour_rgb"]), visual)
