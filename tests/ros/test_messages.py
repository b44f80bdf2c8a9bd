"""Typed messages, and calibration from static transforms."""

from dataclasses import fields, replace

import numpy as np
import pytest
from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from mir_interfaces import msg
from rclpy.serialization import deserialize_message, serialize_message
from ros_graph import wait_until
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo

from mir_cell.cell import CANONICAL_CAMERAS, Cell
from mir_cell.object_set import DEFAULT_OBJECTS
from mir_cell.scene import Goals, Move, Scene
from mir_cell.trajectory import Trajectory
from mir_perception.imaging.camera_info import format_camera_info
from mir_perception.nodes.camera_rig import LiveCamera
from mir_ros.conversions import make_header
from mir_ros.node import LATCHED
from mir_sim_bridge.nodes.plan_messages import make_goals_message, make_plan_message, read_goals, read_plan
from mir_sim_bridge.plan import CurvePoint, Plan
from mir_utils.diagnostics import RunWarning
from mir_utils.errors import InputError

POSES = np.random.default_rng(0).normal(size=(4, 3, 7))
GOALS = Goals(
    Scene(DEFAULT_OBJECTS, POSES[0]),
    (
        Move(0, np.arange(4.0), POSES[:, 0], True, 1, (), (2,)),
        Move(1, np.arange(4.0), POSES[:, 1], False, None, (0,)),
    ),
    np.arange(2.0),
    np.arange(10, dtype=np.float32).reshape(2, 5),
    frozenset({(0, 1), (0, 2)}),
    False,
    "tcn",
    False,
    (RunWarning("code", "message"),),
    Scene(DEFAULT_OBJECTS, POSES[1]),
    2,
)


def transmit(message):
    return deserialize_message(serialize_message(message), type(message))


def assert_fields_equal(actual, expected):
    for field in fields(expected):
        value, expected_value = getattr(actual, field.name), getattr(expected, field.name)
        if field.name == "objects":
            assert value.names == expected_value.names
        elif field.name == "moves":
            for pair in zip(value, expected_value, strict=True):
                assert_fields_equal(*pair)
        elif isinstance(expected_value, Scene | Trajectory):
            assert_fields_equal(value, expected_value)
        else:
            np.testing.assert_equal(value, expected_value)


@pytest.mark.smoke
def test_goals_and_plan_survive_round_trip():
    assert_fields_equal(read_goals(transmit(make_goals_message(GOALS))), GOALS)
    plan = Plan(
        Trajectory(POSES[:, 0], POSES[:, 1, 0]), POSES, (1, 3), (0, None), 0.75, 4, (CurvePoint(1, 2, 3, 4),)
    )
    assert_fields_equal(read_plan(transmit(make_plan_message(plan, make_header(0)))), plan)


def test_inconsistent_goals_are_refused():
    with pytest.raises(InputError, match="indices below 3"):
        read_goals(make_goals_message(replace(GOALS, moves=(replace(GOALS.moves[0], index=5),))))
    with pytest.raises(InputError):
        read_goals(msg.Goals())


def make_transform(parent, child, matrix):
    translation = Vector3(**dict(zip("xyz", matrix[:3, 3].tolist(), strict=True)))
    rotation = Quaternion(
        **dict(zip("xyzw", Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist(), strict=True))
    )
    transform = Transform(translation=translation, rotation=rotation)
    return TransformStamped(header=make_header(0, parent), child_frame_id=child, transform=transform)


def test_camera_is_calibrated_by_camera_info_and_static_transforms(graph):
    expected, base_from_mount = CANONICAL_CAMERAS[0], CANONICAL_CAMERAS[1].base_from_optical
    node = graph.create_node("encoder", "/")
    node.create_wall_timer = node.create_timer
    camera, values = LiveCamera(node, Cell(), 0, print, 1), format_camera_info(expected)
    camera.frame_id = "optical"
    publisher = graph.node.create_publisher(CameraInfo, "/camera/front_left/camera_info", LATCHED)
    publisher.publish(CameraInfo(**values | {"d": values["d"].tolist()}))
    wait_until(lambda: camera.info_data)
    camera.add_transforms(
        [make_transform("mount", "optical", np.linalg.inv(base_from_mount) @ expected.base_from_optical)]
    )
    with pytest.raises(InputError, match="not calibrated"):
        camera.get_camera()
    camera.add_transforms([make_transform("base", "mount", base_from_mount)])
    assert camera.get_camera().projection == pytest.approx(expected.projection, abs=1e-6)
