"""An action server whose goals run one at a time, in the node's main thread."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from mir_ros.node import MirNode

_RESULT_DELIVERY_S = 0.3


class SerialActionServer:
    """Queues one goal for the main thread, so that it never blocks the node's callbacks.

    Args:
        queue_goals: accept a goal while another is unfinished. Otherwise it is rejected.
    """

    def __init__(self, node: MirNode, action_type: Any, name: str, queue_goals: bool = False) -> None:
        self._node, self._queue_goals = node, queue_goals
        self._goals: queue.SimpleQueue[tuple[ServerGoalHandle, Future]] = queue.SimpleQueue()
        self._is_busy = threading.Event()
        ActionServer(
            node,
            action_type,
            name,
            self._await_result,
            callback_group=ReentrantCallbackGroup(),
            goal_callback=self._on_goal,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    def execute_next_goal(
        self, execute: Callable[[ServerGoalHandle], tuple[Any, bool]], timeout_s: float
    ) -> bool:
        """Execute a goal, if one comes within `timeout_s`, and return whether one did.

        Args:
            execute: returns the result message, and whether the goal succeeded.
        """
        try:
            handle, future = self._goals.get(timeout=timeout_s)
        except queue.Empty:
            return False
        result, has_succeeded = execute(handle)
        self._is_busy.clear()
        if has_succeeded:
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
        future.set_result(result)
        self._node.executor.wake()
        if self._node.shutdown_event.is_set():
            time.sleep(_RESULT_DELIVERY_S)
        return True

    def _on_goal(self, _: Any) -> GoalResponse:
        if self._node.shutdown_event.is_set() or (self._is_busy.is_set() and not self._queue_goals):
            self._node.warn("A goal was rejected, since another is unfinished or the node is ending.")
            return GoalResponse.REJECT
        self._is_busy.set()
        return GoalResponse.ACCEPT

    async def _await_result(self, handle: ServerGoalHandle) -> Any:
        future = Future(executor=self._node.executor)
        self._goals.put((handle, future))
        return await future
