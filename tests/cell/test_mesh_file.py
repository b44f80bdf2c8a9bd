"""Meshes as CAD programs and scanners export them."""

import random
from contextlib import suppress

import numpy as np
import pytest
import trimesh
from scipy.spatial import ConvexHull

from mir_cell.mesh_file import MAX_CORNERS
from mir_cell.mesh_loading import MAX_MESH_BYTES
from mir_cell.objects_file import load_objects
from mir_utils.errors import InputError

EDGES_M = np.array([0.05, 0.04, 0.03])


@pytest.fixture
def load_shape(tmp_path):
    """Return a function that loads the shape of `red` from a mesh or from a file's bytes."""

    def read(mesh, options="", name="red.stl", file_type=None):
        if isinstance(mesh, bytes):
            (tmp_path / name).write_bytes(mesh)
        elif mesh is not None:
            mesh.export(tmp_path / name, file_type)
        others = "green: &cube {box: [0.05, 0.05, 0.05]}\nblue: *cube"
        (tmp_path / "objects.yaml").write_text(f"red: {{mesh: {name}, {options}}}\n{others}")
        return load_objects(tmp_path / "objects.yaml")[0].shape

    return read


def create_block_mesh(scale=1.0):
    return trimesh.creation.box(EDGES_M * scale)


def assert_is_the_block(shape):
    np.testing.assert_allclose(abs(shape.vertices_m), np.tile(EDGES_M / 2, (8, 1)), atol=1e-6)


@pytest.mark.parametrize("name", ["red.stl", "Red.STL", "red.obj", "red.ply"])
def test_mesh_in_millimetres_off_the_origin_is_scaled_and_centred(name, load_shape):
    assert_is_the_block(load_shape(create_block_mesh(1000).apply_translation([300, -20, 15]), name=name))


def test_ascii_stl_loads(load_shape):
    assert_is_the_block(load_shape(create_block_mesh(), file_type="stl_ascii"))


def test_open_mesh_is_closed_by_its_hull(load_shape):
    mesh = create_block_mesh()
    mesh.update_faces(mesh.face_normals[:, 2] > -0.5)
    assert_is_the_block(load_shape(mesh))


def test_subdivided_mesh_with_a_sealed_cavity_loads_as_convex(load_shape):
    assert_is_the_block(load_shape(create_block_mesh().subdivide_to_size(0.002) + create_block_mesh(0.5)))


@pytest.mark.parametrize(("unit", "scale"), [("cm", 100), ("IN", 1 / 0.0254)])
def test_mesh_in_other_units_requires_the_unit_key(unit, scale, load_shape):
    with pytest.raises(InputError, match=f"unit: {unit.lower()}"):
        load_shape(create_block_mesh(scale))
    assert_is_the_block(load_shape(create_block_mesh(scale), f"unit: {unit}"))


def test_rounded_solid_is_simplified_to_within_two_millimetres(load_shape):
    shape = load_shape(trimesh.creation.icosphere(4, radius=0.025))
    assert len(shape.vertices_m) == MAX_CORNERS
    assert (-ConvexHull(shape.vertices_m).equations[:, 3] > 0.023).all()


def test_ring_is_decomposed_around_its_hole_unless_hull_is_set(load_shape):
    ring = trimesh.creation.annulus(0.015, 0.025, 0.04, sections=12)
    parts_m = load_shape(ring).convex_parts_m
    assert len(parts_m) > 2
    assert all(ConvexHull(part_m).equations[:, 3].max() > 0.008 for part_m in parts_m)
    assert len(load_shape(ring, "hull: true").convex_parts_m) == 1


def test_thin_walled_bowl_is_concave(load_shape):
    profile_m = [(0, 0), (0.03, 0), (0.045, 0.04), (0.043, 0.04), (0.029, 0.002), (0, 0.002)]
    assert load_shape(trimesh.creation.revolve(profile_m)).is_concave
    assert not load_shape(create_block_mesh()).is_concave


def test_stl_with_trailing_bytes_or_a_non_utf8_name(load_shape):
    assert_is_the_block(load_shape(create_block_mesh().export(file_type="stl") + b"\r\n"))
    text = create_block_mesh().export(file_type="stl_ascii").encode()
    assert_is_the_block(load_shape(text.replace(b"solid", "solid 零件".encode("gbk"), 1)))


def test_point_cloud_is_refused_as_such(load_shape):
    with pytest.raises(InputError, match=r"red.*point cloud"):
        load_shape(trimesh.PointCloud(create_block_mesh().vertices), name="red.ply")


@pytest.mark.parametrize(
    ("mesh", "options", "cause"),
    [
        (None, "", "does not exist"),
        (b"", "", "empty or damaged"),
        (create_block_mesh().export(file_type="stl")[:300], "", "empty or damaged"),
        (create_block_mesh(10**5), "", "5000 units long.*true size"),
        (create_block_mesh(), "unit: mm", "0.05 mm long.*unit: m`"),
        (trimesh.creation.box([0.05, 0.05, 1e-6]), "", "flat"),
    ],
    ids=range(6),
)
def test_invalid_mesh_error_names_the_cause(mesh, options, cause, load_shape):
    with pytest.raises(InputError, match=cause):
        load_shape(mesh, options)


def test_unsupported_or_oversized_mesh_file_is_refused(load_shape):
    with pytest.raises(InputError, match=r"Export it as \.stl"):
        load_shape(b"ISO-10303-21;", name="red.step")
    with pytest.raises(InputError, match="limit of 32 MiB"):
        load_shape(bytes(MAX_MESH_BYTES + 1))


@pytest.mark.parametrize("file_type", ["stl", "obj", "ply"])
def test_fuzzed_mesh_is_read_or_refused(file_type, load_shape):
    original, rng, loaded_count = create_block_mesh().export(file_type=file_type), random.Random(0), 0
    for _ in range(15):
        data = bytearray(original.encode() if isinstance(original, str) else original)
        data[rng.randrange(len(data))] = rng.choice(b"\xff\x7f\x009- ")
        with suppress(InputError):
            loaded_count += np.isfinite(load_shape(bytes(data), name=f"red.{file_type}").faces).all()
    assert loaded_count
