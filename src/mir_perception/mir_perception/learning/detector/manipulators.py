"""Articulated hands, pick-up sticks and robot grippers, posed around a pinch point."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mir_perception.learning.detector.materials import (
    Material,
    sample_grey,
    sample_material,
    sample_object_colour,
    sample_skin,
)
from mir_perception.learning.detector.solids import Limb

UP = np.array([0.0, 0.0, 1.0])
_JOINT_PHASES = np.array([0, 0.42, 0.74, 1])[:, None]


@dataclass(frozen=True, eq=False)
class Pinch:
    """The point between the fingertips, the heading along which they close, and their gap."""

    position_m: np.ndarray
    yaw_rad: float
    opening_m: float


def make_direction(azimuth_rad: float, elevation_rad: float = 0.0) -> np.ndarray:
    horizontal = np.cos(elevation_rad)
    return np.array(
        [horizontal * np.cos(azimuth_rad), horizontal * np.sin(azimuth_rad), np.sin(elevation_rad)]
    )


def sample_manipulator(rng: np.random.Generator, pinch: Pinch) -> list[Limb]:
    draw = rng.random()
    return (sample_hand if draw < 0.47 else _sample_stick if draw < 0.62 else _sample_robot)(rng, pinch)


def sample_hand(rng: np.random.Generator, pinch: Pinch) -> list[Limb]:
    """Return five fingers of three phalanges, a palm, a forearm and a sleeve."""
    uniform = rng.uniform
    closing, row = make_direction(pinch.yaw_rad), make_direction(pinch.yaw_rad + np.pi / 2)
    azimuth_rad = pinch.yaw_rad + np.pi + rng.normal(0, 0.5 if rng.random() < 0.6 else 2)
    elevation_rad, scale = uniform(0.15, 1.45), uniform(0.85, 1.2)
    backward = make_direction(azimuth_rad, elevation_rad)
    rgb = sample_skin(rng) if rng.random() < 0.87 else sample_object_colour(rng)
    skin = sample_material(rng, rgb, 0, 0.15)
    radius_m, depth_m = scale * uniform(0.007, 0.0105), uniform(-0.022, 0.014)
    knuckles_m = pinch.position_m + scale * uniform(0.03, 0.075) * (backward + 0.4 * UP) + 0.03 * closing
    forearm = make_direction(azimuth_rad + rng.normal(0, 0.25), max(elevation_rad - uniform(0, 0.7), 0.25))
    wrist_m = knuckles_m + 0.042 * scale * (backward + forearm)
    reach_m = (pinch.opening_m / 2 + radius_m) * closing
    palm_widths_m = (0.039 * scale, 0.016 * scale)
    links = [Limb(knuckles_m + 0.008 * backward, wrist_m - 0.02 * forearm, palm_widths_m, skin, 1, row)]
    splay, first_offset = uniform(0.75, 1.4), uniform(0.4, 2.6)
    for finger_index in range(4):
        offset_m = 0.02 * scale * row
        tip_m = pinch.position_m + reach_m + (finger_index - first_offset) * splay * offset_m
        tip_m += rng.normal(depth_m, 0.007) * UP + (rng.random() < 0.15) * uniform(0, 0.04) * (UP + closing)
        bulge_m = uniform(0.008, 0.035) * (closing + 0.5 * UP)
        root_m = knuckles_m + (finger_index - 1.5) * offset_m
        finger = Material(rgb * uniform(0.9, 1.03) * (1, uniform(0.88, 1), uniform(0.9, 1)))
        for (start_m, end_m), taper in zip(_bend(root_m, bulge_m, tip_m), (1.12, 1, 0.88), strict=True):
            links.append(Limb(start_m, end_m, (taper * radius_m,) * 2, finger))
    thumb = _bend(
        wrist_m - 0.02 * (closing + forearm), -0.025 * closing, pinch.position_m - reach_m + depth_m * UP
    )
    for (start_m, end_m), taper in zip(thumb, (1.8, 1.3, 1.05), strict=True):
        links.append(Limb(start_m, end_m, (taper * radius_m,) * 2, skin))
    arm_m, cuff_m = scale * uniform(0.022, 0.032), wrist_m + uniform(0.01, 0.25) * forearm
    sleeve = sample_material(rng, sample_object_colour(rng), 0.2)
    sleeve_m = 1.15 * arm_m + uniform(0.003, 0.014)
    return [
        *links,
        Limb(wrist_m, wrist_m + 0.1 * forearm, (arm_m, 0.85 * arm_m), skin, 1, row),
        Limb(wrist_m + 0.08 * forearm, wrist_m + 0.3 * forearm, (1.15 * arm_m,) * 2, skin),
        Limb(cuff_m, wrist_m + 0.5 * forearm, (sleeve_m, sleeve_m), sleeve, 0.15, corner_fraction=1),
    ]


def sample_arm(rng: np.random.Generator, start_m: np.ndarray, backward: np.ndarray) -> list[Limb]:
    """Return a robot's wrist and arm that lead away from `start_m`, with brackets and a cable."""
    uniform, draw = rng.uniform, rng.random()
    shell_rgb = sample_grey(rng, 0.7) if draw < 0.5 else sample_object_colour(rng)
    if draw > 0.8:
        shell_rgb = np.array([uniform(0.4, 0.8), 0.1, 0.1])
    shell, trim = sample_material(rng, shell_rgb, 0.2), Material(sample_grey(rng, 0.03, 0.6), specular=0.4)
    links, joint_m, direction = [], start_m, backward
    for link_index in range(4):
        end_m = joint_m + uniform(0.04, 0.09 + 0.08 * link_index) * direction
        widths_m = (uniform(0.03, 0.045 + 0.008 * link_index),) * 2
        material = shell if rng.random() < 0.65 else trim
        links.append(Limb(joint_m, end_m, widths_m, material, uniform(0.05, 0.8), corner_fraction=1))
        direction = make_direction(uniform(0, 2 * np.pi), uniform(-0.1, 1.5)) if link_index else direction
        joint_m = end_m
    for _ in range(rng.integers(4)):
        bracket_m = start_m + rng.normal(0, 0.025, 3) + uniform(0, 0.05) * backward
        material = Material(sample_grey(rng) if rng.random() < 0.8 else sample_object_colour(rng))
        widths_m = tuple(uniform(0.003, 0.02, 2))
        links.append(Limb(bracket_m, bracket_m + rng.normal(0, 0.035, 3), widths_m, material, 0.2))
    cable = _bend(start_m - 0.02 * backward, rng.normal(0, 0.12, 3), start_m + 0.15 * backward)
    return links + [Limb(*ends_m, (0.003, 0.003), trim) for ends_m in cable if draw % 0.1 < 0.05]


