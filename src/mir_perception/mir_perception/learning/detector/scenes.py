"""Random training scenes as arrays: objects, manipulators, clutter, a surface, lights and a camera."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mir_cell.camera import Camera
from mir_perception.learning.detector import manipulators, materials
from mir_perception.learning.detector.manipulators import UP, Pinch, make_direction
from mir_perception.learning.detector.materials import Material, sample_material, sample_object_colour
from mir_perception.learning.detector.solids import Limb, Solid, sample_solid

MAX_OBJECTS = 10
MAX_SOLIDS = 56
MANIPULATOR_LABEL, BACKGROUND_LABEL = MAX_OBJECTS, MAX_OBJECTS + 1
_STANCES = np.array([np.eye(3), np.eye(3)[[2, 0, 1]], np.eye(3)[[1, 2, 0]], np.diag([1.0, -1, -1])])


@dataclass(eq=False)
class _Instance:
    """One object. `appearance_index` is shared by objects that are copies of each other."""

    solid: Solid
    shear: np.ndarray
    material: Material
    appearance_index: int
    local_points_m: np.ndarray
    rotation: np.ndarray
    position_m: np.ndarray

    @property
    def points_m(self) -> np.ndarray:
        return self.local_points_m @ self.rotation.T + self.position_m


def sample_scene(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return the float32 arrays that `raymarch.render_scenes` and `labels.compute_labels` read."""
    is_basket = rng.random() < 0.42
    pixel_m = 0.0028 * np.exp(
        rng.normal(0, 0.12) if is_basket and rng.random() < 0.7 else rng.uniform(-0.15, 0.65)
    )
    half_area_m = rng.uniform(30, 48) * pixel_m
    instances = _sample_instances(rng, half_area_m)
    pinch, held_index = _sample_pinch(rng, instances, half_area_m)
    links = manipulators.sample_manipulator(rng, pinch) if pinch else []
    labels = [*range(len(instances)), *[MANIPULATOR_LABEL] * len(links)]

    azimuth_rad = rng.uniform(0, 2 * np.pi)
    elevation_rad = np.radians(rng.uniform(17, 42) if rng.random() < 0.75 else rng.uniform(10, 89))
    distance_m = rng.uniform(0.42, 0.9)
    target_m = rng.normal(0, 6 * pixel_m, 3) + rng.uniform(0, 0.06) * UP
    position_m = distance_m * make_direction(azimuth_rad, elevation_rad)
    camera = Camera.from_look_at(position_m, target_m, distance_m / pixel_m, rng.normal(0, 0.04))
    if rng.random() < (0.15 if is_basket else 0.8):
        links += _sample_clutter(rng, half_area_m, azimuth_rad)
    links = links[: MAX_SOLIDS - len(instances)]

    held = np.arange(MAX_OBJECTS + 1) == held_index
    held[MANIPULATOR_LABEL] = held.any()
    arrays = {
        **_pack_solids(instances, links, labels),
        **_pack_instances(instances),
        **_sample_surface(rng, is_basket, half_area_m),
        **_sample_lights(rng),
        "base_from_optical": camera.base_from_optical,
        "focal_px": camera.intrinsics[0, 0],
        "pixel_m": pixel_m,
        "pinch_m": pinch.position_m if pinch else np.zeros(3),
        "opening_m": pinch.opening_m if pinch else 0,
        "held": held,
    }
    return {name: np.asarray(array, np.float32) for name, array in arrays.items()}


def _rotate_about(axis: np.ndarray, angle_rad: float) -> np.ndarray:
    x, y, z = axis
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + np.sin(angle_rad) * cross + (1 - np.cos(angle_rad)) * cross @ cross


