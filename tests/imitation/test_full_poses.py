"""Reorientation, containers, bridges and dragged stacks, from scripted poses to a replay in MuJoCo."""

import time

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation, Slerp

from mir_cell.cell import Cell
from mir_cell.object_set import ObjectSet, SceneObject
from mir_cell.robots.sawyer import JOINT_ACCELERATION_RAD_S2, JOINT_JERK_RAD_S3, NEUTRAL_RAD
from mir_cell.scene import Scene, get_orientation, make_poses
from mir_cell.shape import Shape
from mir_cell.trajectory import PERIOD_S, Trajectory
from mir_cell.visual_mesh import VisualMesh
from mir_perception.tracking.move_segmentation import extract_goals
from mir_perception.tracking.support_relations import find_stacks
from mir_perception.tracking.tracks import TrackedSequence
from mir_sim_bridge.physics.arm_simulator import CellSim
from mir_sim_bridge.plan import PlanningOptions
from mir_sim_bridge.planning.gripper_path import write_gripper_path
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_sim_bridge.planning.verification import TrajectorySegment, verify
from mir_sim_bridge.tracker_plugins import load_tracker
from mir_tracking_agent.retarget import move_goals
from mir_utils.errors import JobError

FLOOR_M = Cell().basket.position_m[2]
CUBE, BAR, BEAM = (
    Shape.box((0.04,) * 3, 0.1),
    Shape.box((0.04, 0.04, 0.085), 0.1),
    Shape.box((0.11, 0.035, 0.03), 0.1),
)
LYING = (np.pi / 2, 0, 0)


def make_pose(x_m, y_m, height_m, rotation_vector=(0, 0, 0)):
    return make_poses(np.array([x_m, y_m, FLOOR_M + height_m]), Rotation.from_rotvec(rotation_vector))


def make_objects(*shapes):
    """The first name is also that of a body of the cell."""
    names = ("basket", "second", "third")
    return ObjectSet(
        SceneObject(name, shape, (200, 100, 0)) for name, shape in zip(names, shapes, strict=False)
    )


def make_bowl():
    profile_m = np.array([(0, 0), (0.05, 0), (0.06, 0.03), (0.056, 0.03), (0.047, 0.004), (0, 0.004)])
    mesh = trimesh.creation.revolve(profile_m - (0, 0.015), sections=8)
    visual = VisualMesh(np.array(mesh.vertices), np.array(mesh.faces))
    return Shape(Shape.hull(visual.vertices_m).vertices_m, 0.2, concave_mesh=visual)


def interpolate_poses(*keyframes, step_count=10):
    """(N, 7) through the keyframes, with a rest at either end."""
    knots = np.array([keyframes[0], *keyframes, keyframes[-1], keyframes[-1]])
    steps = np.linspace(0, len(knots) - 1, step_count * (len(knots) - 1) + 1)
    positions_m = np.column_stack([np.interp(steps, range(len(knots)), axis) for axis in knots.T[:3]])
    return make_poses(positions_m, Slerp(range(len(knots)), get_orientation(knots))(steps))


def script_carry(start, end, *static_poses, lift_m=0.07):
    raised = [pose + lift_m * np.eye(7)[2] for pose in (start, end)]
    path = interpolate_poses(start, *raised, end)
    return np.stack([path, *(np.tile(pose, (len(path), 1)) for pose in static_poses)], axis=1)


def extract(objects, poses):
    time_s, is_visible = np.arange(len(poses)) / 10, np.ones(poses.shape[:2], bool)
    observation = TrackedSequence(time_s, np.zeros((len(poses), 128)), poses, is_visible, objects)
    return extract_goals(observation, Cell().basket)


def plan_imitation(goals, cell=None):
    return load_tracker("sampling").plan(goals, cell or Cell(), PlanningOptions(attempts=2))


def replay(objects, poses):
    """Plans for the poses, replays the plan with other friction, and checks the end positions."""
    trajectory, sim = plan_imitation(extract(objects, poses)).trajectory, CellSim(Cell(), objects)
    sim.reset(trajectory.joints_rad[0], trajectory.opening_m[0], poses[0], friction=0.9)
    for joints_rad, opening_m in zip(trajectory.joints_rad, trajectory.opening_m, strict=True):
        sim.step(joints_rad, opening_m)
    assert sim.poses[:, :3] == pytest.approx(poses[-1, :, :3], abs=0.012)
    return sim, trajectory


def get_axis(pose, index):
    return get_orientation(pose).as_matrix()[:, index]


