"""report.html: the verdict and warnings, what was seen in the demonstration, and the plan."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from mir_cell.object_set import ObjectSet
from mir_cell.robots.sawyer import JOINT_NAMES, JOINT_RANGE_RAD
from mir_cell.scene import Move, get_orientation
from mir_perception.tracking.support_relations import ROTATED_RAD
from mir_sim_bridge.rendering.arm_geometry import MAX_CLEARANCE_M, sample_arm_geometry
from mir_tracking_agent.pipeline_types import Imitation
from mir_tracking_agent.reporting.scene_views import build_cell_view, build_tracking_view
from mir_utils.html_report import (
    Filmstrip,
    encode_image_uri,
    format_css_colour,
    get_frame_stride,
    render_page,
)

_CHART_SIZE = np.array([1000, 110])
_MAP_PX = 300
_SCALE_BAR_M = 0.05
_ARM_SAMPLE_COUNT = 80
# As seen from between the cameras: y to the right, and x or -z down the page.
_PROJECTIONS = {
    "From above": np.array([[0, 1, 0], [1, 0, 0]]),
    "From the front": np.array([[0, 1, 0], [0, 0, -1]]),
}
_FAILURE_TIME_PATTERN = re.compile(r"\b(?:at|from) (\d+\.\d+)(?: to \d+\.\d+)? s\b", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class _PathMap:
    """The objects' paths in one projection, as (K, N, 2) SVG points."""

    caption: str
    demonstrated: np.ndarray
    imitated: np.ndarray
    scale_bar_px: float


@dataclass(frozen=True, eq=False)
class _Plot:
    """Curves over the plan's time, as (N, 2) SVG points by legend entry."""

    identifier: str
    title: str
    top_label: str
    bottom_label: str
    curves: dict[str, np.ndarray]


def render_report(imitation: Imitation, result: dict[str, Any]) -> str:
    """Return the page for `imitation`, whose result.json holds `result`."""
    tracked, goals = imitation.tracked, imitation.goals
    strip = Filmstrip.from_pairs(
        [pair.time_s for pair in tracked.frames], [pair.images for pair in tracked.frames]
    )
    values = {"imitated": None, "cell_view": None, "clock_s": strip.time_s, "duration_s": strip.time_s[-1]}
    if imitation.plan:
        values |= _describe_plan(imitation, np.array(strip.time_s))
    failure_time = None if imitation.plan else _FAILURE_TIME_PATTERN.search(result["reason"] or "")
    return render_page(
        __package__,
        "report.html",
        result=result,
        name=tracked.bag.resolve().name,
        colours=[format_css_colour(rgb) for rgb in tracked.observation.objects.display_rgb],
        object_names=tracked.observation.objects.names,
        demonstrated=strip,
        tracking_view=build_tracking_view(tracked),
        start_s=failure_time and float(failure_time[1]),
        moves=[_describe_move(move, goals.objects) for move in goals.moves] if goals else [],
        overlay=None if imitation.overlay is None else encode_image_uri(imitation.overlay),
        maps=_build_path_maps(imitation),
        curve=_build_learning_curve(imitation),
        chart=_CHART_SIZE,
        map_px=_MAP_PX,
        **values,
    )


