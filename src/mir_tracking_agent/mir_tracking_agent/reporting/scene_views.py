"""The data from which report.html's script draws the tracked shapes and the arm in its cell."""

from __future__ import annotations

from typing import Any

import numpy as np

from mir_cell.camera import stack_projections
from mir_cell.object_set import ObjectSet
from mir_cell.scene import Scene
from mir_sim_bridge.rendering.arm_geometry import ArmGeometry
from mir_tracking_agent.pipeline_types import Imitation, TrackedDemonstration

_MAX_VERTEX_COUNT = 150


def build_tracking_view(tracked: TrackedDemonstration) -> dict[str, Any]:
    """Return, for each of `tracked.frames`, the fitted poses and the detections, and the unlisted shapes."""
    observation, unlisted = tracked.observation, tracked.observation.unlisted
    indices = observation.time_s.searchsorted([pair.time_s for pair in tracked.frames])
    detected_px = (
        None if observation.detected_px is None else observation.detected_px[indices].astype(float).round(1)
    )
    return {
        "projections": stack_projections(tracked.cameras).tolist(),
        "size_px": tracked.cameras[0].width,
        "objects": _describe_objects(observation.objects),
        "poses": observation.poses[indices].round(4).tolist(),
        "is_seen": observation.is_visible[indices].tolist(),
        "detected_px": None
        if detected_px is None
        else np.where(np.isnan(detected_px), None, detected_px).tolist(),
        "unlisted": _list_corners_m(unlisted),
    }


def build_cell_view(imitation: Imitation, arm: ArmGeometry) -> dict[str, Any]:
    """Return the arm's capsules and the objects' poses over time, and the fixed boxes."""
    assert imitation.plan and imitation.goals
    return {
        "time_s": imitation.plan.trajectory.time_s[arm.waypoint_indices].round(2).tolist(),
        "segments_m": arm.segments_m.round(3).tolist(),
        "radii_m": arm.radii_m.round(3).tolist(),
        "rgb": arm.rgb.tolist(),
        "surface_m": arm.surface_corners_m.round(3).tolist(),
        "obstacles_m": arm.obstacle_corners_m.round(3).tolist(),
        "objects": _describe_objects(imitation.goals.objects),
        "poses": imitation.plan.poses[arm.waypoint_indices].round(4).tolist(),
    }


def _describe_objects(objects: ObjectSet) -> list[dict[str, Any]]:
    directions = np.random.default_rng(0).normal(size=(3, _MAX_VERTEX_COUNT))
    descriptions = []
    for entry in objects:
        vertices_m = entry.shape.vertices_m
        if len(vertices_m) > _MAX_VERTEX_COUNT:
            vertices_m = vertices_m[np.unique((vertices_m / vertices_m.std(0) @ directions).argmax(0))]
        rgb = [round(level) for level in entry.display_rgb]
        descriptions.append({"name": entry.name, "rgb": rgb, "vertices_m": vertices_m.round(4).tolist()})
    return descriptions


def _list_corners_m(scene: Scene) -> list[Any]:
    return [scene.compute_corners_m(index).round(4).tolist() for index in range(len(scene.objects))]
