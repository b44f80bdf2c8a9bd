"""The real client, socket and driver, on the MuJoCo controller's simulated clock."""

import threading
import time

from fake_sawyer.controller import STEP_S
from fake_sawyer.robot import FakeRobot

from fake_cell.controller import Controller
from mir_cell.cell import Cell
from mir_hardware.driver_client import SawyerArm
from mir_sawyer.driver import Driver
from mir_sawyer.robotiq import RobotiqGripper
from mir_sawyer.server import Server


class Rig:
    """Time passes only in `wait`, which the clients call instead of sleeping.

    Attributes:
        cell: with the driver's address.
        is_driver_running: False simulates a driver that has crashed or hangs.
    """

    def __init__(self, cell=None, key=None, **controller_options):
        cell = cell or Cell()
        self.controller = Controller(cell, **controller_options)
        self.faults, self.fingers, self.is_driver_running = (
            self.controller.faults,
            self.controller.fingers,
            True,
        )
        self._server, self._clients, self._lock = Server("127.0.0.1:0", key), [], threading.Lock()
        robot = cell.robot.model_copy(update={"address": self._server.address, "key": key})
        self.cell = cell.model_copy(update={"robot": robot})
        self.restart_driver()
        self._closing = threading.Event()
        self._threads = []
        self._start_loop(lambda: self._server.serve_request(self._handle_request, 0.01))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.close_server()

    def close_server(self):
        if not self._closing.is_set():
            self._closing.set()
            for thread in self._threads:
                thread.join()
            self._server.close()

    def restart_driver(self):
        self._gripper = RobotiqGripper(self.fingers, self.get_time_s)
        self._gripper.poll()
        self.driver = Driver(FakeRobot(self.controller, self.get_time_s), self._gripper, self.get_time_s)

    def connect_client(self, execute=True, cell=None, timeout_s=10):
        self._clients.append(SawyerArm(cell or self.cell, execute, timeout_s, self.get_time_s, self.wait))
        return self._clients[-1]

    def get_time_s(self):
        return self.controller.time_s

    def wait(self, duration_s):
        for _ in range(round(duration_s / STEP_S)):
            with self._lock:
                if self.is_driver_running:
                    self._gripper.poll()
                    self.driver.run_cycle()
                self.controller.advance()

    def start_real_time_loop(self):
        """Advance in a thread, never faster than real time, for clients in other processes."""
        self._start_loop(lambda: (self.wait(STEP_S), time.sleep(STEP_S * 0.85)))

    def _handle_request(self, request):
        with self._lock:
            return self.driver.handle_request(request)

    def _start_loop(self, action):
        def loop():
            while not self._closing.is_set():
                action()

        self._threads.append(threading.Thread(target=loop))
        self._threads[-1].start()