def _sample_instances(rng: np.random.Generator, half_area_m: float) -> list[_Instance]:
    """Return objects that stand on the surface or on each other, some of which look alike."""
    instances: list[_Instance] = []
    discs: list[tuple[float, float, float]] = []
    covered: set[int] = set()
    for index in range(rng.choice([2, 3, 3, 3, 4, 4, 4, 5, 5, 5, 6, 8])):
        solid, shear = sample_solid(rng)
        pattern_probability = 0.12 if solid.is_box else 0.4
        material = sample_material(
            rng, sample_object_colour(rng), pattern_probability, 4 * solid.half_size_m[2]
        )
        appearance_index, draw = index, rng.random()
        if instances:
            other = instances[rng.integers(len(instances))]
            if draw < 0.06:
                material, appearance_index = other.material, other.appearance_index
            elif draw < 0.28:
                rgb = other.material.rgb * np.exp(rng.normal(0, 0.2, 3) + rng.normal(0, 0.2))
                material = replace(material, rgb=(rgb + rng.normal(0, 0.04, 3)).clip(0, 1))
            if draw < 0.17 or draw > 0.85:
                solid, shear = other.solid, other.shear
        is_upright = rng.random() < (0.99 if solid.wall_m else 0.45 if solid.corner_fraction == 0 else 0.65)
        stance = _STANCES[0 if is_upright else rng.integers(1, 4)]
        rotation = _rotate_about(UP, rng.uniform(0, 2 * np.pi)) @ stance
        points_m = solid.compute_points_m() @ shear.T
        instance = _Instance(solid, shear, material, appearance_index, points_m, rotation, np.zeros(3))
        offsets_m = instance.points_m
        radius_m = 0.85 * np.hypot(*offsets_m[:, :2].T).max() + solid.rounding_m
        floor_m = 0.0
        support_index = int(rng.integers(index)) if index else None
        support = None if support_index is None or support_index in covered else instances[support_index]
        if support and rng.random() < (0.6 if support.solid.wall_m else 0.25 if radius_m < 0.05 else 0.03):
            covered.add(int(support_index or 0))
            heights_m, clearance_m = support.points_m[:, 2], 0.7 * support.solid.half_size_m[0] - radius_m
            is_inside = support.solid.wall_m and clearance_m > -0.01 and support.rotation[2, 2] > 0.5
            floor_m = heights_m.min() + 0.004 if is_inside else heights_m.max() + support.solid.rounding_m
            xy_m = support.position_m[:2] + rng.normal(0, max(0.004, clearance_m / 2), 2)
        else:
            candidates_m = (
                rng.uniform(-half_area_m, half_area_m, (30, 2)) * np.linspace(0.7, 1.6, 30)[:, None]
            )
            others = np.reshape(discs, (-1, 3))
            gaps_m = np.linalg.norm(candidates_m[:, None] - others[:, :2], axis=2) - others[:, 2] - radius_m
            xy_m = candidates_m[gaps_m.min(1, initial=0).argmax()]
            discs.append((xy_m[0], xy_m[1], radius_m))
        instance.position_m = np.append(xy_m, floor_m - offsets_m[:, 2].min() + solid.rounding_m)
        instances.append(instance)
    return instances


def _sample_pinch(
    rng: np.random.Generator, instances: list[_Instance], half_area_m: float
) -> tuple[Pinch | None, int]:
    """Return where the manipulator is, if there is one, and the index of the object that it holds, or -1.

    A held object is often lifted and tilted, in place.
    """
    draw, yaw_rad = rng.random(), rng.uniform(0, 2 * np.pi)
    if draw < 0.12:
        return None, -1
    if draw < 0.27:
        position_m = rng.uniform((-half_area_m, -half_area_m, 0.03), (half_area_m, half_area_m, 0.22))
        return Pinch(position_m, yaw_rad, rng.uniform(0, 0.09)), -1
    index = len(instances) - 1
    instance, is_held = instances[index], draw > 0.45
    if is_held and rng.random() < 0.6:
        tilt_rad = rng.normal(0, 0.15 if rng.random() < 0.75 else 1)
        instance.rotation = _rotate_about(make_direction(yaw_rad), tilt_rad) @ instance.rotation
        instance.position_m[2] += rng.uniform(0.005, 0.14)
    axes = instance.rotation.T[np.argsort(abs(instance.rotation[2]))[:2]]
    widths_m = np.ptp(instance.points_m @ axes.T, axis=0) + 2 * instance.solid.rounding_m
    axis = axes[(widths_m + rng.normal(0, 0.004, 2)).argmin()]
    yaw_rad = np.arctan2(axis[1], axis[0]) + np.pi * rng.integers(2) + rng.normal(0, 0.1)
    position_m = instance.position_m + rng.normal(0, 0.003, 3)
    position_m[2] = max(position_m[2] + rng.uniform(0, 0.012), instance.points_m[:, 2].max() - 0.035, 0.015)
    if is_held and widths_m.min() < 0.09:
        return Pinch(position_m, yaw_rad, widths_m.min()), index
    position_m += rng.random() * (0.08 * UP + rng.normal(0, 0.02, 3))
    return Pinch(position_m, yaw_rad, min(widths_m.min() + rng.uniform(0.02, 0.05), 0.11)), -1


