"""The executor's connection to a cell's topics, services and actions."""

from __future__ import annotations

import json
import time
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from mir_interfaces.msg import ObjectEstimates
from std_msgs.msg import String, UInt8MultiArray

from mir_cell.arm import MotionStoppedError
from mir_cell.cell import Obstacle
from mir_cell.object_serialization import serialize_objects
from mir_cell.object_set import ObjectSet
from mir_cell.scene import Goals, Scene
from mir_demo_capture.nodes.bag_recorder import BagRecorder
from mir_perception.nodes.camera_rig import Frame
from mir_ros.arm_client import RosArm
from mir_ros.conversions import to_ns
from mir_ros.node import LATCHED, MirNode
from mir_sim_bridge.nodes.plan_client import PlanClient
from mir_sim_bridge.nodes.sim_reset_client import SimResetClient
from mir_sim_bridge.plan import Plan, PlanningOptions
from mir_tracking_agent.execution.live_perception import LivePerception, LiveView
from mir_tracking_agent.execution.run_results import OUTCOME_TOPIC
from mir_tracking_agent.execution.sensor_monitor import TIMEOUT_S
from mir_tracking_agent.nodes.console import Console
from mir_utils.errors import InputError

# The simulated cell's time stands still while it waits, so a busy computer does it no harm.
_SIMULATED_TIMEOUT_S = 3.0
_DISCOVERY_TIMEOUT_S, _ENCODER_START_TIMEOUT_S = 10.0, 60.0
_POLL_PERIOD_S, _PAIR_TIMEOUT_S = 0.05, 0.2
_FINAL_REST_S = 0.5  # So that `mir score` sees the objects at rest at the end of the bag.


class RosCellConnection:
    """A `CellConnection`, and the `ViewSource` that it returns."""

    def __init__(self, node: MirNode, recorder: BagRecorder, console: Console, is_simulated: bool) -> None:
        self._node, self._console, self._is_simulated = node, console, is_simulated
        self._timeout_s = _SIMULATED_TIMEOUT_S if is_simulated else TIMEOUT_S
        self._perception: LivePerception | None = None
        self._estimated_names: Sequence[str] = ()
        self._has_failed = False
        self._recorder = recorder
        self._recorder.rig.frame_callbacks.insert(0, self._on_frame)
        self.arm = RosArm(node, self._timeout_s)
        self._planner = PlanClient(node, console.raise_if_stop_requested, console.report_search)
        self._reset_client = SimResetClient(node, console.raise_if_stop_requested) if is_simulated else None
        self._definitions = node.create_publisher(UInt8MultiArray, "objects/definition", LATCHED)
        self._outcomes = node.create_publisher(String, OUTCOME_TOPIC, LATCHED)
        self._detections = node.create_publisher(String, "detected", LATCHED)
        node.create_subscription(ObjectEstimates, "objects/estimates", self._on_estimates, 1)

    def reset_objects(self, scene: Scene) -> None:
        assert self._reset_client
        self._reset_client.reset_objects(scene)

    def connect(self, objects: ObjectSet, needs_arm: bool) -> RosCellConnection:
        rig, arm = self._recorder.rig, self.arm
        self._definitions.publish(UInt8MultiArray(data=array("B", serialize_objects(objects))))
        self._wait_until_clear(
            lambda: self._get_camera_error() or (arm.get_timeout_error() if needs_arm else None),
            _DISCOVERY_TIMEOUT_S,
        )
        if needs_arm and arm.simulated != self._is_simulated:
            found = "simulated" if arm.simulated else "real"
            raise InputError(
                f"The arm in {self._node.get_namespace()} is {found}. Check cell:= and namespace:=."
            )
        message = (
            "The encoder node gives no objects/estimates. Start it with imitate.launch.py, and see its log."
        )
        self._estimated_names = ()
        self._wait_until_clear(
            lambda: None if tuple(self._estimated_names) == objects.names else message,
            _ENCODER_START_TIMEOUT_S,
        )
        self._perception = LivePerception(
            objects.names,
            lambda side, image_message: rig.cameras[side].decode_view(image_message),
            self._console.raise_if_stop_requested,
            self._timeout_s,
        )
        return self

    def poll_view(self) -> LiveView | None:
        assert self._perception
        if message := self._recorder.rig.get_duplicate_publisher_error():
            raise MotionStoppedError("two_publishers", message)
        return self._perception.poll_view()

    def wait(self) -> None:
        assert self._perception
        self._perception.wait()

    def plan(
        self, goals: Goals, search: PlanningOptions, near_rad: np.ndarray, obstacles: Sequence[Obstacle]
    ) -> tuple[Plan, str]:
        with self._recorder.pause():
            return self._planner.plan(goals, search, near_rad, obstacles)

    @contextmanager
    def record(self, path: Path, metadata: Mapping[str, str], objects: ObjectSet) -> Iterator[None]:
        self._recorder.open(path, "robot", self._is_simulated, metadata, objects)
        try:
            yield
            if not self._has_failed:
                self._node.shutdown_event.wait(_FINAL_REST_S)
        finally:
            self._recorder.close()

    def publish_outcome(self, outcome: Mapping[str, Any]) -> None:
        message, self._has_failed = String(data=json.dumps(outcome)), bool(outcome["reason"])
        self._recorder.write_message(OUTCOME_TOPIC, message)
        self._outcomes.publish(message)

    def publish_detected(self, detected: Mapping[str, Any]) -> None:
        self._detections.publish(String(data=json.dumps(detected)))

    def _get_camera_error(self) -> str | None:
        """Return why the cameras give no pair that can be decoded and rectified, or None."""
        rig = self._recorder.rig
        try:
            return (
                None
                if rig.next_pair(_PAIR_TIMEOUT_S)
                else rig.get_timeout_error(_PAIR_TIMEOUT_S) or "No pair came."
            )
        except InputError as error:
            return str(error)

    def _wait_until_clear(self, get_error: Callable[[], str | None], timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while message := get_error():
            if time.monotonic() > deadline_s:
                raise InputError(message)
            self._console.raise_if_stop_requested()
            time.sleep(_POLL_PERIOD_S)

    def _on_frame(self, frame: Frame) -> None:
        if self._perception:
            self._perception.add_frame(
                frame.side, to_ns(frame.message.header.stamp), time.time_ns(), frame.message
            )

    def _on_estimates(self, message: ObjectEstimates) -> None:
        self._estimated_names = message.names
        if self._perception:
            positions_m = np.array([(point.x, point.y, point.z) for point in message.positions])
            self._perception.add_estimate(
                to_ns(message.header.stamp), message.names, positions_m, np.array(message.std_px)
            )
