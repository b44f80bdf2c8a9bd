"""Procedural household objects. Each stands on its -z face in its own frame."""

from __future__ import annotations

from collections.abc import Sequence
from colorsys import hsv_to_rgb

import numpy as np

from mir_cell.object_set import Rgb, SceneObject
from mir_cell.shape import Shape
from mir_cell.visual_mesh import VisualMesh

BLOCK_COLOURS: dict[str, Rgb] = {
    "yellow": (235, 200, 40),
    "orange": (235, 120, 30),
    "purple": (120, 60, 170),
    "teal": (30, 160, 160),
    "pink": (240, 130, 170),
    "lime": (140, 200, 50),
    "navy": (30, 50, 130),
    "crimson": (180, 30, 50),
    "black": (35, 35, 38),
    "white": (235, 235, 230),
    "wooden": (205, 165, 110),
}
_SEGMENT_COUNT = 24
_TEXTURE_ROW_COUNT = 64


def create_block(colour: str, edges_m: tuple[float, float, float], noun: str = "block") -> SceneObject:
    """Return a box named by `colour`, a key of `BLOCK_COLOURS`, and `noun`."""
    return SceneObject(f"{colour} {noun}", Shape.box(edges_m, 0.08), BLOCK_COLOURS[colour])


def create_can(colour: str) -> SceneObject:
    return SceneObject(f"{colour} can", Shape.cylinder((0.042, 0.055), 0.08), BLOCK_COLOURS[colour])


def create_plate() -> SceneObject:
    return SceneObject("plate", Shape.cylinder((0.16, 0.01), 0.3), (120, 170, 225))


def create_bottle(rng: np.random.Generator) -> SceneObject:
    """Return a textured bottle of a random hue, with a white label and a dark cap."""
    body_rgb = 255 * np.array(hsv_to_rgb(rng.random(), 0.8, 0.8))
    profile_mm = [(0, 0), (20, 0), (20, 14), (20, 40), (20, 56), (13, 68), (13, 80), (0, 80)]
    bands = [body_rgb, body_rgb, (240, 238, 225), body_rgb, body_rgb, body_rgb / 3, body_rgb / 3]
    mesh = _revolve_profile(profile_mm, np.array(bands))
    return SceneObject("bottle", Shape.hull(mesh.vertices_m, 0.08), visual=mesh)


def create_saucer() -> SceneObject:
    profile_mm = [(0, 0), (38, 0), (56, 11), (56, 14), (52, 14), (36, 5), (0, 5)]
    china_rgb, rim_rgb = (238, 234, 220), (40, 80, 180)
    return _create_vessel("saucer", profile_mm, [china_rgb] * 2 + [rim_rgb] * 2 + [china_rgb] * 2)


def create_bowl() -> SceneObject:
    profile_mm = [(0, 0), (46, 0), (64, 30), (59, 30), (43, 5), (0, 5)]
    return _create_vessel("bowl", profile_mm, [(200, 95, 50)] * 3 + [(235, 205, 160)] * 2)


def _create_vessel(name: str, profile_mm: list[tuple[int, int]], bands: Sequence[Rgb]) -> SceneObject:
    mesh = _revolve_profile(profile_mm, np.array(bands))
    shape = Shape(Shape.hull(mesh.vertices_m).vertices_m, 0.25, concave_mesh=mesh)
    return SceneObject(name, shape, visual=mesh)


def _revolve_profile(profile_mm: list[tuple[int, int]], band_rgb: np.ndarray) -> VisualMesh:
    """Revolve P points (radius, height) about z. The P - 1 bands between them get `band_rgb` as a texture."""
    radii_m, heights_m = np.transpose(profile_mm) / 1000
    angles_rad = np.linspace(0, 2 * np.pi, _SEGMENT_COUNT, endpoint=False)
    rings, segments = np.indices((len(profile_mm), _SEGMENT_COUNT)).reshape(2, -1)
    vertices_m = np.column_stack(
        [
            radii_m[rings] * np.cos(angles_rad[segments]),
            radii_m[rings] * np.sin(angles_rad[segments]),
            heights_m[rings] - heights_m.max() / 2,
        ]
    )
    lower = np.flatnonzero(rings < len(band_rgb))
    lower_next = lower - segments[lower] + (segments[lower] + 1) % _SEGMENT_COUNT
    upper, upper_next = lower + _SEGMENT_COUNT, lower_next + _SEGMENT_COUNT
    faces = np.vstack(  # A ring of radius zero would give degenerate triangles.
        [
            np.column_stack([lower, lower_next, upper_next])[radii_m[rings[lower]] > 0],
            np.column_stack([lower, upper_next, upper])[radii_m[rings[upper]] > 0],
        ]
    )
    uv = np.column_stack([np.full(len(rings), 0.5), (rings / len(band_rgb)).clip(0.01, 0.99)])
    rows = band_rgb[np.arange(_TEXTURE_ROW_COUNT)[::-1] * len(band_rgb) // _TEXTURE_ROW_COUNT]
    return VisualMesh(vertices_m, faces, uv, np.repeat(rows[:, None], 4, axis=1).round().astype(np.uint8))
