"""The node that bridges the cell's arm topics to the driver's socket."""

from __future__ import annotations

from diagnostic_msgs.msg import DiagnosticStatus
from pydantic import Field

from mir_hardware.driver_client import SawyerArm
from mir_ros.arm_server import ArmServer
from mir_ros.node import CellSettings, MirNode, run_node
from mir_utils.errors import InputError

_PUBLISH_PERIOD_S = 0.025


class ArmSettings(CellSettings):
    execute: bool = Field(default=False, description="without it, the arm is only read")


class SawyerArmNode(MirNode):
    def __init__(self) -> None:
        super().__init__("sawyer_arm")
        settings = self.declare_settings(ArmSettings)
        if settings.simulated:
            raise InputError("sawyer_arm is for a real cell. Name its file with cell:=")
        cell = settings.load_cell()
        if settings.execute:
            self.require_real(cell)
        self._arm = arm = SawyerArm(cell, settings.execute)
        # Waiting for the gripper's activation would block the callback of `arm/stop`.
        self.create_wall_timer(_PUBLISH_PERIOD_S, ArmServer(self, arm, arm.request_start).publish)
        self.create_wall_timer(
            1.0, lambda: self.publish_diagnostics(DiagnosticStatus.OK, str(arm.stop_reason or "Moving."))
        )

    def close(self) -> None:
        self._arm.close()


def main() -> int:
    return run_node(SawyerArmNode)
