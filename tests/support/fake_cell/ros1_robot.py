"""The controller behind the robot's ROS 1 topics, as a process.

It prints two serial ports of its gripper, and then answers each line of input, a set of faults,
with its state as JSON.
"""

import json
import sys
import threading
import time

import numpy as np
import rospy
from fake_sawyer.controller import STEP_S, JointController
from fake_sawyer.modbus_server import ModbusServer
from fake_sawyer.robot import CLOCK_OFFSET_S
from intera_core_msgs import msg, srv
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Empty, Float64, Header

from fake_cell.controller import Controller, solve_joints_rad
from mir_cell.cell import Cell
from mir_cell.robots.sawyer import JOINT_NAMES, JOINT_RANGE_RAD, JOINT_SPEED_RAD_S

_LIMB = "/robot/limb/right/"


class RosRobot:
    def __init__(self, controller):
        self.controller, self.enable_requests, self._cuff = controller, 0, None
        rospy.set_param("/robot_config/assembly_names", ["head", "right", "torso"])
        rospy.set_param("/robot_config/right_config/joint_names", list(JOINT_NAMES))
        self._publishers = {}
        for name, service_type in (("IK", srv.SolvePositionIK), ("FK", srv.SolvePositionFK)):
            rospy.Service(
                f"/ExternalTools/right/PositionKinematicsNode/{name}Service", service_type, lambda _: None
            )
        rospy.Subscriber(_LIMB + "joint_command", msg.JointCommand, self._on_command, tcp_nodelay=True)
        rospy.Subscriber(_LIMB + "joint_command_timeout", Float64, self._on_timeout)
        rospy.Subscriber("/robot/set_super_enable", Bool, self._on_enable_request)
        rospy.Subscriber("/robot/set_super_reset", Empty, self._on_enable_request)
        low, high, unused = *JOINT_RANGE_RAD.T, [10.0] * 7
        self._publish(
            "/robot/joint_limits", msg.JointLimits(JOINT_NAMES, low, high, JOINT_SPEED_RAD_S, unused, unused)
        )
        self._publish("/io/robot/cuff/config", msg.IODeviceConfiguration(time=rospy.Time.now()))

    def run(self):
        self.start_time_s = start_time_s = time.monotonic()
        while True:
            while self.controller.time_s < time.monotonic() - start_time_s:
                self.controller.advance()
            if "silent" not in self.controller.faults:
                self._publish_state()
            time.sleep(max(start_time_s + self.controller.time_s - time.monotonic(), STEP_S / 10))

    def _publish_state(self):
        faults, header = (
            self.controller.faults,
            Header(stamp=rospy.Time.from_sec(time.time() + CLOCK_OFFSET_S)),
        )
        if "frozen" not in faults:
            self._joints_rad = self.controller.measure_joints_rad()
        if "late" in faults:
            header.stamp -= rospy.Duration(0.3)
        names, angles = ["head_pan", *JOINT_NAMES, "torso_t0"], [0.3, *self._joints_rad, 0]
        self._publish("/robot/joint_states", JointState(header, names, angles, [-0.001] * 9, [0] * 9))
        self._publish("/robot/state", msg.RobotAssemblyState(**self.controller.get_assembly_flags()))
        endpoint = msg.EndpointState(header=header, valid=True)
        force = endpoint.wrench.force
        force.x, force.y, force.z = self.controller.measure_force_n()
        self._publish(_LIMB + "endpoint_state", endpoint)
        self._publish(_LIMB + "tip_states", msg.EndpointStates(header=header))
        self._publish(
            _LIMB + "collision_detection_state", msg.CollisionDetectionState(header, "collision" in faults)
        )
        if "cuff_disconnected" in faults:
            self._publishers["/io/robot/cuff/state"].unregister()
        elif self._cuff != (cuff := "cuff" in faults) or time.monotonic() > self._cuff_time_s + 5:
            self._cuff_time_s = time.monotonic()
            self._cuff, signal_format = cuff, json.dumps({"type": "bool", "role": "input"})
            signal = msg.IODataStatus(name="right_cuff", format=signal_format, data=json.dumps([cuff]))
            self._publish("/io/robot/cuff/state", msg.IODeviceStatus(time=header.stamp, signals=[signal]))

    def _publish(self, topic, message):
        if topic not in self._publishers:
            self._publishers[topic] = rospy.Publisher(topic, type(message), latch=True, queue_size=5)
        self._publishers[topic].publish(message)

    def _on_command(self, command):
        assert command.mode == command.VELOCITY_MODE
        self.controller.receive_command([command.velocity[command.names.index(name)] for name in JOINT_NAMES])

    def _on_timeout(self, message):
        self.controller.timeout_s = np.clip(message.data, 0, 1)

    def _on_enable_request(self, _):
        self.enable_requests += 1


def main():
    rospy.init_node("fake_cell", disable_signals=True)
    controller = (
        Controller(Cell()) if "--physics" in sys.argv else JointController(solve_joints_rad(0.6, 0, 0.3))
    )
    robot = RosRobot(controller)
    threading.Thread(target=robot.run, daemon=True).start()
    print(*(ModbusServer(controller.fingers).port for _ in range(2)), flush=True)
    for line in sys.stdin:
        controller.faults = set(line.split())
        state = {
            "last_motion_s": robot.start_time_s + controller.last_motion_s,
            "command_count": controller.command_count,
            "enable_requests": robot.enable_requests,
            "sweep_count": controller.fingers.sweep_count,
        }
        print(json.dumps(state), flush=True)


if __name__ == "__main__":
    main()
