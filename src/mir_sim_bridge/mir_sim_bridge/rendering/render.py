"""Rendering a MuJoCo model through calibrated cameras."""

from __future__ import annotations

import sys
import threading
from typing import Self

import mujoco
import numpy as np

from mir_cell.camera import IMAGE_SIZE_PX, Camera
from mir_utils.errors import InputError

_NEAR_M, _FAR_M = 0.03, 6.0
_GL_REMEDY = "On Ubuntu or Debian: sudo apt-get install libegl1 libgl1-mesa-dri"
_SAMPLE_COUNT = 4
_THREAD = threading.local()


def prepare_for_rendering(spec: mujoco.MjSpec, size_px: tuple[int, int] = (IMAGE_SIZE_PX,) * 2) -> None:
    """Set the initial buffer size, and a level of detail that a software renderer can afford."""
    spec.visual.global_.offwidth, spec.visual.global_.offheight = size_px
    quality = spec.visual.quality
    quality.shadowsize = 256
    quality.numslices, quality.numstacks, quality.numquads = 10, 4, 1
    spec.stat.extent = 1.0
    spec.visual.map.shadowclip = 0.3


class Renderer:
    """Renders one model. Use it from one thread, and close it. Disabling `shadows` halves the time."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self.shadows = model, True
        try:
            self._gl = _get_gl_context()
            self._gl.make_current()
            self._contexts = {_SAMPLE_COUNT: _create_render_context(model, _SAMPLE_COUNT)}
        except Exception as error:  # Each GL platform raises different exceptions.
            raise InputError(f"Cannot render ({error}). {_GL_REMEDY}") from error
        self._scene = mujoco.MjvScene(model, model.ngeom + 8)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._option = mujoco.MjvOption()
        self._free_camera = mujoco.MjvCamera()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._gl.make_current()
        for context in self._contexts.values():
            context.free()

    def update(self, data: mujoco.MjData) -> None:
        """Copy the poses of the geoms and lights from `data`."""
        categories = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            self._model, data, self._option, None, self._free_camera, categories, self._scene
        )

    def render_rgb(self, camera: Camera) -> np.ndarray:
        """Return the image (H, W, 3) as uint8 RGB, without lens distortion."""
        return self._draw(camera, segment=False)

    def render_labels(self, camera: Camera, geom_labels: np.ndarray) -> np.ndarray:
        """Return (H, W) the entry of `geom_labels` for the geom at each pixel, or 0 for none."""
        geoms = [geom.objid for geom in self._scene.geoms[: self._scene.ngeom]]
        table = np.zeros(256, np.uint8)
        table[1 : len(geoms) + 1] = geom_labels[geoms]
        return table[self._draw(camera, segment=True)[..., 0]]

    def _draw(self, camera: Camera, segment: bool) -> np.ndarray:
        (fx, _, cx), (_, fy, cy), _ = camera.intrinsics
        for gl_camera in self._scene.camera:
            gl_camera.pos, gl_camera.forward = camera.position_m, camera.base_from_optical[:3, 2]
            gl_camera.up = -camera.base_from_optical[:3, 1]
            gl_camera.frustum_near, gl_camera.frustum_far = _NEAR_M, _FAR_M
            gl_camera.frustum_top = _NEAR_M * (cy + 0.5) / fy
            gl_camera.frustum_bottom = _NEAR_M * (cy + 0.5 - camera.height) / fy
            gl_camera.frustum_center = _NEAR_M * (camera.width / 2 - cx - 0.5) / fx
            gl_camera.frustum_width = _NEAR_M * camera.width / 2 / fx
        flags = self._scene.flags
        flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = flags[mujoco.mjtRndFlag.mjRND_IDCOLOR] = segment
        flags[mujoco.mjtRndFlag.mjRND_SHADOW] = self.shadows and not segment
        viewport = mujoco.MjrRect(0, 0, camera.width, camera.height)
        image = np.empty((camera.height, camera.width, 3), np.uint8)
        self._gl.make_current()
        sample_count = 0 if segment else _SAMPLE_COUNT
        if sample_count not in self._contexts:
            self._contexts[sample_count] = _create_render_context(self._model, sample_count)
        context = self._contexts[sample_count]
        if camera.width > context.offWidth or camera.height > context.offHeight:
            size_px = max(camera.width, context.offWidth), max(camera.height, context.offHeight)
            mujoco.mjr_resizeOffscreen(*size_px, context)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        mujoco.mjr_render(viewport, self._scene, context)
        mujoco.mjr_readPixels(image, None, viewport, context)
        return image[::-1].copy()


def _create_render_context(model: mujoco.MjModel, samples: int) -> mujoco.MjrContext:
    model.vis.quality.offsamples = samples
    return mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)


def _get_gl_context() -> mujoco.GLContext:
    """Return this thread's context. Renderers share it, as Mesa recompiles shaders for each context."""
    if not hasattr(_THREAD, "gl"):
        # Mesa and Triton each bring an LLVM. Triton, which torch loads if it can, crashes if it comes second.
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
        _THREAD.gl = mujoco.GLContext(1, 1)
    return _THREAD.gl
