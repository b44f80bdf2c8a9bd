"""Everyday tasks: random objects, a random layout, and the moves that a demonstrator makes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mir_cell.camera import Camera
from mir_cell.cell import CANONICAL_CAMERAS, Basket, Cell
from mir_cell.object_set import ObjectSet, SceneObject
from mir_cell.scene import Scene, get_orientation, make_poses
from mir_sim_bridge.planning.grasps import compute_heading
from mir_sim_bridge.synthetic import everyday_objects as catalogue
from mir_sim_bridge.synthetic.animation import Step
from mir_sim_bridge.synthetic.layout import sample_layout
from mir_utils.errors import InputError

_VESSEL_FLOOR_M = 0.005
_BAR_M = (0.03, 0.04, 0.08)
_TIP_OVER = Rotation.from_euler("x", np.pi / 2)


@dataclass(frozen=True, eq=False)
class TaskScript:
    """A task in one scene of `cell`."""

    cell: Cell
    start: Scene
    steps: list[Step]


def create_task(name: str, cell: Cell, rng: np.random.Generator) -> TaskScript:
    """Return a random instance of the task `name`, a key of `TASKS`."""
    if name not in TASKS:
        raise InputError(f"There is no task {name!r}. Choose from {', '.join(TASKS)}.")
    return TASKS[name](cell, rng)


def arrange_objects(
    objects: Sequence[SceneObject], cell: Cell, rng: np.random.Generator, free_radii_m: Sequence[float] = ()
) -> tuple[Scene, np.ndarray]:
    """Stand the objects apart on the floor. Also return the centres (F, 2) of free discs of given radii."""
    radii_m = [np.linalg.norm(entry.shape.vertices_m[:, :2], axis=1).max() for entry in objects]
    centres_m = sample_layout(cell.basket, np.array([*radii_m, *free_radii_m]), rng)
    poses = [
        _get_resting_pose(entry, centre_m, cell.basket.position_m[2], _rotate_z(rng.uniform(-np.pi, np.pi)))
        for entry, centre_m in zip(objects, centres_m[: len(objects)], strict=True)
    ]
    return Scene(ObjectSet(objects), np.array(poses)), centres_m[len(objects) :]


def plan_stacking_step(scene: Scene, top: int, bottom: int, rng: np.random.Generator) -> Step:
    """Return the step that puts object `top` on object `bottom`, or in it if that is concave."""
    heights_m = scene.compute_corners_m(bottom)[:, 2]
    is_vessel = scene.objects[bottom].shape.is_concave
    surface_m = heights_m.min() + _VESSEL_FLOOR_M if is_vessel else heights_m.max()
    centre_m = scene.positions_m[bottom, :2] + rng.uniform(-0.003, 0.003, 2)
    rotation = _rotate_z(rng.uniform(-0.3, 0.3)) * get_orientation(scene.poses[top])
    return Step(top, _get_resting_pose(scene.objects[top], centre_m, surface_m, rotation))


def _get_resting_pose(
    scene_object: SceneObject, centre_m: np.ndarray, surface_m: float, rotation: Rotation
) -> np.ndarray:
    height_m = surface_m - rotation.apply(scene_object.shape.vertices_m)[:, 2].min()
    return make_poses(np.append(centre_m, height_m), rotation)


def _rotate_z(yaw_rad: float) -> Rotation:
    return Rotation.from_euler("z", yaw_rad)


def _sample_colours(rng: np.random.Generator, count: int) -> list[str]:
    return rng.choice(list(catalogue.BLOCK_COLOURS), count, replace=False).tolist()


def _create_cubes(rng: np.random.Generator, count: int) -> list[SceneObject]:
    edges_m = rng.integers(36, 47, count) / 1000
    colours = _sample_colours(rng, count)
    return [catalogue.create_block(name, (edge,) * 3) for name, edge in zip(colours, edges_m, strict=True)]


def _stack_first_on_second(objects: list[SceneObject], cell: Cell, rng: np.random.Generator) -> TaskScript:
    start, _ = arrange_objects(objects, cell, rng)
    return TaskScript(cell, start, [plan_stacking_step(start, 0, 1, rng)])


def _create_colours(cell: Cell, rng: np.random.Generator) -> TaskScript:
    return _stack_first_on_second(_create_cubes(rng, int(rng.integers(2, 6))), cell, rng)


def _create_lookalikes(cell: Cell, rng: np.random.Generator) -> TaskScript:
    block, base = _create_cubes(rng, 2)
    return _stack_first_on_second([block, base, replace(block, name=f"other {block.name}")], cell, rng)


def _create_onto(cell: Cell, rng: np.random.Generator) -> TaskScript:
    objects = [catalogue.create_bottle(rng), catalogue.create_saucer(), *_create_cubes(rng, 1)]
    return _stack_first_on_second(objects, cell, rng)


def _create_into(cell: Cell, rng: np.random.Generator) -> TaskScript:
    block_colour, can_colour = _sample_colours(rng, 2)
    block = catalogue.create_block(block_colour, (0.036, 0.036, 0.055))
    return _stack_first_on_second(
        [block, catalogue.create_bowl(), catalogue.create_can(can_colour)], cell, rng
    )


def _create_plate(cell: Cell, rng: np.random.Generator) -> TaskScript:
    """A block goes on a plate, on a large flat table that is seen from farther away."""
    table = Basket(position_m=cell.basket.position_m, floor_m=(0.36, 0.42), wall_slope_rad=0)
    centre_m, intrinsics = np.array(table.position_m), np.array([[520, 0, 319.5], [0, 520, 239.5], [0, 0, 1]])
    left, right = (
        Camera.from_look_at(centre_m + 1.4 * (camera.position_m - centre_m), centre_m, 1.0).base_from_optical
        for camera in CANONICAL_CAMERAS
    )
    cameras = Camera(640, 480, intrinsics, left), Camera(640, 480, intrinsics, right)
    cell = cell.model_copy(update={"basket": table}).with_cameras(cameras)
    block, *others = _create_cubes(rng, 3)
    return _stack_first_on_second([block, catalogue.create_plate(), *others], cell, rng)


def _create_sequence(cell: Cell, rng: np.random.Generator) -> TaskScript:
    """Two stacks are built, and the top of the first goes on the second."""
    start, _ = arrange_objects(_create_cubes(rng, 4), cell, rng)
    scene, steps = start, []
    for top, bottom in ((0, 1), (2, 3), (0, 2)):
        steps.append(plan_stacking_step(scene, top, bottom, rng))
        scene = scene.with_pose(top, steps[-1].end_pose)
    return TaskScript(cell, start, steps)


def _create_drag(cell: Cell, rng: np.random.Generator) -> TaskScript:
    """A block is stacked on another, which is then dragged with it."""
    start, (target_m,) = arrange_objects(_create_cubes(rng, 2), cell, rng, [0.05])
    end_pose = np.r_[target_m, start.poses[1, 2:]]
    drag = Step(1, end_pose, is_lifted=False, carried_indices=(0,))
    return TaskScript(cell, start, [plan_stacking_step(start, 0, 1, rng), drag])


def _reorient_bar(cell: Cell, rng: np.random.Generator, before: Rotation, after: Rotation) -> TaskScript:
    """A bar is rotated in place. `before` and `after` are its orientations, but for a random yaw."""
    bar_colour, can_colour = _sample_colours(rng, 2)
    bar = catalogue.create_block(bar_colour, _BAR_M, "bar")
    others, (centre_m,) = arrange_objects([catalogue.create_can(can_colour)], cell, rng, [0.07])
    yaw = _rotate_z(rng.uniform(-np.pi, np.pi))
    start_pose, end_pose = (
        _get_resting_pose(bar, centre_m, cell.basket.position_m[2], yaw * rotation)
        for rotation in (before, after)
    )
    start = Scene(ObjectSet([bar, *others.objects]), np.vstack([start_pose, others.poses]))
    return TaskScript(cell, start, [Step(0, end_pose)])


def _create_bridge(cell: Cell, rng: np.random.Generator) -> TaskScript:
    beam_colour, *pillar_colours = _sample_colours(rng, 3)
    beam = catalogue.create_block(beam_colour, (0.11, 0.03, 0.024), "beam")
    pillars = [catalogue.create_block(colour, (0.036, 0.036, 0.04), "pillar") for colour in pillar_colours]
    scene, (centre_m,) = arrange_objects([beam], cell, rng, [0.062])
    floor_m, rotation = (
        cell.basket.position_m[2],
        _rotate_z(rng.uniform(-0.7, 0.7)) * get_orientation(scene.poses[0]),
    )
    offset_m = 0.037 * compute_heading(rotation.as_euler("zyx")[0])[:2]
    poses = [
        _get_resting_pose(pillar, centre_m + sign * offset_m, floor_m, rotation)
        for pillar, sign in zip(pillars, (-1, 1), strict=True)
    ]
    start = Scene(ObjectSet([beam, *pillars]), np.vstack([scene.poses, *poses]))
    end_pose = _get_resting_pose(beam, centre_m, start.compute_corners_m(1)[:, 2].max(), rotation)
    return TaskScript(cell, start, [Step(0, end_pose)])


TASKS: dict[str, Callable[[Cell, np.random.Generator], TaskScript]] = {
    "colours": _create_colours,
    "lookalikes": _create_lookalikes,
    "onto": _create_onto,
    "plate": _create_plate,
    "sequence": _create_sequence,
    "drag": _create_drag,
    "into": _create_into,
    "stand": lambda cell, rng: _reorient_bar(cell, rng, _TIP_OVER, Rotation.identity()),
    "lay": lambda cell, rng: _reorient_bar(cell, rng, Rotation.identity(), _TIP_OVER),
    "turn": lambda cell, rng: _reorient_bar(
        cell, rng, _TIP_OVER, _rotate_z(rng.uniform(1, 1.57)) * _TIP_OVER
    ),
    "bridge": _create_bridge,
}