def _sample_stick(rng: np.random.Generator, pinch: Pinch) -> list[Limb]:
    uniform, closing = rng.uniform, make_direction(pinch.yaw_rad)
    backward = make_direction(pinch.yaw_rad + np.pi / 2 + rng.normal(0, 0.35), uniform(0.25, 1.4))
    hinge_m = pinch.position_m + uniform(0.06, 0.11) * backward
    jaw = Material(sample_grey(rng, 0.02, 0.15) if rng.random() < 0.65 else sample_object_colour(rng))
    shaft = Material(sample_object_colour(rng), specular=uniform(0, 0.6))
    widths_m, bow_m, roundness = tuple(uniform(0.004, (0.008, 0.013))), uniform(0.01, 0.04), rng.random()
    links = [
        Limb(hinge_m, hinge_m + uniform(0.01, 0.06) * backward, (uniform(0.01, 0.02),) * 2, jaw),
        Limb(hinge_m, hinge_m + 0.6 * backward, (uniform(0.006, 0.014),) * 2, shaft),
    ]
    for side in (closing, -closing):
        tip_m = pinch.position_m + (pinch.opening_m / 2 + widths_m[0]) * side - 0.01 * backward
        links += [
            Limb(*ends_m, widths_m, jaw, roundness, side) for ends_m in _bend(hinge_m, bow_m * side, tip_m)
        ]
    return links


def _sample_robot(rng: np.random.Generator, pinch: Pinch) -> list[Limb]:
    """Return a linkage, parallel or three-finger gripper on an arm."""
    uniform, draw = rng.uniform, rng.random()
    closing, row = make_direction(pinch.yaw_rad), make_direction(pinch.yaw_rad + np.pi / 2)
    backward = make_direction(uniform(0, 2 * np.pi), np.pi / 2 - abs(rng.normal(0, 0.22)))
    is_parallel, is_dark = draw < 0.2, rng.random() < 0.75
    body = Material(sample_grey(rng, *((0.02, 0.2) if is_dark != is_parallel else (0.5, 0.98))), specular=0.3)
    pad, bolt = (Material(sample_grey(rng)) if rng.random() < 0.5 else body for _ in range(2))
    palm_m = pinch.position_m + (0.045 if is_parallel else uniform(0.06, 0.095)) * backward
    wrist_m = palm_m + uniform(0.06, 0.12) * backward
    palm_widths_m = (uniform(0.05, 0.1), 0.025) if is_parallel else (uniform(0.032, 0.043),) * 2
    links = [Limb(palm_m, wrist_m, palm_widths_m, body, 0.15, closing, 1)]
    fingers = [(1, 0.0), (-1, 0.0)] if draw < 0.83 else [(-1, 0.0), (1, 0.018), (1, -0.018)]
    bow_m, roundness = (0 if is_parallel else uniform(0.015, 0.045)), 0.1 if draw < 0.83 else 1
    widths_m = (uniform(0.005, 0.009), uniform(0.009, 0.018) if draw < 0.83 else 0.01)
    for sign, offset_m in fingers:
        side = sign * closing
        pad_m = pinch.position_m + (pinch.opening_m / 2 + 0.006) * side + offset_m * row
        knuckle_m = pad_m + 0.018 * backward
        root_m = (
            palm_m + (pinch.opening_m / 2 if is_parallel else 0.03) * side + 0.02 * backward + offset_m * row
        )
        for ends_m, material in zip(_bend(root_m, bow_m * side, knuckle_m), (bolt, body, body), strict=True):
            links.append(Limb(*ends_m, widths_m, material, roundness, side))
        links += [
            Limb(palm_m + 0.012 * side, knuckle_m, (0.005, widths_m[1]), body, roundness, side),
            Limb(knuckle_m, pad_m - 0.018 * backward, (0.006, 0.011), pad, roundness, side),
        ]
    return links + sample_arm(rng, wrist_m, backward)


def _bend(root_m: np.ndarray, bulge_m: np.ndarray, tip_m: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the ends of three segments along a parabola."""
    phases = _JOINT_PHASES
    return list(pairwise(root_m + phases * (tip_m - root_m) + 2 * phases * (1 - phases) * bulge_m))
