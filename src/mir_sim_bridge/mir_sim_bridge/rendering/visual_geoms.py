"""Drawing an object's own mesh and colours in place of its convex hull."""

from __future__ import annotations

import cv2
import mujoco
import numpy as np

from mir_cell.object_set import SceneObject
from mir_cell.visual_mesh import VisualMesh

_MAX_FACE_COUNT = 2500  # A software renderer's time grows with the faces, which are smaller than a pixel.
_CLUSTER_COUNTS = (32, 24, 16)
_MAX_TEXTURE_PX = 128
_HIDDEN_GROUP = 5


def add_visual_geom(spec: mujoco.MjSpec, body_name: str, scene_object: SceneObject) -> str:
    """Add the mesh of a concave or coloured object to its body. Return the name of the geom that is drawn."""
    mesh = scene_object.visual
    if mesh is None or not (mesh.has_colour or scene_object.shape.is_concave):
        return body_name
    name = f"{body_name}_visual"
    vertices_m, faces, face_indices = _decimate_mesh(mesh)
    asset = spec.add_mesh(name=name, uservert=vertices_m.ravel(), userface=faces.ravel())
    asset.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # The mesh need not be closed.
    asset.smoothnormal = True
    hull = spec.geom(body_name)
    geom = spec.body(body_name).add_geom(
        name=name,
        type=mujoco.mjtGeom.mjGEOM_MESH,
        meshname=name,
        rgba=hull.rgba,
        group=hull.group,
        mass=0,
        contype=0,
        conaffinity=0,
    )
    hull.group = _HIDDEN_GROUP
    if mesh.has_colour:
        image, corner_uv = _build_texture(mesh, mesh.faces[face_indices])
        asset.usertexcoord, asset.userfacetexcoord = corner_uv.ravel(), np.arange(faces.size)
        spec.add_texture(
            name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, width=image.shape[1], height=image.shape[0]
        ).data = image.tobytes()
        spec.add_material(name=name).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        geom.material, geom.rgba = name, (1, 1, 1, 1)
    return name


def _decimate_mesh(mesh: VisualMesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cluster the vertices on a grid. Return vertices, faces, and each face's index in `mesh.faces`."""
    vertices_m, faces, face_indices = mesh.vertices_m, mesh.faces, np.arange(len(mesh.faces))
    first, second, third = vertices_m[faces].swapaxes(0, 1)
    outwardness = (np.cross(second - first, third - first) * first).sum(1)
    # The two sides of a thin wall must not merge.
    is_outer = np.bincount(faces.ravel(), outwardness.repeat(3), len(vertices_m)) > 0
    for cluster_count in _CLUSTER_COUNTS:
        if len(faces) <= _MAX_FACE_COUNT:
            break
        voxels = (mesh.vertices_m - mesh.vertices_m.min(0)) / np.ptp(mesh.vertices_m, axis=0) * cluster_count
        keys = voxels.round().astype(int) @ (cluster_count + 1) ** np.arange(3)
        _, labels, counts = np.unique(2 * keys + is_outer, return_inverse=True, return_counts=True)
        vertices_m = np.column_stack([np.bincount(labels, column) / counts for column in mesh.vertices_m.T])
        faces = labels[mesh.faces]
        face_indices = np.flatnonzero((faces != np.roll(faces, 1, axis=1)).all(1))
        faces = faces[face_indices]
    return vertices_m, faces, face_indices


def _build_texture(mesh: VisualMesh, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an RGB image and coordinates (F, 3, 2) into it, with v = 0 at the top row as in MuJoCo."""
    if mesh.texture is not None and mesh.uv is not None:
        size_px = np.minimum(mesh.texture.shape[1::-1], _MAX_TEXTURE_PX).tolist()
        image = cv2.resize(mesh.texture, size_px, interpolation=cv2.INTER_AREA)
        return image, mesh.uv[faces] * (1, -1) + (0, 1)
    assert mesh.vertex_rgb is not None  # MuJoCo has no vertex colours, so each face gets one texel.
    side_px = int(np.ceil(np.sqrt(len(faces))))
    image = np.resize(mesh.vertex_rgb[faces].mean(1), (side_px, side_px, 3)).round().astype(np.uint8)
    rows, columns = np.divmod(np.arange(len(faces)), side_px)
    return image, np.repeat((np.column_stack([columns, rows])[:, None] + 0.5) / side_px, 3, axis=1)
