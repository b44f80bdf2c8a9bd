"""Rendering of the empty cell, its cameras and a calibration plate, for the bring-up guide."""

from __future__ import annotations

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.camera import Camera, Cameras
from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet
from mir_sim_bridge.physics.model_builder import build_cell_spec, make_qpos
from mir_sim_bridge.rendering.render import Renderer, prepare_for_rendering

_Geom = mujoco.mjtGeom
_PAD_RGBA = (1.0, 0.6, 0.0, 1)  # Stands out from the board and the basket.
_CAMERA_HALF_SIZE_M, _POST_RADIUS_M = (0.03, 0.022, 0.035), 0.012


class CellIllustrator(Renderer):
    """Draws the arm, the basket, both cameras on posts, and a white plate on the basket's floor.

    Args:
        size_px: the width and height of every image.
        plate_size_m: the plate's full extent along the basket's axes.
    """

    def __init__(
        self, cell: Cell, cameras: Cameras, size_px: tuple[int, int], plate_size_m: tuple[float, float, float]
    ) -> None:
        spec = build_cell_spec(cell, ObjectSet())
        prepare_for_rendering(spec, size_px)
        spec.visual.quality.numslices, spec.visual.quality.numstacks = 28, 16
        spec.delete(spec.geom("head"))  # A collision volume, not the head's appearance.
        floor, *walls = spec.body("basket").geoms
        floor.size[:2], floor.rgba = np.divide(cell.basket.floor_m, 2), (0.5, 0.5, 0.5, 1)
        for wall in walls:
            wall.rgba = (0.7, 0.7, 0.7, 1)
        for geom in spec.body("gripper").find_all("geom"):
            if geom.classname.name == "pad":
                geom.rgba = _PAD_RGBA
        add_geom = spec.worldbody.add_geom
        add_geom(type=_Geom.mjGEOM_PLANE, size=(20, 20, 1), pos=(0, 0, -0.001), rgba=(0.95, 0.95, 0.95, 1))
        for camera in cameras:
            x, y, z = camera.position_m
            quaternion = Rotation.from_matrix(camera.base_from_optical[:3, :3]).as_quat(scalar_first=True)
            dark = (0.15, 0.2, 0.3, 1)
            add_geom(
                type=_Geom.mjGEOM_BOX, size=_CAMERA_HALF_SIZE_M, pos=(x, y, z), quat=quaternion, rgba=dark
            )
            add_geom(type=_Geom.mjGEOM_CYLINDER, size=(_POST_RADIUS_M, 0, 0), fromto=(x, y, 0, x, y, z))
        spec.body("basket").add_geom(
            name="plate",
            type=_Geom.mjGEOM_BOX,
            size=np.divide(plate_size_m, 2),
            pos=(0, 0, plate_size_m[2] / 2),
            rgba=(1, 1, 1, 1),
        )
        spec.worldbody.add_light(
            type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
            dir=(-0.3, 0.2, -1),
            diffuse=(0.35,) * 3,
            castshadow=False,
        )
        model = spec.compile()
        model.vis.headlight.ambient, model.vis.headlight.specular = 0.45, 0
        self._model, self._data = model, mujoco.MjData(model)
        self._is_plate = np.arange(model.ngeom) == model.geom("plate").id
        super().__init__(model)

    def set_plate_visible(self, is_visible: bool) -> None:
        self._model.geom_rgba[self._is_plate, 3] = is_visible

    def render(
        self, camera: Camera, joints_rad: np.ndarray, opening_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the RGB image (H, W, 3) and the mask (H, W) of the plate's visible pixels."""
        self._data.qpos[:] = make_qpos(joints_rad, opening_m, np.empty((0, 7)))
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)
        self.update(self._data)
        return self.render_rgb(camera), self.render_labels(camera, self._is_plate).astype(bool)
