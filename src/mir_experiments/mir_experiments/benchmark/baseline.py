"""The baseline: colour-blob tracking and a scripted pick and place."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import median_filter

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.robots.sawyer import STROKE_M
from mir_cell.trajectory import Trajectory
from mir_demo_capture.demonstration import open_demonstration
from mir_perception.detectors.blobs import BlobTrack, track_blobs
from mir_sim_bridge.physics.arm_simulator import CellSim
from mir_sim_bridge.planning.cartesian_trajectory import GripperMotion
from mir_sim_bridge.planning.grasps import compute_heading
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_utils.errors import JobError

_HALF_CUBE_M, _GRIP_M, _DROP_M, _HOVER_M = 0.025, 0.03, 0.003, 0.09
_SPEED_M_S = 0.12
_END_FRAME_COUNT = 3


def fill_missing_positions_m(track: BlobTrack) -> np.ndarray:
    """Return positions (N, 3, 3), interpolated and median-filtered. Raise JobError for an unseen object."""
    columns = []
    for column in track.positions_m.reshape(len(track.time_s), -1).T:
        if not (is_known := np.isfinite(column)).any():
            raise JobError("An object has no blob.")
        columns.append(median_filter(np.interp(track.time_s, track.time_s[is_known], column[is_known]), 3))
    return np.transpose(columns).reshape(-1, 3, 3)


def make_scripted_trajectory(positions_m: np.ndarray, cell: Cell) -> Trajectory:
    """Return a pick and place of the object that moves farthest, at the maximum height of its path."""
    index = np.linalg.norm(positions_m - positions_m[0], axis=2).max(0).argmax()
    starts_m, ends_m = (
        np.median(positions_m[:_END_FRAME_COUNT], 0),
        np.median(positions_m[-_END_FRAME_COUNT:], 0),
    )
    pick_m, place_m = (_snap_to_stack_level(place_m[index], cell) for place_m in (starts_m, ends_m))
    transit_height_m = max(positions_m[:, index, 2].max(), place_m[2] + 0.01)

    # Blobs give no orientation, so the yaw with the largest finger clearance is used.
    yaws_rad = np.linspace(-np.pi / 2, np.pi / 2, 8, endpoint=False)
    others_m = np.delete(starts_m, index, axis=0) - pick_m
    fingers_m = np.array([-0.05, 0.05])[:, None, None] * compute_heading(yaws_rad)
    yaw_rad = yaws_rad[np.linalg.norm(fingers_m[:, :, None] - others_m, axis=-1).min((0, 2)).argmax()]

    def make_gripper_pose(place_m: np.ndarray, height_m: float) -> np.ndarray:
        return np.r_[place_m[:2], height_m, yaw_rad, 0, 0]

    motion = GripperMotion(make_gripper_pose(pick_m, pick_m[2] + _HOVER_M), STROKE_M)
    motion.follow(make_gripper_pose(pick_m, pick_m[2]), _SPEED_M_S).wait(0.2).grip(_GRIP_M).wait(0.2)
    via_poses = [
        make_gripper_pose(pick_m, transit_height_m),
        make_gripper_pose(place_m, transit_height_m),
        make_gripper_pose(place_m, place_m[2] + _DROP_M),
    ]
    motion.follow(np.array(via_poses), _SPEED_M_S).wait(0.2).grip(STROKE_M)
    return ArmKinematics(cell).solve(
        motion.follow(make_gripper_pose(place_m, place_m[2] + _HOVER_M), _SPEED_M_S).waypoints
    )


def _snap_to_stack_level(position_m: np.ndarray, cell: Cell) -> np.ndarray:
    """Return `position_m` at the nearest height at which a cube rests on the floor or on other cubes."""
    lowest_m = cell.basket.position_m[2] + _HALF_CUBE_M
    level = max(round((position_m[2] - lowest_m) / (2 * _HALF_CUBE_M)), 0)
    return np.append(position_m[:2], lowest_m + 2 * _HALF_CUBE_M * level)


def _plan_and_check(bag: Path) -> None:
    """Plan from `bag` and simulate one attempt. `mir speed` times this as a process."""
    recording = open_demonstration(bag, Cell())
    positions_m = fill_missing_positions_m(track_blobs(recording.pairs(), recording.cameras))
    trajectory, sim = (
        make_scripted_trajectory(positions_m, recording.cell),
        CellSim(recording.cell, DEFAULT_OBJECTS),
    )
    poses = [[*_snap_to_stack_level(position_m, recording.cell), 1, 0, 0, 0] for position_m in positions_m[0]]
    sim.reset(trajectory.joints_rad[0], trajectory.opening_m[0], np.array(poses))
    for set_point in zip(trajectory.joints_rad, trajectory.opening_m, strict=True):
        sim.step(*set_point)
    print(sorted(sim.find_stacks()))


if __name__ == "__main__":
    _plan_and_check(Path(sys.argv[1]))
