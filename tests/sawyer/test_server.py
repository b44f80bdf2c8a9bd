import socket

import numpy as np
import pytest
import zmq
from fake_cell.rig import Rig

from mir_cell.arm import MotionStoppedError
from mir_cell.cell import Cell
from mir_cell.robots.sawyer import JOINT_RANGE_RAD
from mir_hardware.driver_client import SawyerArm
from mir_sawyer.errors import DriverFault
from mir_sawyer.kinematics import compute_pinch_position_m
from mir_sawyer.main import main
from mir_sawyer.server import check_address, write_key
from mir_sim_bridge.planning.ik import ArmKinematics
from mir_utils.errors import InputError


@pytest.fixture
def key(tmp_path):
    write_key(tmp_path / "key")
    return tmp_path / "key"


def test_check_address_requires_key_beyond_loopback(key):
    check_address("0.0.0.0:5591", key)
    with pytest.raises(DriverFault, match="--new-key"):
        check_address("0.0.0.0:5591", None)


def test_new_key_is_private_and_never_overwritten(key, capsys):
    secret = key.read_bytes()
    assert main(["--new-key", str(key)]) == 2 and "exists" in capsys.readouterr().err
    assert key.read_bytes() == secret and key.stat().st_mode & 0o077 == 0


def test_server_ignores_client_without_the_key(key, tmp_path):
    write_key(tmp_path / "other")
    with Rig(key=key) as rig:
        assert rig.connect_client().get_state().joints_rad.shape == (7,)
        for wrong_key in (None, tmp_path / "other"):
            cell = Cell(robot={"address": rig.cell.robot.address, "key": wrong_key})
            with pytest.raises(MotionStoppedError, match="does not answer"):
                rig.connect_client(cell=cell, timeout_s=0.1).get_state()


def test_server_ignores_client_with_only_the_public_key(key):
    with Rig(key=key) as rig, zmq.Context.instance().socket(zmq.REQ) as client:
        client.linger, client.curve_serverkey = 0, zmq.curve_public(key.read_bytes().strip())
        client.curve_publickey, client.curve_secretkey = zmq.curve_keypair()
        client.connect(f"tcp://{rig.cell.robot.address}")
        client.send_json({})
        assert not client.poll(500)


def test_invalid_key_file_is_reported(tmp_path, capsys):
    (tmp_path / "key").write_text("hello")
    with Rig() as rig, pytest.raises(InputError, match=r"robot\.key"):
        SawyerArm(Cell(robot={"address": rig.cell.robot.address, "key": tmp_path / "key"}))
    arguments = [
        "--listen",
        "127.0.0.1:0",
        "--gripper",
        str(tmp_path / "tty"),
        "--key",
        str(tmp_path / "key"),
    ]
    assert main(arguments) == 2 and "Check the key" in capsys.readouterr().err


def test_main_reports_missing_gripper_and_address_in_use(tmp_path, capsys):
    gripper = ["--gripper", str(tmp_path / "tty")]
    assert main(["--listen", "127.0.0.1:0", *gripper]) == 2 and "--gripper" in capsys.readouterr().err
    with socket.create_server(("127.0.0.1", 0)) as other_server:
        assert main(["--listen", f"127.0.0.1:{other_server.getsockname()[1]}", *gripper]) == 2
    assert "end any other driver" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (b"\xff", "bad_command"),
        (b"[]", "bad_command"),
        (b'{"protocol": 1, "client": "a"}', "protocol"),
        (b'{"protocol": 2, "client": "a", "action": "enable"}', "bad_command"),
        (b'{"protocol": 2, "client": "a", "action": "start", "sent_s": 0, "limits": {}}', "bad_command"),
        (b'{"protocol": 2, "client": "a", "action": "start", "sent_s": -5, "limits": {}}', "expired"),
    ],
)
def test_invalid_request_is_answered_and_moves_nothing(text, code):
    with Rig() as rig, zmq.Context.instance().socket(zmq.REQ) as client:
        client.connect(f"tcp://{rig.cell.robot.address}")
        client.send(text)
        assert client.poll(10_000) and client.recv_json()["halt"][0] == code
        rig.wait(0.2)
        assert (rig.controller.command_count, rig.fingers.writes) == (0, [])


def test_driver_kinematics_match_mujoco():
    kinematics = ArmKinematics(Cell())
    for joints_rad in np.random.default_rng(0).uniform(*JOINT_RANGE_RAD.T, (50, 7)):
        assert np.allclose(
            compute_pinch_position_m(joints_rad, 0.2012), kinematics.forward(joints_rad)[:3], atol=1e-5
        )
