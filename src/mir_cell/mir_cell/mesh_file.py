"""Parsing a mesh file, and deriving the convex hull that is fitted and simulated."""

from __future__ import annotations

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import ConvexHull, KDTree

from mir_cell.mesh_loading import MeshAsset
from mir_cell.visual_mesh import VisualMesh
from mir_utils.errors import InputError

MAX_CORNERS = 64
MAX_TEXTURE_PX = 512
_UNITS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_Z_UP_FROM_Y_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
_STL_HEADER_BYTES, _STL_TRIANGLE_BYTES = 84, 50
_DIRECTION_COUNT = 1000
_MIN_THICKNESS_STD_M = 2e-4
_CAVITY_DEPTH_M = 0.004
_MIN_CAVITY_AREA_FRACTION = 0.05
_MAX_CONCAVE_VOLUME_FRACTION = 0.85  # A bottle's neck or a scan's dents do not change how it is handled.


class _RecordingResolver(trimesh.resolvers.FilePathResolver):
    """Reads the materials and textures that a mesh refers to, and records their paths."""

    def __init__(self, mesh_path: Path) -> None:
        super().__init__(str(mesh_path))
        self._directory = mesh_path.parent
        self.referenced_names: list[str] = []

    def get(self, name: str) -> bytes:
        name = name.strip().replace("\\", "/")
        # Exporters write the absolute paths of their own machine.
        name = name if (self._directory / name).is_file() else Path(name).name
        self.referenced_names.append(name)
        if not (self._directory / name).is_file():
            raise FileNotFoundError(name)
        return (self._directory / name).read_bytes()


def parse_mesh(path: Path, data: bytes, unit: str | None, size_range_m: tuple[float, float]) -> MeshAsset:
    """Parse the contents `data` of the mesh file at `path`. Holes in the mesh do not matter.

    Args:
        unit: that of the file's numbers; None to take the only one that gives a possible size.
        size_range_m: of its longest side.

    Raises:
        InputError: the file is unreadable, or its solid is flat or of an impossible size.
    """
    resolver = _RecordingResolver(path)
    mesh = _parse_triangles(path, data, resolver)
    is_gltf = path.suffix.lower() == ".glb"
    points = mesh.vertices @ _Z_UP_FROM_Y_UP.T if is_gltf else np.asarray(mesh.vertices)
    low, high = points.min(0), points.max(0)
    scale = _get_metres_per_unit(path, float((high - low).max()), unit, size_range_m)
    points_m = (points - (low + high) / 2) * scale
    if np.linalg.eigvalsh(np.cov(points_m.T))[0] < _MIN_THICKNESS_STD_M**2:
        raise InputError(f"The mesh {path} is flat. Export the whole solid.")
    solid = trimesh.Trimesh(points_m, mesh.faces)
    faces = np.array(mesh.faces[:, ::-1] if solid.volume < 0 else mesh.faces, np.int32)
    visual = _add_colours(VisualMesh(points_m.astype(np.float32).astype(float), faces), mesh)
    corners_m = _select_hull_corners(points_m)
    return MeshAsset(visual, corners_m, _is_concave(solid, corners_m), tuple(resolver.referenced_names))


