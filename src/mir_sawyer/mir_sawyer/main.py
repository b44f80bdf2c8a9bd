"""Drive a Sawyer and its Robotiq 2F-85 for MIR. Run it in a shell that Intera's workspace has set up."""

from __future__ import annotations

import argparse
import logging
import signal
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Callable

from mir_sawyer.driver import BRAKE_S, CYCLE_S, Driver
from mir_sawyer.errors import DriverFault
from mir_sawyer.modbus import ModbusPort
from mir_sawyer.robot import RobotInterface
from mir_sawyer.robotiq import RobotiqGripper
from mir_sawyer.server import Server, write_key

_logger = logging.getLogger("mir_sawyer")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="mir-sawyer", description=__doc__)
    parser.add_argument("--gripper", default="/dev/ttyUSB0", metavar="PORT", help="default: %(default)s")
    parser.add_argument("--listen", default="127.0.0.1:5591", metavar="IP:PORT", help="default: %(default)s")
    parser.add_argument("--key", type=Path, metavar="FILE", help="needed to listen beyond loopback")
    parser.add_argument("--new-key", type=Path, metavar="FILE", help="write a key for both ends, and exit")
    arguments = parser.parse_args(argv)
    try:
        if arguments.new_key:
            write_key(arguments.new_key)
            return 0
        with closing(Server(arguments.listen, arguments.key)) as server:
            run_control_loop(server, _connect_gripper(arguments.gripper), *_connect_robot())
    except (DriverFault, OSError) as error:
        print(f"mir-sawyer: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def run_control_loop(
    server: Server, gripper: RobotiqGripper, robot: RobotInterface, is_shutdown: Callable[[], bool]
) -> None:
    """Run until a signal arrives or ROS shuts the node down. Stop the arm on exit, even by an exception."""
    signals: list[int] = []
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda caught, _: signals.append(caught))
    _logger.addHandler(logging.StreamHandler())
    _logger.setLevel(logging.INFO)
    threading.Thread(target=_poll_gripper, args=(gripper,), daemon=True).start()
    driver, due_s = Driver(robot, gripper, time.monotonic), time.monotonic()
    _logger.info("Listening on %s. Nothing moves until an operator confirms a run.", server.address)
    try:
        while not signals and not is_shutdown():
            driver.run_cycle()
            due_s = max(due_s + CYCLE_S, time.monotonic() + CYCLE_S / 10)
            while (remaining_s := due_s - time.monotonic()) > 0:
                server.serve_request(driver.handle_request, max(remaining_s, 1e-3))
    finally:
        if not is_shutdown():
            driver.stop(DriverFault("driver_ended", "The driver was ended."))
            time.sleep(BRAKE_S)  # rospy sends from a thread of its own.


def _connect_gripper(port: str) -> RobotiqGripper:
    try:
        return RobotiqGripper(ModbusPort(port), time.monotonic)
    except OSError as error:
        raise DriverFault(
            "gripper_silent",
            f"{error}. Name the gripper's port with --gripper, join the dialout group, "
            "and end any other program that uses the port.",
        ) from error


def _connect_robot() -> tuple[RobotInterface, Callable[[], bool]]:
    try:
        import rosgraph
        import rospy

        from mir_sawyer.intera import InteraRobot
    except ImportError as error:
        raise DriverFault("no_sdk", f"{error}. Source the Intera workspace first: ./intera.sh") from error
    if not rosgraph.is_master_online():
        uri = rosgraph.get_master_uri()
        raise DriverFault("no_robot", f"No ROS master answers at {uri}. Point ROS_MASTER_URI at the robot.")
    # Under a fixed name, the master shuts the first driver down when a second one starts.
    rospy.init_node("mir_sawyer", argv=[], disable_signals=True)
    try:
        return InteraRobot(), rospy.is_shutdown
    except (OSError, rospy.ROSException) as error:
        raise DriverFault(
            "no_robot", f"{error}. Boot the robot in SDK mode, and check that its host name resolves here."
        ) from error


def _poll_gripper(gripper: RobotiqGripper) -> None:
    while True:
        gripper.poll()  # ModbusPort spaces the requests.


if __name__ == "__main__":
    sys.exit(main())
