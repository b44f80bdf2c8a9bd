"""Seeded disturbances of a good stacking demonstration, and the words by which a refusal names each."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS, ObjectSet
from mir_cell.scene import Scene, get_orientation
from mir_cell.shape import Shape
from mir_cell.trajectory import PERIOD_S
from mir_perception.imaging.rectification import get_cell_views
from mir_sim_bridge.synthetic.animation import Step, animate_steps
from mir_sim_bridge.synthetic.demonstration_renderer import (
    CameraBump,
    Conditions,
    SyntheticDemonstration,
    create_motion_rng,
    render_episode,
)
from mir_sim_bridge.synthetic.demonstrator import Episode
from mir_sim_bridge.synthetic.everyday_objects import create_block
from mir_sim_bridge.synthetic.everyday_tasks import arrange_objects, plan_stacking_step

CAUSE_PATTERNS = {
    "undisturbed": None,
    "camera bump": r"camera \w+ moved",
    "frozen image": r"frozen",
    "dark interval": r"dark",
    "exposure change": r"exposure|[Ll]ight",
    "occlusion": r"hidden|lost|not seen",
    "exit from view": r"hidden|lost|not seen|leaves the view",
    "extra object": r"unlisted",
    "wrong size": r"off its shape",
    "wrong table height": r"basket's floor",
    "drop": r"fall|fell|drop",
}
_EDGE_M = 0.05
_DROP_HEIGHT_M, _GRAVITY_M_S2 = 0.08, 9.81
_OCCLUDER_RADIUS_FRACTION = 0.2


def render_faulty_demonstration(
    fault: str, manipulator: str, seed: int, cell: Cell
) -> tuple[SyntheticDemonstration, ObjectSet, Cell]:
    """Return a demonstration with `fault`, and the objects and cell that the imitator is given.

    The demonstration's own `objects`, `poses` and `cell` are the truth. An unlisted object comes last.
    """
    rng = create_motion_rng(seed)
    top, bottom = rng.permutation(len(DEFAULT_OBJECTS))[:2].tolist()
    episode = _animate_stack(fault, top, bottom, cell, rng)
    motion_m = np.linalg.norm(np.diff(episode.poses[:, top, :3], axis=0), axis=1)
    start_s = PERIOD_S * rng.uniform(5, np.flatnonzero(motion_m)[-10])
    conditions = Conditions(get_cell_views(cell))
    if fault == "camera bump":
        axis = rng.normal(size=3) * (1, 1, 0.5)
        rotation_rad = np.radians(rng.uniform(0.7, 4)) * axis / np.linalg.norm(axis)
        bump = CameraBump(start_s, int(rng.integers(2)), tuple(rotation_rad))
        conditions = replace(conditions, camera_bump=bump)
    demonstration = render_episode(episode, manipulator, seed, cell, conditions)
    demonstration = _disturb_images(fault, demonstration, top, start_s, rng)

    objects = list(DEFAULT_OBJECTS)
    if fault == "wrong size":
        edge_m = _EDGE_M * rng.uniform(1.25, 1.5) ** rng.choice([-1, 1])
        index = int(rng.choice([top, bottom]))
        objects[index] = replace(objects[index], shape=Shape.box((edge_m,) * 3))
    if fault == "wrong table height":
        x_m, y_m, z_m = cell.basket.position_m
        position_m = (x_m, y_m, z_m + rng.choice([-1, 1]) * rng.uniform(0.008, 0.04))
        cell = cell.model_copy(update={"basket": cell.basket.model_copy(update={"position_m": position_m})})
    return demonstration, ObjectSet(objects), cell


def _animate_stack(fault: str, top: int, bottom: int, cell: Cell, rng: np.random.Generator) -> Episode:
    start, (free_m,) = arrange_objects(DEFAULT_OBJECTS, cell, rng, [0.03])
    step = plan_stacking_step(start, top, bottom, rng)
    if fault == "exit from view":
        step = replace(step, extra_lift_m=rng.uniform(0.12, 0.2))
    if fault == "extra object":
        start = _add_neighbour(start, top, cell, rng)
    if fault != "drop":
        return animate_steps(start, [step], rng)
    release_pose = np.r_[free_m, start.poses[top, 2] + _DROP_HEIGHT_M, start.poses[top, 3:]]
    episode = animate_steps(start, [Step(top, release_pose, extra_lift_m=0.05)], rng)
    heights_m = episode.poses[:, top, 2]
    falling_m = heights_m[np.flatnonzero(np.diff(heights_m))[-1] + 5 :]
    falling_m -= np.minimum(_GRAVITY_M_S2 / 2 * (PERIOD_S * np.arange(len(falling_m))) ** 2, _DROP_HEIGHT_M)
    return episode


def _add_neighbour(scene: Scene, index: int, cell: Cell, rng: np.random.Generator) -> Scene:
    """Stand a block 5 to 25 mm from a face of object `index`, on the side with the most room."""
    block = create_block(str(rng.choice(["yellow", "white", "purple", "black"])), (0.04, 0.04, _EDGE_M))
    sides = get_orientation(scene.poses[index]).apply([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)])
    candidates_m = scene.positions_m[index] + (0.045 + rng.uniform(0.005, 0.025)) * sides
    others_m = np.delete(scene.positions_m, index, axis=0)
    clearances_m = [
        min(
            np.linalg.norm(others_m - centre_m, axis=1).min() - 0.04,
            -cell.basket.compute_floor_overhang_m(centre_m),
        )
        for centre_m in candidates_m
    ]
    pose = np.r_[candidates_m[np.argmax(clearances_m)], scene.poses[index, 3:]]
    return Scene(ObjectSet([*scene.objects, block]), np.vstack([scene.poses, pose]))


def _disturb_images(
    fault: str, demonstration: SyntheticDemonstration, index: int, start_s: float, rng: np.random.Generator
) -> SyntheticDemonstration:
    """Apply a fault of the images from `start_s` on. An occluder covers object `index` in both views."""
    images = np.stack([pair.images for pair in demonstration.pairs])
    time_s = np.array([pair.time_s for pair in demonstration.pairs])
    first, stop = time_s.searchsorted([start_s, start_s + rng.uniform(0.5, 1.5)])
    if fault == "frozen image":
        view = rng.integers(2)
        images[first:, view] = images[first, view]
    elif fault == "dark interval":
        images[first:stop] //= 25
    elif fault == "exposure change":
        images[first:] = (images[first:] * rng.uniform(1.3, 1.8) ** rng.choice([-1, 1])).clip(0, 255)
    elif fault == "occlusion":
        rows, columns = np.indices(images.shape[2:4])
        for frame in range(first, stop if rng.random() < 0.7 else len(images)):
            for image, camera in zip(images[frame], demonstration.cameras, strict=True):
                u_px, v_px = camera.project(demonstration.poses[frame, index, :3])
                image[np.hypot(columns - u_px, rows - v_px) < _OCCLUDER_RADIUS_FRACTION * camera.width] = 90
    pairs = [replace(pair, images=views) for pair, views in zip(demonstration.pairs, images, strict=True)]
    return replace(demonstration, pairs=pairs)