def _parse_triangles(path: Path, data: bytes, resolver: _RecordingResolver) -> trimesh.Trimesh:
    file_type = path.suffix.lower()[1:]
    if file_type == "stl":
        triangle_count = int.from_bytes(data[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
        binary_size = _STL_HEADER_BYTES + _STL_TRIANGLE_BYTES * triangle_count
        # CAD programs pad binary files, and write a text file's name in the local encoding.
        data = data[:binary_size] if binary_size <= len(data) else data.decode(errors="replace").encode()
    elif file_type == "obj":
        data = data.decode("utf-8-sig", errors="replace").encode()
    damaged = InputError(f"The mesh {path} is empty or damaged. Export it again.")
    try:
        scene = trimesh.load_scene(io.BytesIO(data), file_type, resolver=resolver, process=False)
        mesh = scene.to_mesh()
        is_valid = len(mesh.faces) > 0 and (abs(mesh.triangles) < 1e9).all()
        if is_valid:
            mesh.remove_unreferenced_vertices()
    except Exception as error:  # trimesh lets through whatever its parsers raise.
        raise damaged from error
    if any(isinstance(geometry, trimesh.PointCloud) for geometry in scene.geometry.values()) and not is_valid:
        raise InputError(f"The mesh {path} is a point cloud: it has no faces. Export a surface mesh.")
    if not is_valid:
        raise damaged
    return mesh


def _add_colours(visual: VisualMesh, mesh: trimesh.Trimesh) -> VisualMesh:
    """Copy a texture or vertex colours. A material's flat colour is usually an exporter's default."""
    if isinstance(mesh.visual, trimesh.visual.TextureVisuals):
        material = mesh.visual.material
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        if image is None or mesh.visual.uv is None or min(image.size) <= 2:  # trimesh's placeholder is 2x2.
            return visual
        try:
            image = image.convert("RGB")
        except OSError:
            return visual
        image.thumbnail((MAX_TEXTURE_PX, MAX_TEXTURE_PX))
        return replace(
            visual, uv=np.nan_to_num(np.array(mesh.visual.uv, np.float32)), texture=np.array(image)
        )
    if isinstance(mesh.visual, trimesh.visual.ColorVisuals) and mesh.visual.defined:
        return replace(visual, vertex_rgb=np.array(mesh.visual.vertex_colors[:, :3], np.float32))
    return visual


def _get_metres_per_unit(
    path: Path, length: float, unit: str | None, size_range_m: tuple[float, float]
) -> float:
    """Mesh files carry no unit. Metres or millimetres are assumed, unless the size also fits centimetres."""
    low_m, high_m = size_range_m
    possible_units = [name for name, scale in _UNITS_M.items() if low_m <= length * scale <= high_m]
    if unit is None and possible_units in (["m"], ["m", "in"], ["mm"]):
        unit = possible_units[0]
    if unit in possible_units:
        return _UNITS_M[unit]
    choices = " or ".join(f"`unit: {name}`" for name in possible_units)
    remedy = f"Say which unit it is in: give its entry {choices}" if choices else "Scale it to its true size"
    raise InputError(
        f"The mesh {path} is {length:.4g} {unit or 'units'} long; an object is {low_m:g} to {high_m:g} m. "
        f"{remedy}."
    )


def _select_hull_corners(points_m: np.ndarray) -> np.ndarray:
    """Return the hull's vertices, or for a rounded solid the `MAX_CORNERS` that approximate it best."""
    if len(points_m) > _DIRECTION_COUNT:
        directions = np.random.default_rng(0).normal(size=(_DIRECTION_COUNT, 3)).astype(np.float32)
        coordinates = np.array(points_m.T, np.float32, order="C")
        points_m = points_m[np.unique([(direction @ coordinates).argmax() for direction in directions])]
    indices = ConvexHull(points_m, qhull_options="TA0").vertices.tolist()  # Qhull's first tetrahedron.
    while len(indices) < MAX_CORNERS:
        distances_m = _compute_hull_distances(points_m, points_m[indices])
        if distances_m.max() <= 1e-5:
            break
        indices.append(distances_m.argmax())
    return points_m[indices]


def _compute_hull_distances(points_m: np.ndarray, corners_m: np.ndarray) -> np.ndarray:
    """Return each point's signed distance outside the hull of `corners_m`, in metres."""
    planes = ConvexHull(corners_m).equations
    return (points_m @ planes[:, :3].T + planes[:, 3]).max(1)


def _is_concave(solid: trimesh.Trimesh, corners_m: np.ndarray) -> bool:
    """A cavity leaves part of the hull far from the surface. A hole in the mesh does too, but has no wall."""
    hull = trimesh.convex.convex_hull(corners_m)
    surface_m, face_indices = trimesh.sample.sample_surface(solid, 30_000, seed=0)[:2]
    probes_m = trimesh.sample.sample_surface(hull, 2000, seed=0)[0]
    is_uncovered = np.isinf(KDTree(surface_m).query(probes_m, distance_upper_bound=_CAVITY_DEPTH_M)[0])
    if is_uncovered.mean() <= _MIN_CAVITY_AREA_FRACTION:
        return False
    if solid.is_watertight:
        return bool(abs(solid.volume) < _MAX_CONCAVE_VOLUME_FRACTION * hull.volume)
    is_deep = _compute_hull_distances(surface_m, corners_m) < -_CAVITY_DEPTH_M
    faces_centre = (solid.face_normals[face_indices] * surface_m).sum(1) * np.sign(solid.volume) < 0
    return bool((is_deep | faces_centre).mean() > 2 * _MIN_CAVITY_AREA_FRACTION)
