"""Approximate convex decomposition of a concave mesh, by CoACD."""

from __future__ import annotations

import numpy as np

from mir_cell.array_cache import get_cache_path, read_cached_arrays, write_cached_arrays
from mir_cell.visual_mesh import VisualMesh

_SIMPLIFICATION_TOLERANCE_M = 0.0008
# A shallow tree search and no merging take seconds, where CoACD's defaults take minutes.
_COACD_OPTIONS = {
    "threshold": 0.005,
    "real_metric": True,
    "resolution": 500,
    "preprocess_resolution": 40,
    "mcts_nodes": 4,
    "mcts_iterations": 20,
    "mcts_max_depth": 2,
    "merge": False,
}


def decompose_mesh(mesh: VisualMesh) -> tuple[np.ndarray, ...]:
    """Return the vertices (V, 3) of each convex part, in the mesh's frame. The result is cached on disk."""
    settings = repr((_SIMPLIFICATION_TOLERANCE_M, _COACD_OPTIONS)).encode()
    geometry = mesh.vertices_m.astype(np.float32).tobytes(), mesh.faces.astype(np.int32).tobytes()
    path = get_cache_path("convex_parts", settings, *geometry)
    if (parts := read_cached_arrays(path)) is None:
        parts = {f"part_{index}": vertices_m for index, vertices_m in enumerate(_run_coacd(mesh))}
        write_cached_arrays(path, parts)
    return tuple(parts.values())


def _run_coacd(mesh: VisualMesh) -> list[np.ndarray]:
    import coacd
    import manifold3d

    vertices_m, merged_indices = np.unique(mesh.vertices_m.astype(np.float32), axis=0, return_inverse=True)
    faces = merged_indices.ravel()[mesh.faces].astype(np.uint32)
    solid = manifold3d.Manifold(manifold3d.Mesh(vertices_m, faces))
    is_manifold = not solid.is_empty()
    if is_manifold:  # CoACD's time grows with the face count. It remeshes other input itself.
        simplified = solid.simplify(_SIMPLIFICATION_TOLERANCE_M).to_mesh()
        vertices_m, faces = np.array(simplified.vert_properties), np.array(simplified.tri_verts)
    coacd.set_log_level("off")
    parts = coacd.run_coacd(
        coacd.Mesh(vertices_m, faces), preprocess_mode="off" if is_manifold else "on", **_COACD_OPTIONS
    )
    # MuJoCo rejects a part with no volume.
    return [part for part, _ in parts if len(part) > 3 and np.linalg.eigvalsh(np.cov(part.T))[0] > 1e-10]
