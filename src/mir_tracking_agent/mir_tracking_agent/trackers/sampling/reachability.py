"""Whether the arm can follow a gripper motion: a sparse check for use inside the search."""

from __future__ import annotations

import numpy as np

from mir_cell.cell import Cell
from mir_sim_bridge.planning.collision_checker import CollisionChecker
from mir_sim_bridge.planning.ik import ArmKinematics, IkError

_WAYPOINT_STRIDE = 10


class ReachabilityChecker:
    def __init__(self, cell: Cell, near_rad: np.ndarray) -> None:
        self.kinematics, self.collision_checker, self._near_rad = (
            ArmKinematics(cell),
            CollisionChecker(cell),
            near_rad,
        )

    def find_violation(self, waypoints: np.ndarray) -> str | None:
        """Return why the arm cannot follow the gripper `waypoints` (N, 7), or None if it can."""
        try:
            trajectory = self.kinematics.solve(waypoints[::_WAYPOINT_STRIDE], self._near_rad)
        except IkError as error:
            return f"the arm cannot reach {error.position_text}"
        for joints_rad, opening_m in zip(trajectory.joints_rad, trajectory.opening_m, strict=True):
            if violation := self.collision_checker.find_violation_between(joints_rad, joints_rad, opening_m):
                return f"the arm would take {violation}"
        return None
