"""The gripper's driver and its Modbus library, against a server on a pseudo-terminal."""

from contextlib import closing

import numpy as np
import pytest
from fake_sawyer.gripper import GripperFirmware
from fake_sawyer.modbus_server import ModbusServer

from mir_sawyer.errors import DriverFault
from mir_sawyer.modbus import ModbusPort
from mir_sawyer.robotiq import RobotiqGripper


class GripperFixture:
    def __init__(self, link_path):
        self.firmware, self.time_s, self.link_path = GripperFirmware(), 0.0, link_path
        self.plug_in()
        self.port = ModbusPort(str(link_path), timeout_s=1.0)
        self.gripper = RobotiqGripper(self.port, lambda: self.time_s)

    def plug_in(self):
        self.server = ModbusServer(self.firmware)
        self.link_path.unlink(missing_ok=True)
        self.link_path.symlink_to(self.server.port)  # As /dev/serial/by-id does.

    def wait(self, duration_s, poll_count=3):
        for _ in range(poll_count):
            for _ in range(round(100 * duration_s / poll_count)):
                self.firmware.advance(0.01)
                self.time_s += 0.01
            self.gripper.poll()

    def close(self):
        self.port.close()
        self.server.close()


@pytest.fixture
def fixture(tmp_path):
    with closing(GripperFixture(tmp_path / "tty")) as fixture:
        fixture.wait(0.1)
        yield fixture


def test_activation_frames_match_the_manual_and_are_5_ms_apart(fixture):
    fixture.gripper.request_activation()
    fixture.wait(2)
    writes = [frame.hex() for frame in fixture.server.frames if frame[1] == 16]
    assert writes == ["091003e80003060000000000007330", "091003e800030601000000000072e1"]
    assert fixture.gripper.is_active
    assert np.diff(fixture.server.arrival_times_s).min() >= 0.005


def test_request_opening_sets_position_and_force(fixture):
    fixture.gripper.request_activation()
    fixture.wait(2)
    fixture.gripper.request_opening(0.04, 127.5)
    fixture.wait(1.5)
    assert fixture.gripper.opening_m == pytest.approx(0.04, abs=0.001) and not fixture.gripper.is_holding
    assert fixture.firmware.force_count == 128


@pytest.mark.parametrize(("code", "description"), [(0x08, "too hot"), (0x03, "unknown fault")])
def test_check_healthy_describes_fault_code(fixture, code, description):
    fixture.firmware.fault = code
    fixture.wait(0.1)
    with pytest.raises(DriverFault, match=description):
        fixture.gripper.check_healthy()


def test_responses_with_bad_checksum_count_as_timeout(fixture):
    fixture.gripper.check_healthy()
    fixture.server.is_corrupting = True
    fixture.wait(0.18)
    with pytest.raises(DriverFault, match="No new data from the gripper"):
        fixture.gripper.check_healthy()


def test_port_is_reopened_after_adapter_is_replugged(fixture):
    fixture.server.close()
    fixture.wait(0.18)
    with pytest.raises(DriverFault, match="No new data from the gripper"):
        fixture.gripper.check_healthy()
    fixture.plug_in()
    fixture.wait(0.03)
    fixture.gripper.check_healthy()


def test_port_refuses_second_master(fixture):
    with pytest.raises(OSError, match="lock"):
        ModbusPort(str(fixture.link_path))
