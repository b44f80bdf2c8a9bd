"""The base node: validated parameters, diagnostics and orderly shutdown."""

from __future__ import annotations

import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pydantic
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from mir_cell.cell import Cell, load_cell
from mir_ros import PARENT_PID_VARIABLE
from mir_utils.default_paths import SIMULATED
from mir_utils.errors import InputError, JobError, MirError
from mir_utils.yaml_file import ConfigModel

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_EXECUTOR_TIMEOUT_S = 30
_INITIAL_PARENT_PID = os.getppid()
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class CellSettings(ConfigModel):
    """The parameters that select a node's cell."""

    cell: str = pydantic.Field(default=SIMULATED, description="a cell file, or sim")
    objects: Path | None = pydantic.Field(default=None, description="an objects file, in place of the cell's")

    @property
    def simulated(self) -> bool:
        return self.cell == SIMULATED

    def load_cell(self) -> Cell:
        return load_cell(None if self.simulated else Path(self.cell), self.objects)


class MirNode(Node):
    """A node whose callbacks run in a separate thread, so that `run` may block."""

    def __init__(self, name: str, namespace: str | None = None) -> None:
        super().__init__(name, namespace=namespace)
        self.shutdown_event = threading.Event()
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def run(self) -> int | None:
        """Do the node's work until it is done or `shutdown_event` is set. Return the exit status."""
        self.shutdown_event.wait()
        return None

    def close(self) -> None:
        """Release resources. It is called once, after the last callback."""

    def declare_settings[SettingsT: ConfigModel](
        self, schema: type[SettingsT], writable: Collection[str] = ()
    ) -> SettingsT:
        """Declare a parameter for each field of `schema`, and return the validated values."""
        values = {}
        for name, field in schema.model_fields.items():
            descriptor = ParameterDescriptor(
                description=field.description or "", dynamic_typing=True, read_only=name not in writable
            )
            # ROS has neither paths nor None; the empty string stands for "not set".
            default = field.default if isinstance(field.default, int | float) else str(field.default or "")
            if (value := self.declare_parameter(name, default, descriptor).value) not in ("", None):
                values[name] = value

        def validate_changes(changes: list[Any]) -> SetParametersResult:
            try:
                _validate(schema, values | {new.name: new.value for new in changes if new.name in writable})
            except InputError as error:
                return SetParametersResult(successful=False, reason=str(error))
            return SetParametersResult(successful=True)

        self.add_on_set_parameters_callback(validate_changes)
        return _validate(schema, values)

    def create_trigger_service(self, name: str, action: Callable[[], str | None]) -> None:
        """Create a Trigger service that responds with the text of `action`, or fails with its `MirError`."""

        def handle_request(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.success, response.message = True, action() or ""
            except MirError as error:
                response.success, response.message = False, str(error)
            return response

        self.create_service(Trigger, name, handle_request)

    def create_wall_timer(self, period_s: float, action: Callable[[], None]) -> None:
        """Create a timer on the steady clock, which keeps running when simulated time is paused."""
        self.create_timer(period_s, action, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def now_ns(self) -> int:
        return self.get_clock().now().nanoseconds

    def publish_diagnostics(self, level: bytes, message: str, **values: object) -> None:
        """Publish the node's status on /diagnostics. `level` is a `DiagnosticStatus` constant."""
        report = DiagnosticArray(
            status=[make_status(self.get_fully_qualified_name(), level, message, values)]
        )
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)

    def log_info(self, text: str) -> None:
        self.get_logger().info(text)

    def warn(self, text: str) -> None:
        self.get_logger().warning(text)

    def require_simulation_namespace(self) -> None:
        """Raise InputError in the root namespace, which is reserved for the real cell's topics."""
        if self.get_namespace() == "/":
            raise InputError(
                f"Node {self.get_name()} publishes simulated or replayed data and cannot run in "
                "namespace '/', which is reserved for the real cell. Set namespace:=sim."
            )

    def require_real(self, cell: Cell) -> None:
        """Raise InputError if `cell` is uncalibrated or the node uses simulated time."""
        if not cell.robot.calibrated or not cell.get_calibrated_cameras():
            raise InputError("The cell file is not calibrated, so nothing may move. Run `mir calibrate`.")
        if self.get_parameter("use_sim_time").value:
            raise InputError("A real arm never moves on simulated time. Leave out use_sim_time.")


def make_status(name: str, level: bytes, message: str, values: dict[str, object]) -> DiagnosticStatus:
    pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
    return DiagnosticStatus(name=name, level=level, message=message, values=pairs)


def call_in_executor[Result](node: Node, function: Callable[[], Result]) -> Result:
    """Return `function()`, called in the thread that spins `node`. The caller must be another thread.

    rclpy's action client records a request only after sending it, and drops a response that the spinning
    thread takes in between.
    """
    results: queue.SimpleQueue[Result] = queue.SimpleQueue()
    node.executor.create_task(lambda: results.put(function()))
    try:
        return results.get(timeout=_EXECUTOR_TIMEOUT_S)
    except queue.Empty:
        raise JobError(
            f"Node {node.get_name()} did not spin for {_EXECUTOR_TIMEOUT_S} s. See its log."
        ) from None


def run_node(make_node: Callable[[], MirNode]) -> int:
    """Create a node, run it until shutdown, and return the process's exit status."""
    # rclpy's own handlers shut the context down, after which a node could not even publish a stop.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        return _spin_and_run(make_node())
    except MirError as error:
        print(f"mir: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"mir: {InputError.from_os_error(error)}", file=sys.stderr)
        return InputError.exit_status
    except KeyboardInterrupt:
        return 0
    finally:
        rclpy.try_shutdown()


def _spin_and_run(node: MirNode) -> int:
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Setting an event takes a lock, which the interrupted thread may be holding.
        signal.signal(signal_number, lambda *_: threading.Thread(target=node.shutdown_event.set).start())
    executor, finished = SingleThreadedExecutor(), threading.Event()
    executor.add_node(node)

    def spin() -> None:
        try:
            while not finished.is_set():
                executor.spin_once(timeout_sec=0.1)
                if _is_orphaned():
                    node.shutdown_event.set()
        finally:
            node.shutdown_event.set()

    with ThreadPoolExecutor(1) as pool:
        spinning = pool.submit(spin)
        try:
            return node.run() or 0
        finally:
            finished.set()
            failure = spinning.exception()
            node.close()
            node.destroy_node()
            if failure:
                raise failure


def _is_orphaned() -> bool:
    """Return whether the process that started this one has ended. A killed `ros2 launch` signals no node."""
    launch_pid = os.environ.get(PARENT_PID_VARIABLE)  # It may have died while this process was importing.
    has_launch_ended = launch_pid is not None and not Path("/proc", launch_pid).exists()
    return has_launch_ended or os.getppid() != _INITIAL_PARENT_PID


def _validate[SettingsT: ConfigModel](schema: type[SettingsT], values: dict[str, Any]) -> SettingsT:
    try:
        return schema.model_validate(values)
    except pydantic.ValidationError as error:
        descriptions = "; ".join(
            f"{detail['loc'][0]}:={detail['input']}: {detail['msg']}" for detail in error.errors()
        )
        raise InputError(f"Correct the parameter {descriptions}") from error
