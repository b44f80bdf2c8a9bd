"""A rosmaster, the fake Sawyer and the real driver on Rethink's SDK, each a process on loopback."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import pytest

from mir_cell.cell import Cell
from mir_hardware.driver_client import SawyerArm

_ROOT = Path(__file__).parents[3]
# ROS 1's and ROS 2's messages share names, so the SDK may be on a path of its own.
_SDK_PATH = os.environ.get("INTERA_PYTHONPATH", os.environ.get("PYTHONPATH", ""))
_PATH = os.pathsep.join(
    filter(None, [_SDK_PATH, *map(str, _ROOT.glob("src/mir_*")), str(_ROOT / "tests/support")])
)


@cache
def _has_sdk():
    probe = [sys.executable, "-c", "import intera_interface"]
    is_importable = (
        subprocess.run(probe, env=os.environ | {"PYTHONPATH": _PATH}, capture_output=True).returncode == 0
    )
    return is_importable and shutil.which("rosmaster")


class Ros1Rig(contextlib.ExitStack):
    """Without `has_physics` there are no objects or contacts, and real time needs far less CPU."""

    def __init__(self, directory, has_physics=True):
        super().__init__()
        self._robot_arguments = ["-m", "fake_cell.ros1_robot", *["--physics"] * has_physics]
        if not _has_sdk():
            pytest.skip("needs rosmaster, and intera_interface on INTERA_PYTHONPATH")
        with socket.create_server(("127.0.0.1", 0)) as server:
            self._port = server.getsockname()[1]
        self._environment = os.environ | {
            "PYTHONPATH": _PATH,
            "ROS_MASTER_URI": f"http://127.0.0.1:{self._port}",
            "ROS_HOSTNAME": "127.0.0.1",
            "ROS_HOME": str(directory),
        }

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._spawn("rosmaster", "--core", "-p", str(self._port), stderr=subprocess.DEVNULL)
            self._robot = self._spawn(sys.executable, *self._robot_arguments, stdin=subprocess.PIPE)
            self._gripper_ports = next(
                line for line in self._robot.stdout if line.startswith("/dev/")
            ).split()
            self.start_driver()
            on_failure.pop_all()
        return self

    def start_driver(self):
        python = os.environ.get("INTERA_PYTHON", sys.executable)
        arguments = ["--gripper", self._gripper_ports.pop(), "--listen", "127.0.0.1:0"]
        self.driver = self._spawn(python, "-m", "mir_sawyer.main", *arguments, stderr=subprocess.PIPE)
        while not (line := self.driver.stderr.readline()).startswith("Listening on "):
            assert line, "The driver exited during start-up."
            print(line, end="", flush=True)
        self.cell = Cell(robot={"address": line.split()[2].rstrip(".")})
        time.sleep(0.5)  # For the robot to subscribe.

    def connect_client(self, execute=True):
        return self.enter_context(contextlib.closing(SawyerArm(self.cell, execute)))

    def set_faults(self, *faults):
        """Replace the robot's faults, and return its state."""
        print(*faults, file=self._robot.stdin, flush=True)
        return json.loads(self._robot.stdout.readline())

    def wait(self, duration_s):
        time.sleep(duration_s)

    def _spawn(self, *command, **streams):
        process = self.enter_context(
            subprocess.Popen(command, env=self._environment, text=True, stdout=subprocess.PIPE, **streams)
        )
        self.callback(process.kill)
        return process
