"""Cell and objects files, as people save and type them."""

import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from mir_cell.cell import CANONICAL_CAMERAS, Cell, load_cell, save_cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.objects_file import load_objects
from mir_utils.errors import InputError

CONFIG = Path(__file__).parents[2] / "config"
OBJECTS = """\
red: {box: [0.05, 0.04, 0.03], mass: 0.25}
green:
  box: [0.05, 0.04, 0.03]
  mass: 0.25
blue: {box: [0.05, 0.04, 0.03], mass: 0.25}
"""


@pytest.fixture
def write_file(tmp_path):
    def write(contents):
        (tmp_path / "file.yaml").write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return tmp_path / "file.yaml"

    return write


def test_example_cell_and_objects_equal_the_defaults():
    cell = load_cell(CONFIG / "cell.yaml")
    assert cell.model_copy(update={"objects": None}) == Cell()
    assert [(s.box_m, s.mass_kg) for s in cell.load_objects().shapes] == [
        (s.box_m, s.mass_kg) for s in DEFAULT_OBJECTS.shapes
    ]


@pytest.mark.parametrize(
    "contents",
    [
        OBJECTS.replace("\n", "\r\n"),
        OBJECTS.replace(": ", ":\xa0"),
        OBJECTS.encode("utf-8-sig"),
        OBJECTS.encode("utf-16"),
        OBJECTS.upper(),
        OBJECTS.replace("0.05", "5e-2").replace("0.04", ".04").replace("0.03", "+3.E-2"),
        OBJECTS.replace("0.25", "' 0.25 '").replace(":", " :  ").replace("\n", "  \n\n"),
        "---\nred: &block {box: [0.05, 0.04, 0.03], mass: 0.25}\ngreen: *block\nblue: {<<: *block}\n...\n",
    ],
)
def test_load_objects_accepts_equivalent_spellings(contents, write_file):
    assert [(s.box_m, s.mass_kg) for s in load_objects(write_file(contents)).shapes] == [
        ((0.05, 0.04, 0.03), 0.25)
    ] * 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  mass", "  weight", r"line 4: green.weight is not a known key \(choose from box, cylinder, mesh"),
        ("blue", "yellow", "yellow has no appearance"),
        ("blue", "Red", "line 5: red is given twice"),
        ("0.05, 0.04, 0.03", "50, 40, 30", r"line 1: red.box must be in metres, from 0.002 to 0.25, not 50"),
        ("  mass: 0.25", "  mass: 250", "line 4: green.mass must be in kilograms"),
        ("  mass: 0.25", "  mass: nan", "line 4: green.mass must be a finite number"),
        ("  mass: 0.25", "  mass:", "line 4: green.mass must be a number, not empty"),
        ("  mass: 0.25", "  mass: yes", "line 4: green.mass must be a number, not 'yes'"),
        ("  mass: 0.25", "  mass: 0,25", "line 4: .*decimals take a point"),
        ("0.05, 0.04, 0.03", "0,05, 0,04, 0,03", "line 1: red.box has 6 values.*decimals take a point"),
        (", 0.03", "", "line 1: red.box has too few values"),
        (", mass: 0.25", ", mass:0.25", "line 1: .*a colon needs a space"),
        (", mass: 0.25", ", mesh: red.stl", "line 1: red must have either a box, a cylinder or a mesh"),
        ("  box", "\tbox", "line 3: .*use spaces for tabs"),
        ("0.25}\ngreen", "0.25\ngreen", "line 2: .* from line 1"),
        ("0.04", "“0.04”", "line 1: .*retype its quotes"),
        (OBJECTS, "# nothing", "is empty"),
        (OBJECTS, "- red", "must be keys and values"),
    ],
)
def test_load_objects_names_the_line_and_cause_of_an_error(old, new, message, write_file):
    with pytest.raises(InputError, match=message):
        load_objects(write_file(OBJECTS.replace(old, new)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format: 2", "upgrade MIR"),
        ("basket:\n  yaw_rad: 90", "line 2: basket.yaw_rad must be in radians"),
        (
            "obstacles:\n- {position_m: [0, 0, 0], size: 1}",
            r"line 2: obstacles.size is not .*position_m, size_m",
        ),
        ("cameras: {front_left: {topic: /camera/front_right/image_raw}}", "two different topics"),
        ("cameras: {front_left: {topic: left camera}}", "must be a ROS topic"),
        ("cameras: {front_left: {calibration: {quaternion_xyzw: [0, 0, 0, 0]}}}", "width is missing"),
        ("robot: {grip_force_n: 1000}", "line 1: robot.grip_force_n must be"),
        (OBJECTS, "red is not a known key"),
    ],
)
def test_load_cell_names_the_line_and_cause_of_an_error(text, message, write_file):
    with pytest.raises(InputError, match=message):
        load_cell(write_file(text))