def test_lying_bar_is_stood_up_within_acceleration_and_jerk_limits():
    poses = script_carry(make_pose(0.56, 0.04, 0.02, LYING), make_pose(0.64, -0.04, 0.0425))
    sim, trajectory = replay(make_objects(BAR), poses)
    assert abs(get_axis(sim.poses[0], 2)[2]) > 0.999
    joints_rad = np.pad(trajectory.joints_rad, ((2, 2), (0, 0)), "edge")
    assert (abs(np.diff(joints_rad, 2, axis=0)) / PERIOD_S**2 <= JOINT_ACCELERATION_RAD_S2).all()
    assert (abs(np.diff(joints_rad, 3, axis=0)) / PERIOD_S**3 <= JOINT_JERK_RAD_S3).all()


def test_rotation_in_place_is_a_move_unless_it_is_a_symmetry():
    def script_rotation(height_m):
        return interpolate_poses(make_pose(0.6, 0, height_m), make_pose(0.6, 0, height_m, (0, 0, np.pi / 2)))[
            :, None
        ]

    sim, _ = replay(make_objects(BEAM), script_rotation(0.015))
    assert abs(get_axis(sim.poses[0], 0)[1]) > 0.99
    with pytest.raises(JobError, match="Nothing moves"):
        extract(make_objects(CUBE), script_rotation(0.02))


def test_inverting_a_tapered_block_takes_a_regrasp():
    corners_m = Shape.box((0.045,) * 3).vertices_m
    tapered = Shape.hull(np.where(corners_m[:, 2:] > 0, corners_m * (1, 0.75, 1), corners_m), 0.1)
    poses = script_carry(make_pose(0.6, -0.04, 0.0225), make_pose(0.6, 0.04, 0.0225, (np.pi, 0, 0)))
    sim, trajectory = replay(make_objects(tapered), poses)
    assert get_axis(sim.poses[0], 2)[2] < -0.99
    assert (np.diff((trajectory.opening_m < 0.04).astype(int)) == 1).sum() == 2


def test_beam_is_laid_across_both_pillars():
    pillars = make_pose(0.56, 0.05, 0.02), make_pose(0.64, 0.05, 0.02)
    poses = script_carry(make_pose(0.6, -0.05, 0.015, (0, 0, 0.6)), make_pose(0.6, 0.05, 0.055), *pillars)
    objects = make_objects(BEAM, CUBE, CUBE)
    assert extract(objects, poses).stacks == replay(objects, poses)[0].find_stacks() == {(0, 1), (0, 2)}


def test_cube_is_put_into_a_bowl():
    poses = script_carry(
        make_pose(0.6, -0.07, 0.02), make_pose(0.6, 0.04, 0.024), make_pose(0.6, 0.04, 0.015)
    )
    objects = make_objects(CUBE, make_bowl())
    assert extract(objects, poses).stacks == replay(objects, poses)[0].find_stacks() == {(0, 1)}


def test_bowl_wider_than_the_gripper_is_carried_by_its_rim():
    poses = script_carry(make_pose(0.6, -0.04, 0.015), make_pose(0.6, 0.04, 0.015), lift_m=0.04)
    assert get_axis(replay(make_objects(make_bowl()), poses)[0].poses[0], 2)[2] > 0.99


def test_neighbours_that_overlap_by_a_perception_error_do_not_support_each_other():
    for other, height_m, radius_m in (
        (CUBE, 0.02, 0.02),
        (Shape.cylinder((0.1, 0.005)), 0.0025, 0.05),
        (make_bowl(), 0.015, 0.06),
    ):
        poses = np.array([make_pose(0.55 + radius_m + 0.018, 0, 0.021), make_pose(0.55, 0, height_m)])
        assert not find_stacks(Scene(make_objects(CUBE, other), poses), Cell().basket)


def test_stack_that_is_dragged_without_a_release_moves_as_a_whole():
    base_start, base_end = make_pose(0.56, 0.03, 0.025), make_pose(0.66, 0.03, 0.025, (0, 0, 0.6))
    top = [make_pose(0.56, -0.07, 0.014), make_pose(0.56, -0.07, 0.1), make_pose(0.56, 0.03, 0.1)]
    top += [pose + 0.039 * np.eye(7)[2] for pose in (base_start, base_end)]
    poses = np.stack([interpolate_poses(*top), interpolate_poses(*[base_start] * 4, base_end)], axis=1)
    objects = make_objects(Shape.box((0.057, 0.028, 0.028), 0.02), Shape.box((0.05,) * 3, 0.05))
    assert [(move.index, move.carried_indices) for move in extract(objects, poses).moves] == [
        (0, ()),
        (1, (0,)),
    ]
    assert replay(objects, poses)[0].find_stacks() == {(0, 1)}


