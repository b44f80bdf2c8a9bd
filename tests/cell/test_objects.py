"""Named objects: the objects file, appearance, serialization and symmetry."""

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from mir_cell.object_serialization import deserialize_objects, serialize_objects
from mir_cell.object_set import SceneObject
from mir_cell.objects_file import load_objects
from mir_cell.shape import Shape
from mir_utils.errors import InputError

CUBE = "{box: [0.05, 0.05, 0.05], colour: [10, 20, 30]}"


@pytest.fixture
def load_text(tmp_path):
    def load(text):
        (tmp_path / "objects.yaml").write_text(text)
        return load_objects(tmp_path / "objects.yaml")

    return load


def export_textured_can(path):
    """A can whose upper half is yellow and whose lower half is blue, upright in the file's convention."""
    mesh = trimesh.creation.cylinder(0.025, 0.09)
    texture = np.repeat(np.array([[[255, 255, 0]] * 8, [[0, 0, 255]] * 8], np.uint8), 4, axis=0)
    uv = np.column_stack([np.full(len(mesh.vertices), 0.5), 0.5 + 10 * mesh.vertices[:, 2]])
    mesh.visual = trimesh.visual.TextureVisuals(uv, image=Image.fromarray(texture))
    if path.suffix == ".glb":
        mesh.apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0)))
    mesh.export(path)


def test_primary_names_come_first_and_other_names_keep_case_and_order(load_text):
    objects = load_text(f"Zebra mug: {CUBE}\nBlue: {CUBE}\nbasket: {CUBE}\nred: {{cylinder: [0.05, 0.09]}}")
    assert objects.names == ("red", "blue", "Zebra mug", "basket")
    assert np.ptp(objects[0].shape.vertices_m, axis=0) == pytest.approx([0.05, 0.05, 0.09])
    assert objects.display_rgb[:2].tolist() == [[255, 0, 0], [10, 20, 30]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n".join(f"block{index}: {CUBE}" for index in range(9)), "9 objects.*block8"),
        (f"mug: {CUBE}\nMug: {CUBE}", "mug is given twice"),
        ("mug: {box: [0.05, 0.05, 0.05]}", "mug has no appearance"),
        ("mug: {box: [0.05, 0.05, 0.05], colour: [0.9, 0.5, 0.1]}", "mug has a colour from 0 to 1"),
        ("mug: {box: [0.05, 0.05, 0.05], colour: [300, 0, 0]}", "mug.colour must be in RGB"),
        ("{}", "is empty"),
    ],
    ids=range(6),
)
def test_invalid_objects_file_is_refused_with_the_name(text, message, load_text):
    with pytest.raises(InputError, match=message):
        load_text(text)


@pytest.mark.parametrize("file_name", ["can.obj", "can.glb"])
def test_textured_mesh_is_upright_and_survives_cache_and_serialization(file_name, load_text, tmp_path):
    export_textured_can(tmp_path / file_name)
    text = f"can: {{mesh: {file_name}, mass: 0.1}}\ncube: {CUBE}"
    parsed, cached = load_text(text), load_text(text)
    assert serialize_objects(parsed) == serialize_objects(cached)
    for objects in (parsed, cached, deserialize_objects(serialize_objects(parsed))):
        points_m, normals, rgb = objects[0].surface.sample_surface(500)
        assert np.ptp(points_m, axis=0) == pytest.approx([0.05, 0.05, 0.09], abs=0.002)
        assert (rgb[points_m[:, 2] > 0.005] == (255, 255, 0)).all()
        assert (rgb[points_m[:, 2] < -0.005] == (0, 0, 255)).all()
        assert ((points_m * normals).sum(1) > 0).all()
        assert (objects[0].shape.mass_kg, objects[1].colour_rgb) == (0.1, (10, 20, 30))


def test_missing_texture_is_refused_even_after_caching_unless_a_colour_is_given(load_text, tmp_path):
    export_textured_can(tmp_path / "can.obj")
    load_text("soup: {mesh: can.obj}")
    (texture_path,) = tmp_path.glob("*.png")
    texture_path.unlink()
    with pytest.raises(InputError, match=rf"soup.*texture.*{texture_path.name}"):
        load_text("soup: {mesh: can.obj}")
    assert load_text("red: {mesh: can.obj}")[0].display_rgb == (255, 0, 0)


def test_truncated_serialization_is_refused(load_text):
    with pytest.raises(InputError, match="corrupt"):
        deserialize_objects(serialize_objects(load_text(f"cube: {CUBE}"))[:-20])


def make_prism(side_count, top_scale=1.0):
    angles_rad = 2 * np.pi * np.arange(side_count) / side_count
    ring_m = 0.03 * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
    return Shape.hull(np.vstack([np.insert(ring_m, 2, -0.04, 1), np.insert(top_scale * ring_m, 2, 0.04, 1)]))


@pytest.mark.parametrize(
    ("shape", "rotation_count", "has_axis"),
    [
        (Shape.box((0.05, 0.049, 0.051)), 24, False),
        (Shape.box((0.04, 0.04, 0.085)), 8, False),
        (Shape.box((0.09, 0.035, 0.045)), 4, False),
        (Shape.cylinder((0.05, 0.09)), 2, True),
        (make_prism(6), 12, False),
        (make_prism(32, top_scale=0.5), 1, True),
        (
            Shape.hull(Rotation.from_rotvec((0.3, 0.5, 0.7)).apply(Shape.box((0.05,) * 3).vertices_m)),
            24,
            False,
        ),
    ],
    ids=["near_cube", "square_bar", "brick", "cylinder", "hexagon", "bottle", "rotated_cube"],
)
def test_symmetry_group_and_error_modulo_it(shape, rotation_count, has_axis):
    symmetry, orientation = SceneObject("red", shape).symmetry, Rotation.from_rotvec((0.4, -1.1, 2.0))
    assert (len(symmetry.rotations), symmetry.revolution_axis is not None) == (rotation_count, has_axis)
    equivalents = symmetry.list_equivalents(orientation, step_rad=0.7)
    errors_rad = symmetry.compute_error_rad(equivalents, orientation * Rotation.from_rotvec((0.2, 0, 0)))
    assert errors_rad == pytest.approx(0.2, abs=0.01)


def test_texture_makes_an_inverted_can_differ_but_not_a_spun_one(load_text, tmp_path):
    export_textured_can(tmp_path / "can.obj")
    (can,) = load_text("can: {mesh: can.obj}")
    spun_and_inverted = Rotation.from_rotvec([(0, 0, 1), (np.pi, 0, 0)])
    assert can.symmetry.compute_error_rad(spun_and_inverted, Rotation.identity()) == pytest.approx(
        [0, np.pi], abs=0.02
    )
    assert can.shape_symmetry.compute_error_rad(spun_and_inverted, Rotation.identity()).max() < 0.02
