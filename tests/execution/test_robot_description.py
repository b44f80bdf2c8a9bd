from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mir_cell.camera import make_pose_matrix
from mir_cell.cell import Cell
from mir_cell.robots.sawyer import JOINT_NAMES
from mir_cell.scene import get_orientation
from mir_sim_bridge.robot_description import RobotDescription


def read_numbers(joint, tag, attribute):
    return np.array(joint.find(tag).get(attribute).split(), float)


def test_urdf_joints_agree_with_published_transforms():
    description, joints_rad = RobotDescription(Cell()), np.random.default_rng(0).uniform(-1, 1, 7)
    urdf = ElementTree.fromstring(description.create_urdf())
    transforms = {
        child: (parent, pose) for parent, child, pose in description.compute_transforms(joints_rad, 0.04)
    }
    assert {link.get("name") for link in urdf.iter("link")} == {"base", *transforms}
    assert len(list(urdf.iter("visual"))) > 20
    for name, angle_rad in zip(JOINT_NAMES, joints_rad, strict=True):
        joint = urdf.find(f"joint[@name='{name}']")
        rotation = Rotation.from_euler("xyz", read_numbers(joint, "origin", "rpy"))
        rotation *= Rotation.from_rotvec(angle_rad * read_numbers(joint, "axis", "xyz"))
        parent, pose = transforms[joint.find("child").get("link")]
        assert parent == joint.find("parent").get("link")
        expected = make_pose_matrix(rotation.as_matrix(), read_numbers(joint, "origin", "xyz"))
        assert make_pose_matrix(get_orientation(pose).as_matrix(), pose[:3]) == pytest.approx(
            expected, abs=1e-4
        )
