"""The simulated cell's node: it has the real cell's topics and services."""

from __future__ import annotations

import queue
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing

import numpy as np
from geometry_msgs.msg import PoseArray, Vector3Stamped
from mir_interfaces.srv import ResetObjects
from pydantic import Field
from std_msgs.msg import Bool

from mir_cell.object_serialization import deserialize_objects, serialize_objects
from mir_ros.arm_server import ArmServer
from mir_ros.conversions import make_header, make_pose_array, read_pose
from mir_ros.node import run_node
from mir_sim_bridge.fake_hardware import SimulatedCell
from mir_sim_bridge.nodes.sim_camera_node import SimCameraNode, SimSettings
from mir_sim_bridge.nodes.sim_reset_client import SERVICE_NAME
from mir_utils.errors import InputError, MirError


class SimCellSettings(SimSettings):
    scatter: bool = Field(default=False, description="place the objects at random, whatever is requested")


class SimCell(SimCameraNode):
    """Rendering is bound to one thread, so callbacks queue their commands for `run`."""

    def __init__(self) -> None:
        super().__init__("sim_cell")
        self._settings = settings = self.declare_settings(SimCellSettings)
        cell = settings.load_cell()
        self._simulation = simulation = SimulatedCell(cell, cell.load_objects(), settings.seed)
        self._server = ArmServer(self, simulation.arm, simulation.arm.request_start, simulated=True)
        self._pending_commands: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.create_camera_publishers(cell, simulation.cameras)
        self._true_poses = self.create_publisher(PoseArray, "sim_cell/truth", 1)
        self.create_service(ResetObjects, SERVICE_NAME, self._on_reset)
        self.create_subscription(Vector3Stamped, "sim_cell/knock", self._on_knock, 10)
        self.create_subscription(Bool, "sim_cell/hand", self._on_hand, 10)

    def run(self) -> None:
        with closing(self._simulation) as simulation:
            for stamp_ns in self.generate_stamps():
                while not self._pending_commands.empty():
                    self._pending_commands.get()()
                simulation.arm.advance()
                self._server.publish()
                self.publish_pair(simulation.capture_pair(), stamp_ns)
                if self._true_poses.get_subscription_count():
                    self._true_poses.publish(make_pose_array(simulation.arm.sim.poses, make_header(stamp_ns)))

    def _on_reset(self, request: ResetObjects.Request, _: ResetObjects.Response) -> ResetObjects.Response:
        response: Future[ResetObjects.Response] = Future()

        def reset() -> None:
            try:
                self._reset_objects(request)
                response.set_result(ResetObjects.Response(success=True))
            except MirError as error:
                response.set_result(ResetObjects.Response(message=str(error)))

        self._pending_commands.put(reset)
        while not response.done():
            if self.shutdown_event.wait(0.01):
                return ResetObjects.Response(message="The simulated cell is shutting down.")
        return response.result()

    def _reset_objects(self, request: ResetObjects.Request) -> None:
        simulation, data = self._simulation, bytes(request.objects)
        if simulation.arm.stop_reason is None:
            raise InputError(f"{SERVICE_NAME} is refused while the arm is started. Stop it first.")
        is_new = bool(data) and data != serialize_objects(simulation.objects)
        objects = deserialize_objects(data) if is_new else simulation.objects
        poses = np.array([read_pose(pose) for pose in request.poses]).reshape(-1, 7)
        if len(poses) not in (0, len(objects)) or not np.isfinite(poses).all():
            raise InputError(f"{SERVICE_NAME} takes a finite pose for each of {', '.join(objects.names)}.")
        if is_new:
            simulation.replace_objects(objects)
        if self._settings.scatter or not len(poses):
            simulation.scatter()
        else:
            simulation.arm.reset(poses)

    def _on_knock(self, message: Vector3Stamped) -> None:
        name, shift_m = (
            message.header.frame_id,
            np.array([message.vector.x, message.vector.y, message.vector.z]),
        )

        def displace_object() -> None:
            names = self._simulation.objects.names
            if name in names and np.isfinite(shift_m).all():
                self._simulation.arm.displace_object(names.index(name), shift_m)
            else:
                self.warn(f"sim_cell/knock takes a finite shift, and as frame_id one of {', '.join(names)}.")

        self._pending_commands.put(displace_object)

    def _on_hand(self, message: Bool) -> None:
        simulation = self._simulation
        self._pending_commands.put(
            simulation.insert_hand if message.data else lambda: simulation.hand.clear()
        )


def main() -> int:
    return run_node(SimCell)