def _describe_plan(imitation: Imitation, frame_times_s: np.ndarray) -> dict[str, Any]:
    """Return the template values of the plan: its rendering, goals, arm and plots."""
    plan, rendering, progress = imitation.plan, imitation.rendering, imitation.progress
    assert plan and rendering and progress
    frame_slice = slice(None, None, get_frame_stride(len(rendering.time_s)))
    duration_s, reached_s = rendering.time_s[-1], progress.reached_s[progress.reached]
    corners = np.column_stack(
        [np.repeat([0, *reached_s, duration_s], 2)[1:-1], np.repeat(range(len(reached_s) + 1), 2)]
    )
    arm = sample_arm_geometry(imitation.cell, plan.trajectory, _ARM_SAMPLE_COUNT)
    phases = plan.trajectory.time_s[arm.waypoint_indices] / duration_s

    def build_curve(fractions: np.ndarray) -> np.ndarray:
        return _CHART_SIZE * np.column_stack([phases, 1 - fractions])

    joint_curves = {}
    for name, angles_rad, limits_rad in zip(
        JOINT_NAMES, plan.trajectory.joints_rad.T, JOINT_RANGE_RAD, strict=True
    ):
        label = f"{name}: {np.degrees(angles_rad.min()):.0f}° to {np.degrees(angles_rad.max()):.0f}°"
        joint_curves[label] = build_curve(np.interp(angles_rad[arm.waypoint_indices], limits_rad, (0, 1)))
    clearance_curves = {
        f"{part}: least sampled {1000 * values_m.min():.0f} mm": build_curve(values_m / MAX_CLEARANCE_M)
        for part, values_m in arm.clearances_m.items()
    }
    clearance_title = "Clearance from the work surface and the obstacles"
    return {
        "imitated": Filmstrip.from_pairs(
            rendering.time_s[frame_slice].tolist(), list(rendering.images[frame_slice])
        ),
        "clock_s": progress.align_times_s(frame_times_s, duration_s).round(3).tolist(),
        "duration_s": duration_s,
        "staircase": _CHART_SIZE * ((0, 1) + corners / (duration_s, -max(len(progress.reached), 1))),
        "cell_view": build_cell_view(imitation, arm),
        "plots": [
            _Plot("joints", "Joints within their ranges", "upper limit", "lower limit", joint_curves),
            _Plot("clearances", clearance_title, f"{1000 * MAX_CLEARANCE_M:.0f} mm", "0", clearance_curves),
        ],
    }


def _describe_move(move: Move, objects: ObjectSet) -> tuple[str, int, str]:
    """Return the time interval, the object's index, and what happened to it."""
    distance_mm = 1000 * np.linalg.norm(np.diff(move.poses[:, :3], axis=0), axis=1).sum()
    clauses = [f"{'carried' if move.lifted else 'pushed'} {distance_mm:.0f} mm"]
    angle_rad = objects[move.index].symmetry.compute_error_rad(
        get_orientation(move.poses[0]), get_orientation(move.poses[-1])
    )
    if angle_rad > ROTATED_RAD:
        clauses.append(f"rotated by {np.degrees(angle_rad):.0f}°")
    if move.carried_indices:
        clauses.append(f"with {' and '.join(objects.names[index] for index in move.carried_indices)} on it")
    if move.lifted:
        clauses.append(
            f"set on {' and '.join(objects.names[index] for index in move.supports) or 'the floor'}"
        )
    return f"{move.time_s[0]:.1f} to {move.time_s[-1]:.1f} s", move.index, ", ".join(clauses)


def _build_learning_curve(imitation: Imitation) -> np.ndarray:
    """Return (N, 2) SVG points."""
    points = np.reshape(
        [(point.steps, 1 - point.reached / max(point.goals, 1)) for point in imitation.curve], (-1, 2)
    )
    return _CHART_SIZE * points / (points[:, 0].max(initial=1), 1)


def _build_path_maps(imitation: Imitation) -> list[_PathMap]:
    tracks_m = imitation.observation.positions_m
    demonstrated_m = tracks_m[:: get_frame_stride(len(tracks_m))].swapaxes(0, 1)
    imitated_m = imitation.plan.poses[..., :3].swapaxes(0, 1) if imitation.plan else demonstrated_m[:, :0]
    points_m = np.concatenate([demonstrated_m, imitated_m], axis=1).reshape(-1, 3)
    middle_m = (points_m.min(0) + points_m.max(0)) / 2
    scale = 0.85 * _MAP_PX / np.ptp(points_m, axis=0).max().clip(0.1)
    return [
        _PathMap(
            caption,
            _MAP_PX / 2 + scale * (demonstrated_m - middle_m) @ axes.T,
            _MAP_PX / 2 + scale * (imitated_m - middle_m) @ axes.T,
            scale * _SCALE_BAR_M,
        )
        for caption, axes in _PROJECTIONS.items()
    ]
