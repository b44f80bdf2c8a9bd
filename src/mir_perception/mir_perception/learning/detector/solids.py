"""The one parametric solid from which every training scene is built, and random objects made of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mir_perception.learning.detector.materials import Material

KNOT_COUNT = 7
SECTION_POINT_COUNT = 16
STRAIGHT = (1.0,) * KNOT_COUNT
_KNOTS = np.linspace(-1, 1, KNOT_COUNT)
_SECTION_ANGLES_RAD = (np.arange(SECTION_POINT_COUNT) + 0.5) * 2 * np.pi / SECTION_POINT_COUNT
_CIRCLE = np.column_stack([np.cos(_SECTION_ANGLES_RAD), np.sin(_SECTION_ANGLES_RAD)])


@dataclass(frozen=True)
class Solid:
    """A cross-section swept along z, scaled by a profile, inflated, and optionally hollowed from above.

    Attributes:
        half_size_m: before inflation by `rounding_m`.
        corner_fraction: of a rectangular section, from 0 for square corners to 1 for round ends.
        side_count: of a regular polygon section; 0 for a rectangular one.
        profile: the section's scale at equally spaced heights, from the bottom up.
        is_wedge: whether the profile scales x alone.
        wall_m: the wall's thickness; 0 for no cavity.
        floor_m: the thickness under the cavity; negative for a ring.
    """

    half_size_m: tuple[float, float, float]
    rounding_m: float = 0.0
    corner_fraction: float = 0.0
    side_count: int = 0
    profile: tuple[float, ...] = STRAIGHT
    is_wedge: bool = False
    wall_m: float = 0.0
    floor_m: float = 0.0

    def to_row(self) -> list[float]:
        """Return the 17 numbers that the renderer reads. The last keeps distances from overestimating."""
        slope = 0.0
        if self.profile is not STRAIGHT:
            step_m = 2 * self.half_size_m[2] / (KNOT_COUNT - 1)
            slope = abs(np.diff(self.profile)).max() * max(self.half_size_m[:2]) / step_m
        section = [self.rounding_m, self.corner_fraction, self.side_count, self.is_wedge]
        return [*self.half_size_m, *section, self.wall_m, self.floor_m, *self.profile, (1 + slope**2) ** -0.5]

    def compute_points_m(self) -> np.ndarray:
        """Return (112, 3) points whose convex hull is the solid's, before inflation."""
        scales = np.array(self.profile)[:, None] ** [1, not self.is_wedge]
        half_m = (scales * self.half_size_m[:2])[:, None]
        if self.side_count:
            angles_rad = np.arange(SECTION_POINT_COUNT) * 2 * np.pi / self.side_count
            section_m = half_m * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
        else:
            radii_m = self.corner_fraction * half_m.min(-1, keepdims=True)
            section_m = np.sign(_CIRCLE) * (half_m - radii_m) + 1.012 * radii_m * _CIRCLE
        heights_m = np.repeat(_KNOTS * self.half_size_m[2], SECTION_POINT_COUNT)
        return np.column_stack([section_m.reshape(-1, 2), heights_m])

    @property
    def is_box(self) -> bool:
        is_rectangular = not self.side_count and self.corner_fraction == 0 and self.rounding_m < 0.003
        return is_rectangular and self.profile is STRAIGHT


@dataclass(frozen=True, eq=False)
class Limb:
    """A rounded bar from `start_m` to `end_m`, whose first half-width lies towards `across`.

    Attributes:
        roundness: from 0 for a box to 1 for a capsule.
        corner_fraction: as in `Solid`; 1 with no roundness makes a cylinder.
    """

    start_m: np.ndarray
    end_m: np.ndarray
    half_widths_m: tuple[float, float]
    material: Material
    roundness: float = 1.0
    across: np.ndarray | tuple[float, float, float] = (0.6, 0.8, 0.01)
    corner_fraction: float = 0.0


def sample_solid(rng: np.random.Generator) -> tuple[Solid, np.ndarray]:
    """Return a random graspable or supporting object, and the (3, 3) shear that is applied to it."""
    uniform, draw, shear = rng.uniform, rng.random(), np.eye(3)
    bevel_m = max(uniform(-0.001, 0.0015), 0)
    if draw < 0.32:
        return Solid((uniform(0.013, 0.03),) * 3, bevel_m), shear
    if draw < 0.48:
        width_m = uniform(0.01, 0.027)
        depth_m = width_m if rng.random() < 0.5 else uniform(0.007, 0.035)
        return Solid((width_m, depth_m, uniform(0.02, 0.05 if draw < 0.44 else 0.085)), bevel_m), shear
    if draw < 0.55:
        radius_m = uniform(0.012, 0.036)
        return Solid((radius_m, radius_m, uniform(0.008, 0.055)), bevel_m, 1), shear
    if draw < 0.61:
        radius_m = uniform(0.02, 0.045)
        wall_m = radius_m * uniform(0.12, 0.5)
        return Solid((radius_m, radius_m, uniform(0.006, 0.022)), 0, 1, wall_m=wall_m, floor_m=-1), shear
    if draw < 0.72:
        half_m = uniform(0.019, 0.033, 3)
        half_m[rng.integers(3)] *= max(uniform(-1, 2.6), 1)
        profile = tuple(np.linspace(1, min(uniform(0.3, 1.8), 1), KNOT_COUNT))
        shear += np.triu(uniform(-0.6, 0.6, (3, 3)) * (rng.random((3, 3)) < 0.3), 1)
        side_count = int(rng.choice([0, 0, 0, 0, 3, 5, 6, 8, 10]))
        return Solid(tuple(half_m), 0, 0, side_count, profile, is_wedge=rng.random() < 0.5), shear
    if draw < 0.82:
        radius_m, neck = uniform(0.015, 0.033), uniform(0.45, 1)
        profile = (uniform(0.9, 1), 1, 1, 1, uniform(neck, 1) ** 0.3, neck * uniform(0.85, 1), neck)
        half_m = (radius_m * max(uniform(-1, 1.7), 1), radius_m, uniform(0.02, 0.06))
        return Solid(half_m, 0.001, min(uniform(0.3, 4), 1), profile=profile), shear
    if draw < 0.95:
        is_plate = draw < 0.89
        radius_m = uniform(0.04, 0.11) if is_plate else uniform(0.033, 0.065)
        half_height_m = uniform(0.002, 0.011) if is_plate else uniform(0.012, 0.042)
        foot = max(uniform(0.5, 1), 1 - 4 * half_height_m / radius_m)
        profile = tuple(1 - (1 - foot) * np.linspace(1, 0, KNOT_COUNT) ** uniform(1, 1.8))
        half_m = (radius_m, radius_m, half_height_m)
        return Solid(
            half_m, 0, min(uniform(0.1, 4), 1), 0, profile, False, uniform(0.002, 0.005), 0.003
        ), shear
    profile = tuple(uniform(0.3, 1, KNOT_COUNT) * np.linspace(1, uniform(0.4, 1), KNOT_COUNT))
    return Solid(tuple(uniform(0.003, (0.02, 0.02, 0.035))), uniform(0.007, 0.02), 1, profile=profile), shear
