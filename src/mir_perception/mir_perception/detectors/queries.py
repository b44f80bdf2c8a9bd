"""The detector's queries: fixed-length descriptions of what to look for."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import ConvexHull

if TYPE_CHECKING:
    from mir_cell.object_set import SceneObject

PALETTE_SIZE = 16
_SAMPLES_PER_COLOUR = 31
PALETTE = slice(0, 3 * PALETTE_SIZE)
"""RGB samples of the object's surface, from 0 to 1, in any order."""
LOG_ASPECT = slice(PALETTE.stop, PALETTE.stop + 2)
"""Logarithms of the bounding box's shortest and middle edges over its longest."""
FILL_RATIO, IS_BOX, LOG_LENGTH, HAS_SCALE, HAS_SHAPE, IS_COLOUR_NAME, IS_WILDCARD, IS_MANIPULATOR = range(
    LOG_ASPECT.stop, LOG_ASPECT.stop + 8
)
QUERY_SIZE = IS_MANIPULATOR + 1
UNIT_LENGTH_PX = 20.0
"""`LOG_LENGTH` is the logarithm of the longest edge's image length over this."""

NAMED_RGB = {"red": (0.8, 0.12, 0.1), "green": (0.15, 0.6, 0.2), "blue": (0.12, 0.2, 0.75)}
"""With `IS_COLOUR_NAME`, these stand for every shade that a person would call by the name."""

_ANGLES_RAD = np.linspace(0, 2 * np.pi, 24, endpoint=False)
CONTOUR_DIRECTIONS = np.column_stack([np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD)]).astype(np.float32)
"""(24, 2) image directions in which the detector gives a silhouette's support function."""


def make_flag_query(flag_index: int) -> np.ndarray:
    """Return the query for any object (`IS_WILDCARD`) or for the pinch point (`IS_MANIPULATOR`)."""
    return np.eye(QUERY_SIZE, dtype=np.float32)[flag_index]


def make_object_query(scene_object: SceneObject, pixel_m: float | None) -> np.ndarray:
    """Return the query for an object, where a pixel spans `pixel_m`; None if the scale is unknown."""
    query = _describe_object(scene_object).copy()
    query[HAS_SCALE] = pixel_m is not None
    query[LOG_LENGTH] = query[LOG_LENGTH] - np.log(pixel_m * UNIT_LENGTH_PX) if pixel_m else 0
    return query


@lru_cache(maxsize=64)
def _describe_object(scene_object: SceneObject) -> np.ndarray:
    """Return the query with the longest edge's logarithm in metres."""
    query, shape, visual = np.zeros(QUERY_SIZE, np.float32), scene_object.shape, scene_object.visual
    if scene_object.colour_rgb is not None:
        query[PALETTE] = np.tile(scene_object.colour_rgb, PALETTE_SIZE) / 255
    elif visual is not None and visual.has_colour:
        rgb = visual.sample_surface(_SAMPLES_PER_COLOUR * PALETTE_SIZE)[2] / 255
        # Quantiles along the colours' principal axis represent each in proportion to its area.
        axis = np.linalg.eigh(np.cov(rgb.T))[1][:, -1]
        query[PALETTE] = np.median(rgb[np.argsort(rgb @ axis)].reshape(PALETTE_SIZE, -1, 3), axis=1).ravel()
    else:
        query[PALETTE], query[IS_COLOUR_NAME] = np.tile(NAMED_RGB[scene_object.name], PALETTE_SIZE), 1
    edges_m = np.sort(np.ptp(shape.vertices_m, axis=0))
    query[LOG_ASPECT], query[LOG_LENGTH] = np.log(edges_m[:2] / edges_m[2]), np.log(edges_m[2])
    query[FILL_RATIO] = ConvexHull(shape.vertices_m).volume / edges_m.prod()
    query[IS_BOX], query[HAS_SHAPE] = query[FILL_RATIO] > 0.97, 1
    return query
