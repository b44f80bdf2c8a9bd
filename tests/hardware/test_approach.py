"""The moves are played in the full simulation, whose contacts are the independent answer."""

import numpy as np
import pytest

from mir_cell.arm import ArmState
from mir_cell.cell import Cell, Obstacle
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.robots.sawyer import NEUTRAL_RAD, STROKE_M
from mir_cell.scene import Scene
from mir_cell.trajectory import PERIOD_S
from mir_sim_bridge.physics.arm_simulator import ROBOT, CellSim
from mir_sim_bridge.planning.approach import plan_approach, plan_park
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_utils.errors import JobError

SCENE = Scene(DEFAULT_OBJECTS, np.array([[0.6, y, 0.0733, 1, 0, 0, 0] for y in (-0.08, 0, 0.08)]))


def solve_joints_rad(*point_m):
    return ArmKinematics(Cell()).solve(np.r_[point_m, 0, 0, 0, STROKE_M][None]).joints_rad[0]


def simulate_trajectory(sim, trajectory):
    """The pinch point's path, and whether the robot touched anything."""
    path_m, touched = [], False
    for set_point in zip(trajectory.joints_rad, trajectory.opening_m, strict=True):
        sim.step(*set_point)
        path_m.append(sim.pinch_m)
        touched |= sim.compute_contacts()[ROBOT].any()
    return np.array(path_m), touched


def check_approach(cell, start_rad, goal_rad):
    trajectory = plan_approach(cell, SCENE, ArmState(start_rad, STROKE_M, False), goal_rad, 0.06)
    sim = CellSim(cell, DEFAULT_OBJECTS)
    sim.reset(start_rad, STROKE_M, SCENE.poses)
    path_m, touched = simulate_trajectory(sim, trajectory)
    assert not touched
    assert np.allclose(trajectory.joints_rad[[0, -2, -1]], [start_rad, goal_rad, goal_rad])
    assert trajectory.opening_m[-1] == 0.06
    assert np.linalg.norm(np.diff(path_m, axis=0), axis=1).max() / PERIOD_S < 0.12
    assert abs(np.diff(trajectory.joints_rad, axis=0)).max() / PERIOD_S < 0.351
    return path_m


def test_approach_lifts_vertically_from_around_an_object():
    path_m = check_approach(Cell(), solve_joints_rad(0.6, -0.08, 0.075), solve_joints_rad(0.65, 0.1, 0.25))
    assert np.ptp(path_m[path_m[:, 2] < 0.2, :2], axis=0).max() < 0.003


def test_approach_avoids_obstacle():
    cell = Cell(obstacles=[Obstacle(position_m=(0.68, 0, 0.2), size_m=(0.1, 0.04, 0.3))])
    check_approach(cell, solve_joints_rad(0.62, -0.2, 0.3), solve_joints_rad(0.62, 0.2, 0.3))


@pytest.mark.parametrize("seed", range(4))
def test_approach_succeeds_from_random_start(seed):
    start_rad = solve_joints_rad(0.5, 0, 0.5) + np.random.default_rng(seed).uniform(-0.4, 0.4, 7)
    check_approach(Cell(), start_rad, solve_joints_rad(0.6, 0, 0.22))


def test_approach_succeeds_from_outside_the_workspace():
    check_approach(Cell(), np.zeros(7), solve_joints_rad(0.6, 0, 0.22))


def test_approach_refuses_neutral_pose_as_goal():
    with pytest.raises(JobError, match="too close"):
        plan_approach(
            Cell(), SCENE, ArmState(solve_joints_rad(0.6, 0, 0.3), STROKE_M, False), NEUTRAL_RAD, STROKE_M
        )


def test_approach_without_short_path_asks_for_hand_guiding():
    wall = Cell(obstacles=[Obstacle(position_m=(1, 0, 0.7), size_m=(1.3, 0.02, 1.4))])
    with pytest.raises(JobError, match="Squeeze the cuff"):
        check_approach(wall, solve_joints_rad(0.4, -0.4, 0.4), solve_joints_rad(0.4, 0.4, 0.4))


def test_held_object_is_kept_by_park_and_refused_by_approach():
    sim, start_rad = CellSim(Cell(), DEFAULT_OBJECTS), solve_joints_rad(0.6, -0.08, 0.075)
    sim.reset(start_rad, STROKE_M, SCENE.poses)
    for opening_m in np.linspace(STROKE_M, 0.03, 20):
        sim.step(start_rad, opening_m)
    holding = ArmState(sim.joints_rad, 0.05, True)
    with pytest.raises(JobError, match="holds something"):
        plan_approach(Cell(), SCENE, holding, solve_joints_rad(0.6, 0, 0.3), STROKE_M)
    simulate_trajectory(sim, plan_park(Cell(), SCENE, holding))
    assert np.allclose(sim.poses[0, :3], (0.6, 0, 0.3), atol=0.01)
    assert np.allclose(sim.poses[1:], SCENE.poses[1:], atol=1e-3)
