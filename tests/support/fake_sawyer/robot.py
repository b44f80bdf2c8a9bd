"""The driver's `RobotInterface` on a `JointController`, without ROS."""

import numpy as np

from mir_sawyer import channels
from mir_sawyer.robot import JOINT_NAMES, AssemblyState, FeedbackBuffer

CLOCK_OFFSET_S = 1e8  # A real robot's clock was years off.

_UPPER_RAD = np.array([3.0503, 2.2736, 3.0426, 3.0439, 2.9761, 2.9761, 4.7124])
_LOWER_RAD = -np.array([3.0503, 3.8095, 3.0426, 3.0439, 2.9761, 2.9761, 4.7124])


def deliver_unchanged(_channel, stamp_s, value):
    return [(stamp_s, value)]


class FakeRobot:
    """Publishes each topic once per `read_state`.

    Attributes:
        transmit: maps (channel, stamp_s, value) to the list of (stamp_s, value) that arrive now.
        disconnected_topics: the names of topics that have lost their connection.
    """

    range_rad = np.column_stack([_LOWER_RAD, _UPPER_RAD])
    max_speed_rad_s = np.array([1.74, 1.328, 1.957, 1.957, 3.485, 3.485, 4.545])

    def __init__(self, controller, clock, transmit=deliver_unchanged):
        self._controller, self.feedback = controller, FeedbackBuffer(clock)
        self.transmit, self.disconnected_topics = transmit, ()

    def read_state(self):
        controller, feedback = self._controller, self.feedback
        if "silent" not in controller.faults:
            for stamp_s, value in self._publish(channels.JOINT_STATES, controller.measure_joints_rad()):
                feedback.record_joints(stamp_s, JOINT_NAMES, value)
            force_n = float(np.linalg.norm(controller.measure_force_n()))
            for stamp_s, value in self._publish(channels.ENDPOINT_STATE, force_n):
                feedback.record_force(stamp_s, value)
            for _, value in self._publish(channels.ROBOT_STATE, controller.get_assembly_flags()):
                feedback.record_assembly(AssemblyState(**value))
            for stamp_s, value in self._publish(channels.COLLISION_STATE, "collision" in controller.faults):
                feedback.record_collision(stamp_s, value)
            for _, value in self._publish(channels.CUFF_STATE, "cuff" in controller.faults):
                feedback.record_cuff(value)
        is_unconnected = "unconnected" in controller.faults
        return feedback.read_state(self.disconnected_topics + (channels.JOINT_COMMAND.name,) * is_unconnected)

    def set_command_timeout(self, timeout_s):
        self._controller.timeout_s = timeout_s

    def send_velocities(self, velocities_rad_s):
        for _, value in self._publish(channels.JOINT_COMMAND, velocities_rad_s):
            self._controller.receive_command(value)

    def _publish(self, channel, value):
        return self.transmit(channel, self._controller.time_s + CLOCK_OFFSET_S, value)
