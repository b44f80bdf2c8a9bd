"""Objects that the objects file does not list, as obstacles for the planner."""

from __future__ import annotations

import cv2
import numpy as np

from mir_cell.cell import Cell, Obstacle
from mir_cell.scene import Goals, Scene
from mir_sim_bridge.plan import Plan, PlanningOptions, Progress, Tracker, ignore_progress
from mir_utils.errors import JobError

_MARGIN_M = 0.002  # On each side, for the error of a shape that was estimated from two views.


def add_unlisted_obstacles(cell: Cell, unlisted: Scene) -> Cell:
    """Return `cell` with the upright bounding box of each object in `unlisted` as a further obstacle."""
    obstacles = [_fit_obstacle(unlisted.compute_corners_m(index)) for index in range(len(unlisted.objects))]
    return cell.model_copy(update={"obstacles": (*cell.obstacles, *obstacles)}) if obstacles else cell


def plan_around_unlisted(
    tracker: Tracker,
    goals: Goals,
    cell: Cell,
    unlisted: Scene,
    search: PlanningOptions,
    progress: Progress = ignore_progress,
) -> Plan:
    """Plan with the `unlisted` objects as obstacles. The `JobError` of a failure mentions them."""
    try:
        return tracker.plan(goals, add_unlisted_obstacles(cell, unlisted), search, progress=progress)
    except JobError as error:
        if unlisted.objects:
            error.args = (
                f"{error} The obstacles include: {', '.join(unlisted.objects.names)}. Remove any that is in "
                "the way, or list it with --objects if it is a support.",
            )
        raise


def _fit_obstacle(corners_m: np.ndarray) -> Obstacle:
    (x_m, y_m), (length_m, width_m), yaw_deg = cv2.minAreaRect(corners_m[:, :2].astype(np.float32))
    bottom_m, top_m = corners_m[:, 2].min(), corners_m[:, 2].max()
    return Obstacle(
        position_m=(x_m, y_m, (bottom_m + top_m) / 2),
        size_m=tuple(2 * _MARGIN_M + size_m for size_m in (length_m, width_m, top_m - bottom_m)),
        yaw_rad=np.radians(yaw_deg),
    )