def test_load_cell_rejects_a_non_unit_quaternion(tmp_path, write_file):
    save_cell(Cell().with_cameras(CANONICAL_CAMERAS), tmp_path / "cell.yaml")
    with pytest.raises(InputError, match="quaternion_xyzw must have a length of 1"):
        load_cell(write_file((tmp_path / "cell.yaml").read_text().replace("[0.78", "[1.78")))


def test_load_cell_rejects_oversized_recursive_and_unreadable_files(write_file, tmp_path):
    alias_bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    causes = {
        "#" * 10**6: "limit of 256 KiB",
        alias_bomb: "values, the limit",
        "&a [*a]": "nested too deeply",
    }
    for contents, cause in {**causes, "# café".encode("latin-1") + b"\n": "UTF-8"}.items():
        with pytest.raises(InputError, match=cause):
            load_cell(write_file(contents))
    with pytest.raises(InputError, match="Check the path"):
        load_cell(tmp_path / "absent.yaml")


def test_load_cell_resolves_paths_relative_to_the_file(write_file, tmp_path):
    cell = load_cell(write_file("objects: sets\\a.yaml\nrobot: {key: ~/sawyer.key}"))
    assert (cell.objects, cell.robot.key) == (tmp_path / "sets" / "a.yaml", Path.home() / "sawyer.key")


def test_save_cell_round_trips_and_backs_up_the_previous_file(tmp_path):
    path, cell = (
        tmp_path / "cell.yaml",
        Cell(objects=tmp_path / "objects.yaml").with_cameras(CANONICAL_CAMERAS),
    )
    path.write_text("# mine")
    assert save_cell(cell, path).read_text() == "# mine"
    assert load_cell(path) == cell
    assert "objects: objects.yaml" in path.read_text()
    for read, written in zip(load_cell(path).get_calibrated_cameras(), CANONICAL_CAMERAS, strict=True):
        np.testing.assert_allclose(read.projection, written.projection, atol=1e-9)


def test_fuzzed_yaml_loads_or_raises_input_error(write_file, tmp_path):
    save_cell(Cell().with_cameras(CANONICAL_CAMERAS), tmp_path / "cell.yaml")
    pieces = [
        *"[]{}:,-&*!|>?#%'\"\n\t \0é",
        "<<: ",
        "&a ",
        "*a",
        "!!set ",
        "~",
        "1e999",
        "9" * 5000,
        '"\\U99999999"',
    ]
    rng, loaded_count = random.Random(0), 0
    for _ in range(5 * int(os.environ.get("MIR_FUZZ_ROUNDS", 30))):
        load, text = rng.choice([(load_objects, OBJECTS), (load_cell, (tmp_path / "cell.yaml").read_text())])
        for _ in range(rng.randint(1, 3)):
            offset = rng.randrange(len(text))
            text = text[:offset] + rng.choice(pieces) + text[offset + rng.choice([0, 1, 4]) :]
        with suppress(InputError):
            loaded_count += bool(load(write_file(text)))
    assert loaded_count
