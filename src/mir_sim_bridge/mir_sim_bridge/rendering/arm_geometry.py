"""The arm and its cell as plain geometry along a trajectory, for viewers that do their own drawing."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import mujoco
import numpy as np

from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet
from mir_cell.trajectory import Trajectory
from mir_sim_bridge.physics.model_builder import build_cell_spec, make_qpos

MAX_CLEARANCE_M = 0.3
_ROBOT_GROUP = 1
_BOX_CORNERS = np.array(list(product((-1, 1), repeat=3)))


@dataclass(frozen=True, eq=False)
class ArmGeometry:
    """G capsules that approximate the arm at T waypoints, and the fixed boxes. All is in `base`.

    Attributes:
        waypoint_indices: (T,).
        segments_m: (T, G, 2, 3) the ends of each capsule's axis.
        radii_m: (G,).
        rgb: (G, 3) from 0 to 255.
        surface_corners_m, obstacle_corners_m: (B, 8, 3) of the work surface's slabs, and of the obstacles.
        clearances_m: by part, (T,) its distance from those boxes, up to `MAX_CLEARANCE_M`.
    """

    waypoint_indices: np.ndarray
    segments_m: np.ndarray
    radii_m: np.ndarray
    rgb: np.ndarray
    surface_corners_m: np.ndarray
    obstacle_corners_m: np.ndarray
    clearances_m: dict[str, np.ndarray]


def sample_arm_geometry(cell: Cell, trajectory: Trajectory, max_count: int) -> ArmGeometry:
    """Return the geometry at up to `max_count` evenly spaced waypoints, the first and last included."""
    spec = build_cell_spec(cell, ObjectSet())
    spec.delete(spec.geom("head"))  # It is the volume that the head sweeps, not its shape.
    model = spec.compile()
    data = mujoco.MjData(model)
    robot = np.flatnonzero(model.geom_group == _ROBOT_GROUP)
    surface, obstacles = (
        np.flatnonzero(model.geom_bodyid == model.body(name).id) for name in ("basket", "obstacles")
    )
    is_gripper = model.geom_bodyid[robot] >= model.body("gripper").id
    is_moving_link = ~is_gripper & (model.geom_bodyid[robot] > model.body("right_l0").id)
    pairs = {
        name: list(product(robot[mask].tolist(), [*surface.tolist(), *obstacles.tolist()]))
        for name, mask in (("links", is_moving_link), ("gripper", is_gripper))
    }
    half_axes_m, radii_m = map(np.array, zip(*(_fit_capsule(model, geom) for geom in robot), strict=True))
    indices = np.linspace(0, len(trajectory) - 1, min(max_count, len(trajectory))).round().astype(int)
    segments_m, clearances_m = [], {name: np.zeros(len(indices)) for name in pairs}
    for sample, index in enumerate(indices):
        data.qpos[:] = make_qpos(trajectory.joints_rad[index], trajectory.opening_m[index], np.empty(0))
        mujoco.mj_kinematics(model, data)
        offsets_m = np.einsum("gij,gj->gi", data.geom_xmat[robot].reshape(-1, 3, 3), half_axes_m)
        segments_m.append(data.geom_xpos[robot, None] + np.stack([-offsets_m, offsets_m], axis=1))
        for name, geom_pairs in pairs.items():
            distance_m = MAX_CLEARANCE_M
            for first, second in geom_pairs:
                distance_m = min(
                    distance_m, mujoco.mj_geomDistance(model, data, first, second, max(distance_m, 0), None)
                )
            clearances_m[name][sample] = distance_m

    def get_corners_m(geoms: np.ndarray) -> np.ndarray:
        rotations = data.geom_xmat[geoms].reshape(-1, 3, 3)
        return (
            _BOX_CORNERS * model.geom_size[geoms, None] @ rotations.swapaxes(1, 2)
            + data.geom_xpos[geoms, None]
        )

    rgb = (255 * model.geom_rgba[robot, :3]).round().astype(int)
    return ArmGeometry(
        indices,
        np.array(segments_m),
        radii_m,
        rgb,
        get_corners_m(surface),
        get_corners_m(obstacles),
        clearances_m,
    )


def _fit_capsule(model: mujoco.MjModel, geom: int) -> tuple[np.ndarray, float]:
    """Return half of the axis (3,) in the geom's frame, and the radius, of a capsule of the same extent."""
    half_sizes_m = model.geom_aabb[geom, 3:]
    radius_m = float(np.median(half_sizes_m))
    return np.eye(3)[half_sizes_m.argmax()] * (half_sizes_m.max() - radius_m), radius_m
