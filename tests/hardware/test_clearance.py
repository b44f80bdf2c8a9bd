import mujoco
import numpy as np
import pytest

from mir_cell.camera import Camera
from mir_cell.cell import CANONICAL_CAMERAS, Basket, Cell, Obstacle
from mir_cell.robot_config import Post, RobotConfig
from mir_cell.robots.sawyer import JOINT_RANGE_RAD, STROKE_M
from mir_cell.trajectory import Trajectory
from mir_sim_bridge.physics.model_builder import build_cell_spec
from mir_sim_bridge.planning.cartesian_trajectory import GripperMotion
from mir_sim_bridge.planning.collision_checker import CollisionChecker
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_utils.errors import JobError


def plan_path_through(*points_m, speed_m_s=0.25):
    poses = np.column_stack([points_m, np.zeros((len(points_m), 3))])
    return ArmKinematics(Cell()).solve(GripperMotion(poses[0], STROKE_M).follow(poses, speed_m_s).waypoints)


def create_box(*position_m):
    return Cell(obstacles=[Obstacle(position_m=position_m, size_m=(0.05, 0.05, 0.05))])


@pytest.fixture(scope="module")
def pick_and_place():
    return plan_path_through((0.6, 0, 0.3), (0.52, -0.08, 0.073), (0.6, 0, 0.2), (0.68, 0.08, 0.073))


def test_check_accepts_motion_in_the_basket(pick_and_place):
    CollisionChecker(Cell()).check(pick_and_place)


@pytest.mark.parametrize(
    ("cell", "expected_text"),
    [
        (create_box(-0.15, 0, 0.55), "the head too close to obstacle 1"),
        (create_box(0.33, 0.05, 0.72), r"right_l\d too close to obstacle 1"),
        (create_box(0.64, 0.04, 0.13), "the gripper too close to obstacle 1"),
        (Cell(robot=RobotConfig(table_height_m=0.08)), "the gripper too close to the table"),
        (
            Cell(robot=RobotConfig(posts=[Post(position_m=(0.3, 0.1), top_m=1)])),
            r"the post at \(0.30, 0.10\)",
        ),
        (Cell(basket=Basket(position_m=(0.6, 0, 0.08)), robot=RobotConfig(table_height_m=0)), "the basket"),
        (Cell(robot={"workspace": {"low_m": (0.55, -1, 0), "high_m": (1, 1, 1)}}), "out of the workspace"),
        (Cell(limits={"pinch_speed_m_s": 0.2}), "above the speed limit"),
    ],
)
def test_check_names_link_and_obstacle(pick_and_place, cell, expected_text):
    with pytest.raises(JobError, match=expected_text):
        CollisionChecker(cell).check(pick_and_place)


@pytest.mark.parametrize(
    ("height_m", "expected_text"), [(0.3, "the left camera"), (0.9, r"post at \(0.68, 0.13\)")]
)
def test_cameras_and_posts_are_default_obstacles(pick_and_place, height_m, expected_text):
    left = Camera.from_look_at(np.array([0.68, 0.13, height_m]), np.array([0.6, 0, 0]), 200)
    cell = Cell(robot=RobotConfig(posts=[] if "camera" in expected_text else None))
    with pytest.raises(JobError, match=expected_text):
        CollisionChecker(cell.with_cameras((left, CANONICAL_CAMERAS[1]))).check(pick_and_place)


def test_path_between_valid_poses_is_checked():
    left, right = plan_path_through((0.6, -0.2, 0.3), (0.6, 0.2, 0.3)).joints_rad[[0, -1]]
    clearance = CollisionChecker(create_box(0.62, 0, 0.33))
    assert not clearance.find_violation_between(left, left, 0) and not clearance.find_violation_between(
        right, right, 0
    )
    assert "obstacle 1" in clearance.find_violation_between(left, right, 0)


@pytest.mark.parametrize(
    ("joints_rad", "expected_text"),
    [
        ([0, -1.9, 0, -2.6, 0, 0, 0], "into the head"),
        ([0, -1.2, 0, 3.1, 0, 0, 0], "right_j3 beyond its range"),
        ([np.nan] * 7, "not a number"),
    ],
)
def test_impossible_poses_are_refused(joints_rad, expected_text):
    with pytest.raises(JobError, match=expected_text):
        CollisionChecker(Cell()).check(Trajectory(np.array([joints_rad], float), np.zeros(1)))


def test_bounding_spheres_enclose_ray_hits_on_the_arm():
    rng, clearance = np.random.default_rng(0), CollisionChecker(Cell())
    model = build_cell_spec(Cell(), ()).compile()
    data, robot_only, hits = mujoco.MjData(model), np.array([0, 1, 0, 0, 0, 0], np.uint8), 0
    for _ in range(10):
        data.qpos[:7] = rng.uniform(*JOINT_RANGE_RAD.T)
        mujoco.mj_kinematics(model, data)
        spheres = clearance.compute_spheres(data.qpos[:7])
        for target_m in data.geom_xpos[model.geom_group == 1]:
            camera_position_m = target_m + rng.normal(0, 1, 3)
            ray = target_m - camera_position_m
            point_m = camera_position_m + ray * mujoco.mj_ray(
                model, data, camera_position_m, ray, robot_only, 1, -1, None
            )
            hits += (np.linalg.norm(spheres[:, :3] - point_m, axis=1) - spheres[:, 3]).min() < 1e-6
    assert hits == 10 * (model.geom_group == 1).sum()
