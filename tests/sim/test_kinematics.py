import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mir_cell.cell import Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.robots.sawyer import JOINT_RANGE_RAD, NEUTRAL_RAD, STROKE_M
from mir_sim_bridge.physics.arm_simulator import CellSim
from mir_sim_bridge.planning.cartesian_trajectory import get_gripper_orientation
from mir_sim_bridge.planning.ik import ArmKinematics, IkError

SEPARATED_POSES = np.array([[0.6, y, 0.075, 1, 0, 0, 0] for y in (-0.08, 0, 0.08)])


@pytest.mark.parametrize(
    ("joints_rad", "flange_m", "tool_axis"),
    [
        (np.zeros(7), (1.0155, 0.1603, 0.3170), (1, 0, 0)),
        (NEUTRAL_RAD, (0.4496, 0.1603, 0.2158), (0, 0, -1)),
        ((0.05512, 0.77889, -2.38290, 1.88915, 0.63925, -1.30246, 4.12926), (0.7012, 0.0056, 0.3186), None),
    ],
)
def test_flange_pose_matches_rethink_urdf(joints_rad, flange_m, tool_axis):
    sim = CellSim(Cell(), DEFAULT_OBJECTS)
    sim.reset(np.array(joints_rad), STROKE_M, SEPARATED_POSES)
    flange = sim.data.body("right_hand")
    assert flange.xpos == pytest.approx(flange_m, abs=1e-4)
    axis = flange.xmat.reshape(3, 3)[:, 2]
    assert sim.pinch_m == pytest.approx(flange.xpos + 0.2012 * axis)
    assert tool_axis is None or axis == pytest.approx(tool_axis, abs=2e-3)


@pytest.mark.parametrize("seed", range(20))
def test_inverse_kinematics_reaches_a_tilted_pose_within_joint_limits(seed):
    rng, kinematics = np.random.default_rng(seed), ArmKinematics(Cell())
    waypoint = rng.uniform((0.48, -0.12, 0.06, -6, -0.4, -0.4, 0), (0.72, 0.12, 0.25, 6, 0.4, 0.4, STROKE_M))
    (joints_rad,) = kinematics.solve(waypoint[None]).joints_rad
    pose = kinematics.forward(joints_rad)
    assert pose[:3] == pytest.approx(waypoint[:3], abs=5e-4)
    rotation_error = get_gripper_orientation(waypoint).inv() * get_gripper_orientation(pose)
    assert (
        min(rotation_error.magnitude(), (rotation_error * Rotation.from_euler("z", np.pi)).magnitude()) < 0.01
    )
    assert ((JOINT_RANGE_RAD[:, 0] <= joints_rad) & (joints_rad <= JOINT_RANGE_RAD[:, 1])).all()


def test_inverse_kinematics_rejects_an_unreachable_pose():
    with pytest.raises(IkError, match=r"1\.50"):
        ArmKinematics(Cell()).solve(np.array([[1.5, 0, 0.1, 0, 0, 0, 0]]))


def test_cube_rests_at_the_height_of_deepmind_cell():
    sim = CellSim(Cell(), DEFAULT_OBJECTS)
    sim.reset(NEUTRAL_RAD + np.eye(7)[0], STROKE_M, SEPARATED_POSES)
    for _ in range(10):
        sim.step(sim.joints_rad, STROKE_M)
    assert sim.poses[:, 2] == pytest.approx(0.0733, abs=1e-4)
