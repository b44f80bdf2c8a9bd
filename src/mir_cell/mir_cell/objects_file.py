"""The objects file: a name, a shape, a mass and an appearance for each object."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from mir_cell.mesh_loading import load_mesh
from mir_cell.object_set import MAX_OBJECT_COUNT, PRIMARY_RGB, ObjectSet, SceneObject
from mir_cell.shape import Shape
from mir_utils.errors import InputError
from mir_utils.yaml_file import ConfigModel, read_named_sections, require_range

_SIZE_RANGE_M = (0.005, 0.25)
_MAX_NAME_LENGTH = 64

Edge = Annotated[float, require_range(0.002, _SIZE_RANGE_M[1], "metres")]
Channel = Annotated[float, require_range(0, 255, "RGB levels")]
Unit = Annotated[Literal["m", "cm", "mm", "in"], BeforeValidator(lambda unit: str(unit).lower())]


class ObjectEntry(ConfigModel):
    """`unit` is that of the mesh's numbers; `hull` uses its convex hull in place of a concave mesh."""

    box: tuple[Edge, Edge, Edge] | None = None
    cylinder: tuple[Edge, Edge] | None = None
    mesh: Path | None = None
    unit: Unit | None = None
    hull: bool = False
    mass: Annotated[float, require_range(0.001, 4, "kilograms")] = 0.2
    colour: tuple[Channel, Channel, Channel] | None = None

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if sum(shape is not None for shape in (self.box, self.cylinder, self.mesh)) != 1:
            raise ValueError("must have either a box, a cylinder or a mesh")
        if self.mesh is None and self.unit not in (None, "m"):
            kind = "box" if self.box else "cylinder"
            raise ValueError(f"is a {kind}, whose sizes are always in metres: remove its unit")
        if self.colour and max(self.colour) <= 1 and any(channel % 1 for channel in self.colour):
            raise ValueError("has a colour from 0 to 1: give its RGB levels from 0 to 255")
        return self

    def build_object(self, name: str) -> SceneObject:
        if self.box:
            return SceneObject(name, Shape.box(self.box, self.mass), self.colour)
        if self.cylinder:
            return SceneObject(name, Shape.cylinder(self.cylinder, self.mass), self.colour)
        assert self.mesh
        asset = load_mesh(self.mesh, self.unit, _SIZE_RANGE_M)
        visual = asset.visual
        if self.colour is not None or name in PRIMARY_RGB:
            visual = replace(visual, vertex_rgb=None)  # CAD programs export arbitrary vertex colours.
        elif not visual.has_colour:
            for missing in (
                file for file in asset.referenced_names if not (self.mesh.parent / file).is_file()
            ):
                raise InputError(
                    f"The texture of {self.mesh} is missing: there is no {missing} beside it. "
                    "Restore that file, or give the object a colour."
                )
        concave_mesh = visual if asset.is_concave and not self.hull else None
        return SceneObject(
            name, Shape(asset.corners_m, self.mass, concave_mesh=concave_mesh), self.colour, visual
        )


def load_objects(path: Path) -> ObjectSet:
    """Read an objects file. `red`, `green` and `blue`, in any case, come first; the rest keep their order.

    Raises:
        InputError: naming the object that is wrong.
    """
    entries = {
        name.lower() if name.lower() in PRIMARY_RGB else name: entry
        for name, entry in read_named_sections(path, ObjectEntry).items()
    }
    if len(entries) > MAX_OBJECT_COUNT:
        raise InputError(
            f"{path} lists {len(entries)} objects, and the limit is {MAX_OBJECT_COUNT}. "
            f"Remove {', '.join(list(entries)[MAX_OBJECT_COUNT:]):.200}, or as many others."
        )
    names = [name for name in PRIMARY_RGB if name in entries]
    names += [name for name in entries if name not in PRIMARY_RGB]
    return ObjectSet(_build_checked_object(path, name, entries[name]) for name in names)


def _build_checked_object(path: Path, name: str, entry: ObjectEntry) -> SceneObject:
    if not (name.isprintable() and 0 < len(name) <= _MAX_NAME_LENGTH):
        raise InputError(
            f"Correct {path}: the name {name!r:.80} must be 1 to {_MAX_NAME_LENGTH} printable characters."
        )
    try:
        scene_object = entry.build_object(name)
    except InputError as error:
        raise InputError(f"Correct {name} in {path}. {error}") from error
    is_textured = scene_object.visual is not None and scene_object.visual.has_colour
    if entry.colour is None and not is_textured and name not in PRIMARY_RGB:
        raise InputError(
            f"Correct {path}: {name} has no appearance. "
            "Give it a colour, as in `colour: [235, 200, 40]`, or a textured mesh."
        )
    return scene_object