def test_verification_rejects_a_wrong_orientation_and_a_weak_grip():
    start, objects = make_pose(0.6, -0.05, 0.015), make_objects(Shape.box((0.11, 0.035, 0.03), 2.5))
    goals = extract(objects, script_carry(start, make_pose(0.6, 0.05, 0.015)))
    rotated_goals = extract(objects, script_carry(start, make_pose(0.6, 0.05, 0.015, (0, 0, 0.7))))
    strong, weak = Cell(robot={"grip_force_n": 80}), Cell(robot={"grip_force_n": 20})
    trajectory = plan_imitation(goals, strong).trajectory
    segments, rng = [TrajectorySegment(slice(0, len(trajectory)))], np.random.default_rng(0)
    assert "orientation" in verify(trajectory, segments, rotated_goals, strong, 1, rng)[1].cause.reason
    assert "slips" in verify(trajectory, segments, goals, weak, 1, rng)[1].cause.reason
    with pytest.raises(JobError, match=r"basket is too heavy.*grip_force_n"):
        plan_imitation(goals, weak)


def test_fall_of_an_ungraspable_object_is_given_up_quickly_with_its_cause():
    wide, top = Shape.box((0.09, 0.1, 0.12), 0.1), make_pose(0.6, 0, 0.1)
    path = interpolate_poses(top, top, make_pose(0.6, 0.07, 0.05, (-np.pi / 2, 0, 0)), step_count=3)
    poses = np.stack([path, np.tile(make_pose(0.6, -0.003, 0.02), (len(path), 1))], axis=1)
    start_s = time.process_time()
    with pytest.raises(JobError, match=r"at 0\.\d s: basket falls by 50 mm"):
        plan_imitation(extract(make_objects(wide, CUBE), poses))
    assert time.process_time() - start_s < 20


def test_omitted_push_and_inferred_release_are_warnings():
    poses = script_carry(make_pose(0.6, -0.07, 0.02), make_pose(0.6, 0.04, 0.04), make_pose(0.52, 0.06, 0.02))
    poses[5:, 1, 0] += 0.02
    goals = extract(make_objects(CUBE, CUBE), poses)
    messages = {warning.code: warning.message for warning in goals.warnings}
    assert "second shifts by 20 mm" in messages["small_motion_omitted"]
    assert "basket is last seen 20 mm above" in messages["release_inferred"] and not goals.released


def test_retargeted_beam_follows_the_line_between_its_pillars():
    pillars = make_pose(0.56, 0.05, 0.02), make_pose(0.64, 0.05, 0.02)
    poses = script_carry(make_pose(0.6, -0.08, 0.015), make_pose(0.6, 0.05, 0.055), *pillars)
    goals = extract(make_objects(BEAM, CUBE, CUBE), poses)
    scene = Scene(
        goals.objects, np.array([poses[0, 0], make_pose(0.55, 0, 0.02), make_pose(0.55, 0.08, 0.02)])
    )
    end_pose = move_goals(goals, scene, Cell().basket).moves[0].poses[-1]
    assert end_pose[:3] == pytest.approx([0.55, 0.04, FLOOR_M + 0.055], abs=1e-3)
    assert abs(get_axis(end_pose, 0)[1]) == pytest.approx(1)


def test_gripper_path_matches_the_simulated_tool_under_a_mounting_yaw(tmp_path):
    cell, joints_rad = Cell(tool={"yaw_rad": 0.5}), NEUTRAL_RAD + np.array([[0.0], [0.1]])
    assert ArmKinematics(cell).forward(NEUTRAL_RAD) == pytest.approx(
        ArmKinematics(Cell()).forward(NEUTRAL_RAD + 0.5 * np.eye(7)[6])
    )
    write_gripper_path(tmp_path / "path.csv", Trajectory(joints_rad, np.array([0.085, 0.04])), cell)
    time_s, *pose, opening_m = np.loadtxt(tmp_path / "path.csv", delimiter=",", skiprows=1)[1]
    sim = CellSim(cell, make_objects(CUBE))
    sim.reset(joints_rad[1], 0.04, make_pose(0.6, 0, 0.02)[None])
    approach_m = sim.pinch_m - sim.data.body("right_hand").xpos
    assert (time_s, opening_m) == (0.05, 0.04) and pose[:3] == pytest.approx(sim.pinch_m, abs=1e-5)
    assert Rotation.from_quat(pose[3:]).apply((0, 0, cell.tool.pinch_offset_m)) == pytest.approx(
        approach_m, abs=1e-5
    )
