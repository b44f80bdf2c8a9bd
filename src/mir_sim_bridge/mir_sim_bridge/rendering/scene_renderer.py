"""A render-only model of a cell. Its appearance and manipulator geometry can change between frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import mujoco
import numpy as np

from mir_cell.cell import Cell
from mir_cell.object_set import PRIMARY_RGB, ObjectSet
from mir_perception.segmentation_labels import INTRUDER, ROBOT
from mir_sim_bridge.physics.model_builder import build_cell_spec, get_object_body_name
from mir_sim_bridge.rendering.render import Renderer, prepare_for_rendering
from mir_sim_bridge.rendering.visual_geoms import add_visual_geom
from mir_sim_bridge.synthetic.manipulator_geometry import BOX, CAPSULE, CYLINDER, Part
from mir_sim_bridge.synthetic.textures import TEXTURE_PX

_PART_COUNT = 32
_CYLINDER_SLICE_COUNT = 24


@dataclass(frozen=True, eq=False)
class Appearance:
    """Colours and lights. The defaults are the canonical cell's.

    Attributes:
        object_rgba: (3, 4) for `red`, `green` and `blue`, unless the objects file gives their appearance.
            An alpha of zero hides the object. None keeps the pure primaries.
        robot_rgb: colours that are assigned cyclically to the robot's geoms; None keeps the model's.
        texture: the index of the basket's texture among the renderer's, or None.
        light_directions: (2, 3) where each light shines; the first casts shadows.
    """

    object_rgba: np.ndarray | None = None
    robot_visible: bool = True
    robot_rgb: np.ndarray | None = None
    basket_rgb: np.ndarray = field(default_factory=lambda: np.full((1, 3), 0.5))
    texture: int | None = None
    ambient: float = 0.3
    light_directions: np.ndarray = field(default_factory=lambda: np.array([[0.35, 0, -1], [-1, 0, -0.6]]))
    light_rgb: np.ndarray = field(default_factory=lambda: np.array([[0.35] * 3, [0.55] * 3]))
    gloss: float = 0.0


class SceneRenderer(Renderer):
    """Call `set_appearance` and `set_state`, then `render_rgb` or `render_labels`."""

    def __init__(self, cell: Cell, objects: ObjectSet, textures: Sequence[np.ndarray] = ()) -> None:
        spec = build_cell_spec(cell, objects)
        prepare_for_rendering(spec)
        for i, image in enumerate(textures):
            flat = mujoco.mjtTexture.mjTEXTURE_2D
            spec.add_texture(
                name=str(i), type=flat, width=TEXTURE_PX, height=TEXTURE_PX
            ).data = image.tobytes()
            spec.add_material(name=str(i), texrepeat=(1 + i % 3,) * 2).textures[1] = str(i)
        geom_names = [
            add_visual_geom(spec, get_object_body_name(i), entry) for i, entry in enumerate(objects)
        ]
        spec.visual.map.shadowclip = max(spec.visual.map.shadowclip, *cell.basket.floor_m)
        if any(shape.cylinder_m for shape in objects.shapes):
            spec.visual.quality.numslices = _CYLINDER_SLICE_COUNT
        for casts in (True, False):
            spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, castshadow=casts)
        for _ in range(_PART_COUNT):
            spec.worldbody.add_geom(type=BOX, size=(1, 1, 1))
        spec.delete(spec.geom("head"))  # It is the volume that the head sweeps, not its shape.
        self._model = model = spec.compile()
        model.vis.headlight.diffuse = model.vis.headlight.specular = 0
        self._data = mujoco.MjData(model)
        self._focus_m = np.array(cell.basket.position_m)
        self._robot = np.flatnonzero(model.geom_group == 1)
        self._robot_rgb = model.geom_rgba[self._robot, :3].copy()
        self._basket = np.flatnonzero(model.geom_bodyid == model.body("basket").id)
        object_geoms = np.array([model.geom(name).id for name in geom_names], int)
        is_primary = [
            entry.colour_rgb is None and PRIMARY_RGB.get(entry.name) == entry.display_rgb for entry in objects
        ]
        self._primary_geoms = object_geoms[np.flatnonzero(is_primary)]
        self._primary_indices = [
            list(PRIMARY_RGB).index(name) for name in compress(objects.names, is_primary)
        ]
        self._primary_rgba = model.geom_rgba[self._primary_geoms].copy()
        self._parts = np.flatnonzero(model.geom_bodyid == 0)[-_PART_COUNT:]
        self.geom_labels = np.zeros(model.ngeom, np.uint8)
        self.geom_labels[self._robot], self.geom_labels[self._parts] = ROBOT, INTRUDER
        object_labels = np.setdiff1d(np.arange(1, len(objects) + 3), (ROBOT, INTRUDER))
        self.geom_labels[object_geoms] = object_labels[: len(objects)]
        super().__init__(model)
        self.set_appearance(Appearance())

    def set_appearance(self, appearance: Appearance) -> None:
        model = self._model
        model.geom_rgba[self._primary_geoms] = (
            self._primary_rgba
            if appearance.object_rgba is None
            else appearance.object_rgba[self._primary_indices]
        )
        robot_rgb = self._robot_rgb if appearance.robot_rgb is None else appearance.robot_rgb
        model.geom_rgba[self._robot, :3] = np.resize(robot_rgb, self._robot_rgb.shape)
        model.geom_rgba[self._robot, 3] = appearance.robot_visible
        model.geom_rgba[self._basket, :3] = np.resize(appearance.basket_rgb, (len(self._basket), 3))
        model.geom_matid[self._basket] = -1 if appearance.texture is None else appearance.texture
        model.vis.headlight.ambient = appearance.ambient
        model.light_diffuse, model.light_specular = (
            appearance.light_rgb,
            appearance.gloss * appearance.light_rgb,
        )
        self._data.light_xdir = (
            appearance.light_directions / np.linalg.norm(appearance.light_directions, axis=1)[:, None]
        )
        self._data.light_xpos = self._focus_m - self._data.light_xdir

    def set_state(self, qpos: np.ndarray, parts: Sequence[Part] = ()) -> None:
        """Set the robot's and objects' poses to `qpos`, and add `parts` to the scene."""
        self._data.qpos[:] = qpos
        mujoco.mj_kinematics(self._model, self._data)
        self._model.geom_rgba[self._parts, 3] = np.arange(_PART_COUNT) < len(parts)
        if parts:
            self._set_part_geoms(self._parts[: len(parts)], parts)
        self.update(self._data)

    def _set_part_geoms(self, geoms: np.ndarray, parts: Sequence[Part]) -> None:
        starts_m, ends_m = np.array([(part.start_m, part.end_m) for part in parts]).swapaxes(0, 1)
        lengths_m = np.linalg.norm(ends_m - starts_m, axis=1)
        z = (ends_m - starts_m) / lengths_m[:, None]
        y = np.cross(z, [part.across for part in parts])
        y /= np.linalg.norm(y, axis=1)[:, None]
        sizes_m = np.column_stack([[part.half_widths_m for part in parts], lengths_m / 2])
        is_round = np.array([part.geom_type in (CAPSULE, CYLINDER) for part in parts])
        sizes_m[is_round, 1] = sizes_m[is_round, 2]
        self._model.geom_type[geoms] = [int(part.geom_type) for part in parts]
        self._model.geom_size[geoms] = sizes_m
        self._model.geom_rgba[geoms, :3] = np.clip([part.rgb for part in parts], 0, 1)
        self._data.geom_xpos[geoms] = (starts_m + ends_m) / 2
        self._data.geom_xmat[geoms] = np.stack([np.cross(y, z), y, z], axis=2).reshape(-1, 9)
