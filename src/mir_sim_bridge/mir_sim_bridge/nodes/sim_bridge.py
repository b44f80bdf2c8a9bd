"""The sim bridge node: runs a tracker in the cell's model, and publishes the plan for display."""

from __future__ import annotations

import threading
from collections.abc import Generator

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from mir_interfaces.action import PlanImitation
from pydantic import Field, ValidationError
from rclpy.action.server import ServerGoalHandle
from sensor_msgs.msg import Image
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import MarkerArray

from mir_cell.cell import CANONICAL_CAMERAS, Cell, Obstacle
from mir_cell.object_set import ObjectSet
from mir_cell.trajectory import PERIOD_S
from mir_ros.action_server import SerialActionServer
from mir_ros.conversions import make_header, make_image, make_path_markers
from mir_ros.node import LATCHED, CellSettings, MirNode, run_node
from mir_sim_bridge.nodes.plan_client import ACTION_NAME
from mir_sim_bridge.nodes.plan_messages import make_plan_message, read_goals
from mir_sim_bridge.nodes.robot_state import RobotStatePublisher
from mir_sim_bridge.physics.model_builder import make_qpos
from mir_sim_bridge.plan import Plan, PlanningOptions
from mir_sim_bridge.rendering.scene_renderer import SceneRenderer
from mir_sim_bridge.tracker_plugins import load_tracker, select_tracker_name
from mir_utils.errors import InputError, JobError, MirError

_VIEW_STRIDE = 2


class BridgeSettings(CellSettings):
    tracker: str = Field(
        default="", description="by default sampling, or embedding for goals without positions"
    )


class SimBridge(MirNode):
    """Between goals, it plays the latest plan in a loop to any subscriber of `sim_bridge/view`."""

    def __init__(self) -> None:
        super().__init__("sim_bridge")
        settings = self.declare_settings(BridgeSettings)
        self._cell, self._tracker_name = settings.load_cell(), settings.tracker
        load_tracker(select_tracker_name(settings.tracker, has_positions=True))  # Refuses a wrong name now.
        self._cancel_event, self._status = threading.Event(), "Waiting for goals."
        self._frames: Generator[np.ndarray] | None = None
        self._progress = self.create_publisher(String, "sim_bridge/progress", 10)
        self._plans = self.create_publisher(JointTrajectory, "sim_bridge/plan", LATCHED)
        self._markers = self.create_publisher(MarkerArray, "sim_bridge/markers", LATCHED)
        self._views = self.create_publisher(Image, "sim_bridge/view", 1)
        self._server = SerialActionServer(self, PlanImitation, ACTION_NAME, queue_goals=True)
        RobotStatePublisher(self, self._cell)
        self.create_trigger_service("sim_bridge/cancel", self._cancel_event.set)
        self.create_wall_timer(1.0, lambda: self.publish_diagnostics(DiagnosticStatus.OK, self._status))

    def run(self) -> None:
        while not self.shutdown_event.is_set():
            self._server.execute_next_goal(self._execute_goal, _VIEW_STRIDE * PERIOD_S)
            if self._frames and self._views.get_subscription_count():
                self._views.publish(make_image(next(self._frames), make_header(self.now_ns())))
        self._stop_rendering()

    def _execute_goal(self, handle: ServerGoalHandle) -> tuple[PlanImitation.Result, bool]:
        request, result = handle.request, PlanImitation.Result()
        self._cancel_event.clear()
        self._stop_rendering()

        def report_progress(message: str) -> None:
            if handle.is_cancel_requested or self._cancel_event.is_set() or self.shutdown_event.is_set():
                raise JobError("The search was cancelled.")
            self._publish_status(message)
            handle.publish_feedback(PlanImitation.Feedback(message=message))

        try:
            goals, cell = read_goals(request.goals), self._add_obstacles(request)
            result.tracker = select_tracker_name(self._tracker_name, goals.located)
            search = PlanningOptions(request.seed, request.attempts, request.budget_s)
            report_progress("Searching.")
            plan = load_tracker(result.tracker).plan(goals, cell, search, request.near_rad, report_progress)
            report_progress("Verified.")  # The last chance to cancel.
        except MirError as error:
            result.reason = str(error)
        else:
            header = make_header(self.now_ns())
            result.plan = make_plan_message(plan, header)
            self._plans.publish(result.plan.trajectory)
            self._markers.publish(make_path_markers(plan.poses, goals.objects, header))
            self._frames = _render_plan(plan, cell, goals.objects)
        self._publish_status(result.reason or "Planned.")
        return result, not result.reason

    def _add_obstacles(self, request: PlanImitation.Goal) -> Cell:
        try:
            obstacles = [
                Obstacle(position_m=box.position_m.tolist(), size_m=box.size_m.tolist(), yaw_rad=box.yaw_rad)
                for box in request.obstacles
            ]
        except ValidationError as error:
            raise InputError(f"An obstacle of the goal is invalid: {error}") from error
        return self._cell.model_copy(update={"obstacles": (*self._cell.obstacles, *obstacles)})

    def _publish_status(self, message: str) -> None:
        self._status = message
        self._progress.publish(String(data=message))

    def _stop_rendering(self) -> None:
        if self._frames:
            self._frames.close()
        self._frames = None


def _render_plan(plan: Plan, cell: Cell, objects: ObjectSet) -> Generator[np.ndarray]:
    """Yield both views side by side, for every `_VIEW_STRIDE`-th waypoint, in an endless loop."""
    waypoints = list(zip(plan.trajectory.joints_rad, plan.trajectory.opening_m, plan.poses, strict=True))
    with SceneRenderer(cell, objects) as renderer:
        while True:
            for waypoint in waypoints[::_VIEW_STRIDE]:
                renderer.set_state(make_qpos(*waypoint))
                yield np.hstack([renderer.render_rgb(camera) for camera in CANONICAL_CAMERAS])


def main() -> int:
    return run_node(SimBridge)
