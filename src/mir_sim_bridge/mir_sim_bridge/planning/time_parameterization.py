"""Timing a joint path within the arm's speed, acceleration and jerk limits."""

from __future__ import annotations

import numpy as np
import ruckig
from scipy.ndimage import find_objects, gaussian_filter1d, label, map_coordinates

from mir_cell.robots.sawyer import JOINT_ACCELERATION_RAD_S2, JOINT_JERK_RAD_S3, JOINT_SPEED_RAD_S
from mir_cell.trajectory import PERIOD_S, Trajectory

_LIMITS = (0.9 * JOINT_SPEED_RAD_S, JOINT_ACCELERATION_RAD_S2, JOINT_JERK_RAD_S3)
_PATH_ACCELERATION_PER_S, _PATH_JERK_PER_S2 = 5.0, 50.0  # Relative to a segment's peak speed.
_CORNER_SMOOTHING_S = 0.055  # Rounds a right angle by 3 mm at the loaded speed.
_KNOTS_PER_PERIOD = 2
_MIN_STEP_RAD = 1e-9


def retime_trajectory(trajectory: Trajectory, pinch_positions_m: np.ndarray) -> tuple[Trajectory, np.ndarray]:
    """Retime each rest-to-rest segment within the joint limits, without raising its peak speed.

    Args:
        trajectory: the opening changes only while the arm is at rest.
        pinch_positions_m: (N, 3) at each waypoint.

    Returns:
        The new trajectory, and (N,) the new index of each waypoint. The index is exact for those at rest.
    """
    set_points, pieces, new_indices = trajectory.waypoints, [], np.arange(len(trajectory))
    is_moving = abs(np.diff(trajectory.joints_rad, axis=0)).max(1) > _MIN_STEP_RAD
    copied_count = 0
    for (steps,) in find_objects(label(is_moving)[0]):
        waypoints = slice(steps.start, steps.stop + 1)
        joints_rad = _retime_segment(trajectory.joints_rad[waypoints], pinch_positions_m[waypoints])
        pieces.append(set_points[copied_count : steps.start + 1])
        pieces.append(np.column_stack([joints_rad, np.full(len(joints_rad), set_points[steps.start, 7])]))
        copied_count = steps.stop + 1
        new_indices[steps.stop :] += len(joints_rad) - (steps.stop - steps.start)
    set_points = np.vstack([*pieces, set_points[copied_count:]])
    return Trajectory(set_points[:, :7], set_points[:, 7]), new_indices


def _retime_segment(joints_rad: np.ndarray, pinch_positions_m: np.ndarray) -> np.ndarray:
    """Return the waypoints (M, 7) after the first, on the smoothed path with a jerk-limited profile."""
    joint_steps_rad = np.linalg.norm(np.diff(joints_rad, axis=0), axis=1)
    pinch_steps_m = np.linalg.norm(np.diff(pinch_positions_m, axis=0), axis=1)
    # The path parameter is the time that the path would take at its peak speed.
    speed_fractions = np.maximum(
        joint_steps_rad / joint_steps_rad.max(), pinch_steps_m / (pinch_steps_m.max() + 1e-12)
    )
    parameter_s = PERIOD_S * np.append(0, speed_fractions.cumsum())
    knots_s = np.linspace(0, parameter_s[-1], _KNOTS_PER_PERIOD * len(parameter_s))
    knots_rad = np.column_stack([np.interp(knots_s, parameter_s, joint_rad) for joint_rad in joints_rad.T])
    sigma = _CORNER_SMOOTHING_S / knots_s[1]
    padding = int(4 * sigma) + 1
    padded_rad = np.pad(
        knots_rad, ((padding, padding), (0, 0)), "reflect", reflect_type="odd"
    )  # Keeps the ends.
    smoothed_rad = gaussian_filter1d(padded_rad, sigma, axis=0)

    speed_scale = 1.0
    while True:
        knot_indices = padding + _sample_profile(parameter_s[-1], speed_scale)[None] / knots_s[1]
        waypoints_rad = np.column_stack([map_coordinates(column, knot_indices) for column in smoothed_rad.T])
        waypoints_rad[-1] = joints_rad[-1]
        at_rest_rad = np.pad(np.vstack([joints_rad[:1], waypoints_rad]), ((2, 2), (0, 0)), "edge")
        excess = max(
            (abs(np.diff(at_rest_rad, order, axis=0)) / PERIOD_S**order / limit).max() ** (1 / order)
            for order, limit in enumerate(_LIMITS, 1)
        )
        if excess <= 1:
            return waypoints_rad
        speed_scale *= 0.97 / excess


def _sample_profile(distance: float, speed_scale: float) -> np.ndarray:
    """Sample Ruckig's time-optimal rest-to-rest profile from 0 to `distance` every `PERIOD_S`."""
    request, profile = ruckig.InputParameter(1), ruckig.Trajectory(1)
    request.current_position, request.target_position = [0.0], [distance]
    request.max_velocity = [speed_scale]
    request.max_acceleration = [_PATH_ACCELERATION_PER_S * speed_scale**2]
    request.max_jerk = [_PATH_JERK_PER_S2 * speed_scale**3]
    ruckig.Ruckig(1).calculate(request, profile)
    times_s = np.linspace(0, profile.duration, int(np.ceil(profile.duration / PERIOD_S)) + 1)[1:]
    return np.array([profile.at_time(time_s)[0][0] for time_s in times_s])
