"""The operator's interface: keys, services and action feedback."""

from __future__ import annotations

import queue
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from mir_interfaces.action import Imitate
from rclpy.action.server import ServerGoalHandle
from rclpy.parameter import Parameter
from std_msgs.msg import String

from mir_cell.arm import MotionStoppedError
from mir_ros.node import LATCHED, MirNode
from mir_tracking_agent.execution.operator_interface import Phase
from mir_utils.errors import JobError

MIN_SPEED = 0.05
_SPEED_STEP = 0.25
_POLL_PERIOD_S = 0.025
_FEEDBACK_PERIOD_S = 0.2


class Console:
    """An `Operator`. `y` or `executor/confirm` agrees; any other key, or `executor/stop`, stops.

    A confirmation is never kept for a question that has not been asked yet.

    Args:
        timeout_s: how long a question stays open. None agrees to all, for the simulated cell.
        pause_recording: gives the context in which it waits for an answer.
    """

    def __init__(
        self,
        node: MirNode,
        default_speed: float,
        timeout_s: float | None,
        pause_recording: Callable[[], AbstractContextManager],
    ) -> None:
        self._pause_recording = pause_recording
        self._node, self._default_speed, self._timeout_s = node, default_speed, timeout_s
        self._answers: queue.SimpleQueue[bool] | None = None
        self._goal: ServerGoalHandle | None = None
        self._is_stop_requested = False
        self._phase, self._feedback_s = Phase.PERCEIVING, 0.0
        self._questions = node.create_publisher(String, "executor/question", LATCHED)
        self._statuses = node.create_publisher(String, "executor/news", 10)
        node.create_trigger_service("executor/confirm", self._on_confirm)
        node.create_trigger_service("executor/stop", self._on_stop)

    @property
    def speed(self) -> float:
        return float(self._node.get_parameter("speed").value or self._default_speed)

    def begin_goal(self, goal: ServerGoalHandle) -> None:
        """Send feedback to `goal`, and treat its cancellation as a stop. Earlier stop requests lapse."""
        self._goal, self._is_stop_requested = goal, False

    def confirm(self, question: str, poll: Callable[[], object] | None = None) -> bool:
        if self._get_termination():
            return False
        if self._timeout_s is None:
            return True
        answers = self._answers = queue.SimpleQueue()
        if self._is_stop_requested:  # It came just before the question.
            self._is_stop_requested, self._answers = False, None
            return False
        self._node.log_info(
            f"{question} Press y, or call {self._node.resolve_service_name('executor/confirm')}."
        )
        self._questions.publish(String(data=question))
        self._publish_feedback(Phase.CONFIRMING, question)
        deadline_s = time.monotonic() + self._timeout_s
        try:
            with self._pause_recording():
                while answers.empty() and time.monotonic() < deadline_s and not self._get_termination():
                    if poll:
                        poll()
                    time.sleep(_POLL_PERIOD_S)
        finally:
            self._answers = None
            self._questions.publish(String())
        received = [answers.get() for _ in range(answers.qsize())]
        return bool(received) and all(received) and not self._get_termination()

    def report_status(self, message: str) -> None:
        self._node.log_info(message)
        self._statuses.publish(String(data=message))
        self._publish_feedback(self._phase, message)

    def report_search(self, message: str) -> None:
        self._publish_feedback(Phase.PLANNING, message)

    def report_progress(self, phase: Phase, fraction: float = 0.0) -> None:
        if phase != self._phase or time.monotonic() - self._feedback_s > _FEEDBACK_PERIOD_S:
            self._publish_feedback(phase, "", fraction)

    def raise_if_stop_requested(self) -> None:
        if termination := self._get_termination():
            raise termination
        if self._is_stop_requested:
            self._is_stop_requested = False
            raise MotionStoppedError("operator", "The operator stopped the run.")

    def on_key(self, key: str) -> None:
        if key in "+=-":
            speed = min(max(self.speed + (-_SPEED_STEP if key == "-" else _SPEED_STEP), MIN_SPEED), 1.0)
            self._node.set_parameters([Parameter("speed", value=speed)])
            self._node.log_info(f"Speed: {speed:.0%}")
        elif key.lower() == "y" and (answers := self._answers):
            answers.put(True)
        else:
            self._on_stop()

    def _get_termination(self) -> MotionStoppedError | None:
        """Return the reason why nothing more may move in this run, if there is one."""
        if self._node.shutdown_event.is_set():
            return MotionStoppedError("interrupted", "The run was interrupted.")
        if self._goal and self._goal.is_cancel_requested:
            return MotionStoppedError("cancelled", "The goal was cancelled.")
        return None

    def _publish_feedback(self, phase: Phase, message: str, fraction: float = 0.0) -> None:
        self._phase, self._feedback_s = phase, time.monotonic()
        if self._goal and self._goal.is_active:
            self._goal.publish_feedback(
                Imitate.Feedback(phase=phase.value, message=message, progress=float(fraction))
            )

    def _on_confirm(self) -> None:
        if not (answers := self._answers):
            raise JobError("No question is open.")
        answers.put(True)

    def _on_stop(self) -> None:
        if answers := self._answers:
            answers.put(False)
        else:
            self._is_stop_requested = True
