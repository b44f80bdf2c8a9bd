"""A blocking client of the sim bridge's action `sim_bridge/plan_imitation`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mir_interfaces import msg
from mir_interfaces.action import PlanImitation
from rclpy.action import ActionClient
from rclpy.task import Future

from mir_cell.cell import Obstacle
from mir_cell.scene import Goals
from mir_ros.node import MirNode, call_in_executor
from mir_sim_bridge.nodes.plan_messages import make_goals_message, read_plan
from mir_sim_bridge.plan import Plan, PlanningOptions
from mir_utils.errors import InputError, JobError

ACTION_NAME = "sim_bridge/plan_imitation"
_POLL_PERIOD_S = 0.02
_DISCOVERY_TIMEOUT_S = 60.0


class PlanClient:
    """Sends planning goals and waits for their results. Its node must spin in another thread.

    Args:
        check_stop: is called while it waits, and cancels the search by raising.
        on_feedback: is given each line on the search's progress.
    """

    def __init__(
        self, node: MirNode, check_stop: Callable[[], None], on_feedback: Callable[[str], None]
    ) -> None:
        self._node = node
        self._client = ActionClient(node, PlanImitation, ACTION_NAME)
        self._check_stop, self._on_feedback = check_stop, on_feedback

    def plan(
        self, goals: Goals, search: PlanningOptions, near_rad: np.ndarray, obstacles: Sequence[Obstacle] = ()
    ) -> tuple[Plan, str]:
        """Return a plan, and the name of the tracker that made it. Raises `JobError` if there is none."""
        request = PlanImitation.Goal(
            goals=make_goals_message(goals),
            obstacles=[
                msg.Obstacle(position_m=list(box.position_m), size_m=list(box.size_m), yaw_rad=box.yaw_rad)
                for box in obstacles
            ],
            near_rad=near_rad.tolist(),
            seed=search.seed,
            attempts=search.attempts,
            budget_s=float(search.budget_s),
        )
        self._wait_until(self._client.server_is_ready)
        response = call_in_executor(
            self._node,
            lambda: self._client.send_goal_async(
                request, lambda sent: self._on_feedback(sent.feedback.message)
            ),
        )
        try:
            if not (handle := self._wait_for_result(response)).accepted:
                raise JobError("The sim bridge node rejected the goal, since it is shutting down.")
            result = self._wait_for_result(call_in_executor(self._node, handle.get_result_async)).result
        except BaseException:
            response.add_done_callback(
                lambda done: done.result().accepted and done.result().cancel_goal_async()
            )
            raise
        if result.reason:
            raise JobError(result.reason)
        return read_plan(result.plan), result.tracker

    def _wait_for_result(self, future: Future) -> Any:
        self._wait_until(future.done)
        return future.result()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        last_seen_s = time.monotonic()
        while not condition():
            self._check_stop()
            if self._client.server_is_ready():
                last_seen_s = time.monotonic()
            elif time.monotonic() - last_seen_s > _DISCOVERY_TIMEOUT_S:
                raise InputError("The sim bridge node is not running. Start it with imitate.launch.py.")
            time.sleep(_POLL_PERIOD_S)
