"""A simulated cell that plays a demonstration whenever the recorder starts a recording."""

from __future__ import annotations

from typing import Literal

from pydantic import Field
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from mir_cell.trajectory import PERIOD_S
from mir_ros.conversions import AXES, make_header
from mir_ros.node import LATCHED, run_node
from mir_sim_bridge.nodes.sim_camera_node import SimCameraNode, SimSettings
from mir_sim_bridge.synthetic.demonstration_renderer import Conditions, render_demonstration

_PAUSE_S = 0.3  # Before the motion, and at least as long after it.


class DemonstratorSettings(SimSettings):
    manipulator: Literal["hand", "stick", "robot"] = Field(default="hand", description="who shows the task")
    behaviour: str = Field(default="stack", description="what is shown")
    duration: float | None = Field(
        default=None, gt=0, description="of a recording; the task is sped up to fit"
    )


class SimDemonstrator(SimCameraNode):
    def __init__(self) -> None:
        super().__init__("sim_demonstrator")
        self._settings = settings = self.declare_settings(DemonstratorSettings)
        cell = settings.load_cell()
        self._demonstration = render_demonstration(
            settings.behaviour,
            settings.manipulator,
            settings.seed,
            cell,
            cell.load_objects(),
            Conditions(stride=1),
        )
        self._recording = False
        self.create_camera_publishers(cell, self._demonstration.cameras)
        self._joint_states = self.create_publisher(JointState, "joint_states", 20)
        self.create_subscription(String, "recorder/state", self._on_state, LATCHED)

    def run(self) -> None:
        last_frame, trajectory = len(self._demonstration.pairs) - 1, self._demonstration.trajectory
        available_s = max((self._settings.duration or float("inf")) - 2 * _PAUSE_S, _PAUSE_S)
        frames_per_s, elapsed_s = max(1 / PERIOD_S, last_frame / available_s), 0.0
        for stamp_ns in self.generate_stamps():
            elapsed_s = elapsed_s + PERIOD_S if self._recording else 0.0
            frame = min(round(max(elapsed_s - _PAUSE_S, 0) * frames_per_s), last_frame)
            self.publish_pair(self._demonstration.pairs[frame].images, stamp_ns)
            if self._settings.manipulator == "robot":
                position = [*trajectory.joints_rad[frame].tolist(), float(trajectory.opening_m[frame])]
                self._joint_states.publish(
                    JointState(header=make_header(stamp_ns), name=AXES, position=position)
                )

    def _on_state(self, message: String) -> None:
        self._recording = message.data == "recording"


def main() -> int:
    return run_node(SimDemonstrator)