def _sample_clutter(rng: np.random.Generator, half_area_m: float, camera_azimuth_rad: float) -> list[Limb]:
    """Return furniture, cables, and sometimes a robot's base or an idle hand, around the work area."""

    def sample_position_m() -> np.ndarray:
        direction = make_direction(camera_azimuth_rad + rng.uniform(1.2, 2 * np.pi - 1.2))
        return (1.5 * half_area_m + rng.uniform(0.08, 0.5)) * direction

    links = []
    for _ in range(rng.integers(2, 14)):
        start_m, draw = sample_position_m(), rng.random()
        rgb = materials.sample_surface_colour(rng) if rng.random() < 0.75 else sample_object_colour(rng)
        material = sample_material(rng, rgb, 0.5, 0.3)
        if draw < 0.45:
            end_m = start_m + rng.normal(0, 0.12, 3)
            links.append(Limb(start_m, end_m, (rng.uniform(0.002, 0.012),) * 2, material, rng.random()))
        else:
            widths_m, across = tuple(rng.uniform((0.06, 0.01), 0.13)), make_direction(rng.uniform(0, np.pi))
            end_m = start_m + rng.uniform(0.01, 0.4) * UP
            links.append(Limb(1.2 * start_m - 0.1 * UP, end_m, widths_m, material, rng.random() ** 3, across))
    if (draw := rng.random()) < 0.25:
        links += manipulators.sample_arm(rng, sample_position_m(), UP)
    elif draw < 0.35:
        links += manipulators.sample_hand(rng, Pinch(sample_position_m() + 0.03 * UP, 20 * draw, 0.05))
    return links


def _pack_solids(instances: list[_Instance], links: list[Limb], labels: list[int]) -> dict[str, np.ndarray]:
    solids = [instance.solid for instance in instances]
    frames = [np.linalg.inv(instance.rotation @ instance.shear) for instance in instances]
    centres_m = [instance.position_m for instance in instances]
    if links:
        starts_m, ends_m = np.array([(link.start_m, link.end_m) for link in links]).swapaxes(0, 1)
        lengths_m = np.linalg.norm(ends_m - starts_m, axis=1) + 1e-6
        z = (ends_m - starts_m) / lengths_m[:, None]
        y = np.cross(z, [link.across for link in links])
        y /= np.linalg.norm(y, axis=1)[:, None] + 1e-9
        frames += list(np.stack([np.cross(y, z), y, z], axis=1))
        centres_m += list((starts_m + ends_m) / 2)
        for link, length_m in zip(links, lengths_m.tolist(), strict=True):
            width_m, depth_m = link.half_widths_m
            rounding_m = 0.98 * link.roundness * min(width_m, depth_m)
            half_size_m = (width_m - rounding_m, depth_m - rounding_m, length_m / 2)
            solids.append(Solid(half_size_m, rounding_m, link.corner_fraction))
    columns = {
        "solids": [solid.to_row() for solid in solids],
        "frames": np.column_stack([np.reshape(frames, (-1, 9)), centres_m]),
        "materials": [part.material.to_row() for part in [*instances, *links]],  # type: ignore[attr-defined]
        "labels": (labels + [BACKGROUND_LABEL] * len(links))[: len(solids)],
    }
    arrays = {name: _pad_rows(rows, MAX_SOLIDS) for name, rows in columns.items()}
    return arrays | {"solid_count": np.array(len(solids))}


