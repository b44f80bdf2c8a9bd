"""Hands, pick-up sticks and clutter, as lists of primitives. They are rendered, and never simulated."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import mujoco
import numpy as np

from mir_sim_bridge.planning.grasps import compute_heading
from mir_sim_bridge.synthetic import colours

CAPSULE, BOX = mujoco.mjtGeom.mjGEOM_CAPSULE, mujoco.mjtGeom.mjGEOM_BOX
CYLINDER, ELLIPSOID = mujoco.mjtGeom.mjGEOM_CYLINDER, mujoco.mjtGeom.mjGEOM_ELLIPSOID
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Part:
    """A primitive that runs from `start_m` to `end_m`. Its first half-width lies towards `across`."""

    geom_type: mujoco.mjtGeom
    start_m: np.ndarray
    end_m: np.ndarray
    half_widths_m: tuple[float, float]
    rgb: np.ndarray
    across: np.ndarray | tuple[float, float, float] = (0.6, 0.8, 0.01)


def _make_capsule(start_m: np.ndarray, end_m: np.ndarray, radius_m: float, rgb: np.ndarray) -> Part:
    return Part(CAPSULE, start_m, end_m, (radius_m, radius_m), rgb)


def _make_arc(
    root_m: np.ndarray, bulge_m: np.ndarray, tip_m: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the end points of three segments that approximate a quadratic Bézier curve."""
    bend_m = (root_m + tip_m) / 2 + bulge_m
    return list(
        pairwise((1 - t) ** 2 * root_m + 2 * t * (1 - t) * bend_m + t**2 * tip_m for t in (0, 0.4, 0.72, 1))
    )


def _make_direction(azimuth_rad: float, elevation_rad: float) -> np.ndarray:
    return np.cos(elevation_rad) * compute_heading(azimuth_rad) + np.sin(elevation_rad) * _UP


def build_hand(rng: np.random.Generator, pinch_m: np.ndarray, yaw_rad: float, opening_m: float) -> list[Part]:
    """Return a thumb and two to four fingers that are `opening_m` apart, a forearm and a sleeve."""
    azimuth_rad, elevation_rad = rng.uniform(0, 2 * np.pi), rng.uniform(0.15, 1.4)
    back = _make_direction(azimuth_rad, elevation_rad)
    closing = compute_heading(yaw_rad + np.pi * rng.integers(2) + rng.normal(0, 0.3))
    lateral = np.cross(_UP, closing)
    skin = colours.sample_skin_colour(rng) if rng.random() < 0.82 else colours.sample_any_colour(rng)
    scale, depth_m = rng.uniform(0.85, 1.2), rng.uniform(-0.022, 0.012)
    radius_m = scale * rng.uniform(0.0075, 0.0105)
    knuckles_m = pinch_m + scale * rng.uniform(0.035, 0.08) * back + 0.02 * closing + 0.01 * _UP
    forearm = _make_direction(
        azimuth_rad + rng.normal(0, 0.25), max(elevation_rad - rng.uniform(0, 0.7), 0.3)
    )
    wrist_m = knuckles_m + 0.045 * scale * (back + forearm)
    grip_m = (opening_m / 2 + radius_m) * closing

    parts = [
        Part(
            ELLIPSOID,
            knuckles_m - 0.02 * back,
            wrist_m + 0.02 * forearm,
            (0.046 * scale, 0.022),
            skin,
            lateral,
        )
    ]
    finger_count = rng.choice([2, 3, 4], p=[0.1, 0.05, 0.85])
    for finger_offset in np.arange(finger_count) - rng.uniform(0.3, 0.7) * (finger_count - 1):
        offset_m = finger_offset * 0.02 * scale * lateral
        tip_m = pinch_m + grip_m + offset_m * rng.uniform(0.8, 1.1) + rng.normal(depth_m, 0.006) * _UP
        bulge_m = rng.uniform(0.01, 0.03) * (closing + 0.5 * _UP)
        shade = skin * rng.uniform(0.9, 1.05)
        parts += [
            _make_capsule(a, b, radius_m, shade) for a, b in _make_arc(knuckles_m + offset_m, bulge_m, tip_m)
        ]
    thumb = _make_arc(
        wrist_m - 0.02 * (closing + forearm), -0.025 * closing, pinch_m - grip_m + depth_m * _UP
    )
    parts += [
        _make_capsule(a, b, radius_m * thickness_scale, skin)
        for (a, b), thickness_scale in zip(thumb, (1.7, 1.3, 1.1), strict=True)
    ]

    arm_m, elbow_m = scale * rng.uniform(0.024, 0.034), wrist_m + 0.3 * forearm
    cuff_m = wrist_m + rng.uniform(0, 0.2) * forearm
    sleeve_m = arm_m + rng.uniform(0.003, 0.016)
    sleeve = Part(
        CYLINDER, cuff_m, elbow_m + 0.1 * forearm, (sleeve_m, sleeve_m), colours.sample_distractor_colour(rng)
    )
    return [*parts, _make_capsule(wrist_m, elbow_m, arm_m, skin), sleeve]