def _pack_instances(instances: list[_Instance]) -> dict[str, np.ndarray]:
    centres_m, shapes = [], []
    for instance in instances:
        solid, low_m, high_m = instance.solid, instance.local_points_m.min(0), instance.local_points_m.max(0)
        centres_m.append(instance.position_m + instance.rotation @ (low_m + high_m) / 2)
        # The convex hull's share of the bounding box, from the trapezoid rule over the sections' areas.
        x, y = (
            instance.local_points_m[:, :2].reshape(len(solid.profile), -1, 2)[:, : solid.side_count or None].T
        )
        areas_m2 = abs((x * np.roll(y, 1, 0) - y * np.roll(x, 1, 0)).sum(0)) / 2
        fill_ratio = (areas_m2[1:] + areas_m2[:-1]).mean() / 2 / np.prod((high_m - low_m)[:2])
        is_box = solid.is_box and not np.triu(instance.shear, 1).any()
        shapes.append([*np.sort(high_m - low_m + 2 * solid.rounding_m), fill_ratio, is_box])
    columns = {
        "points_m": [instance.points_m for instance in instances],
        "centres_m": centres_m,
        "shapes": shapes,
        "appearance_indices": [instance.appearance_index for instance in instances],
    }
    return {name: _pad_rows(rows, MAX_OBJECTS) for name, rows in columns.items()}


def _pad_rows(rows: list | np.ndarray, row_count: int) -> np.ndarray:
    """Repeat the last row, so that padding holds valid geometry."""
    return np.array(rows, np.float32)[np.minimum(np.arange(row_count), len(rows) - 1)]


def _sample_surface(rng: np.random.Generator, is_basket: bool, half_area_m: float) -> dict[str, np.ndarray]:
    """Return a basket's planes, or a board on a table before a backdrop, with a material for each region."""
    slope_rad = rng.uniform(0.25, 0.6) * is_basket
    outward = np.array([make_direction(index * np.pi / 2) for index in range(4)])
    normals = np.cos(slope_rad) * UP - np.sin(slope_rad) * outward
    offsets_m = np.sin(slope_rad) * half_area_m * rng.uniform(1.05, 1.4)
    surface = sample_material(rng, materials.sample_surface_colour(rng), 0.06, rng.uniform(0.15, 0.6))
    table = sample_material(rng, materials.sample_surface_colour(rng), 0.2, 0.6)
    backdrop = sample_material(rng, materials.sample_grey(rng), 0.85, 0.8)
    board_m = np.full(4, 9.0) if is_basket else half_area_m * rng.uniform(1.1, 2.2, 4)
    regions = [surface, table if rng.random() < 0.5 else surface, backdrop]
    return {
        "planes": np.vstack([(0, 0, 1, 0), np.column_stack([normals, np.full(4, offsets_m)])]),
        "plane_gains": np.append(1, rng.normal(1, rng.uniform(0, 0.12) * is_basket, 4)),
        "seam_darkness": np.array(max(rng.uniform(-0.5, 0.8), 0) * is_basket),
        "region_bounds_m": np.array([board_m, board_m + rng.uniform(0, 0.4, 4)]),
        "region_materials": np.array([material.to_row() for material in regions]),
    }


def _sample_lights(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return three directional lights, the first of which casts shadows, and how light is transported."""
    uniform, is_physical = rng.uniform, rng.random() < 0.6
    elevations_rad = uniform((0.5, 0.1, 0.1), 1.5)
    ambient, intensities = uniform(0.15, 0.65), uniform((0.1, 0, -0.2), (0.8, 0.5, 0.4)).clip(0)
    exposure = uniform(0.65, 1.15) / (ambient + intensities @ np.sin(elevations_rad))
    return {
        "light_directions": np.array(
            [make_direction(uniform(0, 2 * np.pi), angle) for angle in elevations_rad]
        ),
        "light_rgb": exposure * np.append(intensities, ambient)[:, None] * rng.normal(1, 0.04, (4, 3)),
        "gamma": np.array(uniform(1.2, 2.2) if is_physical else 1.0),
        "penumbra_rad": np.array(uniform(0.03, 0.4) if is_physical else 0.01),
        "occlusion": np.array(uniform(0.2, 1) * is_physical),
        "shininess": np.array(np.exp(uniform(1.5, 4.5))),
    }