def build_intruder(rng: np.random.Generator, floor_m: np.ndarray) -> list[Part]:
    """Return a hand at a random position over the floor."""
    position_m = floor_m + rng.uniform((-0.1, -0.1, 0.03), (0.1, 0.1, 0.1))
    return build_hand(rng, position_m, rng.uniform(0, np.pi), rng.uniform(0.02, 0.09))


def build_stick(
    rng: np.random.Generator, pinch_m: np.ndarray, yaw_rad: float, opening_m: float
) -> list[Part]:
    """Return a pick-up stick: two curved jaws at the end of a shaft."""
    closing = compute_heading(yaw_rad)
    back = _make_direction(
        yaw_rad + rng.choice([-1, 1]) * np.pi / 2 + rng.normal(0, 0.35), rng.uniform(0.25, 1.4)
    )
    hinge_m = pinch_m + rng.uniform(0.06, 0.11) * back
    jaw = np.full(3, rng.uniform(0.02, 0.15)) if rng.random() < 0.6 else colours.sample_any_colour(rng)
    geom_type, widths_m = (BOX if rng.random() < 0.5 else CAPSULE), tuple(rng.uniform(0.004, (0.008, 0.013)))
    bow_m, shaft_m = rng.uniform(0.01, 0.04), rng.uniform(0.006, 0.014)
    parts = [
        _make_capsule(hinge_m, hinge_m + rng.uniform(0.01, 0.06) * back, rng.uniform(0.01, 0.02), jaw),
        _make_capsule(hinge_m, hinge_m + 0.6 * back, shaft_m, colours.sample_distractor_colour(rng)),
    ]
    for side in (closing, -closing):
        tip_m = pinch_m + (opening_m / 2 + widths_m[0]) * side - 0.01 * back
        parts += [
            Part(geom_type, a, b, widths_m, jaw, side) for a, b in _make_arc(hinge_m, bow_m * side, tip_m)
        ]
    return parts


def build_robot_hand(
    finger_count: int, rng: np.random.Generator, pinch_m: np.ndarray, yaw_rad: float, opening_m: float
) -> list[Part]:
    """Return a robot hand with a thumb opposite its other fingers. It is held out of all training."""
    closing, back = (
        compute_heading(yaw_rad),
        _make_direction(rng.uniform(0, 2 * np.pi), rng.uniform(1.1, 1.5)),
    )
    lateral, shell, joint = np.cross(_UP, closing), np.full(3, rng.uniform(0.05, 0.25)), np.full(3, 0.75)
    palm_m, radius_m = pinch_m + 0.085 * back, 0.024 / np.sqrt(finger_count + 2)
    parts = [
        Part(CYLINDER, palm_m, palm_m + 0.1 * back, (0.042, 0.042), shell),
        _make_capsule(palm_m + 0.1 * back, palm_m + 0.5 * back, 0.034, joint),
    ]
    for side, finger_offset in [
        (-1, 0.0),
        *((1, finger_offset) for finger_offset in np.arange(finger_count - 1) - (finger_count - 2) / 2),
    ]:
        along_m = 2.4 * radius_m * finger_offset * lateral
        tip_m = pinch_m + side * (opening_m / 2 + radius_m) * closing + along_m
        links = _make_arc(palm_m + 0.028 * side * closing + along_m, 0.025 * side * closing, tip_m)
        parts += [
            _make_capsule(a, b, radius_m, rgb)
            for (a, b), rgb in zip(links, (shell, joint, shell), strict=True)
        ]
    return parts


def build_clutter(rng: np.random.Generator, floor_m: np.ndarray, objects_m: np.ndarray) -> list[Part]:
    """Return blocks of other colours among the objects, and larger solids and cables around them."""
    parts = []
    for _ in range(rng.integers(1, 4)):
        base_m = floor_m + np.append(rng.uniform(-0.15, 0.15, 2), 0)
        if rng.random() < 0.25:
            base_m = rng.choice(objects_m) + 0.026 * _UP
        elif np.linalg.norm((objects_m - base_m)[:, :2], axis=1).min() < 0.06:
            continue
        half_m, rgb = rng.uniform(0.018, 0.03), colours.sample_clutter_colour(rng)
        parts.append(
            Part(
                BOX,
                base_m,
                base_m + 2 * half_m * _UP,
                (half_m, half_m),
                rgb,
                compute_heading(rng.uniform(0, 2)),
            )
        )
    for _ in range(rng.integers(5)):
        base_m = floor_m + rng.uniform(0.22, 0.45) * compute_heading(rng.uniform(0, 2 * np.pi))
        if rng.random() < 0.4:
            parts.append(
                _make_capsule(
                    base_m,
                    base_m + rng.normal(0, 0.1, 3),
                    rng.uniform(0.002, 0.008),
                    colours.sample_distractor_colour(rng),
                )
            )
        else:
            geom_type, widths_m = (BOX if rng.random() < 0.5 else CYLINDER), tuple(rng.uniform(0.02, 0.06, 2))
            parts.append(
                Part(
                    geom_type,
                    base_m,
                    base_m + rng.uniform(0.02, 0.2) * _UP,
                    widths_m,
                    colours.sample_clutter_colour(rng),
                )
            )
    return parts
